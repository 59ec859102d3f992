//! Bytes to store, and to compare with what comes back.

use std::io;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use md5::{Digest, Md5};
use varve_blockstore::{Body, Namespace};

pub const MIB: usize = 1 << 20;

pub fn bytes(size: usize, seed: u8) -> Bytes {
    let pattern: Vec<u8> = (0..251).map(|byte| byte ^ seed).collect();
    Bytes::from(pattern.repeat(size / 251 + 1)).slice(..size)
}

pub fn body(bytes: &Bytes) -> Body {
    let pieces: Vec<_> = bytes.chunks(70_001).map(|piece| Ok(bytes.slice_ref(piece))).collect();
    stream::iter(pieces).boxed()
}

/// All of the bytes, and then the news that their checksum was wrong.
pub fn spoiled(bytes: &Bytes) -> Body {
    let late = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        Err(io::Error::other("bad checksum"))
    };
    body(bytes).chain(stream::once(late)).boxed()
}

pub async fn download(namespace: &Namespace, address: &str, range: std::ops::Range<usize>) -> Vec<u8> {
    let body = namespace.download(address, range.start as u64..range.end as u64).await.unwrap();
    body.map_ok(Vec::from).try_concat().await.unwrap()
}

pub fn md5(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Md5::digest(bytes))
}
