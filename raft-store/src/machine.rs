//! The state as openraft sees it.

use std::io;
use std::sync::LazyLock;

use futures::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftSnapshotBuilder, RaftStateMachine};
use rocksdb::WriteOptions;
use tokio::task::spawn_blocking;
use varve_proto::log_entry::Payload;
use varve_proto::{BatchResult, LogEntry, Proposal, command, proposal};
use varve_telemetry::metrics::{Histogram, histogram};

use crate::records::View;
use crate::transaction::Transaction;
use crate::types::{Config, LogId, Snapshot, SnapshotMeta, StoredMembership, encode_entry};
use crate::{SnapshotData, State, apply, snapshot};

/// The most log entries in one write batch.
const APPLY_ENTRIES: usize = 32;

static APPLY_SECONDS: LazyLock<Histogram> =
    LazyLock::new(|| histogram("varve_raft_apply_duration_seconds", "How long groups of entries took to apply"));

#[derive(Clone)]
pub struct StateMachine(pub State);

/// What came of some entries.
pub(crate) struct Group {
    results: Vec<BatchResult>,
    sweeps_begun: Vec<(u64, u64)>,
}

impl State {
    /// Applies committed entries, in as few write batches as it can. This blocks on the disk.
    pub fn apply(&self, entries: Vec<LogEntry>) -> io::Result<Vec<BatchResult>> {
        let (mut results, mut group, mut entries) = (Vec::new(), Vec::new(), entries.into_iter().peekable());
        while let Some(entry) = entries.next() {
            let hash_at = entry.id.filter(|_| asks_for_hash(&entry));
            // Both need the state as it is just after their entry.
            let ends_group = hash_at.is_some() || may_begin_sweep(&entry) || entries.peek().is_none();
            group.push(entry);
            if !ends_group {
                continue;
            }
            let applied = self.apply_together(std::mem::take(&mut group))?;
            results.extend(applied.results);
            for (repository, sweep) in applied.sweeps_begun {
                self.sweeps().keep(self.current(), repository, sweep)?;
            }
            hash_at.map(|id| self.start_hashing(id.index)).transpose()?;
        }
        Ok(results)
    }

    pub(crate) fn apply_together(&self, entries: Vec<LogEntry>) -> io::Result<Group> {
        let database = self.current();
        let mut txn = Transaction::new(View::new(&database.db));
        let results = entries.into_iter().map(|entry| apply::entry(&mut txn, entry)).collect::<io::Result<_>>()?;
        self.uptime().observe(txn.uptime_ms);
        // The batch is in order, so each key's place is found from the last one's.
        let mut options = WriteOptions::default();
        options.set_memtable_insert_hint_per_batch(true);
        let sweeps_begun = std::mem::take(&mut txn.sweeps_begun);
        database.db.write_opt(txn.into_batch(), &options).map_err(io::Error::other)?;
        Ok(Group { results, sweeps_begun })
    }
}

fn asks_for_hash(entry: &LogEntry) -> bool {
    matches!(entry.payload, Some(Payload::Proposal(Proposal { kind: Some(proposal::Kind::HashState(_)), .. })))
}

fn may_begin_sweep(entry: &LogEntry) -> bool {
    let Some(Payload::Proposal(Proposal { kind: Some(proposal::Kind::Batch(batch)), .. })) = &entry.payload else {
        return false;
    };
    batch.commands.iter().any(|command| matches!(command.kind, Some(command::Kind::Collect(_))))
}

impl RaftStateMachine<Config> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let position = snapshot::position(&View::new(&self.0.current().db))?;
        Ok((position.last_log_id, position.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Config>>> + Unpin + Send,
    {
        let mut groups = entries.ready_chunks(APPLY_ENTRIES);
        while let Some(group) = groups.next().await {
            let group = group.into_iter().map(|item| item.map(|(entry, responder)| (encode_entry(entry), responder)));
            let (entries, responders): (Vec<_>, Vec<_>) = group.collect::<io::Result<_>>()?;
            let state = self.0.clone();
            let results =
                spawn_blocking(move || APPLY_SECONDS.observe_closure_duration(|| state.apply(entries))).await??;
            for (responder, result) in responders.into_iter().zip(results) {
                if let Some(responder) = responder {
                    responder.send(result);
                }
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, data: SnapshotData) -> io::Result<()> {
        let state = self.0.clone();
        spawn_blocking(move || snapshot::install(&state, data)).await?
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(Some(snapshot::take(&self.0).await?).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}

impl RaftSnapshotBuilder<Config> for StateMachine {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        snapshot::take(&self.0).await
    }
}
