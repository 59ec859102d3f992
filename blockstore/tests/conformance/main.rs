//! The same checks on every kind of blockstore, and then what is particular to each.

mod content;
mod directory;
mod faults;
mod files;
mod gcs;
mod lake;
mod limits;
mod owners;
mod parts;
mod presign;
mod s3;
mod settings;
mod sources;

use lake::{Kind, Lake};
use varve_blockstore::{Blockstore, Error};

async fn conforms(kind: Kind) {
    let lake = Lake::start(kind).await;
    let store = lake.open();
    let namespace = store.namespace("odd name/100%+é#?").unwrap();
    files::streams(&namespace).await;
    files::descriptions(&namespace).await;
    files::new_files(&namespace).await;
    files::sweeping(&namespace).await;
    files::storage_classes(&lake, &namespace).await;
    parts::multipart(&namespace).await;
    if kind != Kind::S3 {
        parts::small_parts(&namespace, 9_930..=10_000).await;
    }
    owners::markers(&store).await;
    owners::epochs(&store).await;
    sources::listings(&lake, &store).await;
    sources::long_listings(&lake, &store).await;
    sources::unreadable_keys(&lake, &store).await;
    sources::foreign_files(&lake, &store).await;
    presign::urls(&lake, &store).await;
    if kind != Kind::Directory {
        failures(lake).await;
    }
}

async fn failures(lake: Lake) {
    let absent = Blockstore::open(&lake.url("varve").replace("/lake/", "/absent/"), &lake.options()).unwrap();
    let marked = absent.root().mark("a").await;
    assert!(matches!(marked, Err(Error::Refused(_))), "{marked:?}");
    let listed = sources::list(&absent, &format!("{}data/", absent.url_prefix()), None).await;
    assert!(matches!(&listed, Err(Error::Refused(cause)) if cause.contains("absent")), "{listed:?}");

    // The emulator of GCS lets anybody in.
    if lake.kind != Kind::Gcs {
        let mut options = lake.options();
        for name in ["AWS_SECRET_ACCESS_KEY", "AZURE_STORAGE_ACCOUNT_KEY"] {
            options.environment.push((name.into(), "d3Jvbmc=".into()));
        }
        let root = Blockstore::open(&lake.url("varve"), &options).unwrap().root();
        for refused in [root.mark("a").await, root.size("a").await.map(drop), root.delete("a").await] {
            assert!(matches!(&refused, Err(Error::Refused(cause)) if !cause.contains('<')), "{refused:?}");
        }
    }

    let root = lake.open().root();
    drop(lake);
    let (read, size) = tokio::join!(root.read("a"), root.size("a"));
    for failed in [read.map(drop), size.map(drop)] {
        let is_clear = |cause: &str| cause.contains("refused") && !cause.contains("Signature");
        assert!(matches!(&failed, Err(Error::Unavailable(cause)) if is_clear(cause)), "{failed:?}");
    }
}

#[tokio::test]
async fn a_directory() {
    conforms(Kind::Directory).await;
}

#[tokio::test]
async fn s3() {
    conforms(Kind::S3).await;
}

#[tokio::test]
async fn gcs() {
    conforms(Kind::Gcs).await;
}

#[tokio::test]
async fn azure() {
    conforms(Kind::Azure).await;
}
