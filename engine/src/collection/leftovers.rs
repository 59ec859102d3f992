//! Garbage that is no object's file: multipart uploads that were given up, their parts, the output of hooks whose run
//! was never recorded, and old reports.

use std::collections::{BTreeSet, HashSet};
use std::pin::pin;

use futures::{StreamExt, TryStreamExt, stream};
use varve_blockstore::{PARTS_FOLDER, StoredFile};
use varve_model::{Named, now_ms};
use varve_proto::COLLECTION_RETENTION_MS;

use super::Collector;
use super::report::{self, Kind, Row};
use super::sweep::BATCH_FILES;
use crate::hooks::{OUTPUTS_FOLDER, run_of_output};
use crate::{Error, Result, Upload};

/// Longer than a run of hooks may take. Its record comes at its end.
const HOOKS_MS: u64 = 24 * 60 * 60 * 1000;
const LOOKUPS_AT_ONCE: usize = 32;
/// An abort comes before its row, so a crash can leave this many out of the report.
const ABORTS_IN_A_PART: usize = 100;

/// The name of the folder that a file is in, directly under `top`.
fn folder_in<'a>(top: &str, address: &'a str) -> Option<&'a str> {
    Some(address.strip_prefix(top)?.strip_prefix('/')?.split_once('/')?.0)
}

impl Collector<'_> {
    /// Those to which nothing has been added within the minimum age.
    pub(super) async fn abort_abandoned_uploads(&mut self) -> Result<()> {
        let (engine, repository) = (self.engine, self.work.repository.clone());
        let (before_ms, mut aborted) = (now_ms().saturating_sub(self.run.min_age_ms), Vec::new());
        let mut uploads = pin!(engine.upload_records(repository.id));
        while let Some(record) = uploads.try_next().await? {
            let upload = Upload { repository: repository.clone(), record };
            match self.abort_if_idle(&upload, before_ms).await {
                Err(Error::UploadNotFound) => {}
                other => aborted.extend(other?),
            }
            if aborted.len() == ABORTS_IN_A_PART {
                self.record(&std::mem::take(&mut aborted)).await?;
            }
        }
        if aborted.is_empty() { Ok(()) } else { self.record(&aborted).await }
    }

    async fn abort_if_idle(&self, upload: &Upload, before_ms: u64) -> Result<Option<Row>> {
        // By its name, as a file is judged. The record has the nodes' time, which stays ahead once a leader's has been.
        let created_ms = Named::parse(&upload.record.address).map_or(upload.record.created_ms, |named| named.time_ms);
        if created_ms >= before_ms {
            return Ok(None);
        }
        let parts = self.engine.all_parts(upload).await?;
        if parts.values().any(|part| part.modified_ms >= before_ms) {
            return Ok(None);
        }
        if !self.run.dry_run {
            self.engine.abort_upload(upload).await?;
        }
        let (address, size) = (upload.record.address.clone(), parts.values().map(|part| part.size).sum());
        Ok(Some(Row { address, kind: Kind::Upload, size, created_ms }))
    }

    pub(super) async fn sweep_leftovers(&mut self, floor_ms: u64) -> Result<()> {
        let ago = |ms| now_ms().saturating_sub(ms);
        self.sweep_folder(PARTS_FOLDER, Kind::Part, floor_ms).await?;
        self.sweep_folder(OUTPUTS_FOLDER, Kind::HookOutput, floor_ms.min(ago(HOOKS_MS))).await?;
        self.sweep_folder(report::FOLDER, Kind::Report, ago(COLLECTION_RETENTION_MS)).await
    }

    async fn sweep_folder(&mut self, top: &str, kind: Kind, before_ms: u64) -> Result<()> {
        let namespace = self.work.repository.namespace.clone();
        let old = namespace.files(top).try_filter(|file| std::future::ready(file.modified_ms < before_ms));
        let mut batches = old.try_chunks(BATCH_FILES);
        while let Some(batch) = batches.next().await {
            let mut files = batch.map_err(|failed| failed.1)?;
            // A record comes before its files, or long before their age, so it is read after they have been listed.
            match kind {
                Kind::Part => {
                    let open = self.engine.upload_records(self.work.repository.id).map_ok(|open| open.blockstore_id);
                    let open: HashSet<_> = open.try_collect().await?;
                    files.retain(|file| folder_in(top, &file.address).is_some_and(|id| !open.contains(id)));
                }
                Kind::HookOutput => {
                    let unknown = self.unknown_runs(&files).await?;
                    files.retain(|file| run_of_output(&file.address).is_some_and(|run| unknown.contains(run)));
                }
                _ => files.retain(|file| folder_in(top, &file.address).is_some_and(|run| run != self.work.id)),
            }
            let folders = files.iter().filter_map(|file| Some(format!("{top}/{}", folder_in(top, &file.address)?)));
            let folders = BTreeSet::from_iter(folders.filter(|_| !self.run.dry_run));
            let row = |StoredFile { address, size, modified_ms }| Row { address, kind, size, created_ms: modified_ms };
            self.delete(files.into_iter().map(row).collect()).await?;
            for folder in folders {
                namespace.remove_empty_folders(&folder).await;
            }
        }
        Ok(())
    }

    async fn unknown_runs(&self, outputs: &[StoredFile]) -> Result<HashSet<String>> {
        let runs =
            BTreeSet::from_iter(outputs.iter().filter_map(|file| Some(run_of_output(&file.address)?.to_owned())));
        let (engine, repository) = (self.engine, &self.work.repository);
        let lookups = stream::iter(runs)
            .map(|run| async move { engine.knows_run(repository, &run).await.map(|known| (!known).then_some(run)) });
        lookups.buffer_unordered(LOOKUPS_AT_ONCE).try_filter_map(|run| std::future::ready(Ok(run))).try_collect().await
    }
}
