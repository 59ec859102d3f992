//! Joining the parts of a multipart upload, and staging the object.

use std::collections::BTreeMap;
use std::sync::Arc;

use varve_blockstore::StoredPart;
use varve_model::{Attributes, Checksum, Entry, PartRun, now_ms};

use crate::multipart::check_part_number;
use crate::paging::RECORDS_AT_A_TIME;
use crate::staging::Staging;
use crate::{Actor, Engine, Error, Part, Precondition, Result, Upload, etag};

/// S3's rule, kept on every blockstore so that a client behaves the same on each.
const LEAST_PART_BYTES: u64 = 5 << 20;

#[derive(Debug, Clone, Default)]
pub struct Completion {
    /// From [`Engine::choose_parts`].
    pub parts: Vec<Part>,
    pub precondition: Precondition,
    /// In place of those that the upload was opened with.
    pub attributes: Option<Attributes>,
    pub checksum: Option<Checksum>,
}

impl Upload {
    /// What a completion that lists these parts has made already, if this one only repeats it.
    pub fn repeated_by(&self, listed: &[(u32, String)]) -> Result<Option<Entry>> {
        let Some(entry) = self.completed() else { return Ok(None) };
        let md5s = listed.iter().map(|(_, etag)| hex::decode(etag).unwrap_or_default());
        if etag::of_parts(md5s) == entry.etag { Ok(Some(entry)) } else { Err(Error::UploadNotFound) }
    }
}

impl Engine {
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
        let chosen = listed.iter().map(|&(number, ref etag)| {
            // The blockstore judges the parts that went straight to it.
            let direct = || {
                let md5 = hex::decode(etag).ok().filter(|md5| upload.record.direct && md5.len() == 16)?;
                check_part_number(number).ok().map(|()| Part {
                    number,
                    md5,
                    blockstore_id: etag.clone(),
                    ..Part::default()
                })
            };
            let part = recorded.remove(&number).filter(|part| hex::encode(&part.md5).eq_ignore_ascii_case(etag));
            part.or_else(direct)
                .ok_or_else(|| Error::BadPart(format!("part {number} was not uploaded, or has another ETag")))
        });
        let chosen = chosen.collect::<Result<Vec<_>>>()?;
        let (_, others) =
            chosen.split_last().ok_or_else(|| Error::BadPart("an upload needs at least one part".into()))?;
        match others.iter().find(|part| part.size < LEAST_PART_BYTES && !upload.record.direct) {
            Some(small) => Err(Error::PartTooSmall(small.number)),
            None => Ok(chosen),
        }
    }

    /// After a failure the upload is still open.
    pub async fn complete_upload(
        self: Arc<Self>,
        actor: Actor,
        upload: Upload,
        completion: Completion,
    ) -> Result<Entry> {
        let Completion { parts, precondition, attributes, checksum } = completion;
        let attributes = attributes.unwrap_or_else(|| upload.record.attributes.clone().unwrap_or_default().into());
        attributes.check()?;
        let engine = self.clone();
        self.detach(async move {
            let Upload { repository, record } = &upload;
            let target = engine.target_in(&actor, repository, &record.branch.parse()?, &record.path.parse()?).await?;
            target.check(&precondition).await?;
            let entry = Entry { attributes, checksum, ..join(&upload, parts).await? };
            engine.stage(&target, Staging { upload: &record.id, ..Staging::of(Some(&entry), &precondition) }).await?;
            if let Err(error) = repository.namespace.tidy_multipart(&upload.stored()).await {
                tracing::warn!("the parts of a completed upload were left behind: {error}");
            }
            Ok(entry)
        })
        .await
    }
}

async fn join(upload: &Upload, parts: Vec<Part>) -> Result<Entry> {
    let (namespace, etag) = (&upload.repository.namespace, etag::of_parts(parts.iter().map(|part| &part.md5)));
    let sizes: Vec<_> = parts.iter().map(|part| part.size).collect();
    let stored = |part: Part| StoredPart { number: part.number, size: part.size, id: part.blockstore_id };
    let address =
        namespace.complete_multipart(&upload.stored(), &Vec::from_iter(parts.into_iter().map(stored))).await?;
    let joined = Entry { address, etag, modified_ms: now_ms(), ..Entry::default() };
    if !upload.record.direct {
        return Ok(Entry { size: sizes.iter().sum(), parts: PartRun::of(&sizes), ..joined });
    }
    Ok(Entry { size: namespace.size(&joined.address).await?, unseen: true, ..joined })
}
