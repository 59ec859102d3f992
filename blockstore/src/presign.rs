//! URLs with which a client reads or writes one file in the store itself.
//!
//! `None` means that the store has no URL that a plain lakeFS client could use, so the gateway serves one.

use std::time::{Duration, Instant};

use http::StatusCode;
use object_store::signer::Url;
use parking_lot::Mutex;
use varve_model::Invalid;

use crate::error::status_of;
use crate::location::Store;
use crate::parts::check_number;
use crate::{MultipartUpload, Namespace, Result};

/// The limit of all three clouds.
const LONGEST_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const REFUSAL_MEMORY: Duration = Duration::from_secs(300);

/// What a URL lets its holder do.
#[derive(Clone, Copy)]
pub(crate) enum Grant<'a> {
    Get { disposition: Option<&'a str> },
    Put,
    Part { upload: &'a str, number: u32 },
}

pub(crate) fn check_lifetime(lifetime: Duration) -> Result<()> {
    if lifetime < Duration::from_secs(1) || lifetime > LONGEST_LIFETIME {
        return Err(Invalid("a presigned URL must last from one second to seven days".into()).into());
    }
    Ok(())
}

/// Credentials without a key ask their cloud to sign, which takes a permission of its own.
#[derive(Default)]
pub(crate) struct RemoteSigning {
    /// Remembered, or a listing would ask again for each of its objects.
    refused: Mutex<Option<Instant>>,
}

impl RemoteSigning {
    pub async fn attempt(&self, sign: impl Future<Output = object_store::Result<Url>>) -> Result<Option<String>> {
        if self.refused.lock().is_some_and(|refused| refused.elapsed() < REFUSAL_MEMORY) {
            return Ok(None);
        }
        let refusals = [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND];
        match sign.await {
            Err(error) if status_of(&error).is_some_and(|status| refusals.contains(&status)) => {
                *self.refused.lock() = Some(Instant::now());
                Ok(None)
            }
            signed => Ok(Some(signed?.into())),
        }
    }
}

impl Namespace {
    pub async fn presign_get(
        &self,
        address: &str,
        lifetime: Duration,
        content_disposition: Option<&str>,
    ) -> Result<Option<String>> {
        if let Some(text) = content_disposition.filter(|text| text.contains(char::is_control)) {
            return Err(Invalid::value("content disposition", text, "it holds a control character").into());
        }
        let (backend, file) = self.locate(address)?;
        backend.presign(&file.path, Grant::Get { disposition: content_disposition }, lifetime).await
    }

    pub async fn presign_put(&self, address: &str, lifetime: Duration) -> Result<Option<String>> {
        let path = self.path(address)?;
        // Azure needs a header, which clients send only if they are told that the blockstore is Azure.
        let is_azure = |store: &Store| matches!(store, Store::Azure { .. });
        if is_azure(&self.location.store) && !is_azure(&self.places.root.store) {
            return Ok(None);
        }
        self.backend.presign(&path, Grant::Put, lifetime).await
    }

    /// The part's id, for [`Self::complete_multipart`], is then the ETag that the client was given.
    pub async fn presign_part(
        &self,
        upload: &MultipartUpload,
        number: u32,
        lifetime: Duration,
    ) -> Result<Option<String>> {
        check_number(number)?;
        self.backend.presign(&self.path(&upload.address)?, Grant::Part { upload: &upload.id, number }, lifetime).await
    }
}
