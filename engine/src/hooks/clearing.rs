//! Running the pre-hooks of a change, and sending it with the order for its post-hooks.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use varve_model::limits::HOOK_DEPTH;
use varve_model::{ACTIONS_FOLDER, Commit, CommitId, KeyRange, RefExpr, TreeId, now_ms, random_name};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, RunOrder, outcome};

use super::{Change, Due, Occasion};
use crate::client::FromReply;
use crate::landing::{Context, Landing, Merged};
use crate::{Actor, Cause, Engine, Error, Repository, Result};

/// How often a ref is judged again, because it has moved while its hooks ran.
const JUDGEMENTS: usize = 5;
const WITHDRAWAL_WAIT: Duration = Duration::from_secs(1);

/// Later ones sort first, as lakeFS's do. One gateway never gives the same moment twice.
fn new_run_id() -> String {
    static LATEST: AtomicU64 = AtomicU64::new(0);
    LATEST.fetch_max(now_ms() << 12, Ordering::Relaxed);
    format!("{:014x}{}", (u64::MAX >> 8) - LATEST.fetch_add(1, Ordering::Relaxed), &random_name()[..10])
}

impl<'a> Occasion<'a> {
    fn new(repository: &'a Repository, change: Change, facts: RunOrder) -> Self {
        let (standing, arriving, trees) = (Vec::new(), Vec::new(), [TreeId::EMPTY; 2]);
        let facts = RunOrder { repository: repository.id, ..facts };
        Self { repository, change, facts, standing, arriving, is_protected: false, trees }
    }
}

impl Context<'_> {
    /// Notes in the commit whether it has action files. Returns what is due if the head moves to it, and whether that
    /// holds only while the branch is not protected.
    pub async fn choose_hooks(self, cause: Cause, commit: &mut Commit, merged: Option<Merged>) -> Result<(Due, bool)> {
        let (Self { engine, repository, branch, .. }, head) = (self, self.head().await?);
        let may_bring_files = match (&merged, &commit.outline) {
            (Some(merged), _) => merged.source.has_actions,
            (None, Some(outline)) if cause != Cause::HardReset => {
                outline.touches(&KeyRange::prefix(ACTIONS_FOLDER)) != Some(false)
            }
            _ => true,
        };
        if !head.has_actions && !may_bring_files {
            return Ok((Due::default(), false));
        }
        let arriving = repository.action_files(commit).await?;
        commit.has_actions = !arriving.is_empty();
        let (source_ref, merge_source) = merged.map(|it| (it.source.id.to_string(), it.name)).unwrap_or_default();
        let facts = RunOrder {
            branch: branch.name.to_string(),
            commit_id: commit.id.to_string(),
            previous_commit_id: head.id.to_string(),
            commit: Some(pb::Commit { outline: None, ..commit.clone().into() }),
            source_ref,
            merge_source,
            ..RunOrder::default()
        };
        let trees = [head.content.tree, commit.content.tree];
        let mut occasion = Occasion { arriving, trees, ..Occasion::new(repository, Change::MoveHead(cause), facts) };
        let heeds_head = head.has_actions && cause != Cause::Commit;
        if heeds_head {
            let record: pb::Repository = engine.client.query(Query::RepositoryById(repository.id)).await?;
            occasion.is_protected = record.protects(&occasion.facts.branch);
            occasion.standing = repository.action_files(&head).await?;
        }
        let require_unprotected = heeds_head && !occasion.is_protected;
        Ok((engine.choose(occasion).await?, require_unprotected))
    }
}

impl Engine {
    /// Runs the pre-hooks. Returns the actor that the change is then to be sent as.
    async fn clear(&self, actor: &Actor, repository: &Repository, due: Due, commit: Vec<u8>) -> Result<Actor> {
        let trigger = actor.trigger();
        if trigger.depth >= HOOK_DEPTH && !due.is_empty() {
            return Err(Error::HookFailed(format!("hooks may set off other hooks only {HOOK_DEPTH} deep")));
        }
        let named = |order| RunOrder { id: new_run_id(), trigger: Some(trigger.clone()), ..order };
        let (_waiting, mut first) = (self.client.waiting.token(), None);
        for order in due.before.into_iter().map(named) {
            let pb::Run { id, event, error, .. } = self.run_and_record(repository, &order, false).await?;
            if !error.is_empty() {
                return Err(Error::HookFailed(format!("{event} hook aborted, run id '{id}': {error}")));
            }
            first.get_or_insert(id);
        }
        let after = due.after.map(|order| RunOrder { pre_run_id: first.unwrap_or_default(), ..named(order) });
        Ok(actor.with_clearance(pb::Clearance { commit, after }))
    }

    /// `draft` has the texts of the commit that is asked for.
    pub(crate) async fn prepare_commit(&self, landing: &Landing, draft: &Commit) -> Result<()> {
        let Landing { repository, branch, actor, .. } = landing;
        let (name, commit) = (branch.to_string(), Some(draft.clone().into()));
        let facts = RunOrder { source_ref: name.clone(), branch: name, commit, ..RunOrder::default() };
        let standing = self.action_files_at(repository, &branch.into()).await?;
        let due = self.choose(Occasion { standing, ..Occasion::new(repository, Change::Prepare, facts) }).await?;
        self.clear(actor, repository, due, Vec::new()).await.map(drop)
    }

    /// A new commit is a candidate for as long as its pre-hooks run.
    pub(crate) async fn land_if_cleared(&self, landing: &Landing, mut land: pb::Land, due: Due) -> Result<()> {
        let Landing { repository, actor, .. } = landing;
        let commit = land.new_commit().filter(|_| !due.before.is_empty()).cloned();
        let candidate = commit.map(|commit| {
            land.attempt = random_name();
            pb::Candidate { repository: repository.id, attempt: land.attempt.clone(), commit: Some(commit) }
        });
        if let Some(candidate) = &candidate {
            self.client.execute::<()>(Command::Propose(candidate.clone())).await?;
        }
        let landed = match self.clear(actor, repository, due, Vec::new()).await {
            Ok(cleared) => self.send_cleared(&cleared, Command::Land(land)).await,
            Err(refusal) => Err(refusal),
        };
        if let (Err(_), Some(mut candidate)) = (&landed, candidate) {
            candidate.commit = candidate.commit.map(|commit| pb::Commit { id: commit.id, ..pb::Commit::default() });
            // If this fails too, it expires. The answer does not wait for another outage.
            let withdrawal = self.client.execute::<()>(Command::Withdraw(candidate));
            let _ = tokio::time::timeout(WITHDRAWAL_WAIT, withdrawal).await;
        }
        landed
    }

    async fn send_cleared<T: FromReply<outcome::Kind>>(&self, actor: &Actor, command: Command) -> Result<T> {
        let reply = self.client.execute_as(actor, command).await?;
        if actor.clearance.as_ref().is_some_and(|clearance| clearance.after.is_some()) {
            self.hooks_due.notify_one();
        }
        Ok(reply)
    }

    /// Creates or deletes the ref `name`. The state machine says whether hooks must judge that first, and at which
    /// commit. `source` is the ref that a branch is made from.
    pub(crate) async fn change_ref<T: FromReply<outcome::Kind>>(
        &self,
        actor: &Actor,
        repository: &Repository,
        (change, name): (Change, &str),
        source: Option<&RefExpr>,
        command: Command,
    ) -> Result<T> {
        let mut cleared = actor.clone();
        for _ in 0..JUDGEMENTS {
            let commit: CommitId = match self.send_cleared(&cleared, command.clone()).await {
                Err(Error::Unjudged(commit)) => commit.parse()?,
                other => return other,
            };
            let source = source.cloned().unwrap_or_else(|| commit.into());
            let mut facts = RunOrder { source_ref: source.to_string(), ..RunOrder::default() };
            let is_tag = matches!(change, Change::CreateTag | Change::DeleteTag);
            name.clone_into(if is_tag { &mut facts.tag } else { &mut facts.branch });
            if change != Change::DeleteBranch {
                facts.commit_id = commit.to_string();
            }
            let standing = self.action_files_at(repository, &source).await?;
            let mut due = self.choose(Occasion { standing, ..Occasion::new(repository, change, facts) }).await?;
            if let Some(after) = due.after.as_mut().filter(|_| source.to_string() != commit.to_string()) {
                // By then the source may have moved or gone.
                let committed = repository.action_files(&*self.load_commit(repository, commit).await?).await?;
                for file in
                    after.files.iter_mut().filter(|file| committed.iter().any(|it| it.version() == file.version()))
                {
                    file.r#ref = commit.to_string();
                }
            }
            cleared = self.clear(actor, repository, due, commit.to_vec()).await?;
        }
        Err(Error::Stale)
    }
}
