//! The same checks on every kind of blockstore.

mod minio;

use std::io;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use varve_blockstore::{Blockstore, Body, Error, MultipartUpload, Namespace, Options};

const MIB: usize = 1 << 20;

fn bytes(size: usize, seed: u8) -> Bytes {
    let pattern: Vec<u8> = (0..251).map(|byte| byte ^ seed).collect();
    Bytes::from(pattern.repeat(size / 251 + 1)).slice(..size)
}

fn body(bytes: &Bytes) -> Body {
    let pieces: Vec<_> = bytes.chunks(70_001).map(|piece| Ok(bytes.slice_ref(piece))).collect();
    stream::iter(pieces).boxed()
}

/// All of the bytes, and then the news that their checksum was wrong.
fn spoiled(bytes: &Bytes) -> Body {
    let late = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        Err(io::Error::other("bad checksum"))
    };
    body(bytes).chain(stream::once(late)).boxed()
}

async fn download(namespace: &Namespace, address: &str, range: std::ops::Range<usize>) -> Vec<u8> {
    let body = namespace.download(address, range.start as u64..range.end as u64).await.unwrap();
    body.map_ok(Vec::from).try_concat().await.unwrap()
}

async fn streams(namespace: &Namespace) {
    for size in [0, 1, MIB, MIB + 1, 8 * MIB, 16 * MIB + 1] {
        let (address, content) = (Namespace::new_address(), bytes(size, 1));
        let failed = namespace.upload(&address, spoiled(&content), None).await;
        assert!(matches!(failed, Err(Error::Body(error)) if error.to_string() == "bad checksum"));
        assert!(matches!(namespace.read(&address).await, Err(Error::NotFound(_))), "{size}");

        namespace.upload(&address, body(&content), (size % 2 == 0).then_some(size as u64)).await.unwrap();
        assert!(namespace.read(&address).await.unwrap() == content, "{size}");
        assert!(download(namespace, &address, size / 3..size / 2).await == content[size / 3..size / 2], "{size}");
        assert!(
            namespace.download(&address, 0..size as u64 + 1).await.is_err(),
            "a short file must not pass for whole"
        );
        for _ in 0..2 {
            namespace.delete(&address).await.unwrap();
        }
        assert!(matches!(namespace.read(&address).await, Err(Error::NotFound(_))));
    }
}

async fn multipart(namespace: &Namespace) {
    let (first, last, other) = (bytes(5 * MIB, 2), bytes(10, 3), bytes(10, 4));
    let upload = namespace.open_multipart().await.unwrap();
    let put = async |number, content: &Bytes| {
        namespace.put_part(&upload, number, content.len() as u64, body(content)).await.unwrap()
    };
    put(7, &other).await;
    let parts = [put(2, &first).await, put(7, &last).await];
    let unused = put(9, &other).await;
    for content in [other.clone(), Bytes::new()] {
        let failed = namespace.put_part(&upload, 7, content.len() as u64, spoiled(&content)).await;
        assert!(matches!(failed, Err(Error::Body(_))));
    }
    let (whole, address) = ([&first[..], &last].concat(), namespace.complete_multipart(&upload, &parts).await.unwrap());
    let again = namespace.complete_multipart(&upload, &parts).await.unwrap();
    assert!(namespace.read(&again).await.unwrap() == whole);
    let rival = namespace.complete_multipart(&upload, &[parts[0].clone(), unused]).await;
    assert!(rival.ok().is_none_or(|rival| rival != address));
    namespace.abort_multipart(&upload).await.unwrap();
    assert!(namespace.read(&address).await.unwrap() == whole);

    let upload = namespace.open_multipart().await.unwrap();
    let empty = [namespace.put_part(&upload, 1, 0, body(&Bytes::new())).await.unwrap()];
    let address = namespace.complete_multipart(&upload, &empty).await.unwrap();
    namespace.tidy_multipart(&upload).await.unwrap();
    assert!(namespace.read(&address).await.unwrap().is_empty());

    let upload = namespace.open_multipart().await.unwrap();
    let part = [namespace.put_part(&upload, 1, 10, body(&last)).await.unwrap()];
    for _ in 0..2 {
        namespace.abort_multipart(&upload).await.unwrap();
    }
    assert!(matches!(namespace.complete_multipart(&upload, &part).await, Err(Error::PartsGone)));
}

async fn markers(store: &Blockstore) {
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

async fn epochs(store: &Blockstore) {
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

async fn conforms(store: &Blockstore) {
    let namespace = store.namespace("odd name/100%+é").unwrap();
    streams(&namespace).await;
    multipart(&namespace).await;
    markers(store).await;
    epochs(store).await;
}

#[tokio::test]
async fn a_directory() {
    let directory = tempfile::tempdir().unwrap();
    conforms(&Blockstore::open(&format!("file://{}", directory.path().display()), &Options::default()).unwrap()).await;
    let uploads = directory.path().join("odd name/100%+é/_varve/uploads");
    assert_eq!(std::fs::read_dir(uploads).unwrap().count(), 0);
}

#[tokio::test]
async fn s3() {
    let minio = minio::Minio::start().await;
    conforms(&minio.open("s3://lake/prefix", "minio-password")).await;
    for (url, password) in [("s3://lake", "wrong"), ("s3://absent", "minio-password")] {
        assert!(matches!(minio.open(url, password).root().mark("a").await, Err(Error::Refused(_))), "{url}");
    }
    let store = minio.open("s3://lake", "minio-password");
    drop(minio);
    assert!(matches!(store.root().read("ready").await, Err(Error::Unavailable(cause)) if cause.contains("refused")));
}

#[tokio::test]
async fn a_part_does_not_wait_for_ever_on_a_store_that_never_answers() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let store = minio::open_at(&silent.local_addr().unwrap().to_string(), "s3://lake", "password");
    let (namespace, upload) = (store.root(), MultipartUpload { id: "id".into(), address: "a".into() });
    let mut put = Box::pin(namespace.put_part(&upload, 1, 1, body(&bytes(1, 0))));
    // The clock runs until the connection is made, and then jumps.

    assert!(tokio::time::timeout(std::time::Duration::from_millis(500), &mut put).await.is_err());
    tokio::time::pause();
    assert!(matches!(put.await, Err(Error::Unavailable(cause)) if cause.contains("has not answered")));
}
