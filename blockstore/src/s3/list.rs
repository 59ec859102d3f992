//! ListObjectsV2, with the keys as they are.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use http::Method;
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::S3;
use crate::Result;
use crate::backend::{Listing, PAGE_KEYS, Page, Stat};
use crate::source::utf8_key;
use crate::transport::{milliseconds, request};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    #[serde(default)]
    contents: Vec<Object>,
    next_continuation_token: Option<String>,
    encoding_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    size: u64,
    last_modified: DateTime<Utc>,
    #[serde(default)]
    e_tag: String,
}

pub async fn page(s3: S3, listing: Listing, token: Option<String>) -> Result<Page> {
    let keys = PAGE_KEYS.to_string();
    // XML cannot carry every key, so they are asked for encoded.
    let mut query =
        vec![("list-type", "2"), ("encoding-type", "url"), ("max-keys", &keys), ("prefix", &listing.prefix)];
    let after = listing.after.as_deref().map(|after| ("start-after", after));
    query.extend(token.as_deref().map(|token| ("continuation-token", token)).or(after));
    let url = s3.url(Method::GET, &Path::default(), &query).await?;
    let answer = s3.transport.send(request(Method::GET, &url, &[], Bytes::new())?).await?;
    let listed: Listed = answer.listed(&s3.bucket)?.xml()?;
    let files = listed.contents.into_iter().map(|Object { key, size, last_modified, e_tag }| {
        let key = match listed.encoding_type.as_deref() {
            Some("url") => utf8_key(percent_decode_str(&key.replace('+', " ")).collect())?,
            _ => key,
        };
        let etag = e_tag.trim_matches('"').to_owned();
        Ok((key, Stat { size, etag, modified_ms: milliseconds(last_modified), ..Stat::default() }))
    });
    Ok(Page { files: files.collect::<Result<_>>()?, next: listed.next_continuation_token })
}
