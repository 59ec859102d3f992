use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, GetResultPayload, ObjectStore, ObjectStoreExt};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use varve_model::{Invalid, now_ms};

use crate::location::Location;
use crate::store::Backend;
use crate::upload::{self, Buffers};
use crate::{Body, Error, Result};

/// The folder for everything that is not an object's bytes.
pub(crate) const RESERVED: &str = "_varve";

const READ_CHUNK_BYTES: u64 = 256 << 10;

/// How many files of repositories have been read and written since the blockstore was opened.
#[derive(Debug, Default)]
pub struct Calls {
    reads: AtomicU64,
    writes: AtomicU64,
}

impl Calls {
    pub fn reads(&self) -> u64 {
        self.reads.load(Ordering::Relaxed)
    }

    pub fn writes(&self) -> u64 {
        self.writes.load(Ordering::Relaxed)
    }
}

/// The files of one repository.
#[derive(Clone)]
pub struct Namespace {
    pub(crate) backend: Arc<Backend>,
    pub(crate) location: Arc<Location>,
    pub(crate) buffers: Buffers,
    pub(crate) calls: Arc<Calls>,
}

impl Namespace {
    /// An address for an object. The shard spreads load over S3's partitions, and the time gives its age.
    pub fn new_address() -> String {
        format!("data/{:02x}/{:013}-{:032x}", rand::random::<u8>(), now_ms(), rand::random::<u128>())
    }

    pub(crate) fn path(&self, address: &str) -> Result<Path> {
        let relative = Path::parse(address).map_err(|error| Invalid::value("address", address, error))?;
        Ok(self.location.path.parts().chain(relative.parts()).collect())
    }

    pub(crate) fn reading(&self) -> &dyn ObjectStore {
        self.calls.reads.fetch_add(1, Ordering::Relaxed);
        &self.backend.objects
    }

    pub(crate) fn writing(&self) -> &dyn ObjectStore {
        self.calls.writes.fetch_add(1, Ordering::Relaxed);
        &self.backend.objects
    }

    /// Reads a small file whole.
    pub async fn read(&self, address: &str) -> Result<Bytes> {
        Ok(self.reading().get(&self.path(address)?).await?.bytes().await?)
    }

    pub async fn size(&self, address: &str) -> Result<u64> {
        Ok(self.reading().head(&self.path(address)?).await?.size)
    }

    /// The names and sizes of the files in a folder that holds few.
    pub async fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let files = self.reading().list_with_delimiter(Some(&self.path(folder)?)).await?.objects;
        Ok(files.iter().filter_map(|file| Some((file.location.filename()?.to_owned(), file.size))).collect())
    }

    /// Writes a small file whole.
    pub async fn write(&self, address: &str, content: Bytes) -> Result<()> {
        self.writing().put(&self.path(address)?, content.into()).await?;
        Ok(())
    }

    /// Streams a range of a file. A file that does not have all of the range is an error.
    pub async fn download(&self, address: &str, range: Range<u64>) -> Result<Body> {
        if range.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let options = GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
        let found = self.reading().get_opts(&self.path(address)?, options).await?;
        if found.range != range {
            return Err(Error::NotFound(format!("{address} of at least {} bytes", range.end)));
        }
        Ok(match found.payload {
            GetResultPayload::Stream(chunks) => chunks.map_err(io::Error::other).boxed(),
            // The library would read 8 KiB at a time, each on another thread.
            GetResultPayload::File(mut file, _) => {
                file.seek(SeekFrom::Start(range.start)).map_err(|error| Error::unavailable(&error))?;
                let length = range.end - range.start;
                let file = tokio::fs::File::from_std(file).take(length);
                ReaderStream::with_capacity(file, length.min(READ_CHUNK_BYTES) as usize).boxed()
            }
        })
    }

    /// Stores a stream as one file. `length`, if known, only saves memory.
    pub async fn upload(&self, address: &str, body: Body, length: Option<u64>) -> Result<()> {
        let chunks = self.buffers.chunks(body, self.backend.chunk_bytes, length);
        upload::store(self.writing(), &self.path(address)?, chunks).await
    }

    pub async fn delete(&self, address: &str) -> Result<()> {
        match self.writing().delete(&self.path(address)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
