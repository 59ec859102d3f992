//! Multipart uploads that a client drives, through any gateway. The caller remembers the parts.

use async_trait::async_trait;
use varve_model::Invalid;

use crate::observed::observed;
use crate::{Body, Namespace, Result};

const PART_NUMBERS: u32 = 10_000;

#[derive(Debug, Clone)]
pub struct MultipartUpload {
    pub id: String,
    pub address: String,
}

#[derive(Debug, Clone)]
pub struct StoredPart {
    pub number: u32,
    pub size: u64,
    pub id: String,
}

#[async_trait]
pub(crate) trait Parts: Send + Sync {
    async fn open(&self, namespace: &Namespace, address: &str) -> Result<String>;

    async fn put(
        &self,
        namespace: &Namespace,
        upload: &MultipartUpload,
        number: u32,
        size: u64,
        body: Body,
    ) -> Result<String>;

    async fn complete(&self, namespace: &Namespace, upload: &MultipartUpload, parts: &[StoredPart]) -> Result<String>;

    async fn abort(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()>;

    async fn tidy(&self, namespace: &Namespace, upload: &MultipartUpload) -> Result<()>;
}

pub(crate) fn check_number(number: u32) -> Result<()> {
    match number {
        1..=PART_NUMBERS => Ok(()),
        _ => Err(Invalid(format!("a part's number must be from 1 to {PART_NUMBERS}")).into()),
    }
}

impl Namespace {
    pub async fn open_multipart(&self) -> Result<MultipartUpload> {
        let address = self.new_address();
        let id = observed("open_multipart", &address, self.backend.parts().open(self, &address)).await?;
        Ok(MultipartUpload { id, address })
    }

    /// Stores a part of exactly `size` bytes. If the body fails, an earlier part of that number stays usable.
    pub async fn put_part(&self, upload: &MultipartUpload, number: u32, size: u64, body: Body) -> Result<StoredPart> {
        check_number(number)?;
        let put = self.backend.parts().put(self, upload, number, size, body);
        Ok(StoredPart { number, size, id: observed("upload_part", &upload.address, put).await? })
    }

    /// Joins the parts, whose numbers may have gaps, and returns the object's address. It may be called
    /// again with the same parts, and never changes a file that an earlier call returned.
    pub async fn complete_multipart(&self, upload: &MultipartUpload, parts: &[StoredPart]) -> Result<String> {
        if parts.is_empty() || !parts.is_sorted_by(|a, b| a.number < b.number) {
            return Err(Invalid("an upload needs at least one part, and its parts in rising order".into()).into());
        }
        parts.iter().try_for_each(|part| check_number(part.number))?;
        observed("complete_multipart", &upload.address, self.backend.parts().complete(self, upload, parts)).await
    }

    /// Frees the parts. An object that was completed from them stays.
    pub async fn abort_multipart(&self, upload: &MultipartUpload) -> Result<()> {
        observed("abort_multipart", &upload.address, self.backend.parts().abort(self, upload)).await
    }

    /// Frees whatever a completed upload has left behind.
    pub async fn tidy_multipart(&self, upload: &MultipartUpload) -> Result<()> {
        self.backend.parts().tidy(self, upload).await
    }
}
