//! A node that has lost what it synced must not come back as if it had not.

use std::fs;
use std::path::{Path, PathBuf};

use openraft::storage::{RaftLogReader, RaftLogStorage, RaftStateMachine};
use tempfile::TempDir;
use varve_proto as pb;
use varve_raft_store::types::{decode_log_id, decode_vote};
use varve_raft_store::{DataDir, StateMachine};

use crate::script::{entry, log_id};

/// A member that has synced 200 votes, applied 200 entries and purged 100.
async fn member() -> (TempDir, DataDir) {
    let directory = tempfile::tempdir().unwrap();
    let data = DataDir::open(directory.path()).unwrap();
    let (mut log, state) = data.stores().unwrap();
    data.join("cluster").unwrap();
    for number in 1..=200 {
        state.apply(vec![entry(log_id(number), 0, pb::Batch::default())]).unwrap();
        if number == 100 {
            log.purge(decode_log_id(log_id(number))).await.unwrap();
        }
        log.save_vote(&decode_vote(pb::Vote { term: number, leader: 1, committed: false })).await.unwrap();
    }
    (directory, data)
}

fn write_ahead_log(database: &Path) -> PathBuf {
    let files = fs::read_dir(database).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "log")).max().unwrap()
}

fn change(path: &Path, change: fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn a_log_that_lacks_synced_writes_is_refused_every_time() {
    let damage: [fn(&mut Vec<u8>); 3] = [|file| file[1000] ^= 1, |file| file.truncate(file.len() - 1), Vec::clear];
    for damage in damage {
        let (directory, data) = member().await;
        change(&write_ahead_log(&directory.path().join("log")), damage);
        for _ in 0..2 {
            assert!(data.stores().err().unwrap().to_string().contains("its log is damaged"));
        }
    }
}

#[tokio::test]
async fn no_value_of_a_records_type_makes_rocksdb_hang() {
    let (directory, data) = member().await;
    for kind in [0, 2, 5, 6, 7, 8, 11, 131, 255] {
        let copy = crate::script::copy_of(&directory);
        let log = write_ahead_log(&copy.path().join("log"));
        let mut bytes = fs::read(&log).unwrap();
        let second = 7 + usize::from(bytes[4]);
        bytes[second + 6] = kind;
        fs::write(log, bytes).unwrap();
        // Only that byte was wrong, so where it is set right the record is whole again.
        if let Ok((mut log, _)) = DataDir::open(copy.path()).unwrap().stores() {
            assert_eq!(log.get_log_reader().await.read_vote().await.unwrap().unwrap().leader_id.term, 200);
        }
    }
    data.stores().unwrap();
}

#[tokio::test]
async fn the_torn_end_that_a_power_cut_leaves_is_no_damage() {
    let (directory, data) = member().await;
    change(&write_ahead_log(&directory.path().join("log")), |file| file.extend([7; 100]));
    change(&write_ahead_log(&directory.path().join("state-1")), |file| file.truncate(file.len() - 1));
    let applied = StateMachine(data.stores().unwrap().1).applied_state().await.unwrap().0;
    assert_eq!(applied, Some(decode_log_id(log_id(199))));
}

#[tokio::test]
async fn a_state_that_is_behind_the_start_of_the_log_is_refused() {
    let (directory, data) = member().await;
    change(&write_ahead_log(&directory.path().join("state-1")), |file| file[1000] ^= 1);
    assert!(data.stores().err().unwrap().to_string().contains("its state is damaged"));
}
