//! The parsers of what requests carry, on damaged input.

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use varve_model::Entry;
use varve_mutation::{Trial, text};

use crate::{conditions, download, headers, query, rest, s3, source};

#[test]
fn ranges() {
    text(&["bytes=0-9", "bytes=5-", "bytes=-3"], |text| {
        download::copy_range(Some(text), 100).iter().for_each(|range| assert!(range.end <= 100));
        download::parse_range(text, 100).inspect(|range| assert!(range.end <= 100)).is_some()
    });
}

#[test]
fn conditions_and_addresses() {
    let names = ["if-match", "if-none-match", "if-modified-since", "content-md5", "x-forwarded-for"];
    let values =
        ["\"a\", W/\"b\"", "*", "Tue, 01 Dec 2026 10:00:00 GMT", "1B2M2Y8AsgTpgAmY7PhCfg==", "[::1]:80, 10.0.0.2"];
    Trial::default().numbered(&values.map(str::as_bytes), |number, value| {
        let Ok(value) = HeaderValue::from_bytes(value) else { return false };
        let all = HeaderMap::from_iter([(HeaderName::from_static(names[number]), value)]);
        let _ = (conditions::judge_read(&all, "", &Entry::default()), conditions::for_write(&all));
        source::address([10, 0, 0, 1].into(), &all, &["10.0.0.0/8".parse().unwrap()]);
        headers::content_md5(&all).is_ok()
    });
}

#[test]
fn urls() {
    let urls =
        ["/api/v1/repositories/a/refs/b/c/objects/ls?prefix=a%2Fb+c&after", "/api/v1/repositories/a/refs/b/c/diff/d/e"];
    text(&urls, |text| {
        text.parse()
            .is_ok_and(|mut uri: Uri| query::Query::of(&uri).is_ok() & rest::slashes::to_route(&mut uri).is_ok())
    });
}

#[test]
fn chunked_bodies() {
    let bodies: [&[u8]; 2] = [b"3;chunk-signature=x\r\nabc\r\n0;chunk-signature=z\r\n", b"2\r\nab\r\n0\r\nt:v\r\n\r\n"];
    Trial::default().numbered(&bodies, |number, body| {
        let pieces = stream::iter(Vec::from_iter(body.chunks(7).map(|piece| Ok(Bytes::copy_from_slice(piece)))));
        let passed = s3::chunked::bound(pieces.boxed(), number == 1).try_for_each(async |_| Ok(()));
        passed.now_or_never().unwrap().is_ok()
    });
}
