//! Showing what is in an object. Only its start is read or, of a Parquet file, the ranges that hold its first rows.

mod delimited;
mod grid;
mod json;
mod lines;
pub mod markdown;
#[cfg(test)]
mod mutations;
mod parquet;
pub mod parquet_reader;
mod parquet_values;
mod text;

use std::ops::Range;

use axum::body::Body;
use bytes::Bytes;
use http::header::{IF_MATCH, RANGE};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use self::text::Text;
use crate::api::{self, text as text_of};
use crate::browsing::Browsing;
use crate::failure::{Failure, Result};

const START_BYTES: u64 = 512 << 10;
const IMAGE_BYTES: u64 = 32 << 20;
const PARQUET_MARK: &[u8] = b"PAR1";
const IMAGE_TYPES: [(&str, &str); 9] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("avif", "image/avif"),
    ("bmp", "image/bmp"),
    ("ico", "image/x-icon"),
    ("svg", "image/svg+xml"),
];

fn extension(path: &str) -> String {
    path.rsplit('/').next().and_then(|name| name.rsplit_once('.')).map_or("", |(_, it)| it).to_ascii_lowercase()
}

/// By its name, since many clients store every object as plain bytes.
pub fn image_type(path: &str) -> Option<&'static str> {
    IMAGE_TYPES.into_iter().find(|(name, _)| *name == extension(path)).map(|(_, found)| found)
}

/// One version of an object, as the API has described it.
#[derive(Clone, Copy)]
struct Stored<'a> {
    browsing: &'a Browsing,
    reference: &'a str,
    object: &'a Value,
}

impl Stored<'_> {
    fn size(&self) -> u64 {
        self.object["size_bytes"].as_u64().unwrap_or(0)
    }

    fn path(&self) -> &str {
        text_of(&self.object["path"])
    }

    fn is_called_an_image(&self) -> bool {
        let is_stated = IMAGE_TYPES.iter().any(|(_, known)| self.object["content_type"] == *known);
        is_stated || image_type(self.path()).is_some()
    }

    fn is_image(&self) -> bool {
        self.is_called_an_image() && (1..=IMAGE_BYTES).contains(&self.size())
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let (client, route) = (&self.browsing.client, self.browsing.route(&["refs", self.reference, "objects"]));
        let request = client.request(Method::GET, &route, &[("path", self.path())])?;
        let request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        let response = client.send(request.header(IF_MATCH, text_of(&self.object["checksum"])), Body::empty()).await?;
        Ok(api::read(response, (range.end - range.start) as usize).await?.0)
    }

    async fn start(&self) -> Result<Bytes> {
        self.read(0..self.size().min(START_BYTES)).await
    }
}

async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}

/// An object whose bytes cannot be read still has a page, which says why.
pub async fn of(browsing: &Browsing, reference: &str, object: &Value) -> Result<Value> {
    match show(Stored { browsing, reference, object }).await {
        Err(failure) if !failure.needs_login() => Ok(json!({ "kind": "none", "why": failure.message })),
        other => other,
    }
}

async fn show(stored: Stored<'_>) -> Result<Value> {
    let Stored { browsing, reference, object } = stored;
    let as_source = browsing.query.has("source");
    if stored.size() == 0 {
        return Ok(json!({ "kind": "none", "why": "it is empty" }));
    }
    if stored.is_called_an_image() && !as_source {
        let why = format!("it is larger than {}", varve_model::format_size(IMAGE_BYTES));
        return Ok(if stored.is_image() { json!({ "kind": "image" }) } else { json!({ "kind": "none", "why": why }) });
    }
    let is_named_parquet = extension(stored.path()) == "parquet";
    let start = if is_named_parquet { Bytes::from_static(PARQUET_MARK) } else { stored.start().await? };
    // Hive's files have no extension.
    if start.starts_with(PARQUET_MARK) && (is_named_parquet || start.contains(&0)) {
        return parquet::preview(stored).await;
    }
    let is_whole = start.len() as u64 == stored.size();
    let [repository, reference, path, content_type, delimiter] = [
        &browsing.repository,
        reference,
        stored.path(),
        text_of(&object["content_type"]),
        browsing.query.get("delimiter"),
    ]
    .map(String::from);
    off_the_runtime(move || {
        let Some(text) = Text::decode(&start, is_whole) else {
            return json!({ "kind": "none", "why": "it is not text" });
        };
        let (extension, stated) =
            (extension(path.strip_suffix(".gz").unwrap_or(&path)), content_type.split(';').next());
        let form = match (extension.as_str(), stated.unwrap_or_default().trim()) {
            ("tsv" | "tab", _) | (_, "text/tab-separated-values") => "tsv",
            ("csv" | "psv", _) | (_, "text/csv") => "csv",
            ("json" | "jsonl" | "ndjson" | "geojson", _) | (_, "application/json") => "json",
            ("md" | "markdown", _) | (_, "text/markdown") => "markdown",
            _ => "text",
        };
        let rendered = match form {
            _ if as_source => None,
            "csv" | "tsv" => {
                delimited::preview(&text, delimited::named(&delimiter), if form == "tsv" { b'\t' } else { b',' })
            }
            "json" => json::preview(&text),
            "markdown" => {
                let links = markdown::Links { repository: &repository, reference: &reference, path: &path };
                let html = markdown::sanitized(&text.content, &links);
                html.map(|html| json!({ "kind": "markdown", "html": html, "is_cut": !text.is_whole }))
            }
            _ => None,
        };
        let mut preview = rendered.unwrap_or_else(|| text.preview());
        preview["has_source"] = (form != "text").into();
        preview["encoding"] = text.encoding.into();
        preview
    })
    .await
}

/// Between two versions of a path, of which one may be `null`.
pub async fn difference(browsing: &Browsing, path: &str, sides: [(&str, &Value); 2]) -> Result<Value> {
    let [before, after] = sides.map(|(reference, object)| Stored { browsing, reference, object });
    if before.object["checksum"] == after.object["checksum"] {
        return Ok(json!({ "kind": "none", "why": "its bytes are the same" }));
    }
    if [before, after].iter().all(|side| side.object.is_null() || side.is_image()) {
        return Ok(json!({ "kind": "image" }));
    }
    if extension(path) == "parquet" {
        return Ok(json!({ "kind": "none", "why": "it is not text" }));
    }
    if before.size().max(after.size()) > START_BYTES {
        return Ok(
            json!({ "kind": "none", "why": format!("it is larger than {}", varve_model::format_size(START_BYTES)) }),
        );
    }
    let (old, new) = futures::try_join!(before.start(), after.start())?;
    off_the_runtime(move || match (Text::decode(&old, true), Text::decode(&new, true)) {
        (Some(old), Some(new)) if old.is_whole && new.is_whole => lines::difference(&old.content, &new.content),
        (Some(_), Some(_)) => json!({ "kind": "none", "why": "it is too large once it is unpacked" }),
        _ => json!({ "kind": "none", "why": "it is not text" }),
    })
    .await
}
