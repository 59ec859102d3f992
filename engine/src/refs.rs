//! Branches and tags.

use futures::Stream;
use varve_model::{BranchName, CommitId, KeyRange, Modifier, RefExpr, RepositoryName, TagName};
use varve_proto as pb;
use varve_proto::command::Kind as Command;
use varve_proto::list_refs::Kind;
use varve_proto::query::Kind as Query;
use varve_proto::resolve::Only;

use crate::paging::{Page, PageQuery, records};
use crate::resolve::{Pointed, Staged};
use crate::{Actor, Change, Engine, Error, Repository, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ref {
    pub name: String,
    pub commit: CommitId,
}

impl Engine {
    /// A hidden branch is left out of listings, unless they ask for it.
    pub async fn create_branch(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        name: &BranchName,
        from: &RefExpr,
        hidden: bool,
    ) -> Result<CommitId> {
        let fork = |Repository { id, .. }| {
            let fork =
                pb::ForkBranch { repository: id, name: name.to_string(), source: from.base().to_owned(), hidden };
            self.client.execute_as(actor, Command::ForkBranch(fork))
        };
        // A commit's whole id comes before a branch of that name.
        let may_be_branch = *from.modifier() == Modifier::None && from.base().parse::<CommitId>().is_err();
        if may_be_branch && let Some(created) = self.without_lookup(repository, fork).await {
            return created;
        }
        let (repository, commit, branch) = self.resolve_head(repository, from).await?;
        let create = Command::CreateBranch(pb::CreateBranch {
            repository: repository.id,
            name: name.to_string(),
            commit: commit.id.to_vec(),
            hidden,
            needs_judging: branch.is_some_and(|branch| branch.may_have_actions),
        });
        let change = (Change::CreateBranch, name.as_str());
        self.change_ref(actor, &repository, change, Some(from), create).await.map(|()| commit.id)
    }

    pub async fn branch(&self, repository: &RepositoryName, name: &BranchName) -> Result<CommitId> {
        Ok(self.resolve_branch(repository, name, Staged::None).await?.1.head)
    }

    /// Its uncommitted changes go with it.
    pub async fn delete_branch(&self, actor: &Actor, repository: &RepositoryName, name: &BranchName) -> Result<()> {
        let repository = self.open_repository(repository).await?;
        let delete = Command::DeleteBranch(pb::DeleteBranch { repository: repository.id, name: name.to_string() });
        self.change_ref(actor, &repository, (Change::DeleteBranch, name.as_str()), None, delete).await
    }

    pub async fn branches(
        &self,
        repository: &RepositoryName,
        query: &PageQuery,
        show_hidden: bool,
    ) -> Result<Page<Ref>> {
        self.refs(repository, Kind::Branches, query, show_hidden).await
    }

    pub async fn create_tag(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        name: &TagName,
        at: &RefExpr,
    ) -> Result<CommitId> {
        let (repository, commit) = self.resolve_commit(repository, at).await?;
        let tag = Some(pb::Tag { name: name.to_string(), commit: commit.id.to_vec(), migrated: false });
        let create = Command::CreateTag(pb::CreateTag { repository: repository.id, tag });
        self.change_ref(actor, &repository, (Change::CreateTag, name.as_str()), None, create).await.map(|()| commit.id)
    }

    pub async fn tag(&self, repository: &RepositoryName, name: &TagName) -> Result<CommitId> {
        match self.resolve_any(repository, &[(name.as_str().parse()?, "")], Only::Tag, Staged::None).await?.pointed {
            Pointed::Commit(commit) => Ok(commit.id),
            Pointed::Branch(..) => Err(Error::bad_answer("not a tag")),
        }
    }

    pub async fn delete_tag(&self, actor: &Actor, repository: &RepositoryName, name: &TagName) -> Result<()> {
        let repository = self.open_repository(repository).await?;
        let delete = Command::DeleteTag(pb::DeleteTag { repository: repository.id, name: name.to_string() });
        self.change_ref(actor, &repository, (Change::DeleteTag, name.as_str()), None, delete).await
    }

    pub async fn tags(&self, repository: &RepositoryName, query: &PageQuery) -> Result<Page<Ref>> {
        self.refs(repository, Kind::Tags, query, false).await
    }

    async fn refs(
        &self,
        repository: &RepositoryName,
        kind: Kind,
        query: &PageQuery,
        show_hidden: bool,
    ) -> Result<Page<Ref>> {
        let fetch = |pb::KeyRange { start, end }, limit| async move {
            let page = self.ref_records(repository, kind, &KeyRange { start, end }, limit).await?;
            let shown = page.refs.into_iter().filter(|record| show_hidden || !record.hidden).map(|record| {
                Ok(Ref { commit: record.commit[..].try_into().map_err(Error::bad_answer)?, name: record.name })
            });
            Ok((shown.collect::<Result<_>>()?, page.resume))
        };
        query.collect(fetch).await
    }

    pub(crate) fn all_refs(
        &self,
        repository: &Repository,
        kind: Kind,
    ) -> impl Stream<Item = Result<pb::refs::Ref>> + Send {
        records(move |pb::KeyRange { start, end }, limit| async move {
            let page = self.ref_records(repository.name(), kind, &KeyRange { start, end }, limit).await?;
            Ok((page.refs, page.resume))
        })
    }

    pub(crate) fn branch_records(&self, repository: &Repository) -> impl Stream<Item = Result<pb::Branch>> + Send {
        records(move |names, limit| async move {
            let query = Query::ListBranches(pb::ListRecords { repository: repository.id, names: Some(names), limit });
            self.client.query(query).await.map(|page: pb::Branches| (page.branches, page.resume))
        })
    }

    pub(crate) async fn ref_records(
        &self,
        repository: &RepositoryName,
        kind: Kind,
        names: &KeyRange,
        limit: u32,
    ) -> Result<pb::Refs> {
        let query = pb::ListRefs {
            repository: repository.to_string(),
            kind: kind.into(),
            names: Some(names.clone().into()),
            limit,
        };
        self.client.query(Query::ListRefs(query)).await
    }
}
