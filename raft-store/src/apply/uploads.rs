use varve_proto::{Entry, OpenUpload, RecordPart, Task, Upload};

use super::{access, collection, expiry, jobs};
use crate::keys;
use crate::records::{Records, Result, required};
use crate::transaction::Transaction;

/// A multipart upload that is still open after this long is aborted.
const UPLOAD_LIFETIME_MS: u64 = 7 * 24 * 60 * 60 * 1000;
/// Longer than any SDK goes on retrying a completion.
const COMPLETED_RETENTION_MS: u64 = 60 * 60 * 1000;

pub fn open(txn: &mut Transaction<'_>, OpenUpload { repository, upload }: OpenUpload) -> Result<()> {
    let upload = Upload { created_ms: txn.now_ms, ..required(upload, "upload")? };
    let (record, _) = access::branch(txn, repository, &upload.branch, None)?;
    varve_proto::check_plain_write(&upload.branch, &upload.path)?;
    collection::check_new_file(&record, &upload.address)?;
    txn.put(keys::upload_by_key(repository, &upload), &upload.id);
    txn.put(keys::uploads(repository).key(&upload.id), &upload);
    Ok(jobs::schedule(txn, Task::expire_upload(repository, &upload.id), UPLOAD_LIFETIME_MS)?)
}

pub fn record_part(txn: &mut Transaction<'_>, RecordPart { repository, upload, part }: RecordPart) -> Result<()> {
    let part = required(part, "part")?;
    txn.repository(repository)?;
    txn.upload(repository, &upload)?;
    txn.put(keys::parts(repository, &upload).key(part.number.to_be_bytes()), &part);
    Ok(())
}

/// Returns its address. Also works in a repository that is being deleted, whose uploads are aborted one by one.
pub fn close(txn: &mut Transaction<'_>, repository: u64, upload: &str, completed: Option<Entry>) -> Result<String> {
    let record = txn.upload(repository, upload)?;
    let address = record.address.clone();
    txn.delete(keys::upload_by_key(repository, &record));
    if completed.is_some() {
        let key = keys::completed_uploads(repository).key(upload);
        expiry::forget_after(txn, repository, &key, COMPLETED_RETENTION_MS)?;
        txn.put(key, &Upload { completed, attributes: None, ..record });
    }
    txn.delete(keys::uploads(repository).key(upload));
    txn.clear(keys::parts(repository, upload).all())?;
    jobs::remove(txn, &Task::expire_upload(repository, upload))?;
    Ok(address)
}
