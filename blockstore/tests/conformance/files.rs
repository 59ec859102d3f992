use futures::TryStreamExt;
use varve_blockstore::{Error, Namespace};
use varve_model::{new_address, now_ms};

use crate::content::{MIB, body, bytes, download, md5, spoiled};
use crate::lake::{Kind, Lake};

pub async fn streams(namespace: &Namespace) {
    for size in [0, 1, MIB, MIB + 1, 8 * MIB, 16 * MIB + 1] {
        let (address, content) = (new_address(0), bytes(size, 1));
        let failed = namespace.upload(&address, spoiled(&content), None).await;
        assert!(matches!(failed, Err(Error::Body(error)) if error.to_string() == "bad checksum"));
        assert!(matches!(namespace.read(&address).await, Err(Error::NotFound(_))), "{size}");

        namespace.upload(&address, body(&content), (size % 2 == 0).then_some(size as u64)).await.unwrap();
        assert!(namespace.read(&address).await.unwrap() == content, "{size}");
        assert!(download(namespace, &address, size / 3..size / 2).await == content[size / 3..size / 2], "{size}");
        for start in [0, size as u64, size as u64 + 1] {
            let short = namespace.download(&address, start..size as u64 + 2).await.map(drop);
            // Azurite's answer for a range that starts at the end is malformed.
            let is_refused = matches!(short, Err(Error::NotFound(_))) || (start == size as u64 && short.is_err());
            assert!(is_refused, "a short file must not pass for whole: {short:?}");
        }
        assert_eq!(namespace.size(&address).await.unwrap(), size as u64);
        for _ in 0..2 {
            namespace.delete(&address).await.unwrap();
        }
        assert!(matches!(namespace.read(&address).await, Err(Error::NotFound(_))));
    }
}

pub async fn descriptions(namespace: &Namespace) {
    let address = new_address(0);
    assert!(matches!(namespace.describe(&address).await, Err(Error::NotFound(_))));
    assert!(matches!(namespace.size(&address).await, Err(Error::NotFound(_))));
    namespace.write(&address, "hello".into()).await.unwrap();
    let described = namespace.describe(&address).await.unwrap();
    assert_eq!((described.size, described.etag), (5, md5("hello")));
    assert!(described.modified_ms.abs_diff(now_ms()) < 60_000);
}

pub async fn new_files(namespace: &Namespace) {
    for size in [10, 8 * MIB + 1] {
        let (address, contents) = (format!("new/{size}"), [bytes(size, 1), bytes(size, 2)]);
        assert!(matches!(namespace.upload_new(&address, spoiled(&contents[0]), None).await, Err(Error::Body(_))));
        let upload = async |which: usize| namespace.upload_new(&address, body(&contents[which]), None).await.unwrap();
        let (first, second) = tokio::join!(upload(0), upload(1));
        assert!(first != second, "exactly one of two rivals creates {address}");
        assert!(!upload(usize::from(first)).await);
        assert!(namespace.read(&address).await.unwrap() == contents[usize::from(second)]);
    }
    assert_eq!(namespace.list("new").await.unwrap().len(), 2, "nothing else is left behind");
}

pub async fn storage_classes(lake: &Lake, namespace: &Namespace) {
    let class = match lake.kind {
        Kind::Directory | Kind::S3 => "REDUCED_REDUNDANCY",
        Kind::Gcs => "NEARLINE",
        Kind::Azure => "Cool",
    };
    for size in [10, 8 * MIB + 1] {
        let (address, content) = (new_address(0), bytes(size, 1));
        let upload = async |class| namespace.with_storage_class(class).upload(&address, body(&content), None).await;
        for wrong in ["NO_SUCH_CLASS", "a\nb", ""] {
            match (lake.kind, upload(wrong).await) {
                (Kind::Directory, result) => result.unwrap(),
                // This emulator takes any name.
                (Kind::Gcs, Ok(())) if wrong == "NO_SUCH_CLASS" => {}
                (_, result) => assert!(matches!(result, Err(Error::Invalid(_))), "{wrong:?} {size}: {result:?}"),
            }
        }
        upload(class).await.unwrap();
        let expected = (lake.kind != Kind::Directory).then_some(class);
        assert_eq!(namespace.storage_class(&address).await.unwrap().as_deref(), expected);
        assert!(namespace.read(&address).await.unwrap() == content);
    }
    namespace.upload("plain", body(&bytes(1, 0)), None).await.unwrap();
    assert_ne!(namespace.storage_class("plain").await.unwrap().as_deref(), Some(class));
    assert!(matches!(namespace.storage_class("absent").await, Err(Error::NotFound(_))));
}

pub async fn sweeping(namespace: &Namespace) {
    let listed = async |folder| {
        let files = namespace.files(folder).map_ok(|file| (file.address, file.size)).try_collect();
        Vec::from_iter(files.await.map(|files: std::collections::BTreeSet<_>| files).unwrap())
    };
    assert_eq!(listed("swept").await, []);
    let files = [("swept/a b+c%41", 1), ("swept/deep/er", 0), ("swept/kept", 3), ("swept-too/a", 1)];
    let files = files.map(|(address, size)| (address.to_owned(), size));
    for (address, size) in &files {
        namespace.write(address, bytes(*size as usize, 1)).await.unwrap();
    }
    assert_eq!(listed("swept").await, files[..3]);

    namespace.delete_all([&files[0].0, "swept/absent", &files[1].0]).await.unwrap();
    namespace.remove_empty_folders("swept").await;
    assert_eq!([listed("swept").await, listed("swept-too").await].concat(), files[2..]);
    assert!(matches!(namespace.delete_all(["/outside"]).await, Err(Error::Invalid(_))));
}
