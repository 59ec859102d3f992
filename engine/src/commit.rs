//! Commit, and compaction, which is a commit that moves no head.

use std::sync::Arc;

use varve_model::{BranchName, Commit, KeyRange, Metadata, RepositoryName};

use crate::landing::{Context, Description, Operation, Plan};
use crate::resolve::Staged;
use crate::{Engine, Result};

#[derive(Debug, Clone, Default)]
pub struct NewCommit {
    pub committer: String,
    pub message: String,
    pub metadata: Metadata,
    /// Now, if not given.
    pub time_ms: Option<i64>,
    pub allow_empty: bool,
}

struct Committing {
    description: Description,
    allow_empty: bool,
}

impl Operation for Committing {
    const NAME: &str = "commit";

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        let Context { engine, repository, branch } = context;
        let tree = engine.fold_sealed(repository, branch).await?;
        if !self.allow_empty && repository.trees.same(branch.head_tree, tree, KeyRange::all()).await? {
            // The tree is built, so it may as well replace the generations, which would otherwise pile up.
            return Ok(Plan::rebase(tree));
        }
        Ok(Plan::commit(self.description.commit(tree, &[&*context.head().await?])))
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
    /// Commits every write that was acknowledged before this call.
    pub async fn commit(
        self: &Arc<Self>,
        repository: &RepositoryName,
        branch: &BranchName,
        new: NewCommit,
    ) -> Result<Arc<Commit>> {
        let mut description = Description::new(new.committer, new.message, new.metadata)?;
        description.time_ms = new.time_ms;
        let (repository, ..) = self.resolve_branch(repository, branch, Staged::None).await?;
        self.land_commit(repository, branch, Committing { description, allow_empty: new.allow_empty }).await
    }

    /// Folds the staged changes into the branch's base. They stay uncommitted, and nobody can tell.
    pub async fn compact(self: &Arc<Self>, repository: &RepositoryName, branch: &BranchName) -> Result<()> {
        let (repository, ..) = self.resolve_branch(repository, branch, Staged::None).await?;
        self.land(repository, branch, Compacting).await.map(drop)
    }
}
