use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::future::join_all;
use varve_engine::{Error, Merge, Place, Precondition};

use crate::lake::{Gateway, Lake, actor, eventually, parse};

/// Commits and compacts until `done`.
async fn churn(gateway: &Gateway, done: &AtomicBool) {
    while !done.load(SeqCst) {
        assert!(matches!(gateway.commit("main").await, Ok(_) | Err(Error::NothingToCommit)));
        gateway.engine.compact(&gateway.repository, &parse("main")).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn safety_does_not_rest_on_turns() {
    let lake = Lake::start().await;
    let gateways = [lake.gateway().await, lake.gateway().await, lake.gateway().await];
    gateways[0].create().await.unwrap();
    gateways.iter().for_each(|gateway| gateway.link.ignores_turns.store(true, SeqCst));
    let writers = gateways.iter().enumerate().map(async |(writer, gateway)| {
        let mut made = Vec::new();
        for round in 0..30 {
            let path = format!("{writer}/{round}");
            gateway.put(&format!("main/{path}"), 1).await;
            match gateway.commit("main").await {
                Ok(commit) => made.push(commit.id),
                // Another's commit took the write along.
                Err(Error::NothingToCommit) => {}
                Err(other) => panic!("{other:?}"),
            }
            assert!(gateway.files("main@").await.contains_key(&path));
        }
        made
    });
    let mut made = join_all(writers).await.concat();
    let mut log: Vec<_> = gateways[0].log("main").await.iter().map(|commit| commit.id).collect();
    log.pop();
    made.sort();
    log.sort();
    assert_eq!((log, gateways[0].files("main@").await.len()), (made, 90));
}

#[tokio::test(flavor = "multi_thread")]
async fn conditional_writes_count_exactly_while_the_base_keeps_changing() {
    let lake = Lake::start().await;
    let (gateways, done) = ([lake.gateway().await, lake.gateway().await], AtomicBool::new(false));
    gateways[0].create().await.unwrap();
    gateways[0].put("main/counter", 0).await;
    gateways[1].link.loses_answers.store(true, SeqCst);
    let increments = (0..8).map(async |writer| {
        let gateway @ Gateway { engine, repository, .. } = &gateways[writer % 2];
        let mut won = 0;
        while won < 10 {
            let seen = engine.stat(repository, &Place::Key("main/counter".into())).await.unwrap().entry;
            match gateway.put_if("main/counter", seen.size + 1, Precondition::Etag(seen.etag)).await {
                Ok(()) => won += 1,
                Err(Error::PreconditionFailed { exists: true, .. }) => {}
                Err(other) => panic!("{other:?}"),
            }
        }
    });
    let count = async {
        join_all(increments).await;
        done.store(true, SeqCst);
    };
    tokio::join!(count, churn(&gateways[0], &done));
    assert_eq!(gateways[0].files("main").await["counter"], 80);
    let shards = std::fs::read_dir(lake.directory.path().join("store/lake/data")).unwrap();
    let files: usize = shards.map(|shard| std::fs::read_dir(shard.unwrap().path()).unwrap().count()).sum();
    assert_eq!(files, 81, "a refused write leaves no file");
}

#[tokio::test(flavor = "multi_thread")]
async fn merges_queue_and_writes_share_batches() {
    let lake = Lake::start().await;
    let gateways = [lake.gateway().await, lake.gateway().await];
    gateways[0].create().await.unwrap();
    let merges = (0..60).map(async |number| {
        let (gateway, branch) = (&gateways[number % 2], format!("job/{number}"));
        gateway.branch(&branch, "main").await;
        gateway.put(&format!("{branch}/{number}"), 1).await;
        gateway.commit(&branch).await.unwrap();
        gateway
            .engine
            .merge(&actor(), &gateway.repository, &parse(&branch), &parse("main"), Merge::default())
            .await
            .unwrap();
    });
    join_all(merges).await;
    assert_eq!((gateways[0].files("main@").await.len(), gateways[0].log("main").await.len()), (60, 121));

    let Gateway { engine, repository, link } = &gateways[0];
    let target = engine.target(&actor(), repository, &Place::Key("main/0".into())).await.unwrap();
    let before = link.writes.load(SeqCst);
    assert!(join_all((0..1000).map(|_| engine.delete(&target, &Precondition::None))).await.iter().all(Result::is_ok));
    assert!(link.writes.load(SeqCst) - before < 500);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_finishes_when_its_caller_has_gone() {
    let lake = Lake::start().await;
    let gateway = lake.gateway().await;
    gateway.create().await.unwrap();
    join_all((0..300).map(async |number| gateway.put(&format!("main/{number}"), 1).await)).await;
    let before = gateway.link.writes.load(SeqCst);
    let sealed = async {
        while gateway.link.writes.load(SeqCst) == before {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        biased;
        () = sealed => {}
        _ = gateway.commit("main") => {}
    }
    eventually("the commit landed", async || gateway.files("main@").await.len() == 300).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rename_loses_no_object_to_writers_that_race_it() {
    let lake = Lake::start().await;
    let (renamer, writer) = (lake.gateway().await, lake.gateway().await);
    renamer.create().await.unwrap();
    let mut outcomes = [0; 2];
    for round in 0..30 {
        renamer.put(&format!("main/{round}/old/a"), 1).await;
        let (from, to) = (format!("{round}/old/"), format!("{round}/new/"));
        let (rename, main) = (varve_engine::Rename { from, to, is_prefix: true, overwrite: false }, parse("main"));
        let rival = async {
            tokio::time::sleep(std::time::Duration::from_millis(round)).await;
            writer.put_if(&format!("main/{round}/new/a"), 2, Precondition::Absent).await
        };
        let actor = actor();
        let (renamed, written) = tokio::join!(renamer.engine.rename(&actor, &renamer.repository, &main, rename), rival);
        let files = renamer.files("main").await;
        let found = ["old", "new"].map(|folder| files.get(&format!("{round}/{folder}/a")).copied());
        match (renamed, written, found) {
            (Ok(()), Err(Error::PreconditionFailed { .. }), [None, Some(1)]) => outcomes[0] += 1,
            (Err(Error::WouldOverwrite(_)), Ok(()), [Some(1), Some(2)]) => outcomes[1] += 1,
            other => panic!("{other:?}"),
        }
    }
    println!("renamed first, and written first: {outcomes:?}");
}

#[tokio::test]
async fn a_commit_waits_ten_minutes_for_its_branch_and_then_changes_nothing() {
    let lake = Lake::start().await;
    let gateway = lake.gateway().await;
    gateway.create().await.unwrap();
    gateway.put("main/a", 1).await;
    gateway.link.withholds_turns.store(true, SeqCst);
    // A paused clock would run out on any call that waits for the node's threads.
    let pause = async {
        gateway.link.until_held().await;
        tokio::time::pause();
    };
    let began = tokio::time::Instant::now();
    let (refused, ()) = tokio::join!(gateway.commit("main"), pause);
    assert!(matches!(refused, Err(Error::Overloaded)), "{refused:?}");
    assert_eq!(began.elapsed().as_secs() / 60, 10);
    tokio::time::resume();
    gateway.link.withholds_turns.store(false, SeqCst);
    assert_eq!(gateway.log("main").await.len(), 1);
    gateway.commit("main").await.unwrap();
}
