//! Moving one object.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use reqwest::Method;
use reqwest::header::{IF_MATCH, IF_NONE_MATCH};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::folder::{Folder, Found};
use super::multipart::OpenUploads;
use super::source::Item;
use super::tally::{Done, Tally};
use super::{Manner, digest};
use crate::args::{Copying, Output};
use crate::exit::Exit;
use crate::remote::{Object, Place};

/// As the AWS CLI cuts, so that each can tell that the other's upload is unchanged.
pub const PART_BYTES: u64 = 8 << 20;
pub const OVERWRITE: &str = "--overwrite replaces it";

pub enum Target {
    /// A folder of it.
    Branch(Place),
    Folder(Folder),
}

pub struct Job {
    /// Relative to the target.
    pub key: String,
    pub item: Item,
    /// What a branch has there.
    pub existing: Option<Object>,
    /// A local file where it needs a folder, or a folder where it needs a file, may be deleted.
    pub clears_way: bool,
}

pub struct Transfer {
    pub target: Target,
    pub manner: Manner,
    pub dry_run: bool,
    pub parallel: usize,
    pub content_type: Option<String>,
    pub metadata: BTreeMap<String, String>,
    pub tally: Tally,
    pub open_uploads: OpenUploads,
    /// Each is one request under way, and up to a part's worth of memory.
    slots: Semaphore,
}

impl Target {
    pub fn place(&self) -> Option<&Place> {
        if let Self::Branch(place) = self { Some(place) } else { None }
    }

    fn show(&self, key: &str) -> String {
        match self {
            Self::Branch(place) => place.at([&*place.path, key].concat()).to_string(),
            Self::Folder(folder) => folder.show(Path::new(key)),
        }
    }
}

impl Transfer {
    pub fn new(target: Target, manner: Manner, copying: Copying, output: Output) -> Self {
        let Copying { dry_run, content_type, meta, transfers } = copying;
        let (parallel, metadata) = (transfers.parallel.into(), meta.into_iter().collect());
        let (tally, slots) = (Tally::new(output, dry_run, manner), Semaphore::new(parallel));
        Self {
            target,
            manner,
            dry_run,
            parallel,
            content_type,
            metadata,
            tally,
            open_uploads: Default::default(),
            slots,
        }
    }

    pub async fn slot(&self, bytes: u64) -> anyhow::Result<SemaphorePermit<'_>> {
        Ok(self.slots.acquire_many(bytes.div_ceil(PART_BYTES).clamp(1, self.parallel as u64) as u32).await?)
    }

    /// A write that must replace nothing says so, since its destination may have appeared since it was listed.
    pub fn guarded(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        if self.manner.keeps_existing { request.header(IF_NONE_MATCH, "*") } else { request }
    }

    /// An error stops the whole transfer.
    pub async fn run(self: Arc<Self>, job: Job) -> anyhow::Result<()> {
        let result = self.carry(&job).await;
        self.tally.ended(&job.item, || self.target.show(&job.key), result)
    }

    /// `None` if nothing is at its key.
    async fn is_there(&self, Job { key, item, existing, clears_way }: &Job) -> anyhow::Result<Option<bool>> {
        let is_as_asked = |object: &Object| {
            self.content_type.as_ref().is_none_or(|wanted| *wanted == object.content_type)
                && (self.metadata.is_empty() || self.metadata == object.metadata)
        };
        // A source is not deleted on the word of whoever linked or imported an object.
        let is_trusted = |object: &Object| object.md5_parts.is_some() || !self.manner.moves;
        Ok(match (item, existing, &self.target) {
            (Item::File(path, size), Some(object), _) if *size == object.size_bytes && is_as_asked(object) => {
                Some(is_trusted(object) && digest::matches(std::fs::File::open(path)?, object).await?)
            }
            // As the server's own rename has it, which this only foretells.
            (Item::Object(from, _), Some(_), Target::Branch(to)) if self.manner.moves && from.is_beside(to) => {
                Some(false)
            }
            (Item::Object(_, source), Some(object), _) => {
                let is_one_file =
                    !object.physical_address.is_empty() && object.physical_address == source.physical_address;
                let is_known = is_one_file || (is_trusted(source) && is_trusted(object));
                Some(is_known && source.is_same(object) && source.headers == object.headers)
            }
            (Item::Object(_, object), _, Target::Folder(folder)) => match folder.look(key)? {
                Found::Nothing => None,
                Found::File(file) => Some(is_trusted(object) && digest::matches(file, object).await?),
                Found::Link => Some(false),
                Found::Obstacle(path) if !clears_way => bail!("{} is in its way", folder.show(path)),
                Found::Obstacle(_) if self.dry_run => None,
                Found::Obstacle(path) => {
                    folder.clear(path, path == Path::new(key) && !key.ends_with('/'))?;
                    None
                }
            },
            _ => existing.as_ref().map(|_| false),
        })
    }

    async fn carry(&self, job: &Job) -> anyhow::Result<Done> {
        let Job { key, item, .. } = job;
        let stamp = match item {
            Item::Unfit(_, why) => bail!("{why}"),
            Item::File(path, _) => Some(stamp_of(path)?),
            _ => None,
        };
        let done = match (self.is_there(job).await?, item, &self.target) {
            (Some(true), ..) => Done::Skipped,
            (Some(false), ..) if self.manner.keeps_existing => {
                return Err(Exit::Conflict.error(format_args!("{} exists", self.target.show(key)), OVERWRITE));
            }
            _ if self.dry_run => Done::Moved(item.size()),
            (_, Item::Object(from, object), Target::Folder(folder)) => {
                self.download(from, object, folder, key).await.map(|()| Done::Moved(object.size_bytes))?
            }
            (_, Item::Object(from, object), Target::Branch(to)) => self
                .copy(from, object, &to.at([&*to.path, key].concat()))
                .await
                .map(|()| Done::Moved(object.size_bytes))?,
            (.., Target::Branch(to)) => Done::Moved(self.upload(item, &to.at([&*to.path, key].concat()), stamp).await?),
            (.., Target::Folder(_)) => bail!("neither side is in a repository"),
        };
        if self.manner.moves && !self.dry_run {
            self.remove_source(job, stamp).await.context("it has arrived, and cannot be removed from its source")?;
        }
        Ok(done)
    }

    /// Only if it is still what was moved.
    async fn remove_source(&self, Job { key, item, .. }: &Job, stamp: Option<Stamp>) -> anyhow::Result<()> {
        match item {
            Item::File(path, _) => {
                require_unchanged(path, stamp)?;
                Ok(std::fs::remove_file(path)?)
            }
            Item::Object(Place { repository, reference, path }, object) => {
                if let Target::Folder(folder) = &self.target {
                    folder.make_durable(key).await?;
                }
                let route = repository.route(&["branches", reference, "objects"]);
                let delete = repository.server.request(Method::DELETE, &route, &[("path", path)]);
                repository.server.once(delete.header(IF_MATCH, &object.checksum)).await.map(drop)
            }
            Item::Stream(_) | Item::Unfit(..) => Ok(()),
        }
    }
}

/// Enough to tell that a file has been written to.
pub type Stamp = (u64, std::time::SystemTime);

fn stamp_of(path: &Path) -> std::io::Result<Stamp> {
    path.metadata().and_then(|found| Ok((found.len(), found.modified()?)))
}

pub fn require_unchanged(path: &Path, stamp: Option<Stamp>) -> anyhow::Result<()> {
    anyhow::ensure!(stamp.is_none() || stamp == Some(stamp_of(path)?), "it changed while it was being read");
    Ok(())
}
