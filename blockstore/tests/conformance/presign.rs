use std::time::Duration;

use varve_blockstore::{Blockstore, Error};
use varve_model::new_address;

use crate::content::md5;
use crate::lake::{Kind, Lake};

pub const LIFETIME: Duration = Duration::from_secs(600);

pub async fn urls(lake: &Lake, store: &Blockstore) {
    let (namespace, address) = (store.namespace("signed %41+é#?").unwrap(), new_address(0));
    let disposition = r#"attachment; filename="a b+c&d.txt""#;
    let put = namespace.presign_put(&address, LIFETIME).await.unwrap();
    let get = namespace.presign_get(&address, LIFETIME, Some(disposition)).await.unwrap();
    let upload = namespace.open_multipart().await.unwrap();
    assert_eq!(namespace.presign_part(&upload, 1, LIFETIME).await.unwrap().is_some(), lake.kind == Kind::S3);
    if lake.kind == Kind::Directory {
        return assert_eq!((put, get), (None, None));
    }

    let (put, get) = (put.unwrap(), get.unwrap());
    // The one header that lakeFS's clients add, and only for Azure.
    let write = |url: &str| match lake.kind {
        Kind::Azure => lake.http.put(url).header("x-ms-blob-type", "BlockBlob"),
        _ => lake.http.put(url),
    };
    write(&put).body("hello").send().await.unwrap().error_for_status().unwrap();
    assert_eq!(namespace.describe(&address).await.unwrap().etag, md5("hello"));
    let response = lake.http.get(&get).send().await.unwrap().error_for_status().unwrap();
    assert_eq!(response.headers()["content-disposition"], disposition);
    assert_eq!(response.text().await.unwrap(), "hello");

    lake.put("theirs/signed/ a%20b+#?*é", "foreign", &[]).await;
    let foreign = store.source(&lake.url("theirs/signed/ a%20b+#?*é")).unwrap().address();
    let url = namespace.presign_get(&foreign, LIFETIME, None).await.unwrap().unwrap();
    assert_eq!(lake.http.get(url).send().await.unwrap().text().await.unwrap(), "foreign");

    for lifetime in [Duration::ZERO, Duration::from_secs(8 * 24 * 3600), Duration::MAX] {
        assert!(matches!(namespace.presign_get(&address, lifetime, None).await, Err(Error::Invalid(_))));
    }
    assert!(matches!(namespace.presign_get(&address, LIFETIME, Some("a\r\nb")).await, Err(Error::Invalid(_))));

    // The emulator of GCS checks no signature.
    if lake.kind != Kind::Gcs {
        assert_eq!(write(&get).body("other").send().await.unwrap().status(), 403);
        let brief = namespace.presign_get(&address, Duration::from_secs(1), None).await.unwrap().unwrap();
        tokio::time::sleep(Duration::from_millis(2100)).await;
        assert_eq!(lake.http.get(brief).send().await.unwrap().status(), 403);
    }
}
