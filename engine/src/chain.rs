//! Merges that wait in one gateway for the same branch share one turn, and land as a chain.
//!
//! Each is planned on the commit of the one before, so the chain waits once for the blockstore and once for the nodes.
//! Each still has a `Land` of its own, which applies only onto that commit. One that cannot land so takes a turn alone,
//! as does one that has pre-hooks.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use varve_model::{BranchName, Commit};
use varve_proto as pb;
use varve_telemetry::Step;

use crate::landing::{Context, Landing, Operation, reached};
use crate::merge::Merging;
use crate::resolve::Staged;
use crate::{Engine, Error, Repository, Result};

/// How many may wait behind the one that asks for the turn.
const FOLLOWERS: usize = 63;

struct Merge {
    landing: Landing,
    merging: Merging,
}

/// `None` if the merge has not landed, and is to try alone.
type Outcome = Option<Result<Option<Arc<Commit>>>>;
type Follower = (Arc<Merge>, oneshot::Sender<Outcome>);

/// The chains that can still be joined, by repository id and branch.
#[derive(Default)]
pub(crate) struct Chains(Mutex<HashMap<(u64, BranchName), mpsc::Sender<Follower>>>);

enum Role {
    Leads(mpsc::Receiver<Follower>),
    Follows(oneshot::Receiver<Outcome>),
}

fn key(Merge { landing, .. }: &Merge) -> (u64, BranchName) {
    (landing.repository.id, landing.branch.clone())
}

/// Each of the other merges would wait for the same error.
fn stop_at_outage<T>(result: &Result<T>) -> Result<()> {
    result.as_ref().err().and_then(Error::for_all).map_or(Ok(()), Err)
}

impl Chains {
    fn join(&self, merge: &Arc<Merge>) -> Role {
        let (mut open, (tell, outcome)) = (self.0.lock(), oneshot::channel());
        if open.get(&key(merge)).is_some_and(|chain| chain.try_send((merge.clone(), tell)).is_ok()) {
            return Role::Follows(outcome);
        }
        let (chain, followers) = mpsc::channel(FOLLOWERS);
        open.insert(key(merge), chain);
        Role::Leads(followers)
    }

    fn close(&self, leader: &Merge, mut followers: mpsc::Receiver<Follower>) -> Vec<Follower> {
        let mut open = self.0.lock();
        followers.close();
        if open.get(&key(leader)).is_some_and(mpsc::Sender::is_closed) {
            open.remove(&key(leader));
        }
        std::iter::from_fn(|| followers.try_recv().ok()).collect()
    }
}

impl Engine {
    pub(crate) async fn land_merge(self: &Arc<Self>, landing: Landing, merging: Merging) -> Result<Arc<Commit>> {
        landing.check()?;
        let (engine, merge) = (self.clone(), Arc::new(Merge { landing, merging }));
        let landed = self.detach(async move {
            match engine.chains.join(&merge) {
                Role::Leads(followers) => engine.lead(&merge, followers).await,
                Role::Follows(outcome) => {
                    let outcome = engine.client.waiting.track_future(outcome);
                    let outcome = Step::part("wait for a chain of merges").around(outcome).await;
                    match outcome.map_err(|lost| Error::Internal(lost.to_string()))? {
                        Some(outcome) => outcome,
                        None => engine.land_in_turn(&merge.landing, &merge.merging).await,
                    }
                }
            }
        });
        landed.await?.ok_or(Error::NothingToCommit)
    }

    async fn lead(&self, leader: &Merge, followers: mpsc::Receiver<Follower>) -> Result<Option<Arc<Commit>>> {
        let turn = self.take_turn::<Merging>(&leader.landing).await;
        let followers = self.chains.close(leader, followers);
        let merges = Vec::from_iter([leader].into_iter().chain(followers.iter().map(|(merge, _)| &**merge)));
        let failed = |error: &Error| Vec::from_iter(merges.iter().map(|_| error.for_all().map(Err)));
        let mut outcomes = match &turn {
            Ok(_) if followers.is_empty() => Vec::new(),
            Ok(_) => self.land_chain(&merges).await.unwrap_or_else(|error| failed(&error)),
            Err(error) => failed(error),
        }
        .into_iter();
        let own = outcomes.next().flatten();
        followers.into_iter().for_each(|(_, tell)| drop(tell.send(outcomes.next().flatten())));
        let _turn = turn?;
        match own {
            Some(outcome) => outcome,
            None => self.attempts(&leader.landing, &leader.merging).await,
        }
    }

    /// The outcomes, in order, of as many as have one. After an error none has landed.
    async fn land_chain(&self, merges: &[&Merge]) -> Result<Vec<Outcome>> {
        let Landing { repository, branch: name, .. } = &merges[0].landing;
        let (mut branch, _) = self.reread_branch(repository, name, Staged::None).await?;
        if branch.has_open_writes || branch.sealed.is_some() || branch.base != branch.head_tree {
            return Ok(Vec::new());
        }
        let (trees, uploads) = repository.trees.deferring();
        let repository = &Repository { trees, ..repository.clone() };
        // Only so that the sources' files are fetched together.
        let context = Context { engine: self, repository, branch: &branch, unlanded: &[] };
        join_all(merges.iter().map(|merge| merge.merging.base(context))).await.iter().try_for_each(stop_at_outage)?;

        let (mut unlanded, mut commands) = (Vec::new(), Vec::new());
        for Merge { landing, merging } in merges {
            let context = Context { engine: self, repository, branch: &branch, unlanded: &unlanded };
            let plan = async {
                let (land, due) = context.command(landing, merging.plan(context).await?, None).await?;
                if !due.before.is_empty() {
                    return Err(Error::Stale);
                }
                let commit = land.new_commit().cloned().ok_or(Error::NothingToCommit)?;
                Ok((pb::Land { onto: branch.head.to_vec(), ..land }, due, Commit::try_from(commit)?))
            };
            let planned = plan.await;
            stop_at_outage(&planned)?;
            commands.push(planned.map(|(land, due, commit)| {
                (branch.head, branch.head_tree, branch.base) = (commit.id, commit.content.tree, commit.content.tree);
                unlanded.push(Arc::new(commit));
                (land, due)
            }));
        }
        uploads.finish().await?;

        reached::<Merging>("built", repository, name);
        let land = async |(merge, command): (&&Merge, Result<_>)| {
            let (land, due) = command?;
            Ok(self.send_land(&merge.landing, land, due).await)
        };
        let answers: Vec<Result<_>> = join_all(merges.iter().zip(commands).map(land)).await;
        reached::<Merging>("landed", repository, name);
        let mut is_whole = true;
        let outcome = |answer| match answer {
            Err(Error::Stale) => None,
            // Its plan's refusal holds only if the branch has really been at the commit that it was planned on.
            Err(refusal) => is_whole.then_some(Err(refusal)),
            Ok(landed) => {
                is_whole &= Result::is_ok(&landed);
                Some(landed).filter(|landed| !matches!(landed, Err(Error::Stale)))
            }
        };
        Ok(answers.into_iter().map(outcome).collect())
    }
}
