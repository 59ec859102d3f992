//! Joining the parts of a multipart upload, and staging the object.

use std::sync::Arc;

use varve_blockstore::StoredPart;
use varve_model::{Attributes, Checksum, Entry, PartRun, now_ms};

use crate::multipart::{OVERTAKINGS, check_part_number};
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

pub enum Chosen {
    Parts(Vec<Part>),
    /// The same completion has succeeded already, and made this.
    Repeat(Box<Entry>),
}

impl Engine {
    /// Finds the parts that a completion lists, each by its number and ETag.
    pub async fn choose_parts(&self, upload: &Upload, listed: &[(u32, String)]) -> Result<Chosen> {
        match self.listed_parts(upload, listed).await {
            Err(Error::UploadNotFound) => {
                let etag = etag::of_parts(listed.iter().map(|(_, etag)| hex::decode(etag).unwrap_or_default()));
                self.completed_as(upload, &etag).await?.map(Box::new).map(Chosen::Repeat).ok_or(Error::UploadNotFound)
            }
            other => other.map(Chosen::Parts),
        }
    }

    /// What the upload has become by now, if that has this ETag.
    async fn completed_as(&self, upload: &Upload, etag: &str) -> Result<Option<Entry>> {
        let record = self.read_upload(&upload.repository.info.name, &upload.record.id).await?.record;
        Ok(record.completed.filter(|entry| entry.etag == etag).map(Entry::from))
    }

    async fn listed_parts(&self, upload: &Upload, listed: &[(u32, String)]) -> Result<Vec<Part>> {
        if !listed.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::PartOrder);
        }
        let mut recorded = self.all_parts(upload).await?;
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
            let etag = etag::of_parts(parts.iter().map(|part| &part.md5));
            let complete = async {
                let target =
                    engine.target_in(&actor, repository, &record.branch.parse()?, &record.path.parse()?).await?;
                target.check(&precondition).await?;
                let (mut upload, mut tries) = (upload.clone(), 1..OVERTAKINGS);
                loop {
                    let (attributes, checksum, etag) = (attributes.clone(), checksum.clone(), etag.clone());
                    let entry = Entry { attributes, checksum, etag, ..join(&upload, parts.clone()).await? };
                    let staging = Staging { upload: &record.id, ..Staging::of(Some(&entry), &precondition) };
                    match engine.stage(&target, staging).await {
                        // Where parts are files, each joining of them gets an address of its own.
                        Err(Error::Overtaken) if tries.next().is_some() => {
                            upload.repository = engine.reopen(repository).await?;
                        }
                        other => return other.map(|()| entry),
                    }
                }
            };
            let entry = match complete.await {
                // A client that has timed out sends the completion again, and either may finish first.
                Err(error) if !error.outcome_is_unknown() => engine.completed_as(&upload, &etag).await?.ok_or(error)?,
                other => other?,
            };
            if let Err(error) = repository.namespace.tidy_multipart(&upload.stored()).await {
                tracing::warn!("the parts of a completed upload were left behind: {error}");
            }
            Ok(entry)
        })
        .await
    }
}

async fn join(upload: &Upload, parts: Vec<Part>) -> Result<Entry> {
    let namespace = &upload.repository.namespace;
    let sizes: Vec<_> = parts.iter().map(|part| part.size).collect();
    let stored = |part: Part| StoredPart { number: part.number, size: part.size, id: part.blockstore_id };
    let address =
        namespace.complete_multipart(&upload.stored(), &Vec::from_iter(parts.into_iter().map(stored))).await?;
    let joined = Entry { address, modified_ms: now_ms(), ..Entry::default() };
    if !upload.record.direct {
        return Ok(Entry { size: sizes.iter().sum(), parts: PartRun::of(&sizes), ..joined });
    }
    let file = namespace.describe(&joined.address).await?;
    // A client may send the object's time to the store as a condition, so it must not be before the file's.
    Ok(Entry { size: file.size, modified_ms: joined.modified_ms.max(file.modified_ms), unseen: true, ..joined })
}
