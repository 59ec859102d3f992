//! URLs that need no key. The blockstore signs them if it can. Otherwise a gateway signs a grant, which any
//! gateway honours.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use prost::Message;
use varve_model::{Attributes, Entry, Invalid, now_ms};
use varve_proto::{Grant, Holder, grant};

use crate::multipart::check_part_number;
use crate::signing::SIGNATURE_BYTES;
use crate::{Content, Engine, Error, Object, Repository, Result, Upload, etag};

const PURPOSE: &[u8] = b"grant";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PresignMode {
    /// Clients go straight to the blockstore, where it can sign for them.
    #[default]
    Store,
    /// For clients that cannot reach the blockstore.
    Gateway,
    Off,
}

#[derive(Debug, Clone, Copy)]
pub struct Presigning {
    pub mode: PresignMode,
    pub lifetime: Duration,
}

impl Default for Presigning {
    fn default() -> Self {
        Self { mode: PresignMode::default(), lifetime: Duration::from_secs(15 * 60) }
    }
}

pub struct Presigned {
    pub location: SignedLocation,
    pub expires_ms: u64,
}

pub enum SignedLocation {
    Url(String),
    /// For [`Engine::open_grant`]. It needs no escaping in a URL.
    Token(String),
}

/// What a token allows.
pub enum Granted {
    Read(Box<Object>),
    /// To this address.
    Write(Box<Repository>, String),
    Part(Box<Upload>, u32),
}

impl Engine {
    pub fn presigns(&self) -> bool {
        self.presigning.mode != PresignMode::Off
    }

    pub(crate) fn require_presigning(&self) -> Result<()> {
        if self.presigns() { Ok(()) } else { Err(Invalid("presigned URLs are turned off, by --presign".into()).into()) }
    }

    async fn presign(
        &self,
        repository: &Repository,
        (holder, path): (&Holder, &str),
        by_store: impl Future<Output = varve_blockstore::Result<Option<String>>>,
        kind: impl FnOnce() -> grant::Kind,
    ) -> Result<Presigned> {
        self.require_presigning()?;
        let expires_ms = now_ms() + self.presigning.lifetime.as_millis() as u64;
        if self.presigning.mode == PresignMode::Store {
            match by_store.await {
                Ok(Some(url)) => return Ok(Presigned { location: SignedLocation::Url(url), expires_ms }),
                // One file whose location is no longer allowed must not fail a listing. Its URL will say why.
                Ok(None) | Err(varve_blockstore::Error::Invalid(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let (repository_id, repository) = (repository.id, repository.info.name.to_string());
        let (holder, path) = (Some(holder.clone()), path.to_owned());
        let mut token =
            Grant { repository, repository_id, expires_ms, kind: Some(kind()), holder, path }.encode_to_vec();
        token.extend(self.signer.sign(&[PURPOSE, &token]));
        Ok(Presigned { location: SignedLocation::Token(BASE64_URL_SAFE_NO_PAD.encode(token)), expires_ms })
    }

    /// It reads these bytes, whatever their path comes to hold. `access` says who may read which path.
    pub async fn presign_read(
        &self,
        repository: &Repository,
        access: (&Holder, &str),
        entry: &Entry,
        disposition: &str,
    ) -> Result<Presigned> {
        let by_store = repository.namespace.presign_get(&entry.address, self.presigning.lifetime, Some(disposition));
        let kind = || {
            let Entry { address, size, etag, modified_ms, .. } = entry.clone();
            let mut attributes = Attributes::new(Some(&entry.attributes.content_type), Default::default());
            attributes.headers.insert("content-disposition".to_owned(), disposition.to_owned());
            grant::Kind::Read(Entry { address, size, etag, modified_ms, attributes, ..Entry::default() }.into())
        };
        self.presign(repository, access, by_store, kind).await
    }

    /// For an address from [`Self::issue_address`].
    pub async fn presign_write(
        &self,
        repository: &Repository,
        access: (&Holder, &str),
        address: &str,
    ) -> Result<Presigned> {
        let by_store = repository.namespace.presign_put(address, self.presigning.lifetime);
        self.presign(repository, access, by_store, || grant::Kind::Write(address.to_owned())).await
    }

    pub async fn presign_part(&self, upload: &Upload, holder: &Holder, number: u32) -> Result<Presigned> {
        check_part_number(number)?;
        let (namespace, stored) = (&upload.repository.namespace, upload.stored());
        // A completion takes the client's word for a part only if the upload was opened for that.
        let by_store = async {
            if upload.record.direct {
                namespace.presign_part(&stored, number, self.presigning.lifetime).await
            } else {
                Ok(None)
            }
        };
        let kind = || grant::Kind::Part(grant::Part { upload: upload.record.id.clone(), number });
        self.presign(&upload.repository, (holder, &upload.record.path), by_store, kind).await
    }

    pub fn open_grant(&self, token: &str) -> Result<Grant> {
        let token = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
        let signed = token.split_last_chunk::<SIGNATURE_BYTES>();
        let signed = signed.filter(|(grant, signature)| self.signer.verify(&[PURPOSE, grant], *signature));
        let grant = signed.and_then(|(grant, _)| Grant::decode(grant).ok()).ok_or(Error::BadGrant("is not valid"))?;
        if !self.presigns() {
            return Err(Error::BadGrant("is refused, because presigned URLs are turned off"));
        }
        if grant.expires_ms < now_ms() {
            return Err(Error::BadGrant("has expired"));
        }
        Ok(grant)
    }

    /// For a grant whose holder still has that access.
    pub async fn redeem(&self, grant: Grant) -> Result<Granted> {
        let repository = self.open_repository(&grant.repository.parse()?).await?;
        Ok(match grant.kind.ok_or(Error::BadGrant("is from a newer gateway"))? {
            _ if repository.id != grant.repository_id => return Err(Error::RepositoryNotFound),
            grant::Kind::Read(entry) => Granted::Read(Object::new(repository, entry.into()).into()),
            grant::Kind::Write(address) => Granted::Write(repository.into(), address),
            grant::Kind::Part(part) => Granted::Part(
                self.read_upload(&repository.info.name, &part.upload).await?.still_open()?.into(),
                part.number,
            ),
        })
    }

    /// Stores a granted write, and returns its ETag. The file may have been linked by now, so it is never replaced:
    /// the same bytes again are a retry, and others are refused.
    pub async fn store_granted(&self, repository: &Repository, address: &str, content: Content) -> Result<String> {
        let (namespace, length) = (&repository.namespace, content.length);
        let taken = || Error::PreconditionFailed { path: address.to_owned(), exists: true };
        let (body, measured) = content.measure()?;
        let size = match namespace.size(address).await {
            Err(varve_blockstore::Error::NotFound(_)) => {
                namespace.upload_new(address, body, length).await?.then_some(()).ok_or_else(taken)?;
                return Ok(hex::encode(measured.get().await?.1));
            }
            other => other?,
        };
        let sent = etag::of_content(body, &[]).await.map_err(varve_blockstore::Error::Body)?;
        let stored = etag::of_content(namespace.download(address, 0..size).await?, &[]).await;
        let stored = stored.map_err(|error| Error::Unavailable(format!("cannot read {address}: {error}")))?;
        if sent == stored { Ok(sent) } else { Err(taken()) }
    }
}
