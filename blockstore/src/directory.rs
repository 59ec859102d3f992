//! The file system. Each part of a multipart upload is a file, and completion joins them in a new one.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::local::LocalFileSystem;

use crate::namespace::RESERVED;
use crate::parts::{MultipartUpload, Parts, StoredPart};
use crate::store::Backend;
use crate::{Body, Error, Namespace, Result};

const CHUNK_BYTES: usize = 1 << 20;

pub(crate) fn backend() -> Backend {
    let objects = Arc::new(LocalFileSystem::new().with_fsync(true));
    Backend { objects, parts: Box::new(PartFiles), chunk_bytes: CHUNK_BYTES }
}

struct PartFiles;

fn folder(upload: &MultipartUpload) -> String {
    format!("{RESERVED}/uploads/{}", upload.id)
}

fn random_name() -> String {
    format!("{:032x}", rand::random::<u128>())
}

#[async_trait]
impl Parts for PartFiles {
    async fn open(&self, _: &Namespace, _: &str) -> Result<String> {
        Ok(random_name())
    }

    async fn put(
        &self,
        namespace: &Namespace,
        upload: &MultipartUpload,
        _: u32,
        size: u64,
        body: Body,
    ) -> Result<String> {
        let name = random_name();
        namespace.upload(&format!("{}/{name}", folder(upload)), body, Some(size)).await?;
        Ok(name)
    }

    async fn complete(&self, namespace: &Namespace, upload: &MultipartUpload, parts: &[StoredPart]) -> Result<String> {
        // A new address each time, so that two completions with different parts cannot overwrite each other.
        let address = Namespace::new_address();
        let files: Vec<_> = parts.iter().map(|part| (format!("{}/{}", folder(upload), part.id), part.size)).collect();
        let joined = if let [(only, _)] = files.as_slice() {
            // A hard link.
            namespace.writing().copy(&namespace.path(only)?, &namespace.path(&address)?).await.map_err(Error::from)
        } else {
            let source = namespace.clone();
            let bodies = stream::iter(files).then(move |(file, size)| {
                let source = source.clone();
                async move { source.download(&file, 0..size).await.map_err(io::Error::other) }
            });
            namespace.upload(&address, bodies.try_flatten().boxed(), None).await.map_err(|error| match error {
                Error::Body(error) => error.downcast().unwrap_or_else(|error| Error::unavailable(&error)),
                other => other,
            })
        };
        match joined {
            Err(Error::NotFound(_)) => Err(Error::PartsGone),
            other => other.map(|()| address),
        }
    }

    async fn abort(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()> {
        match tokio::fs::remove_dir_all(format!("/{}", namespace.path(&folder(upload))?)).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::unavailable(&error)),
            _ => Ok(()),
        }
    }

    async fn tidy(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()> {
        self.abort(namespace, upload).await
    }
}
