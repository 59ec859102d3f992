use varve_proto::{AuditChunk, AuditLog, AuditPieces, AuditSegment, ReadAudit};

use crate::keys;
use crate::records::{Records, Result, View};

const CHUNKS: u32 = 2000;
const FILES: u32 = 1000;

pub fn read(view: &View<'_>, ReadAudit { from, below, oldest }: ReadAudit) -> Result<AuditPieces> {
    let archived = view.get::<AuditLog>(keys::AUDIT_LOG)?.unwrap_or_default().archived;
    let (chunks, files, segments) = (keys::audit_chunks(), keys::audit_files(), keys::audit_segments());
    let mut found = AuditPieces::default();
    if oldest {
        let range = segments.all().start..segments.key(archived.to_be_bytes());
        found.files = view.page::<AuditSegment>(&segments, range, FILES)?.values();
        return Ok(found);
    }
    found.chunks = view.page::<AuditChunk>(&chunks, chunks.numbered(from.max(archived)..below), CHUNKS)?.values();
    if found.chunks.is_empty() {
        found.files = view.page::<AuditSegment>(&files, files.numbered(from..below), FILES)?.values();
    }
    Ok(found)
}
