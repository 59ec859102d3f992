use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, stream};
use object_store::path::Path;
use varve_model::{Entry, Invalid, new_address};

use crate::backend::{Backend, File, Stat, Writing};
use crate::location::{Location, Store};
use crate::observed::observed;
use crate::places::Places;
use crate::upload::{self, Buffers};
use crate::{Body, Error, Result};

/// The folder for everything that is not an object's bytes.
pub const RESERVED: &str = "_varve";

const CLASS_BYTES: usize = 64;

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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Described {
    pub size: u64,
    /// Without quotes. It is the MD5 in hex where the store knows that.
    pub etag: String,
    pub modified_ms: u64,
}

/// The files of one repository.
#[derive(Clone)]
pub struct Namespace {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) places: Arc<Places>,
    pub(crate) location: Arc<Location>,
    pub(crate) class: Option<String>,
    pub(crate) floor_ms: u64,
    pub(crate) buffers: Buffers,
    pub(crate) calls: Arc<Calls>,
}

impl Namespace {
    /// An address for an object.
    pub fn new_address(&self) -> String {
        new_address(self.floor_ms)
    }

    /// The same namespace, naming no file older than this.
    pub fn with_floor(self, floor_ms: u64) -> Self {
        Self { floor_ms, ..self }
    }

    /// The same namespace, with its uploads in a storage class. A directory has none.
    pub fn with_storage_class(&self, class: &str) -> Self {
        Self { class: (self.location.store != Store::FileSystem).then(|| class.to_owned()), ..self.clone() }
    }

    /// Where one of the namespace's own files is.
    pub(crate) fn path(&self, address: &str) -> Result<Path> {
        if Entry::is_foreign(address) {
            return Err(Invalid::value("address", address, "it is outside the repository's namespace").into());
        }
        self.location.store.check_separators(address).map_err(|rule| Invalid::value("address", address, rule))?;
        let relative = Path::parse(address).map_err(|error| Invalid::value("address", address, error))?;
        Ok(self.location.path.parts().chain(relative.parts()).collect())
    }

    /// Where a file is, be it foreign or not.
    pub(crate) fn locate(&self, address: &str) -> Result<(&dyn Backend, File)> {
        if Entry::is_foreign(address) {
            Ok(self.places.foreign(address).map_err(|rule| Invalid::value("imported file", address, rule))?)
        } else {
            Ok((&*self.backend, File { path: self.path(address)?, fence: None }))
        }
    }

    fn reading(&self, address: &str) -> Result<(&dyn Backend, File)> {
        self.calls.reads.fetch_add(1, Ordering::Relaxed);
        self.locate(address)
    }

    pub(crate) fn writing(&self) -> &dyn Backend {
        self.calls.writes.fetch_add(1, Ordering::Relaxed);
        &*self.backend
    }

    /// Reads a small file whole.
    pub async fn read(&self, address: &str) -> Result<Bytes> {
        self.calls.reads.fetch_add(1, Ordering::Relaxed);
        observed("read", address, self.backend.read(&self.path(address)?)).await
    }

    /// The names and sizes of the files in a folder that holds few.
    pub async fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.calls.reads.fetch_add(1, Ordering::Relaxed);
        let path = self.path(folder)?;
        let files = observed("list", folder, self.backend.objects().list_with_delimiter(Some(&path)).err_into());
        let files = files.await?.objects;
        Ok(files.iter().filter_map(|file| Some((file.location.filename()?.to_owned(), file.size))).collect())
    }

    async fn stat(&self, address: &str) -> Result<Stat> {
        let (backend, file) = self.reading(address)?;
        observed("stat", address, backend.stat(&file)).await
    }

    pub async fn size(&self, address: &str) -> Result<u64> {
        Ok(self.stat(address).await?.size)
    }

    /// The class as the store names it. S3 and Azure name none for a file in their default class.
    pub async fn storage_class(&self, address: &str) -> Result<Option<String>> {
        Ok(self.stat(address).await?.class)
    }

    /// In a directory this reads the whole file, for its ETag.
    pub async fn describe(&self, address: &str) -> Result<Described> {
        let (backend, file) = self.reading(address)?;
        let Stat { size, etag, modified_ms, .. } = observed("stat", address, backend.describe(&file)).await?;
        Ok(Described { size, etag, modified_ms })
    }

    /// Streams a range of a file. A file that does not have all of the range is an error.
    pub async fn download(&self, address: &str, range: Range<u64>) -> Result<Body> {
        self.download_sized(address, range, None).await
    }

    /// The same, but a file that does not have exactly `size` bytes is not the one that is wanted.
    pub async fn download_sized(&self, address: &str, range: Range<u64>, size: Option<u64>) -> Result<Body> {
        if range.is_empty() {
            return self.locate(address).map(|_| stream::empty().boxed());
        }
        let (backend, file) = self.reading(address)?;
        let (found, body) = observed("download", address, backend.download(&file, range)).await?;
        match size.filter(|&size| size != found) {
            Some(size) => Err(Error::NotFound(format!("{} of {size} bytes, but one of {found}", file.path))),
            None => Ok(body),
        }
    }

    /// Writes a small file whole.
    pub async fn write(&self, address: &str, content: Bytes) -> Result<()> {
        let (path, writing) = (self.path(address)?, Writing::default());
        observed("write", address, self.writing().put(&path, content.into(), &writing)).await.map(drop)
    }

    /// Stores a stream as one file. `length`, if known, only saves memory.
    pub async fn upload(&self, address: &str, body: Body, length: Option<u64>) -> Result<()> {
        self.store(address, body, length, false).await.map(drop)
    }

    /// Like [`Self::upload`], but returns false if the file exists, perhaps without reading all of the body.
    pub async fn upload_new(&self, address: &str, body: Body, length: Option<u64>) -> Result<bool> {
        self.store(address, body, length, true).await
    }

    async fn store(&self, address: &str, body: Body, length: Option<u64>, only_new: bool) -> Result<bool> {
        let is_name = |class: &str| {
            (1..=CLASS_BYTES).contains(&class.len())
                && class.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        if let Some(class) = self.class.as_deref().filter(|class| !is_name(class)) {
            return Err(Invalid::value("storage class", class, "it must be a name such as STANDARD").into());
        }
        let chunks = self.buffers.chunks(body, self.backend.chunk_bytes(), length);
        let writing = Writing { only_new, class: self.class.clone() };
        observed("upload", address, upload::store(self.writing(), &self.path(address)?, &writing, chunks)).await
    }

    pub async fn delete(&self, address: &str) -> Result<()> {
        match observed("delete", address, self.writing().delete(&self.path(address)?)).await {
            Err(Error::NotFound(_)) => Ok(()),
            other => other,
        }
    }
}
