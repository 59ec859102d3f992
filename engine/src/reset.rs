use std::sync::Arc;

use futures::stream;
use varve_model::{BranchName, Commit, KeyRange, RefExpr, RepositoryName};
use varve_ranges::Change;

use crate::landing::{Context, Head, Operation, Plan};
use crate::resolve::Staged;
use crate::{Engine, Error, Result};

struct Discarding(KeyRange);

impl Operation for Discarding {
    const NAME: &str = "reset";
    const SEALS: bool = false;

    async fn plan(&self, Context { repository, branch, .. }: Context<'_>) -> Result<Plan> {
        let base = if self.0 == KeyRange::all() {
            branch.head_tree
        } else {
            // Compaction may have folded some of the changes into the base.
            let folded = repository.trees.diff(branch.head_tree, branch.base, self.0.clone()).await?;
            let restored = stream::try_unfold(folded, |mut folded| async move {
                Ok::<_, Error>(
                    folded.next().await?.map(|found| (Change { path: found.path, entry: found.left }, folded)),
                )
            });
            repository.trees.apply(branch.base, restored).await?
        };
        Ok(Plan { discard: Some(self.0.clone()), ..Plan::rebase(base) })
    }
}

struct Moving(Arc<Commit>);

impl Operation for Moving {
    const NAME: &str = "reset";

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        context.require_clean().await?;
        Ok(Plan { head: Head::Existing(self.0.id), ..Plan::rebase(self.0.content.tree) }.on_clean_branch())
    }
}

impl Engine {
    /// Discards the uncommitted changes to a range of paths.
    pub async fn reset(
        self: &Arc<Self>,
        repository: &RepositoryName,
        branch: &BranchName,
        paths: KeyRange,
    ) -> Result<()> {
        let (repository, ..) = self.resolve_branch(repository, branch, Staged::None).await?;
        self.land(repository, branch, Discarding(paths)).await.map(drop)
    }

    /// Points a clean branch at any commit.
    pub async fn hard_reset(
        self: &Arc<Self>,
        repository: &RepositoryName,
        branch: &BranchName,
        to: &RefExpr,
    ) -> Result<()> {
        let (repository, commit) = self.resolve_commit(repository, to).await?;
        self.land(repository, branch, Moving(commit)).await.map(drop)
    }
}
