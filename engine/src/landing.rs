//! The one path by which a branch changes, other than by a write: turn, seal, build, pre-hooks, land.
//!
//! Writers never wait: they go on in a new generation. Nothing is visible until `Land`, which applies at once
//! and only to the version that the work was based on, so a crash at any step leaves the branch whole.

use std::sync::Arc;

use varve_model::{BranchName, Commit, CommitContent, CommitId, KeyRange, Metadata, RepositoryName, TreeId};
use varve_model::{check_commit_text, now_ms};
use varve_proto as pb;
use varve_proto::command::Kind as Command;
use varve_telemetry::Step;

use crate::changes::Changes;
use crate::client::Turn;
use crate::repository::Repository;
use crate::resolve::{Branch, Staged};
use crate::{Actor, Cause, Due, Engine, Error, Result};

/// With the turn, a branch changes under an operation only around an election, so this is never reached
/// in a healthy cluster.
pub(crate) const ATTEMPTS: usize = 32;
/// Writers never wait, so an operation that needs them to keep off some paths must in the end give way.
const CONTENDED_ATTEMPTS: usize = 5;

/// A change to a branch. It may be planned more than once.
pub(crate) trait Operation: Send + Sync + 'static {
    /// For the log.
    const NAME: &str;
    const SEALING: Sealing = Sealing::Always;

    fn plan(&self, context: Context<'_>) -> impl Future<Output = Result<Plan>> + Send;
}

/// Unless it never seals, an operation is planned from the sealed generations, and consumes them.
#[derive(PartialEq, Eq)]
pub(crate) enum Sealing {
    Always,
    /// For one that expects a clean branch, where a read is all that is needed, and costs no fsync.
    IfStaged,
    Never,
}

/// Which branch is to change, for whom, and why.
pub(crate) struct Landing {
    pub repository: Repository,
    pub branch: BranchName,
    pub actor: Actor,
    pub cause: Cause,
    /// As the branch was when the operation was asked for.
    pub may_have_actions: bool,
    /// For prepare-commit hooks: a commit with the texts of the one that is asked for.
    pub draft: Option<Commit>,
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub engine: &'a Engine,
    pub repository: &'a Repository,
    pub branch: &'a Branch,
    /// In a chain, the commits before this operation's. The branch is as the last of them will leave it.
    pub unlanded: &'a [Arc<Commit>],
}

/// Every tree that a plan names is durable.
pub(crate) struct Plan {
    pub base: TreeId,
    pub head: Head,
    /// A staged write could hide what the operation brings, so there must be none at `Land`.
    pub require_clean: bool,
    /// Staged changes to drop.
    pub discard: Option<KeyRange>,
    /// The plan took these paths as they were at the seal, so nothing may be staged there at `Land`.
    pub require_quiet: Vec<KeyRange>,
    /// What ends with this landing, by id, if anything.
    pub pull_request: String,
    pub activity: String,
    pub merged: Option<Merged>,
    /// The commits, besides the head, that it takes entries from. It cannot land once one has expired.
    pub sources: Vec<CommitId>,
}

#[derive(Clone)]
pub(crate) struct Merged {
    pub source: Arc<Commit>,
    /// As the user gave it.
    pub name: String,
}

pub(crate) enum Head {
    Unchanged,
    New(Box<Commit>),
    Existing(Arc<Commit>),
}

/// What the author of a commit says about it.
#[derive(Debug, Clone)]
pub(crate) struct Description {
    committer: String,
    message: String,
    metadata: Metadata,
    pub time_ms: Option<i64>,
}

impl Description {
    pub fn new(committer: &str, message: String, metadata: Metadata) -> Result<Self> {
        check_commit_text(&message, &metadata)?;
        Ok(Self { committer: committer.to_owned(), message, metadata, time_ms: None })
    }

    pub fn commit(&self, tree: TreeId, parents: &[&Commit]) -> Commit {
        let content = CommitContent {
            tree,
            parents: parents.iter().map(|parent| parent.id).collect(),
            committer: self.committer.clone(),
            message: self.message.clone(),
            time_ms: self.time_ms.unwrap_or_else(|| now_ms() as i64),
            metadata: self.metadata.clone(),
        };
        Commit {
            id: content.id(),
            generation: 1 + parents.iter().map(|parent| parent.generation).max().unwrap_or(0),
            content,
            outline: None,
            has_actions: false,
            is_candidate: false,
        }
    }
}

impl Landing {
    pub fn new(repository: Repository, branch: &BranchName, actor: &Actor, cause: Cause) -> Self {
        Self { repository, branch: branch.clone(), actor: actor.clone(), cause, may_have_actions: false, draft: None }
    }

    /// Refuses what needs no lookup to be told.
    pub fn check(&self) -> Result<()> {
        varve_proto::check_landing(self.branch.as_str(), self.cause)?;
        Ok(self.actor.check_change(Some(self.cause), false, self.repository.info.read_only)?)
    }
}

impl Plan {
    /// Moves the base, and nothing else.
    pub fn rebase(base: TreeId) -> Self {
        let (require_clean, discard, require_quiet, pull_request, activity, merged, sources) = Default::default();
        Self {
            base,
            head: Head::Unchanged,
            require_clean,
            discard,
            require_quiet,
            pull_request,
            activity,
            merged,
            sources,
        }
    }

    pub fn commit(commit: Commit) -> Self {
        let base = commit.content.tree;
        Self { head: Head::New(Box::new(commit)), ..Self::rebase(base) }
    }

    pub fn taking_from(self, sources: &[CommitId]) -> Self {
        Self { sources: sources.to_vec(), ..self }
    }

    pub fn on_clean_branch(self) -> Self {
        Self { require_clean: true, ..self }
    }
}

impl Context<'_> {
    pub async fn head(self) -> Result<Arc<Commit>> {
        match self.unlanded.last() {
            Some(head) => Ok(head.clone()),
            None => self.engine.load_commit(self.repository, self.branch.head).await,
        }
    }

    pub async fn require_changes(self, from: TreeId, to: TreeId, allow_empty: bool) -> Result<()> {
        let same = !allow_empty && self.repository.trees.same(from, to, KeyRange::all()).await?;
        if same { Err(Error::NoChanges) } else { Ok(()) }
    }

    /// A diff decides, so writes that changed nothing leave a branch clean.
    pub async fn require_clean(self) -> Result<()> {
        match Changes::sealed(self.engine, self.repository, self.branch).await?.next().await? {
            Some(_) => Err(Error::DirtyBranch(self.branch.name.to_string())),
            None => Ok(()),
        }
    }

    /// The command that carries a plan out, and the hooks that go with it.
    pub async fn command(self, landing: &Landing, mut plan: Plan, consumed: Option<u64>) -> Result<(pb::Land, Due)> {
        let Self { repository, branch, .. } = self;
        let ((due, require_unprotected), head) = match plan.head {
            Head::Unchanged => Default::default(),
            Head::Existing(commit) => {
                let hooks = self.choose_hooks(landing.cause, &mut Commit::clone(&commit), None).await?;
                (hooks, Some(pb::land::Head::ExistingCommit(commit.id.to_vec())))
            }
            Head::New(mut commit) => {
                // Hooks judge by the diff, so nothing else may change.
                if self.head().await?.has_actions {
                    let tree = repository.trees.without_lookalikes(branch.head_tree, commit.content.tree).await?;
                    if plan.base == std::mem::replace(&mut commit.content.tree, tree) {
                        plan.base = tree;
                    }
                    commit.id = commit.content.id();
                }
                if commit.content.parents == [branch.head] {
                    // It can do without, and may be what replaces a damaged tree.
                    commit.outline = repository.trees.outline(branch.head_tree, commit.content.tree).await.ok();
                }
                let hooks = self.choose_hooks(landing.cause, &mut commit, plan.merged).await?;
                (hooks, Some(pb::land::Head::NewCommit((*commit).into())))
            }
        };
        let land = pb::Land {
            repository: repository.id,
            branch: branch.name.to_string(),
            version: branch.version,
            onto: Vec::new(),
            base: plan.base.to_vec(),
            consumed: consumed.unwrap_or(0),
            require_clean: plan.require_clean,
            head,
            discard: plan.discard.map(Into::into),
            cause: landing.cause.into(),
            require_quiet: plan.require_quiet.into_iter().map(Into::into).collect(),
            pull_request: plan.pull_request,
            activity: plan.activity,
            require_unprotected,
            attempt: String::new(),
            sources: plan.sources.into_iter().map(CommitId::to_vec).collect(),
        };
        Ok((land, due))
    }
}

/// The chaos tests kill and pause gateways at these lines.
pub(crate) fn reached<O: Operation>(step: &str, repository: &Repository, branch: &BranchName) {
    tracing::debug!(step, operation = O::NAME, repository = repository.info.name.as_str(), branch = branch.as_str());
}

impl Engine {
    /// Looks the branch up, for a cause that protection may forbid.
    pub(crate) async fn prepare_landing(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        name: &BranchName,
        cause: Cause,
    ) -> Result<Landing> {
        let (repository, branch, _) = self.resolve_branch(repository, name, Staged::None).await?;
        branch.check_change(&repository, actor, Some(cause))?;
        Ok(Landing { may_have_actions: branch.may_have_actions, ..Landing::new(repository, name, actor, cause) })
    }

    /// Returns the commit that was made, if one was.
    pub(crate) async fn land<O: Operation>(
        self: &Arc<Self>,
        landing: Landing,
        operation: O,
    ) -> Result<Option<Arc<Commit>>> {
        landing.check()?;
        let engine = self.clone();
        self.detach(async move {
            if let Some(draft) = &landing.draft {
                Box::pin(engine.prepare_commit(&landing, draft)).await?;
            }
            engine.land_in_turn(&landing, &operation).await
        })
        .await
    }

    /// For an operation that always makes a commit.
    pub(crate) async fn land_commit(
        self: &Arc<Self>,
        landing: Landing,
        operation: impl Operation,
    ) -> Result<Arc<Commit>> {
        self.land(landing, operation).await?.ok_or(Error::NothingToCommit)
    }

    pub(crate) async fn take_turn<O: Operation>(&self, Landing { repository, branch, .. }: &Landing) -> Result<Turn> {
        self.client.turn(repository.id, branch.as_str()).await.inspect(|_| reached::<O>("turn", repository, branch))
    }

    pub(crate) async fn land_in_turn<O: Operation>(
        &self,
        landing: &Landing,
        operation: &O,
    ) -> Result<Option<Arc<Commit>>> {
        let _turn = self.take_turn::<O>(landing).await?;
        self.attempts(landing, operation).await
    }

    pub(crate) async fn attempts<O: Operation>(&self, landing: &Landing, operation: &O) -> Result<Option<Arc<Commit>>> {
        for attempt in 1..=ATTEMPTS {
            match Step::part(O::NAME).around(self.attempt(landing, operation)).await {
                Err(Error::Stale) => {}
                Err(Error::Contended) if attempt < CONTENDED_ATTEMPTS => {}
                other => return other,
            }
        }
        Err(Error::Stale)
    }

    async fn seal(&self, Landing { repository, branch: name, .. }: &Landing, sealing: Sealing) -> Result<Branch> {
        if sealing != Sealing::Always {
            let (branch, _) = self.reread_branch(repository, name, Staged::None).await?;
            if sealing == Sealing::Never || !branch.has_open_writes {
                return Ok(branch);
            }
        }
        let seal = pb::Seal { repository: repository.id, branch: name.to_string() };
        self.client.execute::<pb::Branch>(Command::Seal(seal)).await?.try_into()
    }

    async fn attempt<O: Operation>(&self, landing: &Landing, operation: &O) -> Result<Option<Arc<Commit>>> {
        let Landing { repository, branch: name, .. } = landing;
        let branch = self.seal(landing, O::SEALING).await?;
        reached::<O>("sealed", repository, name);
        let context = Context { engine: self, repository, branch: &branch, unlanded: &[] };
        let plan = operation.plan(context).await?;
        let consumed = branch.sealed.filter(|_| O::SEALING != Sealing::Never);
        if matches!(plan.head, Head::Unchanged)
            && consumed.is_none()
            && plan.base == branch.base
            && plan.discard.is_none()
        {
            return Ok(None);
        }
        let (land, due) = context.command(landing, plan, consumed).await?;
        reached::<O>("built", repository, name);
        self.send_land(landing, land, due).await.inspect(|_| reached::<O>("landed", repository, name))
    }

    /// Returns the commit that was made, if one was.
    pub(crate) async fn send_land(&self, landing: &Landing, land: pb::Land, due: Due) -> Result<Option<Arc<Commit>>> {
        let made = land.new_commit().cloned();
        if !due.is_empty() {
            Box::pin(self.land_if_cleared(landing, land, due)).await?;
        } else {
            // A commit that finds no changes tidies the branch up, and is then refused.
            let tidying = (landing.cause == Cause::Commit && made.is_none()).then(|| landing.actor.unrecorded());
            self.client.execute_as::<()>(tidying.as_ref().unwrap_or(&landing.actor), Command::Land(land)).await?;
        }
        made.map(|commit| self.commits.insert(landing.repository.id, commit)).transpose()
    }
}
