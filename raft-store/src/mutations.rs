//! The files that a node reads, damaged.

use prost::Message;
use varve_mutation::Trial;
use varve_proto::snapshot_chunk::Record;
use varve_proto::{Applied, LogId, Member, Membership, SnapshotChunk, membership};

use crate::backup::{frame, unframe};
use crate::data_dir::decode_identity;
use crate::snapshot::Checksum;
use crate::types::decode_applied;
use crate::{DataDir, FORMAT_VERSION, keys};

fn applied() -> Vec<u8> {
    let members = Vec::from_iter((1..4).map(|id| Member { id, address: format!("node-{id}:7000") }));
    let membership = Some(Membership { configs: vec![membership::Voters { ids: vec![1, 2, 3] }], members });
    let last = Some(LogId { term: 2, leader: 1, index: 70 });
    Applied { last, membership_id: last, membership }.encode_to_vec()
}

#[test]
fn chunks_of_snapshots_and_backups() {
    let (record, mut checksum) = (Record { key: keys::APPLIED.into(), value: applied() }, Checksum::default());
    checksum.add(&record.key, &record.value);
    let (records, checksum) = (vec![record], checksum.value(true));
    let chunk = SnapshotChunk { format_version: FORMAT_VERSION, records, checksum, last: true };
    let is_whole = |found: SnapshotChunk| {
        let is_whole = Checksum::default().check(&found).is_ok();
        assert!(!is_whole || found.records == chunk.records);
        is_whole
    };
    Trial::default().bytes(&[&chunk.encode_to_vec()], |bytes| SnapshotChunk::decode(bytes).is_ok_and(is_whole));
    // It may make room for the largest chunk that there can be.
    let compressed = Trial { memory_bytes: 17 << 20, ..Trial::default() };
    compressed.bytes(&[&frame(&chunk).unwrap()[4..]], |bytes| unframe(bytes).is_some_and(is_whole));
    Trial::default().bytes(&[&applied()], |bytes| Applied::decode(bytes).is_ok_and(|it| decode_applied(it).is_ok()));
}

#[test]
fn the_identity() {
    let directory = tempfile::tempdir().unwrap();
    let node = DataDir::open(directory.path()).unwrap().node_id();
    Trial::default().bytes(&[&std::fs::read(directory.path().join("identity")).unwrap()], |bytes| {
        decode_identity(bytes).ok().flatten().inspect(|identity| assert_eq!(identity.node_id, node)).is_some()
    });
}
