//! The bytes of an upload, counted and hashed on their way to the blockstore.

use std::io;
use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt, stream};
use md5::{Digest, Md5};
use tokio::sync::oneshot;
use varve_blockstore::Body;
use varve_model::Checksum;

use crate::{Actor, Error, Result};

/// The most that one request may upload. A multipart upload can make a larger object.
const OBJECT_BYTES: u64 = 64 << 30;

pub struct Content {
    pub body: Body,
    /// What the writer said it would send. Anything else is refused before it is stored.
    pub length: Option<u64>,
    pub md5: Option<[u8; 16]>,
    /// What to keep with the object. Whatever hashes the body sets it before the body ends.
    pub checksum: Arc<OnceLock<Checksum>>,
}

/// The size and MD5 of a body, once it has been read to its end.
pub(crate) struct Measured(oneshot::Receiver<(u64, [u8; 16])>);

impl Content {
    pub fn new(body: Body, length: Option<u64>) -> Self {
        Self { body, length, md5: None, checksum: Arc::default() }
    }

    /// For bytes that take effect as they are stored. Their end is refused if the actor's right has gone by then.
    pub fn confirmed_for(self, actor: Actor) -> Self {
        let end = stream::once(async move { actor.confirm().await.err().map(|error| Err(io::Error::other(error))) });
        Self { body: self.body.chain(end.filter_map(std::future::ready)).boxed(), ..self }
    }

    pub(crate) fn measure(self) -> Result<(Body, Measured)> {
        self.measure_within(OBJECT_BYTES)
    }

    fn measure_within(self, most_bytes: u64) -> Result<(Body, Measured)> {
        let Self { mut body, length, md5: expected, .. } = self;
        if length.is_some_and(|length| length > most_bytes) {
            return Err(Error::TooLarge(most_bytes));
        }
        let (report, measured) = oneshot::channel();
        let body = async_stream::try_stream! {
            let (mut size, mut hash) = (0, Md5::new());
            while let Some(chunk) = body.try_next().await? {
                size += chunk.len() as u64;
                match length {
                    Some(length) if size > length => Err(io::Error::other(format!("it has more than its {length} bytes")))?,
                    _ if size > most_bytes => Err(io::Error::other(Error::TooLarge(most_bytes)))?,
                    _ => hash.update(&chunk),
                }
                yield chunk;
            }
            let md5 = hash.finalize().into();
            if let Some(length) = length.filter(|&length| length != size) {
                Err(io::Error::other(format!("it ended after {size} of its {length} bytes")))?;
            }
            if expected.is_some_and(|expected| expected != md5) {
                Err(io::Error::other(Error::BadDigest("Content-MD5")))?;
            }
            let _ = report.send((size, md5));
        };
        Ok((Box::pin(body), Measured(measured)))
    }
}

impl Measured {
    pub async fn get(self) -> Result<(u64, [u8; 16])> {
        self.0.await.map_err(|_| Error::Internal("the blockstore did not read the whole upload".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_endless_body_is_cut_off_at_the_limit() {
        let endless = stream::repeat_with(|| Ok(vec![0; 10].into())).boxed();
        let chunks: Vec<_> = Content::new(endless, None).measure_within(30).unwrap().0.collect().await;
        let [Ok(_), Ok(_), Ok(_), Err(error)] = <[_; 4]>::try_from(chunks).unwrap() else { panic!() };
        assert!(matches!(varve_blockstore::Error::Body(error).into(), Error::TooLarge(30)));
    }
}
