//! Forming a cluster from `--peers`.
//!
//! Only the first peer creates one, and only once every other answers as empty and with the same list, and no
//! cluster is calling its address. So a node that comes back with an empty disk, first or not, founds no second
//! cluster beside the old. It only says which cluster it has found, and waits for that one's leader to add it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use openraft::impls::BasicNode;
use varve_proto::PeerIdentity;
use varve_proto::rpc::Address;
use varve_raft_store::new_cluster_id;

use crate::context::Context;
use crate::{ClusterOptions, Error};

/// A cluster calls each member's address more often than this, even during an election.
const CALLS_WITHIN: Duration = Duration::from_secs(3);
const WAS_RESET: &str = "this node was removed from one, so it creates none: add it, or empty its data directory";
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq)]
enum Decision {
    /// With these members' addresses.
    Create(BTreeMap<u64, String>),
    /// For this reason.
    Wait(String),
    Impossible(String),
}

/// Returns once this node belongs to a cluster.
pub async fn run(context: &Context, options: &ClusterOptions) -> Result<(), Error> {
    let peers: Vec<_> = options.peers.iter().map(Address::to_string).collect();
    let mut reported = String::new();
    // A node that is its own only peer has nobody to ask, and its cluster may have grown since the list was made.
    if peers.len() == 1 && context.data.cluster_id().is_none() {
        tokio::time::sleep(CALLS_WITHIN).await;
    }
    while !context.raft.is_initialized().await.map_err(Error::stopped)? {
        let identify = async |peer: &String| context.identify(peer).await.map_err(|status| status.message().to_owned());
        let answers = join_all(peers.iter().map(identify)).await;
        let calling = context.called_by.lock().clone().filter(|(_, at)| at.elapsed() < CALLS_WITHIN);
        let calling = calling.map(|(cluster, _)| cluster);
        let is_spare = calling.is_none() && is_spare(context.id(), &peers, &answers, options.advertise.as_ref());
        context.is_spare.store(is_spare, Ordering::Relaxed);
        *context.sought_cluster.lock() = sought_cluster(&answers).or(calling.clone()).unwrap_or_default();
        let decision = match decide(context.id(), &peers, answers, calling) {
            Decision::Create(_) if context.data.was_reset() => Decision::Wait(WAS_RESET.to_owned()),
            decision => decision,
        };
        match decision {
            Decision::Create(members) => return create(context, members).await,
            Decision::Impossible(reason) => return Err(Error::Peers(reason)),
            Decision::Wait(reason) if reason != reported => {
                tracing::info!("not yet in a cluster: {reason}");
                reported = reason;
            }
            Decision::Wait(_) => {}
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    context.is_spare.store(false, Ordering::Relaxed);
    Ok(())
}

/// Whether the peers have a cluster, and none of them knows of a member at this node's address.
fn is_spare(me: u64, peers: &[String], answers: &[Result<PeerIdentity, String>], advertised: Option<&Address>) -> bool {
    let is_me = |(_, answer): &(_, &Result<PeerIdentity, _>)| answer.as_ref().is_ok_and(|node| node.node_id == me);
    let own = advertised.map(Address::to_string).or_else(|| Some(peers.iter().zip(answers).find(is_me)?.0.clone()));
    let members = || answers.iter().flatten().flat_map(|node| &node.members);
    own.is_some_and(|own| members().next().is_some() && !members().any(|member| *member == own))
}

/// The cluster that most of the peers belong to.
fn sought_cluster(answers: &[Result<PeerIdentity, String>]) -> Option<String> {
    let clusters = || answers.iter().flatten().map(|node| &node.cluster_id).filter(|id| !id.is_empty());
    clusters().max_by_key(|&id| clusters().filter(|&other| other == id).count()).cloned()
}

/// A node recognises itself among the answers by its id, so it need not know its own address. `calling` is a
/// cluster that has lately called this node.
fn decide(me: u64, peers: &[String], answers: Vec<Result<PeerIdentity, String>>, calling: Option<String>) -> Decision {
    let first = answers.first().and_then(|answer| answer.as_ref().ok()).map(|identity| identity.node_id);
    let is_member = |node: &PeerIdentity| node.node_id != me && !node.cluster_id.is_empty();
    if let Some((peer, _)) = peers.iter().zip(&answers).find(|(_, answer)| answer.as_ref().is_ok_and(is_member)) {
        return Decision::Wait(format!(
            "{peer} has one, whose leader will add this node if it is at a member's address. \
             Otherwise run `varve cluster add-learner`"
        ));
    }
    let mut members = BTreeMap::new();
    for (peer, answer) in peers.iter().zip(answers) {
        let identity = match answer {
            Ok(identity) => identity,
            Err(cause) => return Decision::Wait(cause),
        };
        if identity.peers != peers {
            return Decision::Wait(format!("{peer} was started with other --peers: {:?}", identity.peers));
        }
        let address = if identity.address.is_empty() { peer.clone() } else { identity.address };
        if members.insert(identity.node_id, address).is_some() {
            return Decision::Impossible(format!("--peers names the node at {peer} twice"));
        }
    }
    if !members.contains_key(&me) {
        Decision::Impossible("--peers does not include this node".to_owned())
    } else if first != Some(me) {
        Decision::Wait(format!("{} will create it", peers[0]))
    } else if let Some(cluster) = calling {
        Decision::Wait(format!("the cluster {cluster} has a member at this address, which this node will replace"))
    } else {
        Decision::Create(members)
    }
}

pub async fn create(context: &Context, members: BTreeMap<u64, String>) -> Result<(), Error> {
    let cluster = context.data.join(&new_cluster_id())?;
    tracing::info!(cluster, members = members.len(), "creating a cluster");
    let members: BTreeMap<_, _> = members.into_iter().map(|(id, addr)| (id, BasicNode { addr })).collect();
    context.raft.initialize(members).await.map_err(Error::stopped)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide_with(me: u64, change: impl FnOnce(&mut Vec<Result<PeerIdentity, String>>)) -> Decision {
        let peers = ["a:1", "b:1", "c:1"].map(String::from);
        let empty = |node_id| Ok(PeerIdentity { node_id, peers: peers.to_vec(), ..PeerIdentity::default() });
        let mut answers = vec![empty(1), empty(2), empty(3)];
        change(&mut answers);
        decide(me, &peers, answers, None)
    }

    #[test]
    fn only_the_first_peer_creates() {
        let members = [(1, "a:1".into()), (2, "b:1".into()), (3, "c:1".into())].into();
        assert_eq!(decide_with(1, |_| {}), Decision::Create(members));
        assert!(matches!(decide_with(2, |_| {}), Decision::Wait(_)));
    }

    #[test]
    fn every_peer_must_answer_as_empty_with_the_same_list() {
        let waits = |decision| assert!(matches!(decision, Decision::Wait(_)));
        waits(decide_with(1, |answers| answers[2] = Err("refused".into())));
        waits(decide_with(1, |answers| answers[2].as_mut().unwrap().cluster_id = "old".into()));
        waits(decide_with(1, |answers| answers[1].as_mut().unwrap().peers.reverse()));
    }

    #[test]
    fn a_creator_that_crashed_after_choosing_the_cluster_id_goes_on() {
        let decision = decide_with(1, |answers| answers[0].as_mut().unwrap().cluster_id = "mine".into());
        assert!(matches!(decision, Decision::Create(_)));
    }

    #[test]
    fn a_node_that_a_cluster_calls_creates_none() {
        let peers = ["a:1".to_owned()];
        let alone = || vec![Ok(PeerIdentity { node_id: 1, peers: peers.to_vec(), ..PeerIdentity::default() })];
        assert!(matches!(decide(1, &peers, alone(), None), Decision::Create(_)));
        assert!(matches!(decide(1, &peers, alone(), Some("old".into())), Decision::Wait(_)));
    }

    #[test]
    fn a_list_that_cannot_work_is_an_error() {
        assert!(matches!(decide_with(9, |_| {}), Decision::Impossible(_)));
        assert!(matches!(decide_with(1, |answers| answers[2] = answers[1].clone()), Decision::Impossible(_)));
    }
}
