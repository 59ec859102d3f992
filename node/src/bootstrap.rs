//! Forming a cluster from `--peers`.
//!
//! Only the first peer creates one, and only once every other answers as empty and with the same list. So
//! a node that comes back with an empty disk, first or not, can never found a second cluster beside the old.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use openraft::impls::BasicNode;
use varve_proto::peer_client::PeerClient;
use varve_proto::rpc::Address;
use varve_proto::{Empty, PeerIdentity};

use crate::context::Context;
use crate::{ClusterOptions, Error};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(2);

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
    while !context.raft.is_initialized().await.map_err(Error::stopped)? {
        let answers = join_all(options.peers.iter().map(|peer| identify(options, peer))).await;
        match decide(context.data.node_id(), &peers, answers) {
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
    Ok(())
}

async fn identify(options: &ClusterOptions, peer: &Address) -> Result<PeerIdentity, String> {
    let mut client = PeerClient::new(options.secret.connect(peer));
    match tokio::time::timeout(IDENTIFY_TIMEOUT, client.identify(Empty {})).await {
        Ok(Ok(identity)) => Ok(identity.into_inner()),
        Ok(Err(status)) => Err(status.message().to_owned()),
        Err(_) => Err("timed out".to_owned()),
    }
}

/// A node recognises itself among the answers by its id, so it need not know its own address.
fn decide(me: u64, peers: &[String], answers: Vec<Result<PeerIdentity, String>>) -> Decision {
    let first = answers.first().and_then(|answer| answer.as_ref().ok()).map(|identity| identity.node_id);
    let mut members = BTreeMap::new();
    for (peer, answer) in peers.iter().zip(answers) {
        let identity = match answer {
            Ok(identity) => identity,
            Err(cause) => return Decision::Wait(format!("{peer} does not answer: {cause}")),
        };
        if identity.node_id != me && !identity.cluster_id.is_empty() {
            return Decision::Wait(format!("{peer} already has one, whose leader has not called this node"));
        }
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
    } else if first == Some(me) {
        Decision::Create(members)
    } else {
        Decision::Wait(format!("{} will create it", peers[0]))
    }
}

pub async fn create(context: &Context, members: BTreeMap<u64, String>) -> Result<(), Error> {
    let cluster = context.data.join(&format!("{:032x}", rand::random::<u128>()))?;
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
        decide(me, &peers, answers)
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
    fn a_list_that_cannot_work_is_an_error() {
        assert!(matches!(decide_with(9, |_| {}), Decision::Impossible(_)));
        assert!(matches!(decide_with(1, |answers| answers[2] = answers[1].clone()), Decision::Impossible(_)));
    }
}
