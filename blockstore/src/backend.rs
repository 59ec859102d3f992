//! What differs between the kinds of store.

use std::io;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions, PutPayload};
use varve_model::Invalid;

use crate::error::{is_cut_off, status_of};
use crate::observed::observed;
use crate::parts::Parts;
use crate::presign::Grant;
use crate::transport::RETRIES;
use crate::{Body, Error, Result};

/// With S3's 10,000 parts, this allows streams of 78 GiB.
const CLOUD_CHUNK_BYTES: usize = 8 << 20;
/// How many keys a listing asks for at a time.
pub const PAGE_KEYS: usize = 1000;
const DELETES_AT_ONCE: usize = 32;

/// The file system, or one bucket.
#[async_trait]
pub trait Backend: Send + Sync {
    fn objects(&self) -> &dyn ObjectStore;

    fn parts(&self) -> &dyn Parts;

    /// How much of a stream is written at a time: a whole number of MiB.
    fn chunk_bytes(&self) -> usize {
        CLOUD_CHUNK_BYTES
    }

    /// Reads a small file whole.
    async fn read(&self, path: &Path) -> Result<Bytes> {
        Ok(self.objects().get(path).await?.bytes().await?)
    }

    /// Returns false if the file had to be new, and is not.
    async fn put(&self, path: &Path, content: PutPayload, writing: &Writing) -> Result<bool> {
        let mode = if writing.only_new { PutMode::Create } else { PutMode::Overwrite };
        let options = PutOptions { mode, attributes: writing.attributes(), ..PutOptions::default() };
        let mut retries = 0..RETRIES;
        loop {
            match self.objects().put_opts(path, content.clone(), options.clone()).await {
                Ok(_) => return Ok(true),
                Err(object_store::Error::AlreadyExists { .. }) if writing.only_new => return Ok(false),
                // MinIO hangs up on a failed condition, and the library repeats only writes that have none.
                Err(error) if writing.only_new && is_cut_off(&error) && retries.next().is_some() => {
                    match self.objects().head(path).await {
                        Ok(found) if found.size != content.content_length() as u64 => return Ok(false),
                        Ok(_) => return Ok(self.read(path).await? == Bytes::from(content)),
                        Err(object_store::Error::NotFound { .. }) => {}
                        Err(error) => return Err(error.into()),
                    }
                }
                Err(error) => return Err(writing.explain(status_of(&error), error.into())),
            }
        }
    }

    /// Starts a file of more than one chunk.
    async fn begin(&self, path: &Path, writing: &Writing) -> Result<Box<dyn ChunkedFile>>;

    /// The range is not empty.
    /// With the size of the whole file.
    async fn download(&self, file: &File, range: Range<u64>) -> Result<(u64, Body)> {
        download(self.objects(), &file.path, range).await
    }

    async fn stat(&self, file: &File) -> Result<Stat>;

    /// Like [`Self::stat`], and with an ETag even if the file must be read for it.
    async fn describe(&self, file: &File) -> Result<Stat> {
        self.stat(file).await
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        Ok(self.objects().delete(path).await?)
    }

    /// Keys are raw, as a listing gave them. One that is gone already is no error.
    async fn delete_all(&self, keys: Vec<String>) -> Result<()> {
        let delete = |key| async move {
            match self.delete(&Path::parse(key).map_err(object_store::Error::from)?).await {
                Err(Error::NotFound(_)) => Ok(()),
                other => other,
            }
        };
        futures::stream::iter(keys).map(Ok).try_for_each_concurrent(DELETES_AT_ONCE, delete).await
    }

    /// Removes a folder and those in it, as far as they hold no file. A bucket has no such thing.
    async fn remove_empty_folders(&self, _: &Path) {}

    /// Keys are raw, and may be ones that no [`Path`] can hold.
    fn list(&self, listing: Listing) -> BoxStream<'static, Result<(String, Stat)>>;

    /// Like [`Self::list`], but no file is read for its ETag, and a folder that is not there is empty.
    fn list_own(&self, listing: Listing) -> BoxStream<'static, Result<(String, Stat)>> {
        self.list(listing)
    }

    async fn presign(&self, path: &Path, grant: Grant<'_>, lifetime: Duration) -> Result<Option<String>>;
}

/// A file that is being written. Nothing of it is visible before its last chunk.
#[async_trait]
pub trait ChunkedFile: Send {
    /// Whether a chunk may be sent only once the one before it is stored.
    fn is_sequential(&self) -> bool {
        false
    }

    /// Gives what [`Self::complete`] needs to know of the chunk.
    fn put(&mut self, chunk: PutPayload, is_last: bool) -> BoxFuture<'static, Result<String>>;

    /// Returns false if the file had to be new, and is not.
    async fn complete(&mut self, chunks: Vec<String>) -> Result<bool>;

    async fn abort(&mut self) -> Result<()>;
}

/// A file to read.
#[derive(Clone)]
pub struct File {
    pub path: Path,
    /// For a foreign file, the allowed location that holds it, below which no symbolic link is followed.
    pub fence: Option<Path>,
}

#[derive(Clone)]
pub struct Listing {
    pub prefix: String,
    /// A whole key.
    pub after: Option<String>,
    /// As for a [`File`].
    pub fence: Path,
}

#[derive(Debug, Default)]
pub struct Stat {
    pub size: u64,
    pub etag: String,
    pub modified_ms: u64,
    pub content_type: Option<String>,
    pub class: Option<String>,
}

/// How a file is to be written.
#[derive(Clone, Default)]
pub struct Writing {
    pub only_new: bool,
    pub class: Option<String>,
}

impl Writing {
    pub fn attributes(&self) -> Attributes {
        self.class.iter().map(|class| (Attribute::StorageClass, class.clone())).collect()
    }

    /// The class is the only part of a write that a user chooses, so a bad request is put down to it.
    pub fn explain(&self, status: Option<StatusCode>, error: Error) -> Error {
        match (&self.class, status, &error) {
            (Some(class), Some(StatusCode::BAD_REQUEST), Error::Refused(_)) => {
                Invalid::value("storage class", class, error).into()
            }
            _ => error,
        }
    }
}

pub fn too_short(path: &Path, range: &Range<u64>) -> Error {
    Error::NotFound(format!("{path} of at least {} bytes", range.end))
}

pub async fn download(objects: &dyn ObjectStore, path: &Path, range: Range<u64>) -> Result<(u64, Body)> {
    let options = GetOptions { range: Some(range.clone().into()), ..GetOptions::default() };
    match objects.get_opts(path, options).await {
        Ok(found) if found.range == range => {
            Ok((found.meta.size, found.into_stream().map_err(io::Error::other).boxed()))
        }
        Err(error) if status_of(&error) != Some(StatusCode::RANGE_NOT_SATISFIABLE) => Err(error.into()),
        _ => Err(too_short(path, &range)),
    }
}

pub struct Page {
    pub files: Vec<(String, Stat)>,
    pub next: Option<String>,
}

/// Joins the pages that `fetch` gives for each one's token.
pub fn pages<F: Future<Output = Result<Page>> + Send>(
    fetch: impl Fn(Option<String>) -> F + Send + 'static,
) -> BoxStream<'static, Result<(String, Stat)>> {
    Box::pin(async_stream::try_stream! {
        let mut token = None;
        loop {
            let page = observed("list", "", fetch(token));
            let page = page.await?;
            for file in page.files {
                yield file;
            }
            token = page.next.filter(|token| !token.is_empty());
            if token.is_none() {
                break;
            }
        }
    })
}
