//! Answers that the emulators never give, from a server that follows a script.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use varve_blockstore::{Blockstore, Error, MultipartUpload};
use varve_model::new_address;

use crate::content::{MIB, body, bytes};
use crate::lake::options_at;
use crate::presign::LIFETIME;
use crate::settings::with;
use crate::sources::list;

/// The lowercased head and the body of each request.
type Requests = JoinHandle<Vec<(String, Vec<u8>)>>;

/// Takes one request. Its answer is a status, perhaps with headers, and a body. `HOST` in it stands for the server.
async fn exchange(listener: &TcpListener, answer: impl FnOnce(&str) -> (String, String)) -> (String, Vec<u8>) {
    let accepted = tokio::time::timeout(Duration::from_secs(30), listener.accept()).await;
    let (mut client, mut head) = (BufReader::new(accepted.unwrap().unwrap().0), String::new());
    while client.read_line(&mut head).await.unwrap() > 2 {}
    let (status, text) = answer(&head);
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    client.read_exact(&mut body).await.unwrap();
    let answer = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{text}", text.len());
    client.write_all(answer.replace("HOST", &listener.local_addr().unwrap().to_string()).as_bytes()).await.unwrap();
    (head, body)
}

async fn scripted(url: &str, variables: &[(&str, &str)], answers: &[(&str, &str)]) -> (Blockstore, Requests) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let answers: Vec<_> = answers.iter().map(|&(head, body)| (head.to_owned(), body.to_owned())).collect();
    let requests = tokio::spawn(async move {
        let mut requests = Vec::new();
        for answer in answers {
            requests.push(exchange(&listener, |_| answer).await);
        }
        requests
    });
    (Blockstore::open(url, &with(options_at(&address), variables)).unwrap(), requests)
}

#[tokio::test]
async fn s3_is_sent_a_sha256_only_once_it_has_not_confirmed_a_crc() {
    let confirms = "200 OK\r\netag: crc\r\nx-amz-checksum-crc32: GIVEN";
    for to_a_crc in [confirms, "200 OK\r\netag: crc", "400 Bad Request", "501 Not Implemented"] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let store = Blockstore::open("s3://lake", &options_at(&listener.local_addr().unwrap().to_string())).unwrap();
        let answer = |head: &str| match head.lines().find_map(|line| line.strip_prefix("x-amz-checksum-crc32: ")) {
            Some(crc) => (to_a_crc.replace("GIVEN", crc), String::new()),
            None => ("200 OK\r\netag: sha".into(), "<Result><UploadId>1</UploadId><ETag>e</ETag></Result>".into()),
        };
        let (root, content) = (store.root(), bytes(8 * MIB + 1, 0));
        for is_first in [true, false] {
            let serve = async {
                let mut crcs = 0;
                loop {
                    match exchange(&listener, answer).await {
                        (head, body) if head.starts_with("post") && !body.is_empty() => break (crcs, body),
                        (head, _) => crcs += usize::from(head.contains("x-amz-checksum-crc32: ")),
                    }
                }
            };
            let (uploaded, (crcs, parts)) = tokio::join!(root.upload("a", body(&content), None), serve);
            uploaded.unwrap();
            let joined = String::from_utf8(parts).unwrap();
            assert_eq!(joined.matches(if to_a_crc == confirms { "crc" } else { "sha" }).count(), 2, "{joined}");
            assert_eq!(crcs > 0, is_first || to_a_crc == confirms, "{to_a_crc}");
        }
    }
}

#[tokio::test]
async fn a_new_file_whose_connection_is_reset_is_judged_by_what_the_store_holds() {
    const FOUND: &str = "200 OK\r\netag: e\r\nlast-modified: Thu, 01 Jan 2026 00:00:00 GMT";
    let cases = [
        (vec![("head", "404 Not Found", ""), ("put", "200 OK\r\netag: e", "")], true),
        (vec![("head", "404 Not Found", ""), ("put", "412 Precondition Failed", "")], false),
        (vec![("head", FOUND, "ours"), ("get", FOUND, "ours")], true),
        (vec![("head", FOUND, "hers"), ("get", FOUND, "hers")], false),
        (vec![("head", FOUND, "longer")], false),
    ];
    for (answers, expected) in cases {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let store = Blockstore::open("s3://lake", &options_at(&listener.local_addr().unwrap().to_string())).unwrap();
        let serve = async {
            // To close a socket with bytes unread is to reset it.
            listener.accept().await.unwrap().0.read_u8().await.unwrap();
            for &(method, status, text) in &answers {
                let (head, _) = exchange(&listener, |_| (status.into(), text.into())).await;
                assert!(head.starts_with(method) && head.contains("if-none-match: *") == (method == "put"), "{head}");
            }
        };
        let root = store.root();
        let (created, ()) = tokio::join!(root.upload_new("a", body(&"ours".into()), None), serve);
        assert_eq!(created.unwrap(), expected, "{answers:?}");
    }
}

#[tokio::test]
async fn a_part_does_not_wait_for_ever_on_a_store_that_never_answers() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let store = Blockstore::open("s3://lake", &options_at(&silent.local_addr().unwrap().to_string())).unwrap();
    let (namespace, upload) = (store.root(), MultipartUpload { id: "id".into(), address: "a".into() });
    let mut put = Box::pin(namespace.put_part(&upload, 1, 1, body(&bytes(1, 0))));
    // The clock runs until the connection is made, and then jumps.
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut put).await.is_err());
    tokio::time::pause();
    assert!(matches!(put.await, Err(Error::Unavailable(cause)) if cause.contains("has not answered")));
}

#[tokio::test]
async fn gcs_is_sent_again_what_it_did_not_keep() {
    let answers = [
        ("200 OK\r\nlocation: http://HOST/session", ""),
        ("503 Busy", ""),
        ("308 More\r\nrange: bytes=0-262143", ""),
        ("308 More\r\nrange: bytes=0-8388607", ""),
        ("200 OK", "{}"),
    ];
    let ((store, requests), content) = (scripted("gs://lake", &[], &answers).await, bytes(8 * MIB + 5, 0));
    store.root().upload("a", body(&content), None).await.unwrap();
    let expected = [(0, 8 * MIB, "*"), (0, 8 * MIB, "*"), (256 << 10, 8 * MIB, "*"), (8 * MIB, 8 * MIB + 5, "8388613")];
    for ((head, body), (start, end, total)) in requests.await.unwrap()[1..].iter().zip(expected) {
        assert!(head.contains(&format!("content-range: bytes {start}-{}/{total}\r\n", end - 1)), "{head}");
        assert!(*body == content[start..end]);
    }
}

#[tokio::test]
async fn gcs_refusing_a_class_is_the_callers_fault() {
    let answers = [("400 Bad Request", r#"{"error": {"errors": [{"reason": "invalid"}]}}"#); 2];
    let (store, _requests) = scripted("gs://lake", &[], &answers).await;
    for size in [1, 9 * MIB] {
        let refused = store.root().with_storage_class("WARM").upload("a", body(&bytes(size, 0)), None).await;
        assert!(matches!(&refused, Err(Error::Invalid(cause)) if cause.0.contains("WARM")), "{refused:?}");
    }
}

#[tokio::test]
async fn a_token_for_azure_signs_only_if_it_may_delegate() {
    let variables = [("AZURE_STORAGE_ACCOUNT_KEY", ""), ("AZURE_STORAGE_TOKEN", "token")];
    let key = "<UserDelegationKey><SignedOid>o</SignedOid><SignedTid>t</SignedTid><SignedService>b</SignedService>\
        <SignedStart>2000-01-01T00:00:00Z</SignedStart><SignedExpiry>2200-01-01T00:00:00Z</SignedExpiry>\
        <SignedVersion>2023-11-03</SignedVersion><Value>a2V5</Value></UserDelegationKey>";
    let (store, _requests) = scripted("az://lake", &variables, &[("200 OK", key)]).await;
    let url = store.root().presign_get(&new_address(0), LIFETIME, None).await.unwrap().unwrap();
    assert!(url.contains("skoid=o") && url.contains("sig="));
    assert_eq!(store.root().presign_get("a b", LIFETIME, None).await.unwrap(), None);
    assert!(!store.root().presign_get("a", LIFETIME, Some("inline")).await.unwrap().unwrap().contains("inline"));

    // A second request would find no server, and fail.
    let (store, _requests) = scripted("az://lake", &variables, &[("403 Forbidden", "")]).await;
    for _ in 0..2 {
        assert_eq!(store.root().presign_get("a", LIFETIME, None).await.unwrap(), None);
    }
}

#[tokio::test]
async fn s3_keys_that_minio_would_not_store_are_named() {
    for (key, shown) in [("in/a//b", "in/a//b"), ("in/../b", "in/../b"), ("in/a+%FF", "in/a \u{fffd}")] {
        let page = format!(
            "<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>{key}</Key><Size>1</Size>\
             <LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents></ListBucketResult>"
        );
        let (store, requests) = scripted("s3://lake", &[("AWS_SKIP_SIGNATURE", "true")], &[("200 OK", &page)]).await;
        let listed = list(&store, "s3://lake/in/", None).await;
        assert!(matches!(&listed, Err(Error::Invalid(cause)) if cause.0.contains(shown)), "{listed:?}");
        assert!(!requests.await.unwrap()[0].0.contains("x-amz-"), "it was asked not to sign");
    }
}

#[tokio::test]
async fn an_error_document_is_reduced_to_its_code() {
    let document = "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>token:secret</CanonicalRequest></Error>";
    let (store, _requests) = scripted("s3://lake", &[], &[("403 Forbidden", document); 2]).await;
    for refused in [store.root().read("a").await.map(drop), list(&store, "s3://lake/in/", None).await.map(drop)] {
        let is_clear = |cause: &str| cause.contains("SignatureDoesNotMatch") && !cause.contains("secret");
        assert!(matches!(&refused, Err(Error::Refused(cause)) if is_clear(cause)), "{refused:?}");
    }
}

#[tokio::test]
async fn a_part_goes_through_the_proxy_as_other_calls_do() {
    let (proxied, requests) = scripted("s3://lake", &[], &[("200 OK\r\netag: \"e\"", "")]).await;
    let url = proxied.root().presign_get("a", LIFETIME, None).await.unwrap().unwrap();
    let proxy = url.split_once("/lake/").unwrap().0;
    let store = Blockstore::open("s3://lake", &with(options_at("127.0.0.1:1"), &[("AWS_PROXY_URL", proxy)])).unwrap();
    let upload = MultipartUpload { id: "id".into(), address: "a".into() };
    store.root().put_part(&upload, 1, 1, body(&bytes(1, 0))).await.unwrap();
    assert!(requests.await.unwrap()[0].0.starts_with("put http://127.0.0.1:1/lake/a?"));
}
