//! What the stores know of the other members: hashes, removals, and going on without them.

use openraft::storage::{IOFlushed, RaftLogStorage, RaftStateMachine};
use varve_proto::{self as pb, proposal};
use varve_raft_store::types::{decode_entry, decode_log_id};
use varve_raft_store::{DataDir, StateMachine};

use crate::script::{Script, entry, log_id, membership, proposed};

fn write(index: u64) -> pb::LogEntry {
    entry(log_id(index), 0, pb::Batch::default())
}

fn hash(index: u64) -> pb::LogEntry {
    proposed(log_id(index), 0, 0, proposal::Kind::HashState(pb::Empty {}))
}

#[tokio::test]
async fn a_hash_is_of_the_state_at_its_entry_however_entries_are_grouped() {
    let [together, singly, different] = [(); 3].map(|()| Script::new());
    assert_eq!(together.state.apply(vec![write(2), hash(3), write(4)]).unwrap().len(), 3);
    [write(2), hash(3)].into_iter().for_each(|entry| drop(singly.state.apply(vec![entry]).unwrap()));
    different.state.apply(vec![hash(3)]).unwrap();

    let expected = singly.state.hash_at(3).await.unwrap();
    assert_eq!(together.state.hash_at(3).await.unwrap(), expected);
    assert_ne!(different.state.hash_at(3).await.unwrap(), expected);
    together.state.apply(vec![hash(5), hash(6)]).unwrap();
    assert!(together.state.hash_at(6).await.is_some());
    assert_eq!([together.state.hash_at(5).await, singly.state.hash_at(6).await], [None, None]);
}

#[test]
fn a_member_that_left_is_remembered() {
    let Script { state, .. } = &Script::new();
    state.apply(vec![membership(2, &[1, 2, 3]), membership(3, &[1, 3, 4]), membership(4, &[1, 3, 4, 5])]).unwrap();
    assert_eq!(state.removed().unwrap(), [pb::Member { id: 2, address: "node-2:1".into() }]);
    assert_eq!([1, 2].map(|id| state.was_removed(id).unwrap()), [false, true]);
}

#[tokio::test]
async fn a_survivor_keeps_every_entry_of_its_log_and_no_other_member() {
    let directory = tempfile::tempdir().unwrap();
    let data = DataDir::open(directory.path()).unwrap();
    let me = data.node_id();
    {
        let (mut log, state) = data.stores().unwrap();
        let entries = [membership(0, &[me, 2, 3]), write(1), write(2), hash(3), membership(4, &[me, 2, 4])];
        state.apply(entries[..2].to_vec()).unwrap();
        log.append(entries.map(|entry| decode_entry(entry).unwrap()), IOFlushed::noop()).await.unwrap();
    }
    data.join("old").unwrap();
    drop(data);

    // The second time is as after a crash just before the new id was written.
    let mut clusters = vec!["old".to_owned()];
    for _ in 0..2 {
        DataDir::open(directory.path()).unwrap().force_new_cluster_at_next_start().unwrap();
        let data = DataDir::open(directory.path()).unwrap();
        assert!(!clusters.iter().any(|earlier| data.cluster_id() == Some(earlier)));
        clusters.push(data.cluster_id().unwrap().to_owned());
        let (mut log, state) = data.stores().unwrap();
        let (applied, members) = StateMachine(state).applied_state().await.unwrap();
        let last = Some(decode_log_id(log_id(4)));
        assert_eq!((applied, log.get_log_state().await.unwrap().last_purged_log_id), (last, last));
        assert_eq!(
            Vec::from_iter(members.nodes().map(|(&id, node)| (id, node.addr.clone()))),
            [(me, format!("node-{me}:1"))]
        );
    }
    let data = DataDir::open(directory.path()).unwrap();
    assert_eq!(data.cluster_id(), clusters.last().map(String::as_str));
    assert_eq!(data.stores().unwrap().1.apply(vec![write(5)]).unwrap()[0].session, 3);
}
