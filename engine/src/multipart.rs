//! Multipart uploads. Their records are in Raft, so any gateway can take any part.

use std::collections::BTreeMap;
use std::sync::Arc;

use varve_blockstore::{MultipartUpload, StoredPart};
use varve_model::{Attributes, Entry, Invalid, PartRun, RefExpr, RepositoryName, now_ms};
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{self as pb, Part};

use crate::paging::RECORDS_AT_A_TIME;
use crate::repository::Repository;
use crate::{Content, Engine, Error, Page, Precondition, Result, Target, etag};

pub const PART_NUMBERS: u32 = 10_000;
/// S3's rule, kept on every blockstore so that a client behaves the same on each.
const LEAST_PART_BYTES: u64 = 5 << 20;

/// An open multipart upload.
#[derive(Clone)]
pub struct Upload {
    repository: Repository,
    record: pb::Upload,
}

impl Upload {
    /// The checksum that its writer wants of every part, or an empty string.
    pub fn checksum_algorithm(&self) -> &str {
        &self.record.checksum_algorithm
    }
}

fn stored(record: &pb::Upload) -> MultipartUpload {
    MultipartUpload { id: record.blockstore_id.clone(), address: record.address.clone() }
}

impl Engine {
    /// Returns the upload's id.
    pub async fn open_upload(
        &self,
        target: &Target,
        attributes: Attributes,
        checksum_algorithm: &str,
    ) -> Result<String> {
        attributes.check()?;
        let opened = target.repository.namespace.open_multipart().await?;
        let id = format!("{:032x}", rand::random::<u128>());
        let upload = pb::Upload {
            id: id.clone(),
            branch: target.branch.to_string(),
            path: target.path.to_string(),
            attributes: Some(attributes.into()),
            blockstore_id: opened.id.clone(),
            address: opened.address.clone(),
            checksum_algorithm: checksum_algorithm.to_owned(),
        };
        let open = pb::OpenUpload { repository: target.repository.id, upload: Some(upload) };
        let result = self.client.execute(Command::OpenUpload(open)).await;
        if result.is_err() {
            // Nobody has been told the id, so nobody will use it.
            let _ = target.repository.namespace.abort_multipart(&opened).await;
        }
        result.map(|()| id)
    }

    /// Finds an upload, which must be for this `<ref>/<path>` key.
    pub async fn upload(&self, repository: &RepositoryName, key: &str, id: &str) -> Result<Upload> {
        let (upload, _) = self.read_upload(repository, id, u32::MAX >> 1, 1).await?;
        let is_its_key = |(reference, path): &(RefExpr, &str)| {
            reference.sees_staged() && reference.base() == upload.record.branch && *path == upload.record.path
        };
        if RefExpr::splits(key).iter().any(is_its_key) { Ok(upload) } else { Err(Error::UploadNotFound) }
    }

    async fn read_upload(
        &self,
        repository: &RepositoryName,
        id: &str,
        first_part: u32,
        limit: u32,
    ) -> Result<(Upload, Page<Part>)> {
        let query = pb::ReadUpload { repository: repository.to_string(), upload: id.to_owned(), first_part, limit };
        let version = self.catalog.version();
        let found: pb::UploadParts = self.client.query(Query::ReadUpload(query)).await?;
        let record = found.upload.ok_or_else(|| Error::bad_answer("no upload"))?;
        let upload = Upload { repository: self.open_and_remember(found.repository, version)?, record };
        Ok((upload, Page { items: found.parts, more: found.more }))
    }

    /// The parts with numbers above `after`.
    pub async fn parts(&self, upload: &Upload, after: u32, limit: u32) -> Result<Page<Part>> {
        Ok(self
            .read_upload(&upload.repository.info.name, &upload.record.id, after.min(PART_NUMBERS) + 1, limit)
            .await?
            .1)
    }

    /// Stores a part's bytes. It joins the upload only with [`Self::record_part`].
    pub async fn store_part(&self, upload: &Upload, number: u32, content: Content) -> Result<Part> {
        if !(1..=PART_NUMBERS).contains(&number) {
            return Err(Invalid(format!("a part's number must be from 1 to {PART_NUMBERS}")).into());
        }
        let length = content.length.ok_or_else(|| Invalid("a part's length must be given".into()))?;
        let (body, measured) = content.measure()?;
        let part = match upload.repository.namespace.put_part(&stored(&upload.record), number, length, body).await {
            Err(varve_blockstore::Error::PartsGone) => return Err(Error::UploadNotFound),
            other => other?,
        };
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
            let _ = upload.repository.namespace.tidy_multipart(&stored(&upload.record)).await;
        }
        result
    }

    /// Finds the parts that a completion lists, each by its number and ETag.
    pub async fn choose_parts(&self, upload: &Upload, listed: &[(u32, String)]) -> Result<Vec<Part>> {
        if !listed.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::PartOrder);
        }
        let mut recorded = BTreeMap::new();
        loop {
            let page = self.parts(upload, recorded.keys().next_back().copied().unwrap_or(0), RECORDS_AT_A_TIME).await?;
            recorded.extend(page.items.into_iter().map(|part| (part.number, part)));
            if !page.more {
                break;
            }
        }
        let chosen = listed.iter().map(|(number, etag)| {
            let part = recorded.remove(number).filter(|part| hex::encode(&part.md5).eq_ignore_ascii_case(etag));
            part.ok_or_else(|| Error::BadPart(format!("part {number} was not uploaded, or has another ETag")))
        });
        let chosen = chosen.collect::<Result<Vec<_>>>()?;
        let (_, others) =
            chosen.split_last().ok_or_else(|| Error::BadPart("an upload needs at least one part".into()))?;
        match others.iter().find(|part| part.size < LEAST_PART_BYTES) {
            Some(small) => Err(Error::PartTooSmall(small.number)),
            None => Ok(chosen),
        }
    }

    /// Joins the parts and stages the object. After a failure the upload is still open.
    pub async fn complete_upload(
        self: Arc<Self>,
        upload: Upload,
        parts: Vec<Part>,
        precondition: Precondition,
    ) -> Result<Entry> {
        let engine = self.clone();
        self.detach(async move {
            let Upload { repository, record } = upload;
            let target = engine.target_in(&repository, &record.branch.parse()?, &record.path.parse()?).await?;
            target.check(&precondition).await?;
            let (multipart, etag) = (stored(&record), etag::of_parts(parts.iter().map(|part| &part.md5)));
            let parts: Vec<_> = parts
                .into_iter()
                .map(|part| StoredPart { number: part.number, size: part.size, id: part.blockstore_id })
                .collect();
            let entry = Entry {
                address: repository.namespace.complete_multipart(&multipart, &parts).await?,
                size: parts.iter().map(|part| part.size).sum(),
                etag,
                parts: PartRun::of(&parts.iter().map(|part| part.size).collect::<Vec<_>>()),
                modified_ms: now_ms(),
                attributes: record.attributes.unwrap_or_default().into(),
            };
            engine.stage(&target, Some(&entry), &precondition, &record.id).await?;
            if let Err(error) = repository.namespace.tidy_multipart(&multipart).await {
                tracing::warn!("the parts of a completed upload were left behind: {error}");
            }
            Ok(entry)
        })
        .await
    }

    /// The parts go before the record does, so that a crash in between leaves something to try again with.
    pub async fn abort_upload(&self, upload: &Upload) -> Result<()> {
        upload.repository.namespace.abort_multipart(&stored(&upload.record)).await?;
        let abort = pb::AbortUpload { repository: upload.repository.id, upload: upload.record.id.clone() };
        self.client.execute(Command::AbortUpload(abort)).await
    }

    pub(crate) async fn expire_upload(&self, repository: &RepositoryName, id: &str) -> Result<()> {
        self.abort_upload(&self.read_upload(repository, id, 0, 1).await?.0).await
    }

    pub(crate) async fn abort_all_uploads(&self, repository: &pb::Repository) -> Result<()> {
        loop {
            let open: pb::Uploads = self.client.query(Query::ListUploads(repository.id)).await?;
            if open.uploads.is_empty() {
                return Ok(());
            }
            for record in open.uploads {
                match self.abort_upload(&Upload { repository: self.open(repository)?, record }).await {
                    Ok(()) | Err(Error::UploadNotFound) => {}
                    Err(error) => return Err(error),
                }
            }
        }
    }
}
