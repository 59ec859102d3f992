//! Multipart uploads on a store that has none of its own: each part is a file, and completion joins them.

use async_trait::async_trait;
use varve_model::random_name;

use crate::parts::{MultipartUpload, Parts, StoredPart};
use crate::{Body, Error, Namespace, Result};

/// It holds a folder for each upload, named by its id.
pub const PARTS_FOLDER: &str = "_varve/uploads";

/// Addresses here are relative to the namespace.
#[async_trait]
pub trait PartFiles: Send + Sync {
    /// Makes the file `address` of the parts, which are in `folder`, named by their ids.
    async fn join(&self, namespace: &Namespace, folder: &str, parts: &[StoredPart], address: &str) -> Result<()>;

    async fn remove_folder(&self, namespace: &Namespace, folder: &str) -> Result<()>;
}

/// Ids may have passed through a client, and must not lead to another upload's files.
fn is_name(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn folder(upload: &MultipartUpload) -> Result<String> {
    is_name(&upload.id).then(|| format!("{PARTS_FOLDER}/{}", upload.id)).ok_or(Error::UploadGone)
}

#[async_trait]
impl<Files: PartFiles> Parts for Files {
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
        let (name, unclassed) = (random_name(), Namespace { class: None, ..namespace.clone() });
        unclassed.upload(&format!("{}/{name}", folder(upload)?), body, Some(size)).await?;
        Ok(name)
    }

    async fn complete(&self, namespace: &Namespace, upload: &MultipartUpload, parts: &[StoredPart]) -> Result<String> {
        if !parts.iter().all(|part| is_name(&part.id)) {
            return Err(Error::UploadGone);
        }
        // A new address each time, so that two completions with different parts cannot overwrite each other.
        let address = namespace.new_address();
        match self.join(namespace, &folder(upload)?, parts, &address).await {
            Err(Error::NotFound(_)) => Err(Error::UploadGone),
            other => other.map(|()| address),
        }
    }

    async fn abort(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()> {
        self.remove_folder(namespace, &folder(upload)?).await
    }

    async fn tidy(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()> {
        self.abort(namespace, upload).await
    }
}
