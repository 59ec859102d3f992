//! Merge, revert and cherry-pick: three-way merges into a clean branch, which differ in their bases.

use std::sync::Arc;

use futures::TryFutureExt;
use varve_model::{
    BranchName, Commit, CommitId, Invalid, KeyRange, Metadata, RefExpr, RepositoryName, TableName, TreeId,
};
use varve_ranges::{MergeOutcome, NAMED_CONFLICTS, Strategy};

use crate::commits::Ancestors;
use crate::landing::{Context, Description, Landing, Merged, Operation, Plan, Sealing};
use crate::repository::Repository;
use crate::table_conflicts::{Sides, with_tables_of};
use crate::{Actor, Cause, Engine, Error, Result};

#[derive(Debug, Clone, Default)]
pub struct Merge {
    pub message: Option<String>,
    pub metadata: Metadata,
    pub strategy: Strategy,
    /// Leaves the source out of the commit's parents.
    pub squash: bool,
    /// Makes a commit even if the source has changed nothing since the merge base.
    pub allow_empty: bool,
    /// The id of the pull request that this merges, if any. It must still be open when the merge lands.
    pub pull_request: String,
    /// What hooks are told the source is, if not the ref that is given.
    pub source_name: Option<String>,
}

/// How to revert or cherry-pick a commit.
#[derive(Debug, Clone, Default)]
pub struct Replay {
    /// The parent to compare the commit with, from 1. A merge commit needs one.
    pub parent_number: Option<u32>,
    pub message: Option<String>,
    pub metadata: Option<Metadata>,
    pub allow_empty: bool,
}

async fn merge_into_head(context: Context<'_>, base: TreeId, source: TreeId, strategy: Strategy) -> Result<TreeId> {
    let (trees, destination) = (&context.repository.trees, context.branch.head_tree);
    let sides = Sides { trees, base, source, destination };
    // Together, so that a file which both walks need is still in the cache for the second.
    let by_files = trees.merge(base, source, destination, strategy).err_into();
    let (by_files, torn) = futures::try_join!(by_files, sides.torn_tables())?;
    if torn.is_empty() {
        return match by_files {
            MergeOutcome::Merged(tree) => Ok(tree),
            MergeOutcome::Conflicts { paths, more } => Err(conflict(torn, paths, more)),
        };
    }
    let others = with_tables_of(trees, source, base, &torn).await?;
    match (trees.merge(base, others, destination, strategy).await?, strategy) {
        (MergeOutcome::Merged(tree), Strategy::DestinationWins) => Ok(tree),
        (MergeOutcome::Merged(tree), Strategy::SourceWins) => with_tables_of(trees, tree, source, &torn).await,
        (MergeOutcome::Merged(_), Strategy::Refuse) => Err(conflict(torn, Vec::new(), false)),
        (MergeOutcome::Conflicts { paths, more }, _) => Err(conflict(torn, paths, more)),
    }
}

/// `torn` has the folders of Delta tables.
fn conflict(torn: Vec<String>, mut paths: Vec<String>, more: bool) -> Error {
    paths.extend(torn.iter().cloned());
    paths.sort();
    let more = more || paths.len() > NAMED_CONFLICTS;
    paths.truncate(NAMED_CONFLICTS);
    let table = |path: &String| match torn.binary_search(path) {
        Ok(_) => Some(path.strip_suffix('/').unwrap_or("/").to_owned()),
        Err(_) => TableName::at(path).map(|name| name.to_string()),
    };
    Error::Conflict { tables: paths.iter().filter_map(table).collect(), paths, more }
}

pub(crate) struct Merging {
    merged: Merged,
    description: Description,
    strategy: Strategy,
    squash: bool,
    allow_empty: bool,
    pull_request: String,
}

impl Merging {
    /// The merge base, unless the source has changed nothing since.
    pub async fn base(&self, context: Context<'_>) -> Result<Arc<Commit>> {
        let (head, source) = (context.head().await?, &self.merged.source);
        let ancestors = Ancestors::new(context.engine, context.repository).with_unlanded(context.unlanded);
        let base = ancestors.common(&head, source).await?;
        // To lakeFS a tree that has been emptied is not the first commit's, and its clients count on that merge.
        let is_emptied = base.content.parents.is_empty() && base.content.tree == TreeId::EMPTY && source.id != base.id;
        // The source decides this. A merge that the destination wins entirely still has to be recorded.
        context.require_changes(base.content.tree, source.content.tree, self.allow_empty || is_emptied).await?;
        Ok(base)
    }
}

impl Operation for Merging {
    const NAME: &str = "merge";
    const SEALING: Sealing = Sealing::IfStaged;

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        context.require_clean().await?;
        let (base, head, source) = (self.base(context).await?, context.head().await?, &self.merged.source);
        let tree = merge_into_head(context, base.content.tree, source.content.tree, self.strategy).await?;
        let parents: &[&Commit] = if self.squash || source.id == head.id { &[&head] } else { &[&head, source] };
        let plan = Plan::commit(self.description.commit(tree, parents)).on_clean_branch().taking_from(&[source.id]);
        Ok(Plan { pull_request: self.pull_request.clone(), merged: Some(self.merged.clone()), ..plan })
    }
}

/// Applies the change between two trees to a branch.
struct Replaying {
    from: TreeId,
    to: TreeId,
    sources: Vec<CommitId>,
    description: Description,
    allow_empty: bool,
}

impl Operation for Replaying {
    const NAME: &str = "replay";
    const SEALING: Sealing = Sealing::IfStaged;

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        context.require_clean().await?;
        let tree = merge_into_head(context, self.from, self.to, Strategy::Refuse).await?;
        context.require_changes(context.branch.head_tree, tree, self.allow_empty).await?;
        let plan = Plan::commit(self.description.commit(tree, &[&*context.head().await?]));
        Ok(plan.on_clean_branch().taking_from(&self.sources))
    }
}

impl Engine {
    pub async fn merge(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        source: &RefExpr,
        destination: &BranchName,
        merge: Merge,
    ) -> Result<Arc<Commit>> {
        let Merge { message, mut metadata, strategy, squash, allow_empty, pull_request, source_name } = merge;
        let strategy_name = match strategy {
            Strategy::Refuse => "default",
            Strategy::SourceWins => "source-wins",
            Strategy::DestinationWins => "dest-wins",
        };
        metadata.insert(".lakefs.merge.strategy".to_owned(), strategy_name.to_owned());
        let message = message.unwrap_or_else(|| format!("Merge '{source}' into '{destination}'"));
        let description = Description::new(&actor.user, message, metadata)?;
        let name = source_name.unwrap_or_else(|| source.to_string());
        let (repository, source) = self.resolve_source(repository, source).await?;
        let operation =
            Merging { merged: Merged { source, name }, description, strategy, squash, allow_empty, pull_request };
        self.land_merge(Landing::new(repository, destination, actor, Cause::Merge), operation).await
    }

    /// Undoes what a commit changed, in a new commit.
    pub async fn revert(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        reference: &RefExpr,
        replay: Replay,
    ) -> Result<Arc<Commit>> {
        let (repository, commit) = self.resolve_source(repository, reference).await?;
        let parent = self.parent_tree(&repository, &commit, replay.parent_number).await?;
        let (to, parent) = parent.ok_or(Error::RevertNeedsParent)?;
        let sources = [commit.id].into_iter().chain(parent).collect();
        let message = replay.message.unwrap_or_else(|| format!("Revert {reference}"));
        let description = Description::new(&actor.user, message, replay.metadata.unwrap_or_default())?;
        let operation =
            Replaying { from: commit.content.tree, to, sources, description, allow_empty: replay.allow_empty };
        self.land_commit(Landing::new(repository, branch, actor, Cause::Revert), operation).await
    }

    /// Repeats what a commit changed, in a new commit.
    pub async fn cherry_pick(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        reference: &RefExpr,
        replay: Replay,
    ) -> Result<Arc<Commit>> {
        let (repository, commit) = self.resolve_source(repository, reference).await?;
        let from = self.parent_tree(&repository, &commit, replay.parent_number).await?;
        let (from, _) =
            from.ok_or_else(|| Invalid("must specify 1-based parent number for cherry-picking merge commit".into()))?;
        if !replay.allow_empty && repository.trees.same(from, commit.content.tree, KeyRange::all()).await? {
            return Err(Error::NoChanges);
        }
        let mut metadata = replay.metadata.unwrap_or_else(|| commit.content.metadata.clone());
        metadata.insert("cherry-pick-origin".to_owned(), commit.id.to_string());
        metadata.insert("cherry-pick-committer".to_owned(), commit.content.committer.clone());
        let message = replay.message.unwrap_or_else(|| commit.content.message.clone());
        let description = Description::new(&actor.user, message, metadata)?;
        // As in lakeFS, a change that the branch already has is recorded all the same.
        let operation =
            Replaying { from, to: commit.content.tree, sources: vec![commit.id], description, allow_empty: true };
        self.land_commit(Landing::new(repository, branch, actor, Cause::CherryPick), operation).await
    }

    /// With the parent's id, if there is one. `None` if the commit has several parents and none was chosen.
    async fn parent_tree(
        &self,
        repository: &Repository,
        commit: &Commit,
        number: Option<u32>,
    ) -> Result<Option<(TreeId, Option<CommitId>)>> {
        let parents = &commit.content.parents;
        let id = match (number, parents.as_slice()) {
            (None, []) => return Ok(Some((TreeId::EMPTY, None))),
            (None, [only]) => only,
            (None, _) => return Ok(None),
            (Some(number), _) => {
                number.checked_sub(1).and_then(|index| parents.get(index as usize)).ok_or_else(|| {
                    Invalid(format!("invalid parent number {number}: the commit has {} parents", parents.len()))
                })?
            }
        };
        Ok(Some((self.load_commit(repository, *id).await?.content.tree, Some(*id))))
    }
}
