//! Finding records, newest first, whether or not they have been archived.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use varve_proto::AuditSpan;

use super::{AUDIT_TEXTS, AuditRecord, each_record, file};
use crate::engine::aside;
use crate::{Engine, Error, Result};

/// A search that has not filled its page by then answers with what it has, and where to go on from.
const PAGE_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, Clone)]
pub struct AuditFilter {
    /// Names from [`AUDIT_TEXTS`], and what each must equal.
    pub equal: Vec<(&'static str, String)>,
    pub times_ms: Range<u64>,
}

pub struct AuditPage {
    pub records: Vec<AuditRecord>,
    /// What the next page is below, unless the log ends here.
    pub next: Option<u64>,
}

struct Search {
    equal: Vec<(usize, String)>,
    times_ms: Range<u64>,
    limit: usize,
    /// Everything from here on has been looked at.
    below: u64,
    records: Vec<AuditRecord>,
    /// A record has been found that the page has no room for.
    is_full: bool,
}

impl Search {
    /// Returns whether to go on.
    fn look_at(&mut self, record: AuditRecord<&str>) -> bool {
        if record.sequence < self.below && !self.is_full {
            let wanted = self.times_ms.contains(&record.time_ms)
                && self.equal.iter().all(|(column, text)| record.texts[*column] == text);
            self.is_full = wanted && self.records.len() == self.limit;
            if !self.is_full {
                self.below = record.sequence;
                self.records.extend(wanted.then(|| record.to_owned()));
            }
        }
        !self.is_full
    }

    fn may_be_in(&self, span: &AuditSpan) -> bool {
        span.latest_ms >= self.times_ms.start && span.earliest_ms < self.times_ms.end
    }

    fn pass(&mut self, span: &AuditSpan) {
        if !self.is_full {
            self.below = span.first;
        }
    }
}

impl Engine {
    /// The first page includes what this gateway has served until now.
    pub async fn search_audit(
        self: &Arc<Self>,
        filter: &AuditFilter,
        below: Option<u64>,
        limit: usize,
    ) -> Result<AuditPage> {
        if below.is_none() {
            self.flush_audit().await?;
        }
        let _slot = self.audit_searches.acquire().await;
        let column = |name| AUDIT_TEXTS.iter().position(|known| *known == name);
        let equal = filter.equal.iter().filter_map(|(name, text)| Some((column(*name)?, text.clone()))).collect();
        let (times_ms, below, deadline) =
            (filter.times_ms.clone(), below.unwrap_or(u64::MAX), Instant::now() + PAGE_TIME);
        let mut search = Search { equal, times_ms, limit, below, records: Vec::new(), is_full: false };
        while !search.is_full && Instant::now() < deadline {
            let pieces = self.audit_pieces(0, search.below).await?;
            if pieces.chunks.is_empty() && pieces.files.is_empty() {
                return Ok(AuditPage { records: search.records, next: None });
            }
            search = aside(move || {
                for (span, chunk) in pieces.chunks.iter().filter_map(|chunk| Some((chunk.span?, chunk))) {
                    if !search.is_full && search.may_be_in(&span) {
                        each_record(chunk, |record| Ok(_ = search.look_at(record)))?;
                    }
                    search.pass(&span);
                }
                Ok(search)
            })
            .await?;
            for (span, address) in pieces.files.into_iter().filter_map(|segment| Some((segment.span?, segment.file))) {
                if search.is_full || Instant::now() >= deadline {
                    break;
                }
                if search.may_be_in(&span) {
                    search = self.search_file(search, address).await?;
                }
                search.pass(&span);
            }
        }
        Ok(AuditPage { records: search.records, next: Some(search.below) })
    }

    async fn search_file(&self, mut search: Search, address: String) -> Result<Search> {
        let content = match self.blockstore.root().read(&address).await {
            // Its retention has just ended, or a rule of the bucket's has removed it.
            Err(varve_blockstore::Error::NotFound(_)) => {
                tracing::warn!(file = address, "an audit file is gone");
                return Ok(search);
            }
            other => other?,
        };
        aside(move || {
            let read = file::read(content, search.below, |record| search.look_at(record));
            read.map(|()| search).map_err(|error| Error::DataGone(format!("cannot read {address}: {error}")))
        })
        .await
    }
}
