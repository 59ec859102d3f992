//! The audit log: who did what, and who was refused.
//!
//! A request gathers its records in a `trail`. Those of a change to refs, identities or settings travel in the
//! command that makes it. All others wait in `batches`, for about a second. Either way the state machine numbers and
//! keeps them, until a job moves them to the `archive`: one Parquet `file` for each segment of the log. A `search`
//! reads both.

mod archive;
mod batches;
mod file;
mod search;
mod trail;

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use varve_proto::audit_event::Step;
use varve_proto::{AuditChunk, AuditEvent};

pub(crate) use self::batches::Batches;
pub use self::search::{AuditFilter, AuditPage};
pub use self::trail::Trail;
use crate::{Error, Result};

/// What a resource's name starts with, if it is a repository or lies in one.
pub const REPOSITORY_ARN: &str = "arn:lakefs:fs:::repository/";

#[derive(Debug, Clone, Copy)]
pub struct AuditSchedule {
    pub archive_interval: Duration,
    pub retention: Duration,
}

impl Default for AuditSchedule {
    fn default() -> Self {
        Self { archive_interval: Duration::from_secs(5 * 60), retention: Duration::from_secs(365 * 24 * 60 * 60) }
    }
}

/// One record. Text that does not apply is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AuditRecord<Text = String> {
    /// Its place in the log.
    pub sequence: u64,
    pub time_ms: u64,
    /// In the order of [`AUDIT_TEXTS`].
    pub texts: [Text; AUDIT_TEXTS.len()],
}

/// What the texts of a record are called, in files and in the API.
pub const AUDIT_TEXTS: [&str; 13] = [
    "user",
    "access_key_id",
    "source_address",
    "action",
    "resource",
    "outcome",
    "request_id",
    "operation",
    "repository",
    "ref",
    "commit_id",
    "detail",
    "error",
];

impl AuditRecord<&str> {
    fn to_owned(&self) -> AuditRecord {
        AuditRecord { sequence: self.sequence, time_ms: self.time_ms, texts: self.texts.map(str::to_owned) }
    }
}

fn record<'a>(sequence: u64, event: &'a AuditEvent, step: &'a Step, commit: &'a str) -> AuditRecord<&'a str> {
    let repository = step.resource.strip_prefix(REPOSITORY_ARN).and_then(|rest| rest.split('/').next());
    let error = step.error.as_ref().unwrap_or(&event.error);
    let texts = [
        event.user.as_str(),
        &event.key,
        &event.source,
        &step.action,
        &step.resource,
        if step.denied { "denied" } else { "allowed" },
        &event.request_id,
        &event.operation,
        repository.unwrap_or_default(),
        &step.r#ref,
        commit,
        &event.detail,
        // The rest of a bulk request may have succeeded.
        if step.denied && error.is_empty() { "denied" } else { error },
    ];
    AuditRecord { sequence, time_ms: event.time_ms, texts }
}

/// `AuditEvents`, so that each event can be decoded into the same strings.
#[derive(Message)]
struct Undecoded {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    events: Vec<Bytes>,
}

/// Gives a chunk's records, newest first.
fn each_record(chunk: &AuditChunk, mut take: impl FnMut(AuditRecord<&str>) -> Result<()>) -> Result<()> {
    let plain = chunk.compressed.then(|| zstd::decode_all(&chunk.events[..])).transpose().map_err(Error::bad_answer)?;
    let encoded = plain.map_or_else(|| Bytes::copy_from_slice(&chunk.events), Bytes::from);
    let events = Undecoded::decode(encoded).map_err(Error::bad_answer)?.events;
    let span = chunk.span.unwrap_or_default();
    let (mut sequences, mut event) = ((span.first..span.end()).rev(), AuditEvent::default());
    for encoded in events.iter().rev() {
        event.clear();
        event.merge(&encoded[..]).map_err(Error::bad_answer)?;
        let commit = hex::encode(&event.commit);
        for (step, sequence) in event.steps.iter().rev().zip(&mut sequences) {
            take(record(sequence, &event, step, &commit))?;
        }
    }
    Ok(())
}
