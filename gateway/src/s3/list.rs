//! ListObjects and ListObjectsV2.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use s3s::dto::{
    CommonPrefix, ETag, EncodingType, ListObjectsInput, ListObjectsOutput, ListObjectsV2Input, ListObjectsV2Output,
    Object, ObjectStorageClass,
};
use s3s::{S3Result, s3_error};
use varve_engine::{Engine, Listed, PageQuery};

use super::error::from_engine;
use super::{repository, timestamp};

const PAGE_KEYS: usize = 1000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'/');

pub fn page_size(asked: Option<i32>) -> S3Result<usize> {
    let asked = asked.map_or(Ok(PAGE_KEYS), usize::try_from);
    asked.map(|asked| asked.min(PAGE_KEYS)).map_err(|_| s3_error!(InvalidArgument, "a page's size cannot be negative"))
}

#[derive(Clone, Copy)]
pub struct Encoding {
    url: bool,
}

impl Encoding {
    pub fn new(asked: Option<&EncodingType>) -> S3Result<Self> {
        match asked.map(EncodingType::as_str) {
            None => Ok(Self { url: false }),
            Some(EncodingType::URL) => Ok(Self { url: true }),
            Some(other) => Err(s3_error!(InvalidArgument, "the encoding type {other:?} is not url")),
        }
    }

    pub fn apply(self, text: &str) -> String {
        if self.url { utf8_percent_encode(text, ESCAPED).to_string() } else { text.to_owned() }
    }

    pub fn optional(self, text: Option<&str>) -> Option<String> {
        text.filter(|text| !text.is_empty()).map(|text| self.apply(text))
    }
}

struct Listing {
    objects: Vec<Object>,
    prefixes: Vec<CommonPrefix>,
    /// The last key or prefix, if there are more.
    next: Option<String>,
}

async fn list(engine: &Engine, bucket: &str, query: &PageQuery, encoding: Encoding) -> S3Result<Listing> {
    let page = engine.list_keys(&repository(bucket)?, query).await.map_err(from_engine)?;
    let next = page.items.last().filter(|_| page.more).map(|last| last.key().to_owned());
    let mut listing = Listing { objects: Vec::new(), prefixes: Vec::new(), next };
    for listed in page.items {
        match listed {
            Listed::CommonPrefix(prefix) => {
                listing.prefixes.push(CommonPrefix { prefix: Some(encoding.apply(&prefix)) })
            }
            Listed::Key(key, entry) => listing.objects.push(Object {
                key: Some(encoding.apply(&key)),
                e_tag: Some(ETag::Strong(entry.etag)),
                size: Some(entry.size as i64),
                last_modified: Some(timestamp(entry.modified_ms)),
                storage_class: Some(ObjectStorageClass::from_static(ObjectStorageClass::STANDARD)),
                ..Default::default()
            }),
        }
    }
    Ok(listing)
}

pub async fn v1(engine: &Engine, input: ListObjectsInput) -> S3Result<ListObjectsOutput> {
    let encoding = Encoding::new(input.encoding_type.as_ref())?;
    let [prefix, after, delimiter] = [input.prefix, input.marker, input.delimiter].map(Option::unwrap_or_default);
    let query = PageQuery { prefix, after, delimiter, limit: page_size(input.max_keys)? };
    let listing = list(engine, &input.bucket, &query, encoding).await?;
    Ok(ListObjectsOutput {
        name: Some(input.bucket),
        prefix: Some(encoding.apply(&query.prefix)),
        marker: Some(encoding.apply(&query.after)),
        delimiter: encoding.optional(Some(&query.delimiter)),
        max_keys: Some(query.limit as i32),
        is_truncated: Some(listing.next.is_some()),
        next_marker: encoding.optional(listing.next.as_deref()),
        contents: Some(listing.objects),
        common_prefixes: Some(listing.prefixes),
        encoding_type: input.encoding_type,
        ..Default::default()
    })
}

pub async fn v2(engine: &Engine, input: ListObjectsV2Input) -> S3Result<ListObjectsV2Output> {
    let encoding = Encoding::new(input.encoding_type.as_ref())?;
    let after = match input.continuation_token.as_deref().filter(|token| !token.is_empty()) {
        Some(token) => BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|key| String::from_utf8(key).ok()),
        None => Some(input.start_after.clone().unwrap_or_default()),
    };
    let after = after.ok_or_else(|| s3_error!(InvalidArgument, "the continuation token is not one that Varve gave"))?;
    let [prefix, delimiter] = [input.prefix, input.delimiter].map(Option::unwrap_or_default);
    let query = PageQuery { prefix, after, delimiter, limit: page_size(input.max_keys)? };
    let listing = list(engine, &input.bucket, &query, encoding).await?;
    Ok(ListObjectsV2Output {
        name: Some(input.bucket),
        prefix: Some(encoding.apply(&query.prefix)),
        start_after: encoding.optional(input.start_after.as_deref()),
        delimiter: encoding.optional(Some(&query.delimiter)),
        max_keys: Some(query.limit as i32),
        key_count: Some((listing.objects.len() + listing.prefixes.len()) as i32),
        is_truncated: Some(listing.next.is_some()),
        continuation_token: input.continuation_token,
        next_continuation_token: listing.next.map(|key| BASE64_URL_SAFE_NO_PAD.encode(key)),
        contents: Some(listing.objects),
        common_prefixes: Some(listing.prefixes),
        encoding_type: input.encoding_type,
        ..Default::default()
    })
}
