//! The file system. `object_store` writes; reads are ours, as it follows links and refuses names like `a#1`.

mod open;
mod remove;
mod walk;

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;
use varve_model::random_name;

use crate::backend::{Backend, ChunkedFile, File, Listing, Stat, Writing, too_short};
use crate::part_files::PartFiles;
use crate::parts::{Parts, StoredPart};
use crate::presign::Grant;
use crate::{Body, Error, Namespace, Result};

const CHUNK_BYTES: usize = 1 << 20;
const READ_CHUNK_BYTES: u64 = 256 << 10;

pub struct Directory {
    files: LocalFileSystem,
}

impl Directory {
    pub fn new() -> Self {
        Self { files: LocalFileSystem::new().with_fsync(true) }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::unavailable(&error))?
}

fn read_all(file: std::fs::File, length: u64) -> Result<Bytes> {
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes).map_err(|error| Error::unavailable(&error))?;
    Ok(bytes.into())
}

#[async_trait]
impl Backend for Directory {
    fn objects(&self) -> &dyn ObjectStore {
        &self.files
    }

    fn parts(&self) -> &dyn Parts {
        self
    }

    fn chunk_bytes(&self) -> usize {
        CHUNK_BYTES
    }

    async fn read(&self, path: &Path) -> Result<Bytes> {
        let file = File { path: path.clone(), fence: None };
        blocking(move || open::file(&file).and_then(|(opened, stat)| read_all(opened, stat.size))).await
    }

    async fn begin(&self, path: &Path, writing: &Writing) -> Result<Box<dyn ChunkedFile>> {
        // The library's last step replaces a file, so a new one is finished under another name and then linked.
        let draft = writing.only_new.then(|| Path::parse(format!("{path}.{}", random_name())));
        let draft = draft.transpose().map_err(object_store::Error::from)?;
        let upload = self.files.put_multipart(draft.as_ref().unwrap_or(path)).await?;
        Ok(Box::new(NewFile { files: self.files.clone(), upload, path: path.clone(), draft }))
    }

    async fn download(&self, file: &File, range: Range<u64>) -> Result<(u64, Body)> {
        let (file, length) = (file.clone(), range.end - range.start);
        let opened = blocking(move || {
            let (mut opened, stat) = open::file(&file)?;
            if stat.size < range.end {
                return Err(too_short(&file.path, &range));
            }
            opened.seek(SeekFrom::Start(range.start)).map_err(|error| Error::unavailable(&error))?;
            let body = match length {
                // This spares a small read its second trip to another thread.
                ..=READ_CHUNK_BYTES => stream::iter([Ok(read_all(opened, length)?)]).boxed(),
                _ => ReaderStream::with_capacity(
                    tokio::fs::File::from_std(opened).take(length),
                    READ_CHUNK_BYTES as usize,
                )
                .boxed(),
            };
            Ok((stat.size, body))
        });
        opened.await
    }

    async fn stat(&self, file: &File) -> Result<Stat> {
        let file = file.clone();
        blocking(move || Ok(open::file(&file)?.1)).await
    }

    async fn describe(&self, file: &File) -> Result<Stat> {
        let (file, abandoned) = (file.clone(), CancellationToken::new());
        let _on_drop = abandoned.clone().drop_guard();
        blocking(move || open::with_md5(open::file(&file)?, || abandoned.is_cancelled())).await
    }

    fn list(&self, listing: Listing) -> BoxStream<'static, Result<(String, Stat)>> {
        walk::files(listing, true)
    }

    fn list_own(&self, listing: Listing) -> BoxStream<'static, Result<(String, Stat)>> {
        walk::files(listing, false)
    }

    async fn delete_all(&self, keys: Vec<String>) -> Result<()> {
        remove::files(keys).await
    }

    async fn remove_empty_folders(&self, folder: &Path) {
        remove::empty_folders(folder).await;
    }

    async fn presign(&self, _: &Path, _: Grant<'_>, _: Duration) -> Result<Option<String>> {
        Ok(None)
    }
}

struct NewFile {
    files: LocalFileSystem,
    upload: Box<dyn MultipartUpload>,
    path: Path,
    draft: Option<Path>,
}

#[async_trait]
impl ChunkedFile for NewFile {
    fn put(&mut self, chunk: PutPayload, _: bool) -> BoxFuture<'static, Result<String>> {
        self.upload.put_part(chunk).map_ok(|()| String::new()).err_into().boxed()
    }

    async fn complete(&mut self, _: Vec<String>) -> Result<bool> {
        self.upload.complete().await?;
        let Some(draft) = &self.draft else { return Ok(true) };
        let linked = self.files.copy_if_not_exists(draft, &self.path).await;
        self.files.delete(draft).await?;
        match linked {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            other => Ok(other.map(|()| true)?),
        }
    }

    async fn abort(&mut self) -> Result<()> {
        match (self.upload.abort().await, &self.draft) {
            // It was too late for that: the draft is whole.
            (Err(_), Some(draft)) => Ok(self.files.delete(draft).await?),
            (aborted, _) => Ok(aborted?),
        }
    }
}

#[async_trait]
impl PartFiles for Directory {
    async fn join(&self, namespace: &Namespace, folder: &str, parts: &[StoredPart], address: &str) -> Result<()> {
        let files: Vec<_> = parts.iter().map(|part| (format!("{folder}/{}", part.id), part.size)).collect();
        if let [(only, _)] = files.as_slice() {
            // A hard link.
            return Ok(namespace.writing().objects().copy(&namespace.path(only)?, &namespace.path(address)?).await?);
        }
        let source = namespace.clone();
        let bodies = stream::iter(files).then(move |(file, size)| {
            let source = source.clone();
            async move { source.download(&file, 0..size).await.map_err(io::Error::other) }
        });
        namespace.upload(address, bodies.try_flatten().boxed(), None).await.map_err(|error| match error {
            Error::Body(error) => error.downcast().unwrap_or_else(|error| Error::unavailable(&error)),
            other => other,
        })
    }

    async fn remove_folder(&self, namespace: &Namespace, folder: &str) -> Result<()> {
        match tokio::fs::remove_dir_all(format!("/{}", namespace.path(folder)?)).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::unavailable(&error)),
            _ => Ok(()),
        }
    }
}
