//! Reading and writing header values.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::{HeaderMap, HeaderName, HeaderValue};
use varve_model::Invalid;

/// Besides its content type, those that an object can be stored with, and is then served with.
pub const STORED_HEADERS: [&str; 5] =
    ["cache-control", "content-disposition", "content-encoding", "content-language", "expires"];

/// A value that is not UTF-8 reads as text that matches nothing, so a condition in it is not ignored.
pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or("\u{FFFD}"))
}

/// Clients send ETags with and without their quotes.
pub fn unquoted(etag: &str) -> &str {
    etag.trim().trim_matches('"')
}

pub fn parse_date(text: &str) -> Option<i64> {
    chrono::DateTime::parse_from_rfc2822(&text.replace("UTC", "GMT")).ok().map(|time| time.timestamp())
}

/// Leaves out a header that HTTP cannot carry, and says whether it could.
pub fn set_header(headers: &mut HeaderMap, name: impl TryInto<HeaderName>, value: &str) -> bool {
    name.try_into()
        .ok()
        .zip(HeaderValue::from_str(value).ok())
        .map(|(name, value)| headers.insert(name, value))
        .is_some()
}

pub fn content_md5(headers: &HeaderMap) -> Result<Option<[u8; 16]>, Invalid> {
    let decode = |value: &str| {
        let digest = BASE64_STANDARD.decode(value).ok().and_then(|digest| digest.try_into().ok());
        digest.ok_or_else(|| Invalid::value("Content-MD5", value, "it must be 16 bytes in base64"))
    };
    text(headers, "content-md5").map(decode).transpose()
}
