//! What only S3 has: presigned parts, checksums, encryption, and a second endpoint for clients.

use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use varve_blockstore::{Error, MultipartUpload, Namespace, Options, StoredPart};

use crate::content::{MIB, body, bytes};
use crate::lake::{KMS_KEY, Kind, Lake, options_at};
use crate::parts;
use crate::presign::LIFETIME;

async fn put_presigned(
    lake: &Lake,
    namespace: &Namespace,
    upload: &MultipartUpload,
    number: u32,
    content: &Bytes,
) -> StoredPart {
    let url = namespace.presign_part(upload, number, LIFETIME).await.unwrap().unwrap();
    let response = lake.http.put(url).body(content.clone()).send().await.unwrap().error_for_status().unwrap();
    StoredPart { number, size: 0, id: response.headers()["etag"].to_str().unwrap().to_owned() }
}

#[tokio::test]
async fn presigned_parts() {
    let lake = Lake::start(Kind::S3).await;
    let namespace = lake.open().namespace("a b").unwrap();
    let (upload, large, small) = (namespace.open_multipart().await.unwrap(), bytes(5 * MIB, 1), bytes(10, 2));
    let put = async |number, content| put_presigned(&lake, &namespace, &upload, number, content).await;
    let (tiny, first, mut last) = (put(1, &small).await, put(3, &large).await, put(8, &small).await);
    last.id = last.id.replace('"', "");

    let complete = async |parts: &[&StoredPart]| {
        namespace.complete_multipart(&upload, &parts.iter().copied().cloned().collect::<Vec<_>>()).await
    };
    assert!(matches!(complete(&[&tiny, &last]).await, Err(Error::Invalid(cause)) if cause.0.contains("5 MiB")));
    assert!(matches!(complete(&[&last, &first]).await, Err(Error::Invalid(_))));
    for id in [&*first.id, "", "</ETag>&", "\u{1}"] {
        let wrong = complete(&[&StoredPart { id: id.into(), ..last.clone() }]).await;
        assert!(matches!(wrong, Err(Error::WrongPart | Error::Invalid(_))), "{id}: {wrong:?}");
    }
    for number in [0, 10_001] {
        assert!(matches!(namespace.presign_part(&upload, number, LIFETIME).await, Err(Error::Invalid(_))));
    }
    for _ in 0..2 {
        assert_eq!(complete(&[&first, &last]).await.unwrap(), upload.address);
    }
    assert!(namespace.read(&upload.address).await.unwrap() == [large.clone(), small.clone()].concat());
    assert!(namespace.describe(&upload.address).await.unwrap().etag.ends_with("-2"));
}

/// A byte that no request's head has.
const FRAGILE: u8 = 0xFF;

/// Passes connections on to `server`, and changes the first few fragile bytes.
async fn damaging_proxy(server: String, times: usize) -> String {
    let (listener, left) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Semaphore::new(times)));
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let ((mut asked, mut reply), left) = (client.into_split(), left.clone());
            let (mut answered, mut ask) = TcpStream::connect(&server).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut answered, &mut reply).await });
            tokio::spawn(async move {
                let mut piece = Vec::with_capacity(MIB);
                while asked.read_buf(&mut piece).await? > 0 {
                    if piece.contains(&FRAGILE) && left.forget_permits(1) == 1 {
                        piece.iter_mut().filter(|byte| **byte == FRAGILE).for_each(|byte| *byte = 1);
                    }
                    ask.write_all(&piece).await?;
                    piece.clear();
                }
                std::io::Result::Ok(())
            });
        }
    });
    address
}

#[tokio::test]
async fn a_chunk_that_is_damaged_on_its_way_is_not_stored() {
    let (lake, mut content) = (Lake::start(Kind::S3).await, vec![0; 9 * MIB]);
    content[MIB] = FRAGILE;
    let (direct, content) = (lake.open().root(), Bytes::from(content));
    let upload = async |address, times| {
        let proxy = damaging_proxy(lake.address.clone(), times).await;
        lake.open_with(&options_at(&proxy)).root().upload(address, body(&content), None).await
    };
    upload("once", 1).await.unwrap();
    assert!(direct.read("once").await.unwrap() == content);
    let failed = upload("always", 100).await;
    assert!(matches!(&failed, Err(Error::Unavailable(cause)) if cause.contains("SHA256Mismatch")), "{failed:?}");
    assert!(matches!(direct.size("always").await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn every_kind_of_write_is_encrypted() {
    let lake = Lake::start(Kind::S3).await;
    let named = format!("aws:kms:{KMS_KEY}");
    let settings = [(None, None), (Some("aes256"), Some("AES256")), (Some("aws:kms"), Some("aws:kms"))];
    for (number, (setting, header)) in settings.into_iter().chain([(Some(&*named), Some("aws:kms"))]).enumerate() {
        let store =
            lake.open_with(&Options { encryption: setting.map(|text| text.parse().unwrap()), ..lake.options() });
        let (namespace, small, large) = (store.namespace(&number.to_string()).unwrap(), bytes(9, 0), bytes(9 * MIB, 0));
        namespace.mark("a").await.unwrap();
        namespace.write("written", small.clone()).await.unwrap();
        namespace.upload("small", body(&small), None).await.unwrap();
        namespace.upload("large", body(&large), None).await.unwrap();
        assert!(namespace.upload_new("new", body(&large), None).await.unwrap());
        let upload = namespace.open_multipart().await.unwrap();
        let first = namespace.put_part(&upload, 1, large.len() as u64, body(&large)).await.unwrap();
        let parts = [first, put_presigned(&lake, &namespace, &upload, 2, &small).await];
        let joined = namespace.complete_multipart(&upload, &parts).await.unwrap();

        for address in ["_varve/owner", "written", "small", "large", "new", &joined] {
            let url = namespace.presign_get(address, LIFETIME, None).await.unwrap().unwrap();
            let response = lake.http.get(url).send().await.unwrap().error_for_status().unwrap();
            let found = |name: &str| response.headers().get(name).map(|value| value.to_str().unwrap());
            assert_eq!(found("x-amz-server-side-encryption"), header, "{setting:?} {address}");
            if setting == Some(&named) {
                assert!(found("x-amz-server-side-encryption-aws-kms-key-id").unwrap().ends_with(KMS_KEY));
            }
        }
        assert_eq!(namespace.presign_put("direct", LIFETIME).await.unwrap().is_some(), setting.is_none());
        parts::multipart(&namespace).await;
    }

    let unknown = lake.open_with(&Options { encryption: Some("aws:kms:absent".parse().unwrap()), ..lake.options() });
    assert!(unknown.root().write("file", "x".into()).await.is_err());
    assert!(matches!(unknown.root().size("file").await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn clients_get_urls_for_their_own_endpoint() {
    let lake = Lake::start(Kind::S3).await;
    let public = format!("http://{}", lake.address.replace("127.0.0.1", "localhost"));
    let root = lake.open_with(&Options { presign_endpoint: Some(public.clone()), ..lake.options() }).root();
    root.write("file", "hello".into()).await.unwrap();
    let url = root.presign_get("file", LIFETIME, None).await.unwrap().unwrap();
    assert!(url.starts_with(&format!("{public}/lake/varve/file?")));
    assert_eq!(lake.http.get(url).send().await.unwrap().text().await.unwrap(), "hello");
}
