use openraft::storage::RaftStateMachine;
use varve_proto::{self as pb, SnapshotChunk};
use varve_raft_store::{DataDir, SnapshotData, SnapshotWriter, State, StateMachine};

use crate::script::{Script, put};

/// `None` if the state cannot be read.
pub async fn try_chunks(state: &State) -> Option<Vec<SnapshotChunk>> {
    let mut chunks = Vec::new();
    let Some(snapshot) = StateMachine(state.clone()).get_current_snapshot().await.ok()? else { return Some(chunks) };
    let SnapshotData::Outgoing(mut outgoing) = snapshot.snapshot else { panic!() };
    while let Some(chunk) = outgoing.recv().await {
        chunks.push(chunk.ok()?);
    }
    Some(chunks)
}

pub async fn chunks(state: &State) -> Vec<SnapshotChunk> {
    try_chunks(state).await.unwrap()
}

pub fn large_state() -> Script {
    let (mut script, repository) = Script::with_repository();
    let commands = (0..3000).map(|n| put(repository, "main", &format!("{n:01000}"), "e")).collect();
    script.apply(pb::Batch { level: 0, session: script.session, sequence: 99, commands });
    script
}

pub fn receive(state: &State, chunks: &[SnapshotChunk]) -> std::io::Result<varve_raft_store::types::Snapshot> {
    let mut writer = SnapshotWriter::new(state)?;
    chunks.iter().try_for_each(|chunk| writer.write(chunk.clone()))?;
    writer.finish()
}

fn databases(script: &Script) -> usize {
    let names = std::fs::read_dir(script.directory.path()).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with("state-")).count()
}

#[tokio::test]
async fn a_snapshot_replaces_the_whole_state_and_survives_a_restart() {
    let sent = chunks(&large_state().state).await;
    assert!(sent.len() >= 3);
    let mut follower = Script::new();
    follower.begin("only-here", "only-here");
    let snapshot = receive(&follower.state, &sent).unwrap();
    StateMachine(follower.state.clone()).install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    assert_eq!(databases(&follower), 1);
    drop(follower.state);
    let (_, reopened) = DataDir::open(follower.directory.path()).unwrap().stores().unwrap();
    assert!(chunks(&reopened).await == sent);
}

#[tokio::test]
async fn a_damaged_or_unfinished_snapshot_leaves_nothing() {
    let (sent, follower) = (chunks(&large_state().state).await, Script::new());
    let damage: [fn(&mut Vec<SnapshotChunk>); 5] = [
        |chunks| chunks[1].records[5].value[0] ^= 1,
        |chunks| drop(chunks.remove(1)),
        |chunks| drop(chunks.pop()),
        |chunks| *chunks = vec![SnapshotChunk { last: true, ..chunks[0].clone() }],
        |chunks| chunks[0].format_version += 1,
    ];
    for damage in damage {
        let mut damaged = sent.clone();
        damage(&mut damaged);
        assert!(receive(&follower.state, &damaged).is_err());
        assert_eq!(databases(&follower), 1);
    }
}

#[tokio::test]
async fn a_crash_before_the_switch_keeps_the_old_state() {
    let (sent, follower) = (chunks(&large_state().state).await, Script::new());
    let before = chunks(&follower.state).await;
    let received = receive(&follower.state, &sent).unwrap();
    // What the disk holds at this moment.
    let crashed = tempfile::tempdir().unwrap();
    let copy = std::process::Command::new("cp")
        .arg("-R")
        .arg(follower.directory.path().join("."))
        .arg(crashed.path())
        .status();
    assert!(copy.unwrap().success() && crashed.path().join("state-2").exists());
    drop(received);
    let (_, reopened) = DataDir::open(crashed.path()).unwrap().stores().unwrap();
    assert!(chunks(&reopened).await == before);
    assert!(!crashed.path().join("state-2").exists());
}
