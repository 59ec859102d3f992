//! ETags, as S3 computes them: an MD5, or for a multipart upload the MD5 of its parts' MD5s and their count.

use std::io;

use futures::TryStreamExt;
use md5::{Digest, Md5};
use varve_blockstore::Body;
use varve_model::PartRun;

pub fn of_parts(md5s: impl ExactSizeIterator<Item: AsRef<[u8]>>) -> String {
    let count = md5s.len();
    format!("{}-{count}", hex::encode(md5s.fold(Md5::new(), Md5::chain_update).finalize()))
}

/// Reads an object that was cut into these parts, if any.
pub async fn of_content(mut body: Body, parts: &[PartRun]) -> io::Result<String> {
    let mut sizes = PartRun::sizes(parts).into_iter().peekable();
    let (mut md5s, mut hash, mut hashed) = (Vec::new(), Md5::new(), 0);
    while let Some(mut bytes) = body.try_next().await? {
        while let Some(size) = sizes.next_if(|&size| size - hashed <= bytes.len() as u64) {
            hash.update(bytes.split_to((size - hashed) as usize));
            md5s.push(hash.finalize_reset());
            hashed = 0;
        }
        hash.update(&bytes);
        hashed += bytes.len() as u64;
    }
    // The only part of an empty object.
    md5s.extend(sizes.next().map(|_| hash.clone().finalize()));
    Ok(if parts.is_empty() { hex::encode(hash.finalize()) } else { of_parts(md5s.iter()) })
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures::{StreamExt, stream};

    use super::*;

    #[tokio::test]
    async fn content_is_cut_as_its_parts_were_however_it_arrives() {
        for parts in [&[""][..], &["abc"], &["abc", "def", "g"], &["ab", "cdefg", "hi", ""]] {
            let sizes: Vec<_> = parts.iter().map(|part| part.len() as u64).collect();
            let (runs, content) = (PartRun::of(&sizes), parts.concat());
            for piece in 1..10 {
                let pieces = || content.as_bytes().chunks(piece).map(|bytes| Ok(Bytes::copy_from_slice(bytes)));
                let body = || stream::iter(Vec::from_iter(pieces())).boxed();
                assert_eq!(of_content(body(), &runs).await.unwrap(), of_parts(parts.iter().map(Md5::digest)));
                assert_eq!(of_content(body(), &[]).await.unwrap(), hex::encode(Md5::digest(&content)));
            }
        }
    }
}
