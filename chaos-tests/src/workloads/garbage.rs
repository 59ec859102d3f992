//! A few paths of main that are overwritten, copied and moved, so that files turn into garbage within moments, while
//! other clients try to bring them back through commits that are just about to expire.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Actor, Workloads, collector};
use crate::checkers::garbage::content;
use crate::history::{Call, Certainty, Condition, Derivation, MAIN, Outcome, Repository, etag};

pub const PATHS: [&str; 6] = ["a/0", "a/1", "a/2", "b/0", "b/1", "b/2"];
const FOLDERS: [&str; 2] = ["a/", "b/"];
/// The commits that clients derive from. The collector expires all but the newest every few seconds.
const RECENT_COMMITS: usize = 4;
/// How many branches and tags each client keeps and reads, so that each lives through a few sweeps.
const REFS_KEPT: usize = 3;
const ABANDONED_SHARE: f64 = 0.2;

const WRITER_PAUSE: Duration = Duration::from_millis(300);
const KEEPER_PAUSE: Duration = Duration::from_millis(1500);
const HISTORIAN_PAUSE: Duration = Duration::from_millis(1200);

/// Of main, oldest first.
#[derive(Clone, Default)]
struct Commits(Arc<Mutex<VecDeque<String>>>);

impl Commits {
    fn add(&self, id: String) {
        let mut recent = self.0.lock();
        recent.push_back(id);
        if recent.len() > RECENT_COMMITS {
            recent.pop_front();
        }
    }

    /// One of them, after the one that was acknowledged before it.
    fn pick(&self, actor: &mut Actor) -> Option<[String; 2]> {
        let recent = self.0.lock();
        let index = (recent.len() > 1).then(|| actor.rng.random_range(1..recent.len()))?;
        Some([recent[index - 1].clone(), recent[index].clone()])
    }
}

/// Choices that come in a random order, and each as often as the others, so that no short run misses one by chance.
struct Deck<T> {
    cards: Vec<T>,
    drawn: usize,
}

impl<T: Copy> Deck<T> {
    fn of(cards: impl IntoIterator<Item = T>) -> Self {
        Self { cards: Vec::from_iter(cards), drawn: 0 }
    }

    fn draw(&mut self, actor: &mut Actor) -> T {
        if self.drawn == 0 {
            self.cards.shuffle(&mut actor.rng);
        }
        let card = self.cards[self.drawn];
        self.drawn = (self.drawn + 1) % self.cards.len();
        card
    }
}

pub fn start(workloads: &mut Workloads, repository: Repository) {
    let commits = Commits::default();
    workloads.on_each_gateway(repository, WRITER_PAUSE, |actor| write(actor, commits.clone()));
    workloads.on_each_gateway(repository, KEEPER_PAUSE, |actor| keep(actor, commits.clone()));
    workloads.on_each_gateway(repository, HISTORIAN_PAUSE, |actor| revive(actor, commits.clone()));
    collector::start(workloads, repository);
}

fn any_path(actor: &mut Actor) -> String {
    PATHS[actor.rng.random_range(0..PATHS.len())].into()
}

pub fn put(path: &str, name: &str) -> Call {
    Call::Put { branch: MAIN.into(), path: path.into(), value: content(name), condition: Condition::Always }
}

async fn write(mut actor: Actor, commits: Commits) {
    let mut choices = Deck::of(0..10);
    while actor.rested().await {
        let (from, to, name) = (any_path(&mut actor), any_path(&mut actor), actor.client.unique("v"));
        actor.get(MAIN, &from).await;
        let call = match choices.draw(&mut actor) {
            0..2 => {
                upload_in_parts(&mut actor, to, content(&name)).await;
                continue;
            }
            // S3 refuses to copy an object onto itself.
            2..4 if from != to => Call::Copy { source: MAIN.into(), from, to },
            4..6 if from != to => {
                let Some([_, source]) = commits.pick(&mut actor) else { continue };
                Call::Copy { source, from, to }
            }
            _ => put(&to, &name),
        };
        actor.call(call).await;
    }
}

async fn upload_in_parts(actor: &mut Actor, path: String, value: String) -> Option<()> {
    let upload = actor.call(Call::OpenUpload { path: path.clone() }).await.ok()?.to_owned();
    let part_etag = etag(&value);
    actor.call(Call::PutPart { path: path.clone(), upload: upload.clone(), value }).await.ok()?;
    if !actor.rng.random_bool(ABANDONED_SHARE) {
        actor.call(Call::CompleteUpload { path, upload, part_etag }).await;
    }
    Some(())
}

/// Commits main, resets it and moves its objects.
async fn keep(mut actor: Actor, commits: Commits) {
    let mut choices = Deck::of(0..10);
    while actor.rested().await {
        let (from, to, side) = (any_path(&mut actor), any_path(&mut actor), actor.rng.random_range(0..2));
        let call = match choices.draw(&mut actor) {
            0 => Call::Reset { branch: MAIN.into(), path: None },
            1 => Call::Reset { branch: MAIN.into(), path: Some(to) },
            2 => Call::Rename { from: FOLDERS[side].into(), to: FOLDERS[1 - side].into() },
            3 | 4 if from != to => Call::Rename { from, to },
            _ => Call::Commit { branch: MAIN.into(), message: actor.client.unique("c") },
        };
        let is_commit = matches!(call, Call::Commit { .. });
        if let (Outcome::Ok(id), true) = (actor.call(call).await, is_commit) {
            commits.add(id);
        }
    }
}

/// Makes branches and tags from old commits, and reads them until it deletes them. Nobody else uses them.
async fn revive(mut actor: Actor, commits: Commits) {
    use Derivation::*;
    let mut kinds = Deck::of([Branch, Tag, Tag, HardReset, Rollback, Merge, Revert, Revert, CherryPick]);
    let mut refs = VecDeque::new();
    while actor.rested().await {
        let Some(pair) = commits.pick(&mut actor) else { continue };
        let how = kinds.draw(&mut actor);
        refs.extend(derive(&mut actor, how, pair).await);
        for (name, _) in &refs {
            let path = any_path(&mut actor);
            actor.get(name, &path).await;
        }
        if refs.len() > REFS_KEPT
            && let Some((_, deletion)) = refs.pop_front()
        {
            actor.call(deletion).await;
        }
    }
}

/// Returns the new ref, and the call that deletes it.
async fn derive(actor: &mut Actor, how: Derivation, [before, commit]: [String; 2]) -> Option<(String, Call)> {
    use Derivation::*;
    let name = actor.client.unique("r");
    let derive = |how, commit: &str| Call::Derive { how, name: name.clone(), commit: commit.into() };
    // A branch starts where its change is least likely to conflict, or to be no change.
    let first = match how {
        Branch | Tag => derive(how, &commit),
        Revert => derive(Branch, &commit),
        Merge | CherryPick => derive(Branch, &before),
        HardReset | Rollback => derive(Branch, MAIN),
    };
    let made = actor.call(first).await.certainty();
    if made == Certainty::Succeeded && !matches!(how, Branch | Tag) {
        actor.call(derive(how, &commit)).await;
    }
    let deletion =
        if how == Tag { Call::DeleteTag { tag: name.clone() } } else { Call::DeleteBranch { branch: name.clone() } };
    // One that may exist is left for the final check.
    (made == Certainty::Succeeded).then_some((name, deletion))
}
