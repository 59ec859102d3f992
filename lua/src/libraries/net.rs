//! `net/url` and `net/http`.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};
use mlua::{Error, FromLua, Lua, Result, Table, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::binding::Library;
use crate::host::Host;
use crate::protocol::{Headers, Request};
use crate::value::array;

/// Everything but what never has a meaning in a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_SEGMENT: &AsciiSet = &RESERVED.remove(b'$').remove(b'&').remove(b'+').remove(b'=').remove(b':').remove(b'@');
const IN_PATH: &AsciiSet = &IN_SEGMENT.remove(b'/').remove(b',').remove(b';');

/// As the libraries put text into a URL.
pub fn escape(text: impl AsRef<[u8]>) -> String {
    percent_encode(text.as_ref(), RESERVED).to_string()
}

/// Of the parameters that have a value.
pub fn query(parameters: &[(&str, Option<String>)]) -> String {
    let given = parameters.iter().filter_map(|(name, value)| Some(format!("{name}={}", escape(value.as_ref()?))));
    given.collect::<Vec<_>>().join("&")
}

fn unescape(text: &[u8]) -> Result<BString> {
    let is_escape = |after: &[u8]| after.get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    match text.split_str("%").skip(1).all(is_escape) {
        true => Ok(percent_decode(text).collect()),
        false => Err(Error::runtime(format!("invalid URL escape in {:?}", text.as_bstr()))),
    }
}

pub fn unescape_query(text: &[u8]) -> Result<BString> {
    unescape(&text.replace("+", " "))
}

/// It tidies nothing up, as a browser's parser would: the path may be an object's.
fn parse(lua: &Lua, url: String) -> Result<Table> {
    let (rest, fragment) = url.split_once('#').unwrap_or((&url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (scheme, rest) = rest.split_once(':').filter(|(scheme, _)| !scheme.contains('/')).unwrap_or(("", rest));
    let (authority, path) =
        rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let parts = lua.create_table_from([("scheme", &*scheme.to_ascii_lowercase()), ("host", host), ("query", query)])?;
    parts.set("path", unescape(path.as_bytes())?)?;
    parts.set("fragment", unescape(fragment.as_bytes())?)?;
    Ok(parts)
}

type Parts = (String, String, Option<BString>, Option<String>, Option<BString>);

fn build(_: &Lua, (scheme, host, path, query, fragment): Parts) -> Result<String> {
    let (path, query, fragment) = (path.unwrap_or_default(), query.unwrap_or_default(), fragment.unwrap_or_default());
    let after = |mark: &str, text: &str| if text.is_empty() { String::new() } else { format!("{mark}{text}") };
    let start = if scheme.is_empty() { after("//", &host) } else { format!("{scheme}://{host}") };
    let slash = if host.is_empty() || path.starts_with(b"/") { "" } else { "/" };
    let [path, fragment] = [path, fragment].map(|text| percent_encode(&text, IN_PATH).to_string());
    Ok([start, after(slash, &path), after("?", &query), after("#", &fragment)].concat())
}

pub fn url(library: &Library<'_>) -> Result<()> {
    library.add("parse", parse)?;
    library.add("build_url", build)?;
    library.add("query_unescape", |_, text: BString| unescape_query(&text))?;
    library.add("path_unescape", |_, text: BString| unescape(&text))?;
    library.add("path_escape", |_, text: BString| Ok(percent_encode(&text, IN_SEGMENT).to_string()))
}

/// A header's value is a string, or a list of them.
fn request_headers(lua: &Lua, table: Option<BTreeMap<String, Value>>) -> Result<Headers> {
    let mut headers = Headers::new();
    for (name, value) in table.unwrap_or_default() {
        let values = if value.is_table() { Vec::from_lua(value, lua)? } else { vec![String::from_lua(value, lua)?] };
        headers.extend(values.into_iter().map(|value| (name.clone(), value)));
    }
    Ok(headers)
}

/// By their names as Go writes them, such as `Content-Type`.
fn response_headers(lua: &Lua, headers: Headers) -> Result<Table> {
    let (mut by_name, table) = (BTreeMap::<String, Vec<String>>::new(), lua.create_table()?);
    for (name, value) in headers {
        let word = |word: &str| word.get(..1).map_or(String::new(), |first| first.to_ascii_uppercase() + &word[1..]);
        by_name.entry(name.split_inclusive('-').map(word).collect()).or_default().push(value);
    }
    for (name, values) in by_name {
        if let [only] = &values[..] { table.set(name, only.as_str())? } else { table.set(name, array(lua, values)?)? }
    }
    Ok(table)
}

pub fn http(library: &Library<'_>) -> Result<()> {
    library.add("request", |lua, (first, body): (Value, Option<BString>)| {
        let (url, body, method, headers): (Option<String>, _, Option<String>, _) = match first {
            Value::Table(it) => (it.get("url")?, it.get("body")?, it.get("method")?, it.get("headers")?),
            url => (Option::from_lua(url, lua)?, body, None, None),
        };
        let request = Request {
            is_internal: false,
            method: method.unwrap_or_else(|| if body.is_some() { "POST" } else { "GET" }.to_owned()),
            url: url.ok_or_else(|| Error::runtime("missing request url"))?,
            headers: request_headers(lua, headers)?,
        };
        let response = Host::of(lua)?.request(request, &body.unwrap_or_default())?;
        let reason = http::StatusCode::from_u16(response.status).ok().and_then(|status| status.canonical_reason());
        let status = format!("{} {}", response.status, reason.unwrap_or_default());
        Ok((response.status, BString::from(response.body), response_headers(lua, response.headers)?, status))
    })
}
