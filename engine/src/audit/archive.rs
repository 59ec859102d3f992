//! Moving records from the replicated state to the blockstore, and deleting them there after their retention.
//!
//! A file is `_varve/audit/<day>/<latest time in ms>-<epoch>-<first record>.parquet`. The epoch keeps a restored
//! cluster, which numbers on from its backup, from replacing what the old one wrote.

use std::collections::BTreeSet;

use varve_model::{format_time, now_ms};
use varve_proto::change_audit::Kind as Change;
use varve_proto::command::Kind as Command;
use varve_proto::query::Kind as Query;
use varve_proto::{AuditPieces, AuditSegment, AuditSpan, ChangeAudit, ReadAudit};

use super::each_record;
use super::file::Writer;
use crate::engine::aside;
use crate::{Engine, Error, Result};

const FOLDER: &str = "_varve/audit";

impl Engine {
    pub(super) async fn change_audit(&self, change: Change) -> Result<AuditSegment> {
        self.client.execute(Command::ChangeAudit(ChangeAudit { kind: Some(change) })).await
    }

    pub(super) async fn audit_pieces(&self, from: u64, below: u64) -> Result<AuditPieces> {
        self.client.query(Query::ReadAudit(ReadAudit { from, below, oldest: false })).await
    }

    pub(crate) async fn archive_audit(&self) -> Result<()> {
        // A job that came early, for a full segment, leaves the open one to grow.
        let mut next = self.change_audit(Change::NextSegment(false)).await?;
        if next.span.is_none() {
            next = self.change_audit(Change::NextSegment(true)).await?;
        }
        while let Some(span) = next.span {
            match self.archive_segment(span).await {
                Ok(()) | Err(Error::JobTaken) => next = self.change_audit(Change::NextSegment(false)).await?,
                Err(error) => return Err(error),
            }
        }
        self.expire_audit().await
    }

    async fn archive_segment(&self, span: AuditSpan) -> Result<()> {
        let (mut writer, mut below) = (Writer::new()?, span.end());
        while below > span.first {
            let chunks = self.audit_pieces(span.first, below).await?.chunks;
            // There are none once another gateway has archived them.
            below = chunks.last().and_then(|oldest| oldest.span).ok_or(Error::JobTaken)?.first;
            writer = aside(move || {
                chunks.iter().try_for_each(|chunk| each_record(chunk, |record| Ok(writer.add(&record)?)))?;
                Ok(writer)
            })
            .await?;
        }
        let (time, epoch) = (format_time(span.latest_ms), self.ownership()?.epoch);
        let (day, _) = time.split_once('T').unwrap_or_default();
        let file = format!("{FOLDER}/{day}/{}-{epoch}-{}.parquet", span.latest_ms, span.first);
        self.blockstore.root().write(&file, aside(|| Ok(writer.finish()?)).await?).await?;
        self.change_audit(Change::Archived(AuditSegment { span: Some(span), file })).await.map(drop)
    }

    /// It goes by the names in each expired day's folder, and so also finds what a replaced cluster left there.
    async fn expire_audit(&self) -> Result<()> {
        let Some(kept_from_ms) = now_ms().checked_sub(self.installation().await?.audit_retention_ms) else {
            return Ok(());
        };
        let oldest: AuditPieces =
            self.client.query(Query::ReadAudit(ReadAudit { oldest: true, ..ReadAudit::default() })).await?;
        let files = oldest.files.iter().filter_map(|segment| Some((segment.span?, &segment.file)));
        let expired = Vec::from_iter(files.take_while(|(span, _)| span.latest_ms < kept_from_ms));
        let Some((last, _)) = expired.last() else { return Ok(()) };
        let root = self.blockstore.root();
        for folder in BTreeSet::from_iter(expired.iter().filter_map(|(_, file)| Some(file.rsplit_once('/')?.0))) {
            for (name, _) in root.list(folder).await? {
                let time_ms = name.split_once('-').and_then(|(time_ms, _)| time_ms.parse::<u64>().ok());
                if name.ends_with(".parquet") && time_ms.is_some_and(|time_ms| time_ms < kept_from_ms) {
                    root.delete(&format!("{folder}/{name}")).await?;
                }
            }
        }
        self.change_audit(Change::ForgetBelow(last.end())).await.map(drop)
    }
}
