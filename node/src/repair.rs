//! The changes of membership that a leader makes by itself, one step at a time.
//!
//! Each step follows from the membership and from who answers at its addresses, so a new leader carries on
//! where the last one stopped. An empty node at a member's address becomes a learner, and once it has caught
//! up it takes that member's place. Until then the old id stays a voter that never answers: the new disk has
//! made none of its promises, and must not be counted as if it had.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use openraft::Instant;
use tonic::Status;
use varve_proto::{Member, PeerIdentity};

use crate::context::{Context, Roster};
use crate::membership::{self, Changing};
use crate::{addresses, leadership};

const INTERVAL: Duration = Duration::from_millis(200);
/// The leader looks who is at the address of a member that has been silent for this long.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
enum Step {
    AddLearner,
    Replace { voter: u64 },
    Remove { learner: u64 },
}

pub async fn keep_repairing(context: &Context) {
    let mut reported = String::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        match step(context).await {
            Err(status) if status.message() != reported && context.is_leading() => {
                reported = status.message().to_owned();
                tracing::info!("a change of members has to wait: {reported}");
            }
            Err(_) => {}
            Ok(()) => reported.clear(),
        }
    }
}

async fn step(context: &Context) -> Result<(), Status> {
    if !context.is_leading() {
        return Ok(());
    }
    if context.is_diverged() {
        leadership::hand_over(context).await;
        return Ok(());
    }
    if membership::is_joint(context) {
        return membership::finish_joint(context).await;
    }
    if let Some(moved) = addresses::unrecorded_move(context) {
        return Changing::begin(context).await?.record_address(moved).await;
    }
    let silent = silent_addresses(context);
    let answers = join_all(silent.iter().map(|address| context.identify(address))).await;
    let cluster = context.data.cluster_id().unwrap_or_default();
    let mut result = Ok(());
    for (address, node) in silent.iter().zip(answers).filter_map(|(address, answer)| Some((address, answer.ok()?))) {
        if decide(cluster, &context.roster(), address, &node).is_none() {
            continue;
        }
        let changing = Changing::begin(context).await?;
        let done = match decide(cluster, &changing.roster, address, &node) {
            Some(Step::AddLearner) => changing.add_learner(address, &node).await,
            Some(Step::Replace { voter }) => changing.promote(&node.node_id.to_string(), Some(voter)).await,
            Some(Step::Remove { learner }) => changing.remove(&learner.to_string()).await,
            None => continue,
        };
        // One that cannot go on must not hold up the others.
        result = result.and(done.map(drop));
    }
    result
}

fn silent_addresses(context: &Context) -> BTreeSet<String> {
    let heard = context.metrics(|metrics| metrics.heartbeat.clone()).unwrap_or_default();
    let answers = |id| heard.get(&id).copied().flatten().is_some_and(|heard| heard.elapsed() < SILENCE);
    let roster = context.roster();
    roster
        .members()
        .filter(|member| member.id != context.id() && !answers(member.id))
        .map(|gone| gone.address)
        .collect()
}

/// What to do about `node` having answered at `address`.
fn decide(cluster: &str, roster: &Roster, address: &str, node: &PeerIdentity) -> Option<Step> {
    let is_absent = |member: &Member| member.address == address && member.id != node.node_id;
    let (voters, learners): (Vec<_>, Vec<_>) =
        roster.members().filter(is_absent).map(|member| member.id).partition(|id| roster.voters.contains(id));
    let Some(its_address) = roster.addresses.get(&node.node_id) else {
        // An address can pass to a node of another cluster, which must be left to that one.
        let ours = if node.cluster_id.is_empty() { &node.sought_cluster_id } else { &node.cluster_id } == cluster;
        return (ours && voters.len() + learners.len() > 0).then_some(Step::AddLearner);
    };
    match (learners.first(), voters.first()) {
        _ if its_address != address => None,
        (Some(&learner), _) => Some(Step::Remove { learner }),
        (None, Some(&voter)) if !roster.voters.contains(&node.node_id) => Some(Step::Replace { voter }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Voters 1, 2 and 3 are at `a`, `b` and `c`, and `node` has answered at `c`.
    fn decide_with(learners: &[(u64, &str)], node: (u64, &str, &str)) -> Option<Step> {
        let members = [(1, "a"), (2, "b"), (3, "c")].into_iter().chain(learners.iter().copied());
        let roster =
            Roster { addresses: members.map(|(id, address)| (id, address.into())).collect(), voters: [1, 2, 3].into() };
        let (node_id, cluster_id, sought_cluster_id) = (node.0, node.1.into(), node.2.into());
        decide("ours", &roster, "c", &PeerIdentity { node_id, cluster_id, sought_cluster_id, ..Default::default() })
    }

    #[test]
    fn an_empty_node_becomes_a_learner_and_then_takes_the_place() {
        assert_eq!(decide_with(&[], (4, "", "ours")), Some(Step::AddLearner));
        assert_eq!(decide_with(&[(4, "c")], (4, "ours", "")), Some(Step::Replace { voter: 3 }));
    }

    #[test]
    fn a_learner_whose_addition_was_lost_in_an_election_is_added_again() {
        assert_eq!(decide_with(&[], (4, "ours", "")), Some(Step::AddLearner));
    }

    #[test]
    fn a_learner_that_was_wiped_in_its_turn_is_removed() {
        assert_eq!(decide_with(&[(4, "c")], (5, "", "ours")), Some(Step::AddLearner));
        assert_eq!(decide_with(&[(4, "c"), (5, "c")], (5, "ours", "")), Some(Step::Remove { learner: 4 }));
    }

    #[test]
    fn nobody_else_takes_a_place() {
        assert_eq!(decide_with(&[], (3, "ours", "")), None);
        assert_eq!(decide_with(&[], (4, "", "")), None);
        assert_eq!(decide_with(&[], (4, "", "theirs")), None);
        assert_eq!(decide_with(&[], (4, "theirs", "ours")), None);
        // Members that have come to that address, and have yet to say so.
        assert_eq!(decide_with(&[], (2, "ours", "")), None);
        assert_eq!(decide_with(&[(4, "d")], (4, "ours", "")), None);
    }
}
