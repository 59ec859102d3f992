//! Comparing the replicas: each hashes its whole state at one entry of the log.
//!
//! The result goes through the log too, so an alarm outlasts restarts and elections. A replica that differs from
//! a majority still votes and stores the log, which keeps the quorum, but it answers no gateway.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Mutex;
use tonic::Status;
use varve_model::now_ms;
use varve_proto::verification::Replica;
use varve_proto::{Empty, HashRequest, Member, Verification, proposal};

use crate::context::{Context, Roster, unreadable};
use crate::wire;

const SCHEDULE_POLL: Duration = Duration::from_millis(500);
/// How long a member may take to reach the entry. Its hashing then takes as long as it needs.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);
const HASH_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// A replica keeps only its latest hash, so comparisons take turns.
#[derive(Default)]
pub struct Verifier(Mutex<()>);

impl Verifier {
    pub async fn verify(&self, context: &Context) -> Result<Verification, Status> {
        context.lead()?;
        let _one_at_a_time = self.0.lock().await;
        let index = context.propose(proposal::Kind::HashState(Empty {})).await?.log_id.index;
        let roster = context.roster();
        let replicas = join_all(roster.members().map(|member| ask(context, member, index))).await;
        let before = context.state.overview().map_err(unreadable)?.verification.unwrap_or_default();
        let (diverged, undecided) = judge(&replicas, &roster.voters, &before);
        let (time_ms, uptime_ms) = (now_ms(), context.state.uptime_ms());
        let verification = Verification { index, time_ms, uptime_ms, replicas, diverged, undecided };
        context.propose(proposal::Kind::Verified(verification.clone())).await?;
        heed(context, Some(&verification));
        alarms(&verification, &roster).iter().for_each(|alarm| tracing::error!(index, "{alarm}"));
        Ok(verification)
    }

    pub async fn keep_verifying(&self, context: &Context, interval: Duration) {
        loop {
            tokio::time::sleep(SCHEDULE_POLL).await;
            let last = context.state.overview().ok().and_then(|overview| overview.verification).unwrap_or_default();
            if Duration::from_millis(context.state.uptime_ms().saturating_sub(last.uptime_ms)) >= interval {
                // Only the leader can, and one that fails is soon followed by another.
                let _ = self.verify(context).await;
            }
        }
    }
}

/// This node's own hash at a `hash_state` entry.
pub async fn hash_at(context: &Context, index: u64) -> Result<Vec<u8>, Status> {
    let wait = context.raft.wait(Some(CATCH_UP_TIMEOUT));
    let reached = wait.applied_index_at_least(Some(index), "hashing").await;
    reached.map_err(|_| Status::unavailable("it is too far behind"))?;
    let hash = context.state.hash_at(index).await;
    hash.ok_or_else(|| Status::unavailable("it restarted, or got past that entry by a snapshot"))
}

async fn ask(context: &Context, member: Member, index: u64) -> Replica {
    let hash = async {
        if member.id == context.id() {
            return hash_at(context, index).await;
        }
        let request = wire::addressed(HashRequest { index }, context.data.cluster_id(), Some(member.id));
        Ok(context.peer(&member.address)?.get_hash(request).await?.into_inner().hash)
    };
    let hash = tokio::time::timeout(HASH_TIMEOUT, hash).await;
    match hash.unwrap_or_else(|_| Err(Status::deadline_exceeded("timed out"))) {
        Ok(hash) => Replica { member: Some(member), hash, error: String::new() },
        Err(status) => Replica { member: Some(member), hash: Vec::new(), error: status.message().to_owned() },
    }
}

/// The members that have diverged, and whether replicas differ with no majority. Silence clears no alarm.
fn judge(replicas: &[Replica], voters: &BTreeSet<u64>, before: &Verification) -> (Vec<u64>, bool) {
    let hashes: BTreeMap<_, _> =
        replicas.iter().filter_map(|replica| Some((replica.member.as_ref()?.id, &replica.hash))).collect();
    let answers: BTreeSet<_> = hashes.values().copied().filter(|hash| !hash.is_empty()).collect();
    let votes = |hash| voters.iter().filter(|id| hashes.get(id) == Some(&hash)).count();
    let majority = answers.iter().copied().find(|&hash| votes(hash) * 2 > voters.len());
    let diverged = hashes.iter().filter(|&(id, &hash)| match majority {
        Some(majority) if !hash.is_empty() => hash != majority,
        _ => before.diverged.contains(id),
    });
    (diverged.map(|(&id, _)| id).collect(), majority.is_none() && (answers.len() > 1 || before.undecided))
}

/// Takes note of what the latest comparison says about this node.
pub fn heed(context: &Context, latest: Option<&Verification>) {
    let diverged = latest.is_some_and(|latest| latest.diverged.contains(&context.id()));
    if diverged && !context.diverged.swap(true, Ordering::Relaxed) {
        tracing::error!("this node differs from the other replicas: stop it, empty its data directory and start it");
    }
    context.diverged.store(diverged, Ordering::Relaxed);
}

/// An alarm about a member ends when that member leaves.
pub fn alarms(verification: &Verification, roster: &Roster) -> Vec<String> {
    let diverged = verification.diverged.iter().filter_map(|id| roster.addresses.get(id));
    let diverged = diverged.map(|address| {
        format!("{address} differs from the other replicas: stop it, empty its data directory and start it again")
    });
    let undecided = "the replicas differ, and no majority of them agrees: `varve cluster verify` shows their hashes";
    diverged.chain(verification.undecided.then(|| undecided.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Members 1 to 3 vote, and a fourth is a learner. An empty hash is no answer.
    fn judged(hashes: &[&str], (diverged, undecided): (Vec<u64>, bool)) -> (Vec<u64>, bool) {
        let replica = |(id, hash): (u64, &&str)| Replica {
            member: Some(Member { id, address: String::new() }),
            hash: hash.as_bytes().to_vec(),
            error: String::new(),
        };
        let replicas: Vec<_> = (1..).zip(hashes).map(replica).collect();
        judge(&replicas, &[1, 2, 3].into(), &Verification { diverged, undecided, ..Verification::default() })
    }

    #[test]
    fn a_majority_of_the_voters_decides() {
        let calm = || (vec![], false);
        assert_eq!(judged(&["a", "a", "a"], calm()), calm());
        assert_eq!(judged(&["a", "", ""], calm()), calm());
        assert_eq!(judged(&["b", "a", "a", "b"], calm()), (vec![1, 4], false));
        assert_eq!(judged(&["b", "a", "", "b"], calm()), (vec![], true));
    }

    #[test]
    fn only_an_answer_or_leaving_clears_an_alarm() {
        assert_eq!(judged(&["", "a", "a"], (vec![1], false)), (vec![1], false));
        assert_eq!(judged(&["a", "a", "a"], (vec![1, 9], false)), (vec![], false));
        assert_eq!(judged(&["a", "", ""], (vec![], true)), (vec![], true));
        assert_eq!(judged(&["a", "a", ""], (vec![], true)), (vec![], false));
    }
}
