//! Going back: to the head, to a commit by moving the head, or to a commit's contents in a new commit.

use std::sync::Arc;

use varve_model::{BranchName, Commit, KeyRange, Metadata, RefExpr, RepositoryName};

use crate::landing::{Context, Description, Head, Operation, Plan, Sealing};
use crate::resolve::landed;
use crate::{Actor, Cause, Engine, Result};

#[derive(Debug, Clone, Default)]
pub struct Rollback {
    pub message: Option<String>,
    pub metadata: Metadata,
    pub allow_empty: bool,
}

struct Discarding(KeyRange);

impl Operation for Discarding {
    const NAME: &str = "reset";
    const SEALING: Sealing = Sealing::Never;

    async fn plan(&self, Context { repository, branch, .. }: Context<'_>) -> Result<Plan> {
        // Compaction may have folded some of the changes into the base.
        let base = repository.trees.graft(branch.base, branch.head_tree, std::slice::from_ref(&self.0)).await?;
        Ok(Plan { discard: Some(self.0.clone()), ..Plan::rebase(base) })
    }
}

struct Moving(Arc<Commit>);

impl Operation for Moving {
    const NAME: &str = "reset";
    const SEALING: Sealing = Sealing::IfStaged;

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        context.require_clean().await?;
        Ok(Plan { head: Head::Existing(self.0.clone()), ..Plan::rebase(self.0.content.tree) }.on_clean_branch())
    }
}

/// Commits another commit's whole tree on a clean branch.
pub(crate) struct Replacing {
    pub source: Arc<Commit>,
    pub description: Description,
    pub allow_empty: bool,
}

impl Operation for Replacing {
    const NAME: &str = "replace";
    const SEALING: Sealing = Sealing::IfStaged;

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        context.require_clean().await?;
        let tree = self.source.content.tree;
        context.require_changes(context.branch.head_tree, tree, self.allow_empty).await?;
        let plan = Plan::commit(self.description.commit(tree, &[&*context.head().await?]));
        Ok(plan.on_clean_branch().taking_from(&[self.source.id]))
    }
}

impl Engine {
    /// Discards the uncommitted changes to a range of paths.
    pub async fn reset(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        paths: KeyRange,
    ) -> Result<()> {
        let landing = self.prepare_landing(actor, repository, branch, Cause::Reset).await?;
        self.land(landing, Discarding(paths)).await.map(drop)
    }

    /// Points a clean branch at any commit.
    pub async fn hard_reset(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        to: &RefExpr,
    ) -> Result<()> {
        let landing = self.prepare_landing(actor, repository, branch, Cause::HardReset).await?;
        let commit = landed(self.commit_in(&landing.repository, to).await?)?;
        self.land(landing, Moving(commit)).await.map(drop)
    }

    /// Gives a clean branch the contents of any commit, in one new commit. Its history stays.
    pub async fn roll_back(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        to: &RefExpr,
        Rollback { message, mut metadata, allow_empty }: Rollback,
    ) -> Result<Arc<Commit>> {
        let landing = self.prepare_landing(actor, repository, branch, Cause::Rollback).await?;
        let commit = landed(self.commit_in(&landing.repository, to).await?)?;
        metadata.insert(".varve.rollback.to".to_owned(), commit.id.to_string());
        let message = message.unwrap_or_else(|| format!("Roll back to {to}"));
        let description = Description::new(&actor.user, message, metadata)?;
        self.land_commit(landing, Replacing { source: commit, description, allow_empty }).await
    }
}
