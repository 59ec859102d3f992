//! The stores on a real RocksDB, with no Raft around them.

mod activities;
mod audit;
mod backups;
mod collection;
mod damage;
mod guards;
mod hooks;
mod identities;
mod reflog;
mod replicas;
mod scenarios;
mod script;
mod snapshots;
mod tables;

use openraft::StorageError;
use openraft::storage::{IOFlushed, RaftLogReader, RaftLogStorage};
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;
use varve_proto as pb;
use varve_raft_store::types::{self, Config};
use varve_raft_store::{DataDir, LogStore, StateMachine};

struct OnDisk;

impl StoreBuilder<Config, LogStore, StateMachine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Config>> {
        let directory = tempfile::tempdir().unwrap();
        let (log, state) = DataDir::open(directory.path()).unwrap().stores().unwrap();
        Ok((directory, log, StateMachine(state)))
    }
}

#[tokio::test]
async fn openrafts_storage_suite() {
    Suite::test_all(OnDisk).await.unwrap();
}

#[tokio::test]
async fn the_log_survives_a_restart_and_is_read_in_bounded_pieces() {
    let directory = tempfile::tempdir().unwrap();
    let data = DataDir::open(directory.path()).unwrap();
    let id = |index| pb::LogId { term: 2, leader: 7, index };
    let vote = types::decode_vote(pb::Vote { term: 2, leader: 7, committed: true });
    let large = script::put(1, "main", &"x".repeat(400_000), "e");
    let entries = (0..20)
        .map(|index| script::entry(id(index), 0, pb::Batch { commands: vec![large.clone()], ..Default::default() }));
    {
        let (mut log, state) = data.stores().unwrap();
        state.apply(vec![script::entry(id(4), 0, pb::Batch::default())]).unwrap();
        log.save_vote(&vote).await.unwrap();
        log.append(entries.map(|entry| types::decode_entry(entry).unwrap()).collect::<Vec<_>>(), IOFlushed::noop())
            .await
            .unwrap();
        log.truncate_after(Some(types::decode_log_id(id(15)))).await.unwrap();
        log.purge(types::decode_log_id(id(4))).await.unwrap();
    }
    let (mut log, _) = data.stores().unwrap();
    let (state, mut reader) = (log.get_log_state().await.unwrap(), log.get_log_reader().await);
    assert_eq!(
        [state.last_purged_log_id, state.last_log_id],
        [4, 15].map(|index| Some(types::decode_log_id(id(index))))
    );
    assert_eq!(reader.read_vote().await.unwrap(), Some(vote));
    assert_eq!(reader.limited_get_log_entries(5, 16).await.unwrap().len(), 3);
    let streamed = futures::StreamExt::map(reader.entries_stream(5..=15).await, |entry| entry.unwrap().log_id.index);
    assert_eq!(futures::StreamExt::collect::<Vec<_>>(streamed).await, Vec::from_iter(5..=15));
}

#[test]
fn an_entry_of_a_later_level_is_never_applied() {
    for (of_proposal, of_batch) in [(pb::LEVEL + 1, 0), (0, pb::LEVEL + 1)] {
        let kind = Some(pb::proposal::Kind::Batch(pb::Batch { level: of_batch, ..Default::default() }));
        let payload =
            Some(pb::log_entry::Payload::Proposal(pb::Proposal { level: of_proposal, kind, ..Default::default() }));
        let applied = script::Script::new().state.apply(vec![pb::LogEntry { id: Some(script::log_id(9)), payload }]);
        assert!(applied.unwrap_err().to_string().contains("upgrade this node"));
    }
}
