//! What a cluster's status says about each member.

use crate::ClusterStatus;
use crate::cluster_status::Member;

/// A member that the leader has not heard from for this long counts as unreachable.
const SILENT_MS: u64 = 2000;

impl ClusterStatus {
    /// A follower remembers a leader that has just died, so only the leader's own word counts.
    pub fn is_from_leader(&self) -> bool {
        self.leader_id == Some(self.node_id)
    }

    pub fn role_of(&self, member: &Member) -> &'static str {
        match member.voter {
            _ if self.is_from_leader() && member.id == self.node_id => "leader",
            true => "follower",
            false => "learner",
        }
    }

    /// In log entries.
    pub fn lag_of(&self, member: &Member) -> Option<u64> {
        Some(self.last_log_index?.saturating_sub(member.matched_index?))
    }
}

impl Member {
    pub fn is_reachable(&self) -> bool {
        self.silent_ms.is_some_and(|silent| silent < SILENT_MS)
    }
}
