use prost::Message;
use varve_proto::{ListUploads, ReadUpload, UploadParts, Uploads};

use crate::keys;
use crate::records::{Budget, Records, Result, View, decode, required};

/// An upload that is open, or was completed lately.
pub fn read(view: &View<'_>, query: ReadUpload) -> Result<UploadParts> {
    let repository = view.repository_named(&query.repository)?;
    let completed = view.get(&keys::completed_uploads(repository.id).key(&query.upload))?;
    let upload = completed.map_or_else(|| view.upload(repository.id, &query.upload), Ok)?;
    let parts = keys::parts(repository.id, &upload.id);
    let page = view.page(&parts, parts.key(query.first_part.to_be_bytes())..parts.all().end, query.limit)?;
    let more = page.resume.is_some();
    Ok(UploadParts { repository: Some(repository), upload: Some(upload), parts: page.values(), more })
}

pub fn list(view: &View<'_>, query: ListUploads) -> Result<Uploads> {
    let (index, mut uploads, mut budget) =
        (keys::uploads_by_key(query.repository), Vec::new(), Budget::new(query.limit));
    for record in view.scan(index.range(&required(query.keys, "keys")?)) {
        let (key, id) = record?;
        let upload = view.upload(query.repository, &decode::<String>(&id)?)?;
        if !budget.admit(upload.encoded_len()) {
            return Ok(Uploads { uploads, resume: Some(index.suffix(&key).to_vec()) });
        }
        uploads.push(upload);
    }
    Ok(Uploads { uploads, resume: None })
}
