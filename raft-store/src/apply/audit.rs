//! The audit log. A segment's bounds are fixed here before its file is written, so gateways that archive it twice
//! write the same records to the same place.

use std::io;

use prost::Message;
use varve_proto::change_audit::{Append, Kind};
use varve_proto::refusal::Reason;
use varve_proto::{AuditChunk, AuditEvent, AuditEvents, AuditLog, AuditSegment, AuditSpan, ChangeAudit};

use super::jobs;
use crate::keys;
use crate::records::{Records, Result, refusal, required};
use crate::transaction::Transaction;

/// A segment that reaches either is archived at once.
const SEGMENT_RECORDS: u64 = 250_000;
const SEGMENT_BYTES: u64 = 8 << 20;
/// A gateway repeats an append as soon as the nodes answer again, and each other adds about one a second.
const REMEMBERED_APPENDS: usize = 512;

fn load(txn: &Transaction<'_>) -> io::Result<AuditLog> {
    Ok(txn.get(keys::AUDIT_LOG)?.unwrap_or_default())
}

/// Records the events of the commands that a log entry has applied.
pub fn record(txn: &mut Transaction<'_>, events: Vec<AuditEvent>) -> io::Result<()> {
    let span = Some(AuditSpan::of(&events));
    add(txn, AuditChunk { span, events: AuditEvents { events }.encode_to_vec(), compressed: false })
}

fn add(txn: &mut Transaction<'_>, mut chunk: AuditChunk) -> io::Result<()> {
    let Some(span) = chunk.span.as_mut().filter(|span| span.count > 0) else { return Ok(()) };
    let mut log = load(txn)?;
    let open = log.open.get_or_insert_default();
    span.first = open.end();
    open.extend(span);
    log.open_bytes += chunk.events.len() as u64;
    txn.put(keys::audit_chunks().key(keys::newest_first(span.first)), &chunk);
    let is_full = open.count >= SEGMENT_RECORDS || log.open_bytes >= SEGMENT_BYTES;
    if is_full {
        close(txn, &mut log);
    }
    txn.put(keys::AUDIT_LOG, &log);
    if is_full { jobs::schedule_archiving(txn) } else { Ok(()) }
}

fn close(txn: &mut Transaction<'_>, log: &mut AuditLog) {
    if let Some(span) = log.open.filter(|open| open.count > 0) {
        save(txn, span, String::new());
        (log.open, log.open_bytes) = (Some(AuditSpan { first: span.end(), ..AuditSpan::default() }), 0);
    }
}

fn save(txn: &mut Transaction<'_>, span: AuditSpan, file: String) {
    let segment = AuditSegment { span: Some(span), file };
    txn.put(keys::audit_segments().key(span.first.to_be_bytes()), &segment);
    if !segment.file.is_empty() {
        txn.put(keys::audit_files().key(keys::newest_first(span.first)), &segment);
    }
}

/// The oldest closed segment that is in no file.
pub fn waiting(txn: &Transaction<'_>) -> io::Result<Option<AuditSegment>> {
    txn.get(&keys::audit_segments().key(load(txn)?.archived.to_be_bytes()))
}

pub fn change(txn: &mut Transaction<'_>, command: ChangeAudit) -> Result<AuditSegment> {
    let mut log = load(txn)?;
    match required(command.kind, "change")? {
        Kind::Append(Append { id, chunk }) => {
            let (id, known) = (id.to_be_bytes(), txn.get::<Vec<u8>>(keys::AUDIT_APPENDS)?.unwrap_or_default());
            if !known.chunks(id.len()).any(|known| known == id) {
                let kept = &known[..known.len().min(REMEMBERED_APPENDS * id.len())];
                txn.put(keys::AUDIT_APPENDS, &[&id, kept].concat());
                add(txn, required(chunk, "chunk")?)?;
            }
        }
        Kind::NextSegment(with_open) => {
            if with_open {
                close(txn, &mut log);
                txn.put(keys::AUDIT_LOG, &log);
            }
            return Ok(waiting(txn)?.unwrap_or_default());
        }
        Kind::Archived(AuditSegment { span, file }) => {
            let next = waiting(txn)?.and_then(|next| next.span).filter(|next| Some(*next) == span && !file.is_empty());
            let span = next.ok_or_else(|| refusal(Reason::JobTaken, ""))?;
            save(txn, span, file);
            txn.clear(keys::audit_chunks().numbered(span.first..span.end()))?;
            txn.put(keys::AUDIT_LOG, &AuditLog { archived: span.end(), ..log });
        }
        Kind::ForgetBelow(below) => {
            let (below, segments) = (below.min(log.archived), keys::audit_segments());
            txn.clear(segments.all().start..segments.key(below.to_be_bytes()))?;
            txn.clear(keys::audit_files().numbered(0..below))?;
        }
    }
    Ok(AuditSegment::default())
}
