//! ListMultipartUploads.

use s3s::S3Result;
use s3s::dto::{CommonPrefix, ListMultipartUploadsInput, ListMultipartUploadsOutput, MultipartUpload, StorageClass};
use varve_engine::{Engine, Listed, PageQuery};

use super::error::from_engine;
use super::list::{Encoding, page_size};
use super::{checksum, repository, timestamp};

pub async fn list(engine: &Engine, input: ListMultipartUploadsInput) -> S3Result<ListMultipartUploadsOutput> {
    let encoding = Encoding::new(input.encoding_type.as_ref())?;
    let [prefix, after, delimiter, after_id] =
        [input.prefix, input.key_marker, input.delimiter, input.upload_id_marker].map(Option::unwrap_or_default);
    let query = PageQuery { prefix, after, delimiter, limit: page_size(input.max_uploads)? };
    let page =
        engine.open_uploads(&repository(&input.bucket)?, &query, Some(&*after_id).filter(|id| !id.is_empty())).await;
    let page = page.map_err(from_engine)?;
    let last = page.items.last().filter(|_| page.more);
    let next_key_marker = encoding.optional(last.map(Listed::key));
    let next_upload_id_marker = if let Some(Listed::Key(_, upload)) = last { Some(upload.id.clone()) } else { None };
    let (mut uploads, mut prefixes) = (Vec::new(), Vec::new());
    for listed in page.items {
        match listed {
            Listed::CommonPrefix(prefix) => prefixes.push(CommonPrefix { prefix: Some(encoding.apply(&prefix)) }),
            Listed::Key(key, upload) => {
                let (checksum_algorithm, checksum_type) =
                    checksum::of_upload(&upload.checksum_algorithm, upload.checksum_of_whole);
                uploads.push(MultipartUpload {
                    key: Some(encoding.apply(&key)),
                    upload_id: Some(upload.id),
                    initiated: Some(timestamp(upload.created_ms)),
                    checksum_algorithm,
                    checksum_type,
                    storage_class: Some(StorageClass::from_static(StorageClass::STANDARD)),
                    ..Default::default()
                });
            }
        }
    }
    Ok(ListMultipartUploadsOutput {
        bucket: Some(input.bucket),
        prefix: Some(encoding.apply(&query.prefix)),
        key_marker: Some(encoding.apply(&query.after)),
        upload_id_marker: Some(after_id),
        delimiter: encoding.optional(Some(&query.delimiter)),
        max_uploads: Some(query.limit as i32),
        is_truncated: Some(next_key_marker.is_some()),
        next_key_marker,
        next_upload_id_marker,
        uploads: Some(uploads),
        common_prefixes: Some(prefixes),
        encoding_type: input.encoding_type,
        ..Default::default()
    })
}
