//! A gateway dies at each step of a longer operation, and another carries on.

use std::sync::atomic::Ordering::SeqCst;

use futures::{StreamExt, stream};
use varve_engine::{ActivityKind, Content, Error, ImportSource, NewImport, Place};
use varve_proto::command::Kind;

use crate::lake::{Gateway, Lake, actor, eventually, everything, parse};

/// Runs `operation` on a gateway until that would send the command.
async fn die_before(lake: &Lake, command: fn(&Kind) -> bool, operation: impl AsyncFnOnce(&Gateway)) {
    let doomed = lake.gateway().await;
    *doomed.link.dies_before.lock() = command;
    tokio::select! {
        () = operation(&doomed) => panic!("the operation ended without that command"),
        () = eventually("it died", async || doomed.link.dead.load(SeqCst)) => {}
    }
}

async fn assert_absent_and_then_free(survivor: &Gateway) {
    assert!(matches!(survivor.engine.repository(&survivor.repository).await, Err(Error::RepositoryNotFound)));
    assert!(survivor.engine.repositories(&everything(), |_| true).await.unwrap().items.is_empty());
    eventually("the name and the namespace were free", async || survivor.create().await.is_ok()).await;
    assert!(survivor.files("main").await.is_empty());
    assert_eq!(survivor.log("main").await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn during_the_creation_of_a_repository() {
    let lake = Lake::start().await;
    die_before(&lake, |kind| matches!(kind, Kind::ActivateRepository(_)), async |doomed| drop(doomed.create().await))
        .await;
    assert_absent_and_then_free(&lake.gateway().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn during_the_deletion_of_a_repository() {
    let lake = Lake::start().await;
    let survivor @ Gateway { engine, repository, .. } = &lake.gateway().await;
    survivor.create().await.unwrap();
    survivor.put("main/committed", 1).await;
    survivor.commit("main").await.unwrap();
    survivor.put("main/staged", 1).await;
    let target = engine.target(&actor(), repository, &Place::Key("main/large".into())).await.unwrap();
    let upload = engine.open_upload(&target, Default::default()).await.unwrap();
    engine.put_part(&upload, 1, Content::new(stream::iter([Ok("part".into())]).boxed(), Some(4))).await.unwrap();

    let delete = async |doomed: &Gateway| drop(doomed.engine.delete_repository(&actor(), repository).await);
    die_before(&lake, |kind| matches!(kind, Kind::AbortUpload(_)), delete).await;
    assert_absent_and_then_free(survivor).await;
    assert_eq!(std::fs::read_dir(lake.directory.path().join("store/lake/_varve/uploads")).unwrap().count(), 0);
    let late = engine.delete(&target, &Default::default()).await;
    assert!(
        matches!(late, Err(Error::RepositoryNotFound)),
        "a write begun in the old repository must not reach the new one"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_creation_that_fails_frees_the_name_at_once() {
    let lake = Lake::start().await;
    let (gateway, obstacle) = (lake.gateway().await, lake.directory.path().join("store/lake"));
    std::fs::write(&obstacle, "a file where the namespace would be").unwrap();
    assert!(matches!(gateway.create().await, Err(Error::Invalid(_))));
    std::fs::remove_file(obstacle).unwrap();
    gateway.create().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn between_seal_and_land_with_the_turn_held() {
    let lake = Lake::start().await;
    let survivor = lake.gateway().await;
    survivor.create().await.unwrap();
    survivor.put("main/a", 1).await;
    die_before(&lake, |kind| matches!(kind, Kind::Land(_)), async |doomed| drop(doomed.commit("main").await)).await;
    survivor.put("main/b", 2).await;
    let expected = [("a".to_owned(), 1), ("b".to_owned(), 2)].into();
    assert_eq!((survivor.files("main").await, survivor.log("main").await.len()), (expected, 1));
    survivor.commit("main").await.unwrap();
    assert_eq!(survivor.files("main@").await, survivor.files("main").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn during_an_import_which_goes_on_from_its_checkpoint() {
    let lake = Lake::start().await;
    let source = lake.directory.path().join("store/source");
    std::fs::create_dir_all(&source).unwrap();
    ["a", "b"].iter().for_each(|name| std::fs::write(source.join(name), "x").unwrap());
    let id = std::sync::OnceLock::new();
    die_before(
        &lake,
        |kind| matches!(kind, Kind::Land(_)),
        async |doomed| {
            doomed.create().await.unwrap();
            let sources =
                vec![ImportSource { url: "local://source/".into(), is_prefix: true, destination: "in".into() }];
            let import = NewImport { sources, ..NewImport::default() };
            let begun = doomed.engine.begin_import(&actor(), &doomed.repository, &parse("main"), import).await;
            id.set(begun.unwrap()).unwrap();
            std::future::pending().await
        },
    )
    .await;
    // Only a worker that started over would find the first, and only one that did not go on would miss the second.
    ["0", "c"].iter().for_each(|name| std::fs::write(source.join(name), "x").unwrap());
    let survivor @ Gateway { engine, repository, .. } = &lake.gateway().await;
    let status = engine.finished_activity(repository, ActivityKind::Import, id.get().unwrap()).await.unwrap();
    assert_eq!((status.error, status.objects), (None, 3));
    assert_eq!(Vec::from_iter(survivor.files("main").await.into_keys()), ["in/a", "in/b", "in/c"]);
    assert_eq!(survivor.log("main").await.len(), 2);
}
