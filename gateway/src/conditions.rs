//! Conditional requests, as RFC 9110 orders them.

use http::header::{IF_MATCH, IF_NONE_MATCH};
use http::{HeaderMap, HeaderName};
use varve_engine::Precondition;
use varve_model::{Entry, Invalid};

use crate::headers::{parse_date, text, unquoted};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    NotModified,
    Failed,
}

/// Judges a read. A copy's conditions on its source are the same headers with a `prefix`.
pub fn judge_read(headers: &HeaderMap, prefix: &str, entry: &Entry) -> Verdict {
    let header = |name| text(headers, &format!("{prefix}{name}"));
    let lists_it = |list: &str, weak: &str| {
        list.split(',').any(|etag| ["*", &entry.etag].contains(&unquoted(etag.trim().trim_start_matches(weak))))
    };
    // A date that cannot be read is ignored.
    let changed_since = |name| header(name).and_then(parse_date).map(|date| (entry.modified_ms / 1000) as i64 > date);
    let failed = header("if-match").map(|list| !lists_it(list, "")).or_else(|| changed_since("if-unmodified-since"));
    let changed =
        header("if-none-match").map(|list| !lists_it(list, "W/")).or_else(|| changed_since("if-modified-since"));
    match (failed, changed) {
        (Some(true), _) => Verdict::Failed,
        (_, Some(false)) => Verdict::NotModified,
        _ => Verdict::Proceed,
    }
}

pub fn for_write(headers: &HeaderMap) -> Result<Precondition, Invalid> {
    // Some SDKs send an empty header for a condition that is not set.
    let given = |name: HeaderName| text(headers, name.as_str()).filter(|value| !value.is_empty()).map(unquoted);
    match (given(IF_MATCH), given(IF_NONE_MATCH)) {
        (None, None) => Ok(Precondition::None),
        (None, Some("*")) => Ok(Precondition::Absent),
        (None, Some(other)) => Err(Invalid::value("If-None-Match", other, "a write takes only '*'")),
        (Some("*"), None) => Ok(Precondition::Present),
        (Some(list), None) if list.contains(',') => Err(Invalid::value("If-Match", list, "a write takes one ETag")),
        (Some(etag), None) => Ok(Precondition::Etag(etag.to_owned())),
        (Some(_), Some(_)) => Err(Invalid("a write cannot have both If-Match and If-None-Match".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etags_outrank_dates() {
        let entry = Entry { etag: "abc".into(), modified_ms: 1_000_000_000_999, ..Entry::default() };
        let (before, same) = ("Sun, 09 Sep 2001 01:46:39 GMT", "Sun, 09 Sep 2001 01:46:40 GMT");
        let judge = |headers: &[(&'static str, &str)]| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            judge_read(&headers.collect(), "", &entry)
        };
        assert_eq!(judge(&[("if-match", "\"x\", \"abc\""), ("if-unmodified-since", before)]), Verdict::Proceed);
        assert_eq!(judge(&[("if-match", "W/\"abc\"")]), Verdict::Failed);
        assert_eq!(judge(&[("if-unmodified-since", before)]), Verdict::Failed);
        assert_eq!(judge(&[("if-unmodified-since", same)]), Verdict::Proceed);
        assert_eq!(judge(&[("if-none-match", "W/\"abc\""), ("if-modified-since", before)]), Verdict::NotModified);
        assert_eq!(judge(&[("if-none-match", "x"), ("if-modified-since", same)]), Verdict::Proceed);
        assert_eq!(judge(&[("if-modified-since", same)]), Verdict::NotModified);
        assert_eq!(judge(&[("if-modified-since", "yesterday")]), Verdict::Proceed);
    }
}
