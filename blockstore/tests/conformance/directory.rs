//! What only a file system has.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use varve_blockstore::{Blockstore, Error, MultipartUpload};

use crate::content::{body, download};
use crate::lake::{Kind, Lake};
use crate::sources::{keys, list};

#[tokio::test]
async fn links_lead_nowhere() {
    let lake = Lake::start(Kind::Directory).await;
    for key in ["real/data/folder/file", "real/data/swapped", "private/file"] {
        lake.put(key, "bytes", &[]).await;
    }
    // The allowed location itself may be a link: the operator chose it.
    symlink(lake.path("real"), lake.path("theirs")).unwrap();
    symlink(lake.path("private"), lake.path("theirs/data/linked")).unwrap();
    symlink(lake.path("private/file"), lake.path("theirs/data/link")).unwrap();
    let _socket = UnixListener::bind(lake.path("theirs/data/socket")).unwrap();
    let store = lake.open();
    let namespace = store.namespace("a").unwrap();
    assert_eq!(keys(&store, &lake.url("theirs/data"), None).await, ["folder/file", "swapped"]);
    let imported = list(&store, &lake.url("theirs/data"), None).await.unwrap();
    assert_eq!(download(&namespace, &imported[0].address, 0..5).await, b"bytes");

    for (name, target) in [("folder", "private"), ("swapped", "private/file")] {
        std::fs::rename(lake.path("theirs/data").join(name), lake.path(name)).unwrap();
        symlink(lake.path(target), lake.path("theirs/data").join(name)).unwrap();
    }
    for key in ["link", "linked/file", "folder/file", "swapped"] {
        let source = store.source(&lake.url(&format!("theirs/data/{key}"))).unwrap();
        let reads = [
            source.object().await.map(drop),
            namespace.download(&source.address(), 0..5).await.map(drop),
            namespace.size(&source.address()).await.map(drop),
            list(&store, &lake.url("theirs/data/linked"), None).await.map(drop),
        ];
        for read in reads {
            assert!(
                matches!(&read, Err(Error::Invalid(cause)) if cause.0.contains("symbolic link")),
                "{key}: {read:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_listing_names_what_it_cannot_read() {
    let lake = Lake::start(Kind::Directory).await;
    lake.put("theirs/data/file", "", &[]).await;
    std::fs::write(lake.path("theirs/data").join(OsStr::from_bytes(b"latin\xe9")), "").unwrap();
    lake.put(&format!("theirs/deep/{}file", "folder/".repeat(150)), "", &[]).await;
    let causes = [
        ("data", "latin\u{fffd}\": it is not UTF-8"),
        ("deep", "at most 1024 bytes"),
        ("absent", "no such directory"),
        ("data/file", "no such directory"),
    ];
    for (folder, expected) in causes {
        let listed = list(&lake.open(), &lake.url(&format!("theirs/{folder}")), None).await;
        assert!(matches!(&listed, Err(Error::Invalid(cause)) if cause.0.contains(expected)), "{listed:?}");
    }
}

#[tokio::test]
async fn an_import_from_inside_follows_a_blockstore_that_moved() {
    let lake = Lake::start(Kind::Directory).await;
    lake.put("varve/samples/file", "bytes", &[]).await;
    let address = list(&lake.open(), "local://samples", None).await.unwrap().remove(0).address;
    std::fs::rename(lake.path("varve"), lake.path("moved")).unwrap();
    let moved = Blockstore::open(&lake.url("moved"), &lake.options()).unwrap();
    assert_eq!(download(&moved.namespace("a").unwrap(), &address, 0..5).await, b"bytes");
}

#[tokio::test]
async fn an_upload_leaves_no_folder_and_touches_no_other() {
    let lake = Lake::start(Kind::Directory).await;
    let namespace = lake.open().namespace("a").unwrap();
    let upload = namespace.open_multipart().await.unwrap();
    let part = namespace.put_part(&upload, 1, 1, body(&"x".into())).await.unwrap();
    for id in ["", "/", ".."] {
        let other = MultipartUpload { id: id.into(), ..upload.clone() };
        assert!(matches!(namespace.abort_multipart(&other).await, Err(Error::UploadGone)));
    }
    namespace.complete_multipart(&upload, &[part]).await.unwrap();
    namespace.tidy_multipart(&upload).await.unwrap();
    assert_eq!(std::fs::read_dir(lake.path("varve/a/_varve/uploads")).unwrap().count(), 0);
}
