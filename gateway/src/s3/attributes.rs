//! An object's attributes, as S3 writes and reads them.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::HeaderMap;
use s3s::{S3Result, s3_error};
use varve_model::{Attributes, Metadata};

use crate::headers::{STORED_HEADERS, set_header, text};

/// lakeFS shows S3's user metadata to its REST clients under this prefix.
const STORED_PREFIX: &str = "X-Amz-Meta-";
const METADATA_BYTES: usize = 2048;

/// `metadata` is as s3s has decoded it.
pub fn from_request(headers: &HeaderMap, metadata: Option<s3s::dto::Metadata>) -> S3Result<Attributes> {
    let metadata = metadata.unwrap_or_default();
    if metadata.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > METADATA_BYTES {
        return Err(s3_error!(MetadataTooLarge, "user metadata may have at most {METADATA_BYTES} bytes"));
    }
    let stored = STORED_HEADERS.into_iter().filter_map(|name| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let mut value = values.collect::<Vec<_>>().join(",");
        if name == "content-encoding" {
            // That one describes the request, and not the object.
            value = value.split(',').filter(|coding| coding.trim() != "aws-chunked").collect::<Vec<_>>().join(",");
        }
        Some((name.to_owned(), value.trim().to_owned())).filter(|(_, value)| !value.is_empty())
    });
    let metadata = metadata.into_iter().map(|(key, value)| (format!("{STORED_PREFIX}{key}"), value)).collect();
    Ok(Attributes { headers: stored.collect(), ..Attributes::new(text(headers, "content-type"), metadata) })
}

/// Metadata that was written over REST is shown too, where its key can be a header's name.
pub fn add_metadata(headers: &mut HeaderMap, metadata: &Metadata) {
    let mut missing = 0;
    for (key, value) in metadata {
        let name = format!("x-amz-meta-{}", key.strip_prefix(STORED_PREFIX).unwrap_or(key));
        let plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let value = if plain { value } else { &format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(value)) };
        missing += usize::from(!set_header(headers, name, value));
    }
    if missing > 0 {
        headers.insert("x-amz-missing-meta", missing.into());
    }
}
