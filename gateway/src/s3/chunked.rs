//! Bounds an aws-chunked body, because s3s holds each chunk whole, and accepts a body that stops between two.

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use s3s::{S3Result, s3_error};
use varve_blockstore::Body;

/// A signed chunk must be held until its signature has been checked. SDKs send 64 KiB to 1 MiB.
const SIGNED_CHUNK_BYTES: u64 = 16 << 20;
const HEADER_BYTES: usize = 256;

enum Reading {
    Header(Vec<u8>),
    /// With the bytes that are left.
    Data(u64),
    /// What is left of the line break after the data.
    Break(&'static [u8]),
    /// s3s bounds these.
    Trailers,
}

/// Passes signed chunks on as they are. Unsigned ones, of any size, are cut into the pieces that they arrive in.
pub fn bound(mut body: Body, unsigned: bool) -> impl Stream<Item = S3Result<Bytes>> + Send {
    async_stream::try_stream! {
        let mut state = Reading::Header(Vec::new());
        while let Some(mut input) = body.try_next().await.map_err(|error| s3_error!(IncompleteBody, "the upload is incomplete: {error}"))? {
            while !input.is_empty() {
                for output in step(&mut state, &mut input, unsigned)? {
                    yield output;
                }
            }
        }
        if !matches!(state, Reading::Trailers) {
            Err(s3_error!(IncompleteBody, "the upload ended before its last chunk"))?;
        }
    }
}

fn step(state: &mut Reading, input: &mut Bytes, unsigned: bool) -> S3Result<Vec<Bytes>> {
    let malformed = || s3_error!(InvalidRequest, "the body is not valid aws-chunked data");
    Ok(match state {
        Reading::Header(line) => {
            let end = input.iter().position(|&byte| byte == b'\n');
            line.extend(input.split_to(end.map_or(input.len(), |at| at + 1)));
            if line.len() > HEADER_BYTES {
                return Err(malformed());
            } else if end.is_none() {
                return Ok(Vec::new());
            }
            let line = Bytes::from(std::mem::take(line));
            let digits = line
                .split(|byte| b";\r".contains(byte))
                .next()
                .filter(|digits| digits.iter().all(u8::is_ascii_hexdigit));
            let size = digits
                .and_then(|digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok())
                .ok_or_else(malformed)?;
            if !unsigned && size > SIGNED_CHUNK_BYTES {
                return Err(s3_error!(InvalidRequest, "a signed chunk may have at most {SIGNED_CHUNK_BYTES} bytes"));
            }
            *state = if size == 0 { Reading::Trailers } else { Reading::Data(size) };
            if unsigned && size > 0 { Vec::new() } else { vec![line] }
        }
        Reading::Data(left) => {
            let data = input.split_to((*left).min(input.len() as u64) as usize);
            *left -= data.len() as u64;
            if *left == 0 {
                *state = Reading::Break(b"\r\n");
            }
            if unsigned { vec![format!("{:x}\r\n", data.len()).into(), data, "\r\n".into()] } else { vec![data] }
        }
        Reading::Break(expected) => {
            let found = input.split_to(expected.len().min(input.len()));
            *expected = expected.strip_prefix(&found[..]).ok_or_else(malformed)?;
            if expected.is_empty() {
                *state = Reading::Header(Vec::new());
            }
            if unsigned { Vec::new() } else { vec![found] }
        }
        Reading::Trailers => vec![std::mem::take(input)],
    })
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};

    use super::*;

    async fn pass(body: &[u8], piece: usize, unsigned: bool) -> S3Result<Vec<u8>> {
        let pieces: Vec<_> = body.chunks(piece).map(|piece| Ok(Bytes::copy_from_slice(piece))).collect();
        bound(stream::iter(pieces).boxed(), unsigned).map_ok(Vec::from).try_concat().await
    }

    #[tokio::test]
    async fn signed_chunks_pass_unchanged_and_only_whole() {
        let body = b"3;chunk-signature=x\r\na\nc\r\n1;chunk-signature=y\r\nd\r\n0;chunk-signature=z\r\n";
        for at in 1..body.len() {
            assert_eq!(pass(body, at, false).await.unwrap(), body);
            assert!(pass(&body[..at], 7, false).await.is_err());
        }
        assert!(pass(b"1000001;chunk-signature=x\r\n", 99, false).await.unwrap_err().to_string().contains("at most"));
    }

    #[tokio::test]
    async fn an_unsigned_chunk_is_cut_into_its_pieces() {
        let passed = pass(b"6\r\nabcdef\r\n0\r\nt:v\r\n\r\n", 5, true).await.unwrap();
        assert_eq!(passed, b"2\r\nab\r\n4\r\ncdef\r\n0\r\nt:v\r\n\r\n");
        for malformed in ["+1\r\na\r\n0\r\n", "1\r\nab\r\n0\r\n", "\r\n", &"1".repeat(300)] {
            assert!(pass(malformed.as_bytes(), 5, true).await.is_err(), "{malformed}");
        }
    }
}
