//! Members that have moved.
//!
//! A member whose address is not the recorded one tells every node that it can reach. They use the new
//! address at once, so that a cluster whose members all moved can still elect a leader, and the leader then
//! records it. A wrong address is harmless, because every call names the node that it is meant for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
use openraft::ChangeMembers;
use openraft::impls::BasicNode;
use parking_lot::Mutex;
use varve_proto::Member;
use varve_proto::peer_client::PeerClient;
use varve_proto::rpc::Address;

use crate::context::Context;
use crate::{ClusterOptions, wire};

const ANNOUNCE_INTERVAL: Duration = Duration::from_millis(500);
const RECORD_TIMEOUT: Duration = Duration::from_secs(2);

/// For each member that has announced a move: the recorded address that it left, and its new one.
#[derive(Default)]
pub struct AddressBook(Mutex<HashMap<u64, (String, String)>>);

impl AddressBook {
    pub fn current(&self, id: u64, recorded: &str) -> String {
        let moves = self.0.lock();
        moves.get(&id).filter(|(left, _)| left == recorded).map_or(recorded, |(_, new)| new).to_owned()
    }
}

/// Takes note of a member's announcement.
pub async fn heard(context: &Context, Member { id, address }: Member) {
    let recorded = context.metrics(|metrics| metrics.membership_config.get_node(&id).map(|node| node.addr.clone()));
    let Some(recorded) = recorded else { return };
    context.addresses.0.lock().insert(id, (recorded.clone(), address.clone()));
    if recorded != address && context.is_leading() {
        let change = ChangeMembers::SetNodes(BTreeMap::from([(id, BasicNode { addr: address.clone() })]));
        // After a failure, the member's next announcement tries again.
        if let Ok(Ok(_)) = tokio::time::timeout(RECORD_TIMEOUT, context.raft.change_membership(change, true)).await {
            tracing::info!(node = id, address, "recorded a member's new address");
        }
    }
}

/// Announces this node for as long as it is not at its recorded address, or knows no leader.
pub async fn keep_announcing(context: &Context, options: &ClusterOptions) {
    let Some(advertise) = &options.advertise else { return };
    let me = Member { id: context.data.node_id(), address: advertise.to_string() };
    loop {
        let members: BTreeMap<_, _> = context
            .metrics(|metrics| metrics.membership_config.nodes().map(|(&id, node)| (id, node.addr.clone())).collect());
        if members.get(&me.id).is_some_and(|recorded| *recorded != me.address || context.leader().is_none()) {
            let known =
                members.iter().filter_map(|(&id, recorded)| context.addresses.current(id, recorded).parse().ok());
            let everyone: HashSet<Address> = known.chain(options.peers.iter().cloned()).collect();
            let calls = everyone.iter().filter(|&address| address != advertise).map(|address| async {
                let request = wire::addressed(me.clone(), context.data.cluster_id(), None);
                let _ = PeerClient::new(options.secret.connect(address)).announce(request).await;
            });
            let _ = tokio::time::timeout(RECORD_TIMEOUT, join_all(calls)).await;
            heard(context, me.clone()).await;
        }
        tokio::time::sleep(ANNOUNCE_INTERVAL).await;
    }
}
