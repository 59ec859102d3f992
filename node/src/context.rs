use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, RaftMetrics, ServerState};
use varve_raft_store::types::Config;
use varve_raft_store::{DataDir, State, StateMachine};

use crate::addresses::AddressBook;

pub type Raft = openraft::Raft<Config, StateMachine>;

/// A leader that no quorum has answered for this long stops taking work. openraft would go on calling it
/// the leader, and queue its writes for ever.
const QUORUM_SILENCE: Duration = Duration::from_secs(2);

/// What the node's services and background tasks share.
pub struct Context {
    pub raft: Raft,
    pub state: State,
    pub data: Arc<DataDir>,
    pub addresses: Arc<AddressBook>,
}

impl Context {
    pub fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<Config>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// The node that is leading, as far as this one can tell.
    pub fn leader(&self) -> Option<u64> {
        self.metrics(|metrics| {
            if metrics.state != ServerState::Leader {
                return metrics.current_leader.filter(|&leader| leader != metrics.id);
            }
            let alone = metrics.membership_config.voter_ids().eq([metrics.id]);
            let in_touch = metrics.last_quorum_acked.as_ref().is_some_and(|acked| acked.elapsed() < QUORUM_SILENCE);
            (alone || in_touch).then_some(metrics.id)
        })
    }

    pub fn is_leading(&self) -> bool {
        self.leader() == Some(self.data.node_id())
    }

    /// Where the member can be reached.
    pub fn address_of(&self, id: u64) -> Option<String> {
        let recorded = self.metrics(|metrics| Some(metrics.membership_config.get_node(&id)?.addr.clone()))?;
        Some(self.addresses.current(id, &recorded))
    }
}
