//! Whether the node is ready, and its gauges.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use openraft::Instant as _;
use parking_lot::Mutex;
use varve_model::now_ms;
use varve_telemetry::Watched;
use varve_telemetry::metrics::{Gauge, Gauges, gauge, gauges};

use crate::context::{Context, Roster, SILENCE};
use crate::status;

/// A node that has this many committed entries, or fewer, still to apply has caught up.
const CAUGHT_UP_ENTRIES: u64 = 256;
/// A census stands for this many times as long as it took, so that scrapes can take only that share of a core.
const CENSUS_LIFETIMES: u32 = 100;

struct NodeGauges {
    ready: Gauge,
    is_leader: Gauge,
    has_leader: Gauge,
    term: Gauge,
    last_index: Gauge,
    applied_index: Gauge,
    members: Gauges,
    lag: Gauges,
    reachable: Gauges,
    alarms: Gauge,
    backup_age: Gauge,
    backup_interval: Gauge,
    disk_size: Gauge,
    disk_free: Gauge,
    repositories: Gauge,
    branches: Gauge,
    staged: Gauge,
    due_jobs: Gauge,
    job_delay: Gauge,
}

static GAUGES: LazyLock<NodeGauges> = LazyLock::new(|| NodeGauges {
    ready: gauge("varve_node_ready", "1 if this node is ready"),
    is_leader: gauge("varve_raft_is_leader", "1 if this node leads, and a quorum answers it"),
    has_leader: gauge("varve_raft_has_leader", "1 if this node leads, or has lately heard from a leader"),
    term: gauge("varve_raft_term", "The term, which each election raises"),
    last_index: gauge("varve_raft_last_log_index", "The last entry in this node's log"),
    applied_index: gauge("varve_raft_applied_index", "The last entry that this node has applied"),
    members: gauges("varve_raft_members", "The members that this node knows of", &["role"]),
    lag: gauges("varve_raft_member_lag_entries", "On the leader, how many entries a member lacks", &["member"]),
    reachable: gauges("varve_raft_member_reachable", "On the leader, 1 if a member has answered lately", &["member"]),
    alarms: gauge("varve_alarms", "The alarms that `varve cluster status` shows"),
    backup_age: gauge(
        "varve_last_backup_age_seconds",
        "The age of the last backup, or the cluster's uptime if it has none",
    ),
    backup_interval: gauge("varve_backup_interval_seconds", "How often backups are due, or 0 for never"),
    disk_size: gauge("varve_disk_size_bytes", "The size of the data directory's file system"),
    disk_free: gauge("varve_disk_free_bytes", "How much of it this node may still use"),
    repositories: gauge("varve_repositories", "Repositories"),
    branches: gauge("varve_branches", "Branches, in all repositories"),
    staged: gauge("varve_staged_changes", "Writes and deletes that are neither committed nor compacted"),
    due_jobs: gauge("varve_jobs_due", "Jobs that are due, and that no gateway has taken"),
    job_delay: gauge("varve_job_delay_seconds", "How long the first of those has waited"),
});

pub struct Health {
    context: Arc<Context>,
    next_census: Mutex<Instant>,
}

fn seconds(ms: u64) -> f64 {
    Duration::from_millis(ms).as_secs_f64()
}

/// A learner at a voter's address has yet to take the place of a member whose disk was lost.
fn holds_its_place(roster: &Roster, id: u64) -> bool {
    let is_rival = |voter: &u64| *voter != id && roster.addresses.get(voter) == roster.addresses.get(&id);
    roster.voters.contains(&id) || (roster.addresses.contains_key(&id) && !roster.voters.iter().any(is_rival))
}

impl Health {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, next_census: Mutex::new(Instant::now()) }
    }

    fn measure_raft(&self) {
        let (context, gauges) = (&self.context, &*GAUGES);
        let (now, roster) = (context.metrics(Clone::clone), context.roster());
        let last_index = now.last_log_index.unwrap_or(0);
        gauges.ready.set(self.is_ready().into());
        gauges.is_leader.set(context.is_leading().into());
        gauges.has_leader.set(context.leader().is_some().into());
        gauges.term.set(now.current_term as f64);
        gauges.last_index.set(last_index as f64);
        gauges.applied_index.set(now.last_applied.map_or(0, |id| id.index) as f64);
        gauges.members.with_label_values(&["voter"]).set(roster.voters.len() as f64);
        gauges.members.with_label_values(&["learner"]).set((roster.addresses.len() - roster.voters.len()) as f64);
        gauges.lag.reset();
        gauges.reachable.reset();
        let Some((matched, heard)) = now.replication.zip(now.heartbeat).filter(|_| context.is_leading()) else {
            return;
        };
        // Where a voter and its replacement share an address, the voter comes last, and is the one that counts.
        let (voters, learners): (Vec<_>, Vec<_>) = roster.members().partition(|one| roster.voters.contains(&one.id));
        for member in learners.into_iter().chain(voters) {
            let (is_self, address) = (member.id == now.id, [member.address.as_str()]);
            let held =
                if is_self { last_index } else { matched.get(&member.id).copied().flatten().map_or(0, |id| id.index) };
            let answers = is_self || heard.get(&member.id).copied().flatten().is_some_and(|at| at.elapsed() < SILENCE);
            gauges.lag.with_label_values(&address).set(last_index.saturating_sub(held) as f64);
            gauges.reachable.with_label_values(&address).set(answers.into());
        }
    }

    fn measure_state(&self) -> io::Result<()> {
        let (state, gauges) = (&self.context.state, &*GAUGES);
        let overview = state.overview()?;
        gauges.alarms.set(status::alarms(&overview, &self.context.roster()).len() as f64);
        let backup = overview.installation.last_backup.and_then(|backup| backup.info);
        gauges.backup_age.set(seconds(backup.map_or(state.uptime_ms(), |info| now_ms().saturating_sub(info.time_ms))));
        gauges.backup_interval.set(seconds(overview.installation.backup_interval_ms));
        let (began, mut next_census) = (Instant::now(), self.next_census.lock());
        if began >= *next_census {
            let census = state.census()?;
            *next_census = began + began.elapsed() * CENSUS_LIFETIMES;
            gauges.repositories.set(census.repositories as f64);
            gauges.branches.set(census.branches as f64);
            gauges.staged.set(census.staged_changes as f64);
            gauges.due_jobs.set(census.due_jobs as f64);
            gauges.job_delay.set(seconds(census.job_delay_ms));
        }
        let (size, free) = self.context.data.disk_bytes()?;
        gauges.disk_size.set(size as f64);
        gauges.disk_free.set(free as f64);
        Ok(())
    }
}

impl Watched for Health {
    /// Whether the cluster can now do without another node, as far as that depends on this one.
    fn is_ready(&self) -> bool {
        let context = &self.context;
        let has_caught_up = context.metrics(|now| {
            let applied = now.last_applied.map_or(0, |id| id.index);
            now.cluster_committed.is_some_and(|committed| committed.index <= applied + CAUGHT_UP_ENTRIES)
        });
        let is_sound = context.leader().is_some() && has_caught_up && !context.is_diverged();
        context.is_spare.load(Ordering::Relaxed) || (is_sound && holds_its_place(&context.roster(), context.id()))
    }

    fn measure(&self) {
        self.measure_raft();
        // A state that cannot be read stops the node, which says why.
        let _ = self.measure_state();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_holds_no_place_until_it_votes() {
        let addresses = [(1, "a"), (2, "b"), (3, "c"), (4, "c"), (5, "d")].map(|(id, address)| (id, address.into()));
        let roster = Roster { addresses: addresses.into(), voters: [1, 2, 3].into() };
        assert_eq!([1, 4, 5, 6].map(|id| holds_its_place(&roster, id)), [true, false, true, false]);
    }
}
