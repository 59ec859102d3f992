//! Members that have moved.
//!
//! A member whose address is not the recorded one tells every node that it can reach. They use the new
//! address at once, so that a cluster whose members all moved can still elect a leader, and the leader then
//! records it. A wrong address is harmless, because every call names the node that it is meant for.
//!
//! A member that hears no leader does the same. That is how one that was removed finds out.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tonic::Status;
use varve_proto::{AnnounceReply, Member};

use crate::context::{Context, unreadable};
use crate::{ClusterOptions, Error, wire};

const ANNOUNCE_INTERVAL: Duration = Duration::from_millis(500);
const ANNOUNCE_TIMEOUT: Duration = Duration::from_secs(2);

/// For each member that has announced a move: the recorded address that it left, and its new one.
#[derive(Default)]
pub struct AddressBook(Mutex<HashMap<u64, (String, String)>>);

impl AddressBook {
    pub fn current(&self, id: u64, recorded: &str) -> String {
        let moves = self.0.lock();
        moves.get(&id).filter(|(left, _)| left == recorded).map_or(recorded, |(_, new)| new).to_owned()
    }
}

fn recorded(context: &Context, id: u64) -> Option<String> {
    context.metrics(|metrics| metrics.membership_config.get_node(&id).map(|node| node.addr.clone()))
}

/// Takes note of a member's announcement.
pub async fn heard(context: &Context, Member { id, address }: Member) -> Result<AnnounceReply, Status> {
    let cluster_id = context.data.cluster_id().unwrap_or_default().to_owned();
    if context.state.was_removed(id).map_err(unreadable)? {
        return Ok(AnnounceReply { cluster_id, removed_id: Some(id) });
    }
    if let Some(recorded) = recorded(context, id).filter(|_| !address.is_empty()) {
        context.addresses.0.lock().insert(id, (recorded, address));
        // It may have just started, and need not wait for the leader's next attempt.
        let _ = context.raft.trigger().reset_backoff([id]).await;
    }
    Ok(AnnounceReply { cluster_id, removed_id: None })
}

pub fn unrecorded_move(context: &Context) -> Option<Member> {
    context.roster().members().find(|member| recorded(context, member.id).is_some_and(|old| old != member.address))
}

/// The entry in `--peers` that leads to this node, if one does.
async fn find_self(context: &Context, options: &ClusterOptions) -> Option<String> {
    let answers = options.peers.iter().map(async |peer| {
        let node = context.identify(&peer.to_string()).await.ok()?;
        (node.node_id == context.id()).then(|| peer.to_string())
    });
    join_all(answers).await.into_iter().flatten().next()
}

/// Announces this node for as long as it is not at its recorded address, or knows no leader. Returns if it is
/// told that it was removed.
pub async fn keep_announcing(context: &Context, options: &ClusterOptions) -> Error {
    let mut own = options.advertise.as_ref().map(ToString::to_string);
    loop {
        let recorded = recorded(context, context.id());
        // The node of `varve serve` has no recorded address.
        if own.is_none() && recorded.as_deref() == Some("") {
            own = find_self(context, options).await;
        }
        let address = own.clone().or(recorded.clone()).unwrap_or_default();
        if recorded.is_some_and(|recorded| recorded != address) || context.leader().is_none() {
            let me = Member { id: context.id(), address };
            let known = context.roster().addresses.into_values();
            let everyone: BTreeSet<_> = known.chain(options.peers.iter().map(ToString::to_string)).collect();
            let calls = everyone.iter().filter(|&address| *address != me.address).map(|to| announce(context, to, &me));
            if join_all(calls).await.contains(&true) {
                return Error::Removed;
            }
            let _ = heard(context, me).await;
        }
        tokio::time::sleep(ANNOUNCE_INTERVAL).await;
    }
}

/// Returns whether a member of this node's cluster has said that it was removed.
async fn announce(context: &Context, to: &str, me: &Member) -> bool {
    let (Some(cluster), Ok(mut peer)) = (context.data.cluster_id(), context.peer(to)) else { return false };
    let answer =
        tokio::time::timeout(ANNOUNCE_TIMEOUT, peer.announce(wire::addressed(me.clone(), Some(cluster), None)));
    let removed = AnnounceReply { cluster_id: cluster.to_owned(), removed_id: Some(me.id) };
    matches!(answer.await, Ok(Ok(reply)) if *reply.get_ref() == removed)
}
