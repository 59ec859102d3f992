//! Backup files, and their way back in through the log.

use std::io;

use futures::TryStreamExt;
use varve_proto::command::Kind as C;
use varve_proto::refusal::Reason;
use varve_proto::restore_step::Kind;
use varve_proto::snapshot_chunk::Record;
use varve_proto::{self as pb, outcome, proposal, query};
use varve_raft_store::BackupReader;

use crate::script::Script;
use crate::snapshots::{chunks, large_state};

async fn back_up(script: &Script) -> Vec<u8> {
    script.state.backup().await.unwrap().1.try_concat().await.unwrap()
}

async fn read(file: &[u8]) -> io::Result<Vec<Vec<Record>>> {
    let (mut reader, mut all) = (BackupReader::open(file).await?, Vec::new());
    while let Some(records) = reader.next().await? {
        all.push(records);
    }
    Ok(all)
}

fn step(script: &mut Script, kind: Kind, attempt: u64, records: &[Record]) -> Result<(), Reason> {
    let step = pb::RestoreStep { kind: kind.into(), attempt, records: records.to_vec() };
    match script.propose(proposal::Kind::Restore(step)).outcomes.remove(0).kind {
        Some(outcome::Kind::Refused(refusal)) => Err(refusal.reason()),
        _ => Ok(()),
    }
}

/// Without those of the Raft group itself, and the clocks and counter.
async fn records(script: &Script) -> Vec<Record> {
    let all = chunks(&script.state).await.into_iter().flat_map(|chunk| chunk.records);
    let own = [&b"c/"[..], b"m/clock", b"m/uptime", b"m/counter"];
    all.filter(|record| !own.iter().any(|prefix| record.key.starts_with(prefix))).collect()
}

fn used_state() -> Script {
    let mut script = large_state();
    script.sequence = 100;
    script.run("", C::Install(pb::Install { id: "old".into() }));
    script.run("", C::Attach(pb::Attach { id: "old".into(), ..Default::default() }));
    script
}

#[tokio::test]
async fn a_restore_gives_the_same_records_and_shows_nothing_until_it_is_finished() {
    let (old, mut new) = (used_state(), Script::new());
    let (pieces, waiting_session) = (read(&back_up(&old).await).await.unwrap(), new.session);
    assert!(pieces.len() >= 3);
    new.run("a gateway that was refused the blockstore", C::Install(pb::Install { id: "new".into() }));
    let last_session = (0..50).map(|_| new.apply(pb::Batch::default()).session).last().unwrap();

    step(&mut new, Kind::Begin, 1, &[]).unwrap();
    for records in &pieces {
        step(&mut new, Kind::Add, 1, records).unwrap();
        let query = pb::Query { kind: Some(query::Kind::Repository("lake".into())) };
        assert!(new.state.answer(vec![query], 0).unwrap().is_none());
        assert!(new.apply(pb::Batch::default()).restoring);
    }
    assert!(read(&back_up(&new).await).await.is_err());
    step(&mut new, Kind::Finish, 1, &[]).unwrap();

    assert!(records(&new).await == records(&old).await);
    for session in [waiting_session, old.session] {
        assert!(new.apply(pb::Batch { level: 0, session, sequence: 1000, commands: vec![] }).expired);
    }
    new.session = new.apply(pb::Batch::default()).session;
    assert!(new.session > last_session);

    // It can be done again, as with an older backup, until a gateway has attached.
    step(&mut new, Kind::Begin, 3, &[]).unwrap();
    pieces.iter().for_each(|records| step(&mut new, Kind::Add, 3, records).unwrap());
    step(&mut new, Kind::Finish, 3, &[]).unwrap();
    new.session = new.apply(pb::Batch::default()).session;
    new.run("", C::Attach(pb::Attach { id: "old".into(), ..Default::default() }));
    assert_eq!(step(&mut new, Kind::Begin, 2, &[]), Err(Reason::ClusterInUse));
    assert!(records(&new).await == records(&old).await);
}

#[tokio::test]
async fn an_attempt_that_is_overtaken_or_abandoned_leaves_nothing() {
    let (pieces, mut new) = (read(&back_up(&used_state()).await).await.unwrap(), Script::new());
    for attempt in [1, 2] {
        step(&mut new, Kind::Begin, attempt, &[]).unwrap();
        assert!(records(&new).await.is_empty());
        pieces.iter().for_each(|records| step(&mut new, Kind::Add, attempt, records).unwrap());
    }
    for late in [Kind::Add, Kind::Finish, Kind::Abandon] {
        assert_eq!(step(&mut new, late, 1, &[]), Err(Reason::Stale));
    }
    step(&mut new, Kind::Abandon, 2, &[]).unwrap();
    assert!(records(&new).await.is_empty());
    assert!(!new.apply(pb::Batch::default()).restoring);
}

#[tokio::test]
async fn damage_to_a_file_never_changes_what_is_read() {
    let file = back_up(&Script::with_repository().0).await;
    let whole = read(&file).await.unwrap();
    assert!(read(&[&file[..], &[0]].concat()).await.is_err());
    for at in 0..file.len() {
        assert!(read(&file[..at]).await.is_err());
        let mut damaged = file.clone();
        damaged[at] ^= 1 << (at % 8);
        assert!(read(&damaged).await.ok().is_none_or(|records| records == whole), "{at}");
    }
}
