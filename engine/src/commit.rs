//! Commit, and compaction, which is a commit that moves no head.

use std::pin::pin;
use std::sync::Arc;

use futures::TryStreamExt;
use varve_model::{BranchName, Commit, Invalid, KeyRange, Metadata, RepositoryName, TreeId};

use crate::landing::{Context, Description, Operation, Plan};
use crate::reset::Replacing;
use crate::{Actor, Cause, Engine, Error, Repository, Result};

const CHOSEN_PATHS: usize = 10_000;

#[derive(Debug, Clone, Default)]
pub struct NewCommit {
    pub message: String,
    pub metadata: Metadata,
    /// Now, if not given.
    pub time_ms: Option<i64>,
    pub allow_empty: bool,
    pub contents: CommitContents,
}

#[derive(Debug, Clone, Default)]
pub enum CommitContents {
    /// Every uncommitted change.
    #[default]
    Everything,
    /// The changes to these paths. The others stay uncommitted.
    Paths(Vec<KeyRange>),
    /// Exactly the tree of one of the repository's commits, on a clean branch.
    Tree(TreeId),
}

struct Committing {
    description: Description,
    allow_empty: bool,
    paths: Vec<KeyRange>,
}

impl Operation for Committing {
    const NAME: &str = "commit";

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        let Context { engine, repository, branch, .. } = context;
        let base = engine.fold_sealed(repository, branch).await?;
        let tree = repository.trees.graft(branch.head_tree, base, &self.paths).await?;
        if !self.allow_empty && repository.trees.same(branch.head_tree, tree, KeyRange::all()).await? {
            // The tree is built, so it may as well replace the generations, which would otherwise pile up.
            return Ok(Plan::rebase(base));
        }
        Ok(Plan { base, ..Plan::commit(self.description.commit(tree, &[&*context.head().await?])) })
    }
}

struct Compacting;

impl Operation for Compacting {
    const NAME: &str = "compaction";

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        Ok(Plan::rebase(context.engine.fold_sealed(context.repository, context.branch).await?))
    }
}

impl Engine {
    /// Commits the writes that were acknowledged before this call.
    pub async fn commit(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        new: NewCommit,
    ) -> Result<Arc<Commit>> {
        let NewCommit { message, metadata, time_ms, allow_empty, contents } = new;
        let mut description = Description::new(&actor.user, message, metadata)?;
        description.time_ms = time_ms;
        let mut landing = self.prepare_landing(actor, repository, branch, Cause::Commit).await?;
        landing.draft = landing.may_have_actions.then(|| description.commit(TreeId::EMPTY, &[]));
        let paths = match contents {
            CommitContents::Everything => vec![KeyRange::all()],
            CommitContents::Paths(paths) if (1..=CHOSEN_PATHS).contains(&paths.len()) => paths,
            CommitContents::Paths(_) => Err(Invalid(format!("choose from 1 to {CHOSEN_PATHS} paths and prefixes")))?,
            CommitContents::Tree(tree) => {
                let source = self.commit_with(&landing.repository, tree).await?;
                return self.land_commit(landing, Replacing { source, description, allow_empty: true }).await;
            }
        };
        self.land_commit(landing, Committing { description, allow_empty, paths }).await
    }

    /// A tree's objects are kept only for a commit's sake, so it takes one that has not expired.
    async fn commit_with(&self, repository: &Repository, tree: TreeId) -> Result<Arc<Commit>> {
        let (mut commits, mut expired) = (pin!(self.commit_records(repository)), None);
        while let Some(commit) = commits.try_next().await? {
            match (commit.tree == tree.0, commit.expired) {
                (true, false) => return self.commits.insert(repository.id, commit),
                (true, true) => expired = Some(Error::Expired(hex::encode(commit.id))),
                (false, _) => {}
            }
        }
        let absent = || Invalid::value("metarange", &tree.to_string(), "the repository has no such tree of objects");
        Err(expired.unwrap_or_else(|| absent().into()))
    }

    /// Folds the staged changes into the branch's base. They stay uncommitted, and nobody can tell.
    pub async fn compact(self: &Arc<Self>, repository: &RepositoryName, branch: &BranchName) -> Result<()> {
        let landing = self.prepare_landing(&Actor::default(), repository, branch, Cause::Compaction).await?;
        self.land(landing, Compacting).await.map(drop)
    }
}
