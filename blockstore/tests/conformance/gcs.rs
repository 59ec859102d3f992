//! What only Google Cloud Storage has.

use crate::content::download;
use crate::lake::{Kind, Lake};
use crate::presign::LIFETIME;
use crate::settings::with;

#[tokio::test]
async fn a_compressed_import_is_read_as_it_is_stored() {
    let lake = Lake::start(Kind::Gcs).await;
    let empty_gzip = hex::decode("1f8b080000000000000303000000000000000000").unwrap();
    let query = "uploadType=media&name=theirs/packed&contentEncoding=gzip";
    let upload = lake.http.post(format!("http://{}/upload/storage/v1/b/lake/o?{query}", lake.address));
    upload.body(empty_gzip.clone()).send().await.unwrap().error_for_status().unwrap();
    let store = lake.open();
    let found = store.source(&lake.url("theirs/packed")).unwrap().object().await.unwrap();
    assert_eq!(found.size, 20);
    assert_eq!(download(&store.root(), &found.address, 1..20).await, empty_gzip[1..]);
}

#[tokio::test]
async fn an_emulator_needs_no_credentials() {
    let lake = Lake::start(Kind::Gcs).await;
    let root = lake.open_with(&with(lake.options(), &[("GOOGLE_SERVICE_ACCOUNT_KEY", "")])).root();
    root.write("file", "hello".into()).await.unwrap();
    assert_eq!(root.read("file").await.unwrap(), "hello");
    assert_eq!(download(&root, "file", 1..3).await, b"el");
    assert_eq!(root.presign_get("file", LIFETIME, None).await.unwrap(), None);
}
