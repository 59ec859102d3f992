//! Telling whether bytes are an object's, by its ETag.

use std::io::Seek;

use futures::StreamExt;
use tokio_util::io::ReaderStream;
use varve_blockstore::Body;
use varve_model::PartRun;

use super::job::PART_BYTES;
use crate::remote::Object;

const READ_BYTES: u64 = 1 << 20;

impl Object {
    /// How it was cut. If the server never saw the bytes, this is a guess, and a mismatch proves nothing.
    pub fn parts(&self) -> Vec<PartRun> {
        match &self.md5_parts {
            Some(runs) => runs.iter().map(|run| PartRun { size: run.size_bytes, count: run.count }).collect(),
            None if !self.checksum.contains('-') => Vec::new(),
            None => {
                let (whole, rest) = (self.size_bytes / PART_BYTES, self.size_bytes % PART_BYTES);
                vec![PartRun { size: PART_BYTES, count: whole }, PartRun { size: rest, count: (rest > 0).into() }]
            }
        }
    }

    pub async fn has_content(&self, content: Body) -> std::io::Result<bool> {
        Ok(varve_engine::etag::of_content(content, &self.parts()).await? == self.checksum)
    }
}

pub async fn matches(mut file: std::fs::File, object: &Object) -> std::io::Result<bool> {
    if file.metadata()?.len() != object.size_bytes {
        return Ok(false);
    }
    file.rewind()?;
    let at_a_time = object.size_bytes.clamp(1, READ_BYTES) as usize;
    object.has_content(ReaderStream::with_capacity(tokio::fs::File::from_std(file), at_a_time).boxed()).await
}
