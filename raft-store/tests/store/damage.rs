//! A node that has lost what it synced must not come back as if it had not.

use std::fs;
use std::path::{Path, PathBuf};

use openraft::storage::{RaftLogReader, RaftLogStorage, RaftStateMachine};
use tempfile::TempDir;
use varve_proto as pb;
use varve_raft_store::types::{decode_log_id, decode_vote};
use varve_raft_store::{DataDir, StateMachine};

use crate::script::{Script, copy_of, entry, log_id};
use crate::snapshots::{chunks, large_state, receive, try_chunks};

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

fn change(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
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
        let copy = copy_of(&directory);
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

/// The state's files whose names have `part`, relative to the data directory.
fn files(directory: &TempDir, part: &str) -> Vec<PathBuf> {
    let state = format!("state-{}", fs::read_to_string(directory.path().join("state")).unwrap());
    let names = fs::read_dir(directory.path().join(&state)).unwrap().map(|file| file.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().contains(part)).map(|name| Path::new(&state).join(name)).collect()
}

/// The state in a copy with one file changed, unless that is refused or cannot be read.
async fn after(directory: &TempDir, file: &Path, damage: impl FnOnce(&mut Vec<u8>)) -> Option<Vec<pb::SnapshotChunk>> {
    let copy = copy_of(directory);
    change(&copy.path().join(file), damage);
    try_chunks(&DataDir::open(copy.path()).unwrap().stores().ok()?.1).await
}

#[tokio::test]
async fn a_snapshot_that_was_installed_is_never_opened_in_part() {
    let (sent, follower) = (chunks(&large_state().state).await, Script::new());
    let snapshot = receive(&follower.state, &sent).unwrap();
    StateMachine(follower.state.clone()).install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    let mut noticed = 0;
    for file in [files(&follower.directory, ".log"), files(&follower.directory, ".sst")].concat() {
        let damage = |bytes: &mut Vec<u8>| {
            let middle = bytes.len() / 2;
            bytes.iter_mut().skip(middle).take(1).for_each(|byte| *byte ^= 1);
        };
        let found = after(&follower.directory, &file, damage).await;
        noticed += usize::from(found.is_none());
        assert!(found.is_none_or(|found| found == sent), "{file:?}");
    }
    assert!(noticed > 0);
}

/// A state whose first entries are in a table file, and whose last is in its write-ahead log.
async fn restarted() -> (TempDir, Vec<pb::SnapshotChunk>) {
    let directory = copy_of(&Script::with_repository().0.directory);
    let (_, state) = DataDir::open(directory.path()).unwrap().stores().unwrap();
    let last = StateMachine(state.clone()).applied_state().await.unwrap().0.unwrap().index;
    state.apply(vec![entry(log_id(last + 1), 0, pb::Batch::default())]).unwrap();
    (directory, chunks(&state).await)
}

/// Where each record of a short log starts.
fn headers(log: &[u8]) -> Vec<usize> {
    let next = |&at: &usize| Some(at + 7 + usize::from(u16::from_le_bytes([log[at + 4], log[at + 5]])));
    std::iter::successors(Some(0), |at| next(at).filter(|&at| at < log.len())).collect()
}

#[tokio::test]
async fn damage_to_a_manifest_is_never_taken_for_its_end() {
    let (directory, whole) = restarted().await;
    let manifest = files(&directory, "MANIFEST-").into_iter().max().unwrap();
    let damage: [fn(&mut [u8]); 2] = [|header| header[5] ^= 0x40, |header| header[..7].fill(0)];
    for at in headers(&fs::read(directory.path().join(&manifest)).unwrap()) {
        for damage in damage {
            let found = after(&directory, &manifest, |bytes| damage(&mut bytes[at..])).await;
            assert!(found.is_none_or(|found| found == whole), "the record at {at}");
        }
    }
}

#[tokio::test]
async fn a_manifest_that_a_power_cut_has_torn_is_no_damage() {
    let (directory, whole) = restarted().await;
    let manifest = files(&directory, "MANIFEST-").into_iter().max().unwrap();
    let tear = |bytes: &mut Vec<u8>| {
        bytes.extend([1, 2, 3, 4, 0, 0x20, 1]);
        bytes.resize(bytes.len().next_multiple_of(4096), 7);
    };
    assert!(after(&directory, &manifest, tear).await.unwrap() == whole);
    assert!(after(&directory, &manifest, |bytes| bytes.extend([0; 100])).await.unwrap() == whole);
}
