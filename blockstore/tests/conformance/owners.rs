use varve_blockstore::{Blockstore, Error};

pub async fn markers(store: &Blockstore) {
    let namespace = store.namespace("marked").unwrap();
    assert!(!namespace.is_marked("a").await.unwrap());
    let (a, b) = tokio::join!(namespace.mark("a"), namespace.mark("b"));
    assert!(a.is_ok() != b.is_ok(), "{a:?} {b:?}");
    let (winner, loser) = if a.is_ok() { ("a", "b") } else { ("b", "a") };
    namespace.mark(winner).await.unwrap();
    assert!(matches!(namespace.mark(loser).await, Err(Error::NotOurs(_))));

    let theirs = store.namespace("theirs").unwrap();
    theirs.write("_lakefs/dummy", "".into()).await.unwrap();
    assert!(matches!(theirs.mark("a").await, Err(Error::NotOurs(_))));
}

pub async fn epochs(store: &Blockstore) {
    let root = store.root();
    assert_eq!((root.epoch_of("a").await.unwrap(), root.list("_varve/epochs").await.unwrap()), (None, vec![]));
    let (one, again) = tokio::join!(root.take_over("a"), root.take_over("a"));
    assert_eq!((one.unwrap(), again.unwrap(), root.epoch_of("a").await.unwrap()), (1, 1, Some(1)));
    root.check_epoch(1).await.unwrap();

    assert_eq!(root.take_over("b").await.unwrap(), 2);
    assert!(matches!(root.check_epoch(1).await, Err(Error::NotOurs(_))));
    assert!(matches!(root.epoch_of("a").await, Err(Error::NotOurs(_))));
    assert!(matches!(root.take_over("a").await, Err(Error::NotOurs(_))), "a cluster never gets it back");
    root.check_epoch(2).await.unwrap();
    let mut files = root.list("_varve/epochs").await.unwrap();
    files.sort();
    assert_eq!(files, [("000001".to_owned(), 2), ("000002".to_owned(), 2)]);
    assert_eq!(root.size("_varve/epochs/000002").await.unwrap(), 2);
}
