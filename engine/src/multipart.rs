//! Multipart uploads. Their records are in Raft, so any gateway can take any part.

use std::collections::BTreeMap;

use varve_blockstore::MultipartUpload;
use varve_model::{Attributes, Invalid, RefExpr, RepositoryName, now_ms, random_name};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, Part};

use crate::paging::RECORDS_AT_A_TIME;
use crate::{Content, Engine, Error, Page, PresignMode, Repository, Result, Target};

pub const PART_NUMBERS: u32 = 10_000;
/// How many addresses an upload tries, when sweeps keep overtaking them.
pub(crate) const OVERTAKINGS: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct NewUpload {
    pub attributes: Attributes,
    /// The checksum that is wanted of every part and of the object, or an empty string.
    pub checksum_algorithm: String,
    /// The object's checksum is of its bytes, and not of its parts' checksums.
    pub checksum_of_whole: bool,
    /// Its parts will go to presigned URLs.
    pub presigned: bool,
}

/// A multipart upload that is open, or was completed lately.
#[derive(Clone)]
pub struct Upload {
    pub repository: Repository,
    pub record: pb::Upload,
}

impl Upload {
    pub(crate) fn stored(&self) -> MultipartUpload {
        MultipartUpload { id: self.record.blockstore_id.clone(), address: self.record.address.clone() }
    }

    pub fn still_open(self) -> Result<Self> {
        if self.record.completed.is_none() { Ok(self) } else { Err(Error::UploadNotFound) }
    }
}

pub(crate) fn check_part_number(number: u32) -> Result<()> {
    if !(1..=PART_NUMBERS).contains(&number) {
        return Err(Invalid(format!("a part's number must be from 1 to {PART_NUMBERS}")).into());
    }
    Ok(())
}

impl Engine {
    pub async fn open_upload(&self, target: &Target, new: NewUpload) -> Result<Upload> {
        new.attributes.check()?;
        if new.presigned {
            self.require_presigning()?;
        }
        let mut repository = target.repository.clone();
        for _ in 1..OVERTAKINGS {
            match self.open_upload_in(&repository, target, new.clone()).await {
                Err(Error::Overtaken) => repository = self.reopen(&repository).await?,
                other => return other,
            }
        }
        self.open_upload_in(&repository, target, new).await
    }

    async fn open_upload_in(&self, repository: &Repository, target: &Target, new: NewUpload) -> Result<Upload> {
        let namespace = &repository.namespace;
        let opened = namespace.open_multipart().await?;
        let open = async {
            let direct = new.presigned
                && self.presigning.mode == PresignMode::Store
                && namespace.presign_part(&opened, 1, self.presigning.lifetime).await?.is_some();
            let record = pb::Upload {
                // The uploads of one key are listed by id, and S3 lists them by age.
                id: format!("{:012x}{}", now_ms(), random_name()),
                branch: target.branch.to_string(),
                path: target.path.to_string(),
                attributes: Some(new.attributes.into()),
                blockstore_id: opened.id.clone(),
                address: opened.address.clone(),
                checksum_algorithm: new.checksum_algorithm,
                checksum_of_whole: new.checksum_of_whole,
                direct,
                ..pb::Upload::default()
            };
            let open = pb::OpenUpload { repository: target.repository.id, upload: Some(record.clone()) };
            self.client.execute_as::<()>(&target.actor, Command::OpenUpload(open)).await?;
            Ok(Upload { repository: target.repository.clone(), record })
        };
        let result = open.await;
        if result.is_err() {
            // Nobody has been told the id, so nobody will use it.
            let _ = namespace.abort_multipart(&opened).await;
        }
        result
    }

    /// Finds an upload, which must be for this `<ref>/<path>` key.
    pub async fn upload(&self, repository: &RepositoryName, key: &str, id: &str) -> Result<Upload> {
        let upload = self.read_upload(repository, id).await?;
        let is_its_key = |(reference, path): &(RefExpr, &str)| {
            reference.sees_staged() && reference.base() == upload.record.branch && *path == upload.record.path
        };
        if RefExpr::splits(key).iter().any(is_its_key) { Ok(upload) } else { Err(Error::UploadNotFound) }
    }

    pub(crate) async fn read_upload(&self, repository: &RepositoryName, id: &str) -> Result<Upload> {
        Ok(self.read_with_parts(repository, id, PART_NUMBERS + 1, 1).await?.0)
    }

    async fn read_with_parts(
        &self,
        repository: &RepositoryName,
        id: &str,
        first_part: u32,
        limit: u32,
    ) -> Result<(Upload, Page<Part>)> {
        let query = pb::ReadUpload { repository: repository.to_string(), upload: id.to_owned(), first_part, limit };
        let version = self.record_cache.version();
        let found: pb::UploadParts = self.client.query(Query::ReadUpload(query)).await?;
        let (repository, record) = found.repository.zip(found.upload).ok_or_else(|| Error::bad_answer("no upload"))?;
        let upload = Upload { repository: self.open_and_remember(&repository, version)?, record };
        Ok((upload, Page { items: found.parts, more: found.more }))
    }

    /// The parts with numbers above `after`.
    pub async fn parts(&self, upload: &Upload, after: u32, limit: u32) -> Result<Page<Part>> {
        let (repository, id) = (&upload.repository.info.name, &upload.record.id);
        let (upload, parts) = self.read_with_parts(repository, id, after.min(PART_NUMBERS) + 1, limit).await?;
        upload.still_open().map(|_| parts)
    }

    /// By their numbers.
    pub(crate) async fn all_parts(&self, upload: &Upload) -> Result<BTreeMap<u32, Part>> {
        let mut recorded = BTreeMap::new();
        loop {
            let page = self.parts(upload, recorded.keys().next_back().copied().unwrap_or(0), RECORDS_AT_A_TIME).await?;
            recorded.extend(page.items.into_iter().map(|part| (part.number, part)));
            if !page.more {
                return Ok(recorded);
            }
        }
    }

    /// Stores a part's bytes. It joins the upload only with [`Self::record_part`].
    pub async fn store_part(&self, upload: &Upload, number: u32, content: Content) -> Result<Part> {
        check_part_number(number)?;
        let length = content.length.ok_or_else(|| Invalid("a part's length must be given".into()))?;
        let (body, measured) = content.measure()?;
        let part = upload.repository.namespace.put_part(&upload.stored(), number, length, body).await?;
        let (size, md5) = measured.get().await?;
        Ok(Part {
            number,
            size,
            md5: md5.into(),
            blockstore_id: part.id,
            modified_ms: now_ms(),
            checksums: BTreeMap::new(),
        })
    }

    pub async fn record_part(&self, upload: &Upload, part: Part) -> Result<()> {
        let record =
            pb::RecordPart { repository: upload.repository.id, upload: upload.record.id.clone(), part: Some(part) };
        let result = self.client.execute(Command::RecordPart(record)).await;
        if let Err(Error::UploadNotFound) = result {
            // The upload ended while this part was on its way, and would leave it behind.
            let _ = upload.repository.namespace.tidy_multipart(&upload.stored()).await;
        }
        result
    }

    /// Stores and records a part that needs no checksums, and returns its ETag.
    pub async fn put_part(&self, upload: &Upload, number: u32, content: Content) -> Result<String> {
        let part = self.store_part(upload, number, content).await?;
        let etag = hex::encode(&part.md5);
        self.record_part(upload, part).await.map(|()| etag)
    }

    /// The parts go before the record does, so that a crash in between leaves something to try again with.
    pub async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        upload.repository.namespace.abort_multipart(&upload.stored()).await?;
        let abort = pb::AbortUpload { repository: upload.repository.id, upload: upload.record.id.clone() };
        self.client.execute(Command::AbortUpload(abort)).await
    }

    pub(crate) async fn expire_upload(&self, repository: &RepositoryName, id: &str) -> Result<()> {
        self.abort_upload(&self.read_upload(repository, id).await?.still_open()?).await
    }
}
