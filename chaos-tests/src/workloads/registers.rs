//! A few keys that everybody reads and writes, while their branch is committed, reset and compacted.
//!
//! The search for a linearization doubles with each unknown outcome, so the clients move to a new branch every few
//! seconds, and write no more to one that has had a handful. Readers never stop: a stale read needs no writer nearby.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::RngExt;

use super::{Actor, Workloads};
use crate::history::{Call, Certainty, Condition, Outcome, Repository};

const KEYS: [&str; 3] = ["a", "b", "c"];
const BRANCH_LIFETIME: Duration = Duration::from_secs(5);
const UNKNOWNS_PER_BRANCH: usize = 5;
/// How long one keeper has to make the next branch before another tries.
const SUCCESSION_PATIENCE: Duration = Duration::from_secs(1);
const COMPACT_EVERY_BRANCHES: usize = 3;
/// Varve compacts a branch that has 5,000 tombstones.
const TOMBSTONE_BATCHES: usize = 5;
const TOMBSTONES_PER_BATCH: usize = 1000;
/// Commits and whole resets hold off for this long after the last batch, as they would clear the tombstones first.
const COMPACTION_WAIT: Duration = Duration::from_millis(1500);

const READERS_PER_GATEWAY: usize = 2;
const WRITER_PAUSE: Duration = Duration::from_millis(20);
const READER_PAUSE: Duration = Duration::from_millis(12);
const KEEPER_PAUSE: Duration = Duration::from_millis(400);

/// The branch in use, and what the clients know of it.
struct Branch {
    name: String,
    number: usize,
    state: Mutex<State>,
}

struct State {
    retire_at: Instant,
    next_succession: Instant,
    /// `None` while tombstones are being made.
    commits_from: Option<Instant>,
    unknowns: usize,
    /// The last value seen at each key, so that `If-Match` often holds.
    seen: [Option<String>; KEYS.len()],
}

type Current = Arc<Mutex<Option<Arc<Branch>>>>;

impl Branch {
    fn is_spent(&self) -> bool {
        self.state.lock().unknowns >= UNKNOWNS_PER_BRANCH
    }

    /// Whether the caller should make the next branch.
    fn claim_succession(&self) -> bool {
        let (spent, now) = (self.is_spent(), Instant::now());
        let mut state = self.state.lock();
        let claimed = (spent || now >= state.retire_at) && now >= state.next_succession;
        if claimed {
            state.next_succession = now + SUCCESSION_PATIENCE;
        }
        claimed
    }

    async fn change(&self, actor: &mut Actor, call: Call) -> Outcome {
        let outcome = actor.call(call).await;
        self.state.lock().unknowns += usize::from(outcome.certainty() == Certainty::Unknown);
        outcome
    }

    async fn read(&self, actor: &mut Actor) {
        let key = actor.rng.random_range(0..KEYS.len());
        if let Outcome::Ok(value) = actor.get(&self.name, KEYS[key]).await {
            self.state.lock().seen[key] = Some(value);
        }
    }
}

pub fn start(workloads: &mut Workloads, repository: Repository) {
    let current = Current::default();
    workloads.on_each_gateway(repository, WRITER_PAUSE, |actor| write(actor, current.clone()));
    for _ in 0..READERS_PER_GATEWAY {
        workloads.on_each_gateway(repository, READER_PAUSE, |actor| read(actor, current.clone()));
    }
    workloads.on_each_gateway(repository, KEEPER_PAUSE, |actor| keep(actor, current.clone()));
}

async fn read(mut actor: Actor, current: Current) {
    while actor.rested().await {
        let Some(branch) = current.lock().clone() else { continue };
        branch.read(&mut actor).await;
    }
}

async fn write(mut actor: Actor, current: Current) {
    while actor.rested().await {
        let Some(on) = current.lock().clone().filter(|branch| !branch.is_spent()) else { continue };
        let key = actor.rng.random_range(0..KEYS.len());
        let (branch, path, value) = (on.name.clone(), KEYS[key].to_owned(), actor.client.unique("v"));
        let if_seen = on.state.lock().seen[key].clone().map_or(Condition::Always, Condition::IfValue);
        let call = match actor.rng.random_range(0..10) {
            0..3 => Call::Put { branch, path, value: value.clone(), condition: Condition::Always },
            3..6 => Call::Put { branch, path, value: value.clone(), condition: if_seen },
            6..8 => Call::Put { branch, path, value: value.clone(), condition: Condition::IfAbsent },
            8 => Call::Delete { branch, path, condition: Condition::Always },
            _ => Call::Delete { branch, path, condition: if_seen },
        };
        let puts = matches!(call, Call::Put { .. });
        if on.change(&mut actor, call).await.ok().is_some() && puts {
            on.state.lock().seen[key] = Some(value);
        }
    }
}

/// Commits and resets the branch, and replaces it in time.
async fn keep(mut actor: Actor, current: Current) {
    while actor.rested().await {
        let branch = current.lock().clone();
        match branch {
            None => succeed(&mut actor, &current, 0).await,
            Some(branch) if branch.claim_succession() => succeed(&mut actor, &current, branch.number + 1).await,
            Some(branch) if branch.is_spent() => {}
            Some(branch) => commit_or_reset(&mut actor, &branch).await,
        }
    }
}

async fn commit_or_reset(actor: &mut Actor, on: &Branch) {
    let may_commit = on.state.lock().commits_from.is_some_and(|from| Instant::now() >= from);
    let branch = on.name.clone();
    match actor.rng.random_range(0..4) {
        0 => {
            let path = Some(KEYS[actor.rng.random_range(0..KEYS.len())].to_owned());
            on.change(actor, Call::Reset { branch, path }).await;
        }
        _ if !may_commit => {}
        1 => drop(on.change(actor, Call::Reset { branch, path: None }).await),
        _ => {
            let message = actor.client.unique("c");
            if let Outcome::Ok(commit) = on.change(actor, Call::Commit { branch, message }).await {
                for key in KEYS {
                    actor.get(&commit, key).await;
                }
            }
        }
    }
}

/// Makes the branch with this number, unless another keeper does so first.
async fn succeed(actor: &mut Actor, current: &Current, number: usize) {
    let name = actor.client.unique("b");
    if actor.call(Call::CreateBranch { branch: name.clone() }).await.ok().is_none() {
        return;
    }
    let (compacts, now) = (number.is_multiple_of(COMPACT_EVERY_BRANCHES), Instant::now());
    let state = State {
        retire_at: now + BRANCH_LIFETIME,
        next_succession: now,
        commits_from: (!compacts).then_some(now),
        unknowns: 0,
        seen: Default::default(),
    };
    let branch = Arc::new(Branch { name, number, state: Mutex::new(state) });
    {
        let mut current = current.lock();
        if current.as_ref().is_some_and(|other| other.number >= number) {
            return;
        }
        *current = Some(branch.clone());
    }
    if compacts {
        for batch in 0..TOMBSTONE_BATCHES {
            let (first, count) = (batch * TOMBSTONES_PER_BATCH, TOMBSTONES_PER_BATCH);
            actor.call(Call::DeleteUnused { branch: branch.name.clone(), first, count }).await;
        }
        let (mut state, compacted) = (branch.state.lock(), Instant::now() + COMPACTION_WAIT);
        state.commits_from = Some(compacted);
        // Resets are at their hardest once compaction has folded changes into the base.
        state.retire_at = state.retire_at.max(compacted + COMPACTION_WAIT);
    }
}
