use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use varve_blockstore::{Blockstore, Error, Found, Options, Result};
use varve_model::new_address;
use varve_model::now_ms;

use crate::content::{body, download, md5};
use crate::lake::{Kind, Lake};

pub async fn list(store: &Blockstore, url: &str, after: Option<&str>) -> Result<Vec<Found>> {
    store.source(url)?.list(after.map(str::to_owned)).try_collect().await
}

pub async fn keys(store: &Blockstore, url: &str, after: Option<&str>) -> Vec<String> {
    list(store, url, after).await.unwrap().into_iter().map(|found| found.key).collect()
}

pub async fn listings(lake: &Lake, store: &Blockstore) {
    let long = vec!["long".repeat(50); 4].join("/");
    let mut names =
        [" a space ", "%41", "1+1", "<&>", "a#1", "a-b", "a/b", "a0", "ab/c", "abc", &long, "q?x=*", "é/日本", "🦀"];
    names.sort();
    for name in names {
        lake.put(&format!("theirs/data/{name}"), name, &[]).await;
    }
    lake.put("theirs/database", "", &[]).await;
    lake.put("theirs-not/secret", "", &[]).await;
    for folder in ["theirs/data/", "theirs/data/a/", "theirs/data/empty/"] {
        lake.put(folder, "", &[]).await;
    }
    if lake.kind == Kind::Azure {
        lake.put("theirs/data/folder", "", &[("x-ms-meta-hdi_isfolder", "true")]).await;
    }

    let (namespace, data) = (store.namespace("importer").unwrap(), lake.url("theirs/data/"));
    assert_eq!(keys(store, &data, None).await, names);
    for (at, found) in list(store, &data, None).await.unwrap().into_iter().enumerate() {
        let (name, url) = (names[at], format!("{data}{}", names[at]));
        assert_eq!((found.size, &found.etag), (name.len() as u64, &md5(name)), "{name}");
        assert!(found.modified_ms.abs_diff(now_ms()) < 120_000);
        assert_eq!(store.foreign_url(&found.address).as_ref(), Some(&url));
        assert_eq!(download(&namespace, &found.address, 0..name.len()).await, name.as_bytes());
        assert_eq!(keys(store, &data, Some(name)).await, names[at + 1..], "after {name}");

        let source = store.source(&url).unwrap();
        let alone = source.object().await.unwrap();
        assert_eq!((&alone.address, &source.address(), &alone.etag), (&found.address, &found.address, &found.etag));
        assert_eq!((alone.size, alone.key.as_str()), (found.size, name.rsplit('/').next().unwrap()));
        assert_eq!(alone.content_type.as_deref(), (lake.kind != Kind::Directory).then_some("text/plain"));
    }
    for name in ["absent", "empty", "empty/", "a", "folder", "abc/"] {
        let found = store.source(&format!("{data}{name}")).unwrap().object().await;
        assert!(matches!(found, Err(Error::NotFound(_))), "{name}: {found:?}");
    }

    let partial = lake.url("theirs/data/ab");
    let everything = keys(store, &lake.url("theirs"), None).await;
    assert_eq!(everything.len(), names.len() + 1, "a prefix never reaches beyond its allowed location");
    if lake.kind == Kind::Directory {
        assert_eq!(keys(store, &partial, None).await, ["c"]);
    } else {
        assert_eq!(keys(store, &partial, None).await, ["ab/c", "abc"]);
        assert_eq!(keys(store, &partial, Some("ab/c")).await, ["abc"]);
        assert_eq!(everything.last().unwrap(), "theirs/database");
        assert_eq!(keys(store, &lake.url("theirs/absent/"), None).await, [""; 0]);
    }
}

pub async fn long_listings(lake: &Lake, store: &Blockstore) {
    let names: Vec<_> = (0..1030).map(|number| format!("{number:04} +")).collect();
    let put = async |name| lake.put(&format!("theirs/many/{name}"), "", &[]).await;
    stream::iter(&names).for_each_concurrent(8, put).await;
    assert_eq!(keys(store, &lake.url("theirs/many/"), None).await, names);
    for start in [10, 1010] {
        assert_eq!(keys(store, &lake.url("theirs/many/"), Some(&names[start])).await, names[start + 1..]);
    }
}

pub async fn unreadable_keys(lake: &Lake, store: &Blockstore) {
    // Those that each store will take.
    let names: &[&str] = match lake.kind {
        Kind::Directory | Kind::S3 => &["a\tb", "a\u{1}b"],
        Kind::Gcs => &["a\tb", "a//b", "a/../b", "/a"],
        Kind::Azure => &["a\tb", "a//b"],
    };
    for (number, name) in names.iter().enumerate() {
        let folder = format!("theirs/bad{number}/");
        lake.put(&format!("{folder}{name}"), "x", &[]).await;
        let (listed, shown) = (list(store, &lake.url(&folder), None).await, format!("{folder}{}", name.escape_debug()));
        assert!(matches!(&listed, Err(Error::Invalid(cause)) if cause.0.contains(&shown)), "{listed:?}");
    }
}

pub async fn foreign_files(lake: &Lake, store: &Blockstore) {
    let namespace = store.namespace("importer").unwrap();
    lake.put("varve/inside/file", "inside", &[]).await;
    lake.put("theirs/outside/file", "beyond", &[]).await;
    let inside = list(store, &lake.url("varve/inside/"), None).await.unwrap().remove(0).address;
    let outside = store.source(&lake.url("theirs/outside/file")).unwrap().address();
    assert_eq!(inside, "/inside/file");
    assert_eq!(store.foreign_url(&inside), Some(lake.url("varve/inside/file")));
    assert_eq!(store.foreign_url(&new_address(0)), None);
    for (address, content) in [(&inside, "inside"), (&outside, "beyond")] {
        assert!(varve_model::Entry::is_foreign(address));
        let changes = [
            namespace.write(address, "x".into()).await,
            namespace.upload(address, body(&"x".into()), None).await,
            namespace.upload_new(address, body(&"x".into()), None).await.map(drop),
            namespace.presign_put(address, Duration::from_secs(60)).await.map(drop),
            namespace.delete(address).await,
        ];
        assert!(changes.iter().all(|change| matches!(change, Err(Error::Invalid(_)))), "{changes:?}");
        assert_eq!(download(&namespace, address, 1..4).await, content.as_bytes()[1..4]);
        assert_eq!(namespace.size(address).await.unwrap(), 6);
        assert_eq!(namespace.describe(address).await.unwrap().etag, md5(content));
    }

    let narrower = lake.open_with(&Options { allowed_locations: vec![], ..lake.options() });
    let narrower = narrower.namespace("importer").unwrap();
    assert_eq!(narrower.size(&inside).await.unwrap(), 6);
    let own = lake.url("varve/_varve/epochs/000001");
    for address in [&outside, "/_varve/epochs/000001", &own, "/../theirs/outside/file", "//inside/file", "/"] {
        let reads = [
            narrower.download(address, 0..1).await.map(drop),
            narrower.size(address).await.map(drop),
            narrower.describe(address).await.map(drop),
            narrower.storage_class(address).await.map(drop),
            narrower.presign_get(address, Duration::from_secs(60), None).await.map(drop),
        ];
        assert!(reads.iter().all(|read| matches!(read, Err(Error::Invalid(_)))), "{address}: {reads:?}");
    }
}
