//! When hooks run. What an action file means, and how a hook is run, lies behind [`Hooks`].
//!
//! A commit records whether it has action files, and a branch whether it may, so a change that meets none pays nothing.
//! Otherwise the change is an [`Occasion`], for which some runs are [`Due`]. Pre-hooks run before the command is sent
//! (`clearing`). The order for the post-hooks goes in that command, and stays a job until its run is recorded (`runs`).

mod clearing;
mod files;
mod runs;

use std::sync::Arc;

use async_trait::async_trait;
use varve_model::TreeId;
use varve_proto::{ActionFile, Run, RunOrder};

pub use self::runs::RunFilter;
pub(crate) use self::runs::{OUTPUTS_FOLDER, run_of_output};
use crate::{Cause, Engine, Error, Repository, Result};

#[async_trait]
pub trait Hooks: Send + Sync {
    /// Fails with [`Error::HookFailed`] if an action file is invalid.
    async fn choose(&self, occasion: &Occasion<'_>) -> Result<Due>;

    /// A hook's failure is in the result. An error means that the run could not be finished, and may be tried again.
    /// `is_last_try` has a hook fail that an outage keeps from finishing.
    async fn run(&self, repository: &Repository, order: &RunOrder, is_last_try: bool) -> Result<Run>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// A commit has been asked for, and has yet to take its content.
    Prepare,
    MoveHead(Cause),
    CreateBranch,
    DeleteBranch,
    CreateTag,
    DeleteTag,
}

/// A change that is about to be made, where there are action files.
pub struct Occasion<'a> {
    pub repository: &'a Repository,
    pub change: Change,
    /// What is known of the change. Each order starts from this.
    pub facts: RunOrder,
    /// The files as they are before it. A plain commit, which may mend them, gets none.
    pub standing: Vec<ActionFile>,
    /// The files of the commit that a head is to move to.
    pub arriving: Vec<ActionFile>,
    pub is_protected: bool,
    /// The trees of that head, before and after.
    trees: [TreeId; 2],
}

#[derive(Default)]
pub struct Due {
    /// In this order, until one fails.
    pub before: Vec<RunOrder>,
    pub after: Option<RunOrder>,
}

impl Due {
    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_none()
    }
}

impl Occasion<'_> {
    /// Whether the move of the head leaves another file at the path.
    pub async fn replaces(&self, path: &str) -> Result<bool> {
        let version =
            async |tree| Result::Ok(self.repository.trees.get(tree, path).await?.map(|it| (it.address, it.etag)));
        Ok(version(self.trees[0]).await? != version(self.trees[1]).await?)
    }
}

impl Engine {
    /// Without them, a change that meets an action file fails. Only the first call counts.
    pub fn use_hooks(&self, hooks: Arc<dyn Hooks>) {
        let _ = self.hooks.set(hooks);
    }

    fn hooks(&self) -> Result<&dyn Hooks> {
        self.hooks.get().map(|hooks| &**hooks).ok_or_else(|| Error::Misconfigured("this process runs no hooks".into()))
    }

    async fn choose(&self, occasion: Occasion<'_>) -> Result<Due> {
        if occasion.standing.is_empty() && occasion.arriving.is_empty() {
            return Ok(Due::default());
        }
        self.hooks()?.choose(&occasion).await
    }
}
