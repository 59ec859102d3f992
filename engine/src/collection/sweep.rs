//! Deleting the files that are old and unmarked, a batch at a time.

use futures::{StreamExt, TryStreamExt};
use varve_blockstore::StoredFile;
use varve_model::{DATA_FOLDER, Named};
use varve_proto as pb;
use varve_proto::query::Kind as Query;

use super::Collector;
use super::mark::unspillable;
use super::marks::Marks;
use super::report::{self, Kind, Row};
use crate::engine::aside;
use crate::{Error, Result, list_backups};

/// A run holds this many listed files in memory, and no part of its report has more.
pub const BATCH_FILES: usize = 50_000;

impl Collector<'_> {
    pub(super) async fn sweep(&mut self, floor_ms: u64, mut marks: Marks) -> Result<()> {
        let record: pb::Repository = self.engine.client.query(Query::RepositoryById(self.work.repository.id)).await?;
        let collectable = record.owned_from_ms..floor_ms;
        let mut batches = self.work.repository.namespace.files(DATA_FOLDER).try_chunks(BATCH_FILES);
        while let Some(batch) = batches.next().await {
            let batch = batch.map_err(|failed| failed.1)?;
            self.totals().files_listed += batch.len() as u64;
            let as_row = |StoredFile { address, size, .. }| {
                let created_ms = Named::parse(&address)?.time_ms;
                collectable.contains(&created_ms).then_some(Row { address, kind: Kind::Object, size, created_ms })
            };
            let old = Vec::from_iter(batch.into_iter().filter_map(as_row));
            let garbage;
            (garbage, marks) =
                aside(|| Ok((marks.unmarked(old, |row| &row.address).map_err(unspillable)?, marks))).await?;
            if !garbage.is_empty() {
                self.back_up_once(record.sweep_epoch).await?;
            }
            self.delete(garbage).await?;
        }
        Ok(())
    }

    /// An older backup may need what is about to go, and a restore takes the newest.
    async fn back_up_once(&mut self, epoch: u64) -> Result<()> {
        if self.run.dry_run || std::mem::replace(&mut self.is_backed_up, true) {
            return Ok(());
        }
        let is_scheduled = self.engine.installation().await?.backup_interval_ms > 0;
        if is_scheduled || !list_backups(&self.engine.blockstore).await?.is_empty() {
            self.engine.back_up().await?;
        }
        self.engine.require_namespace(&self.work.repository, false).await?;
        self.work.repository.note_sweep(epoch).await
    }

    /// The only place where a run deletes a file.
    pub(super) async fn delete(&mut self, files: Vec<Row>) -> Result<()> {
        if files.is_empty() {
            return self.show_progress().await;
        }
        let unreported = Vec::from_iter(files.iter().filter(|row| !self.reported.contains(&row.address)).cloned());
        if unreported.is_empty() {
            self.send_progress().await?
        } else {
            self.record(&unreported).await?
        }
        if self.run.dry_run {
            return Ok(());
        }
        self.reached("reported");
        let repository = &self.work.repository;
        self.engine.require_namespace(repository, false).await?;
        repository.namespace.delete_all(files.iter().map(|row| row.address.as_str())).await?;
        self.work.progress.failures = 0;
        self.reached("deleted");
        Ok(())
    }

    /// Adds a part to the report, and its rows to the totals.
    pub(super) async fn record(&mut self, rows: &[Row]) -> Result<()> {
        let part = report::part_address(&self.work.id, self.parts(), self.work.claim);
        if !self.run.dry_run {
            report::write_part(&self.work.repository, &part, rows).await?;
            self.totals().report_parts += 1;
        }
        for row in rows {
            let totals = self.totals();
            totals.bytes_deleted += row.size;
            *if row.kind == Kind::Upload { &mut totals.uploads_aborted } else { &mut totals.files_deleted } += 1;
        }
        let sent = self.send_progress().await;
        if let Err(Error::JobTaken | Error::ActivityDone | Error::RepositoryNotFound) = sent {
            // If this fails, the run's readers pass over the file.
            let _ = self.work.repository.namespace.delete(&part).await;
        }
        sent
    }
}
