//! Loading another server's history, for a client that reads it there.
//!
//! A commit, or a branch with its uncommitted changes, comes as pages of changes to a commit that is here already. The
//! tree so far is a draft in the state machine, which garbage collection keeps and a later run can go on from. The last
//! page turns it into the commit, with the id that it had, or into the branch. No hook runs.

mod entries;

use futures::{StreamExt, TryStreamExt, stream};
use varve_model::limits::{IDENTITY_NAME_BYTES, MIGRATED_CHANGES};
use varve_model::{BranchName, Commit, CommitContent, CommitId, Invalid, Metadata, ObjectPath};
use varve_model::{RepositoryName, TABLE_STORE, TagName, TreeId, check_commit_text};
use varve_proto::command::Kind as Command;
use varve_proto::load_page::{End, SetBranch, TableFiles};
use varve_proto::migrate::{SetTag, Step};
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, Draft};

pub use self::entries::{MigratedBytes, MigratedObject, StoredCopy};
use crate::table_entries::store_commit;
use crate::{Actor, Engine, Error, Place, Repository, Result};

const PARENTS: usize = 16;
const LOOKUPS_AT_ONCE: usize = 32;

pub struct MigratedPage {
    /// The commit that the changes are from, if not from nothing.
    pub base: Option<CommitId>,
    /// The last path of the page before, unless this is the first.
    pub after: Option<String>,
    /// In order. With no object, the path is removed.
    pub changes: Vec<(ObjectPath, Option<MigratedObject>)>,
}

pub struct MigratedCommit {
    pub parents: Vec<CommitId>,
    pub committer: String,
    pub message: String,
    pub time_ms: i64,
    pub metadata: Metadata,
}

/// It is at its pages' base, and their changes are uncommitted.
pub struct MigratedBranch {
    pub hidden: bool,
    /// Even if it has been changed here.
    pub overwrite: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Migrated {
    Absent,
    Partial { base: Option<CommitId>, after: String },
    Loaded,
    Expired,
}

fn commit_draft(id: CommitId) -> String {
    format!("commit {id}")
}

impl MigratedPage {
    fn check(&self) -> Result<()> {
        if self.changes.len() > MIGRATED_CHANGES {
            return Err(Invalid(format!("a page may have at most {MIGRATED_CHANGES} changes")).into());
        }
        let paths = self.after.as_deref().into_iter().chain(self.changes.iter().map(|(path, _)| path.as_str()));
        if !paths.is_sorted_by(|a, b| a < b) {
            return Err(Invalid("the changes must be in the byte order of their paths, one for each".into()).into());
        }
        Ok(())
    }
}

impl Engine {
    pub async fn migrated(&self, name: &RepositoryName, id: CommitId) -> Result<Migrated> {
        let repository = self.open_repository(name).await?;
        if let Some(commit) = self.commit_record(&repository, id).await? {
            return Ok(if commit.expired { Migrated::Expired } else { Migrated::Loaded });
        }
        match self.draft(&repository, commit_draft(id)).await {
            Ok(Draft { base, after, .. }) => Ok(Migrated::Partial { base: base[..].try_into().ok(), after }),
            Err(Error::DraftMoved) => Ok(Migrated::Absent),
            Err(error) => Err(error),
        }
    }

    async fn draft(&self, repository: &Repository, name: String) -> Result<Draft> {
        self.client.query(Query::ReadDraft(pb::ReadDraft { repository: repository.id, name })).await
    }

    /// With `last`, the page completes the commit. A commit that is here already stays as it is.
    pub async fn migrate_commit(
        &self,
        actor: &Actor,
        name: &RepositoryName,
        id: CommitId,
        page: MigratedPage,
        last: Option<MigratedCommit>,
    ) -> Result<()> {
        let repository = self.open_repository(name).await?;
        if self.commit_record(&repository, id).await?.is_some() {
            return Ok(());
        }
        let (mut load, tree) = self.build_page(&repository, commit_draft(id), page).await?;
        if let Some(described) = last {
            load.end = Some(End::Commit(self.as_commit(&repository, id, tree, described).await?.into()));
        }
        self.migrate(actor, repository.id, Step::Load(load)).await
    }

    async fn as_commit(
        &self,
        repository: &Repository,
        id: CommitId,
        tree: TreeId,
        it: MigratedCommit,
    ) -> Result<Commit> {
        let MigratedCommit { parents, committer, message, time_ms, metadata } = it;
        check_commit_text(&message, &metadata)?;
        if parents.len() > PARENTS || committer.len() > IDENTITY_NAME_BYTES {
            let limits = format!("{PARENTS} parents, and a committer of {IDENTITY_NAME_BYTES} bytes");
            return Err(Invalid(format!("a commit may have at most {limits}")).into());
        }
        let (mut generation, mut outline) = (1, None);
        for &parent in &parents {
            let parent = crate::resolve::landed(self.load_commit(repository, parent).await?)?;
            generation = generation.max(parent.generation + 1);
            if parents.len() == 1 {
                outline = Some(repository.trees.outline(parent.content.tree, tree).await?);
            }
        }
        let has_actions = repository.has_action_files(tree).await?;
        let content = CommitContent { tree, parents, committer, message, time_ms, metadata };
        Ok(Commit { id, generation, content, outline, has_actions, is_candidate: false })
    }

    /// With `last`, the page creates the branch, or replaces its head and its uncommitted changes at once.
    pub async fn migrate_branch(
        &self,
        actor: &Actor,
        name: &RepositoryName,
        branch: &BranchName,
        page: MigratedPage,
        last: Option<MigratedBranch>,
    ) -> Result<()> {
        if branch.as_str() == TABLE_STORE {
            return self.migrate_table_files(actor, name, branch, page).await;
        }
        if page.base.is_none() {
            return Err(Invalid("a branch needs a commit".into()).into());
        }
        let repository = self.open_repository(name).await?;
        let (mut load, tree) = self.build_page(&repository, format!("branch {branch}"), page).await?;
        if let Some(MigratedBranch { hidden, overwrite }) = last {
            let may_have_actions = repository.has_action_files(tree).await?;
            load.end = Some(End::Branch(SetBranch { name: branch.to_string(), hidden, may_have_actions, overwrite }));
        }
        self.migrate(actor, repository.id, Step::Load(load)).await
    }

    /// The table store takes each page at once, beside what it has.
    async fn migrate_table_files(
        &self,
        actor: &Actor,
        name: &RepositoryName,
        store: &BranchName,
        page: MigratedPage,
    ) -> Result<()> {
        page.check()?;
        let repository = self.open_repository(name).await?;
        let claims =
            page.changes.iter().map(|(path, new)| (path.clone(), new.as_ref().map(|it| (it.size, it.etag.clone()))));
        let check = |(path, new): (ObjectPath, Option<(u64, String)>)| async move {
            let old = match self.stat(name, &Place::Path(store.into(), path.clone())).await {
                Err(Error::ObjectNotFound(_) | Error::RefNotFound(_)) => None,
                found => Some(found?.entry),
            };
            match new.is_some_and(|new| old.is_none_or(|old| (old.size, old.etag) == new)) {
                true => Ok(()),
                false => Err(Error::Reserved(format!(
                    "{:?} is a table's file, and is never replaced or removed",
                    path.as_str()
                ))),
            }
        };
        stream::iter(Vec::from_iter(claims)).map(check).buffered(LOOKUPS_AT_ONCE).try_collect::<()>().await?;
        let entries::Entries { changes, provenance, sources } =
            self.migrated_entries(&repository, page.changes).await?;
        let files =
            changes.into_iter().map(|it| pb::Change { path: it.path, entry: it.entry.map(Into::into) }).collect();
        let end = End::TableFiles(TableFiles { files, store_commit: Some(store_commit(TreeId::EMPTY)?.into()) });
        let (draft, provenance) = (Some(Draft::default()), Some(provenance));
        let load = pb::LoadPage { draft, provenance, sources, end: Some(end), ..pb::LoadPage::default() };
        self.migrate(actor, repository.id, Step::Load(load)).await
    }

    /// Stores the draft's next tree.
    async fn build_page(
        &self,
        repository: &Repository,
        name: String,
        page: MigratedPage,
    ) -> Result<(pb::LoadPage, TreeId)> {
        page.check()?;
        let (base, after) = (page.base.map(CommitId::to_vec).unwrap_or_default(), page.after);
        let previous = if after.is_some() { Some(self.draft(repository, name.clone()).await?) } else { None };
        let below = match (&previous, page.base) {
            (Some(draft), _) if draft.base != base || Some(&draft.after) != after.as_ref() => Err(Error::DraftMoved)?,
            (Some(draft), _) => draft.tree[..].try_into().map_err(Error::bad_answer)?,
            (None, Some(base)) => self.load_commit(repository, base).await?.content.tree,
            (None, None) => TreeId::EMPTY,
        };
        let last = page.changes.last().map(|(path, _)| path.to_string()).or(after).unwrap_or_default();
        let entries::Entries { changes, provenance, sources } = self.migrated_entries(repository, page.changes).await?;
        let tree = repository.trees.apply::<Error>(below, stream::iter(changes.into_iter().map(Ok))).await?;
        let draft = Some(Draft { base, tree: tree.to_vec(), after: last });
        Ok((pb::LoadPage { name, previous, draft, provenance: Some(provenance), sources, end: None }, tree))
    }

    pub async fn migrate_tag(
        &self,
        actor: &Actor,
        name: &RepositoryName,
        tag: &TagName,
        commit: CommitId,
        overwrite: bool,
    ) -> Result<()> {
        let tag = Some(pb::Tag { name: tag.to_string(), commit: commit.to_vec(), migrated: true });
        self.migrate(actor, self.repository_id(name).await?, Step::SetTag(SetTag { tag, overwrite })).await
    }

    /// Refused unless the branch is as a migration left it.
    pub async fn delete_migrated_branch(&self, actor: &Actor, name: &RepositoryName, it: &BranchName) -> Result<()> {
        self.migrate(actor, self.repository_id(name).await?, Step::DeleteBranch(it.to_string())).await
    }

    /// Refused unless a migration made the tag.
    pub async fn delete_migrated_tag(&self, actor: &Actor, name: &RepositoryName, tag: &TagName) -> Result<()> {
        self.migrate(actor, self.repository_id(name).await?, Step::DeleteTag(tag.to_string())).await
    }

    /// From its first page until this, none of the repository's commits expires.
    pub async fn finish_migration(&self, actor: &Actor, name: &RepositoryName) -> Result<()> {
        self.migrate(actor, self.repository_id(name).await?, Step::Finish(pb::Empty {})).await
    }

    async fn migrate(&self, actor: &Actor, repository: u64, step: Step) -> Result<()> {
        self.client.execute_as(actor, Command::Migrate(pb::Migrate { repository, step: Some(step) })).await
    }
}
