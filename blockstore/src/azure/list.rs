//! List Blobs, without the blobs that stand for folders.

use std::collections::HashMap;

use bytes::Bytes;
use http::Method;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::Azure;
use crate::Result;
use crate::backend::{Listing, PAGE_KEYS, Page, Stat};
use crate::source::utf8_key;
use crate::transport::{http_date, md5_etag, request, with_query};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(default, rename = "Blob")]
    all: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: Name,
    properties: Properties,
    #[serde(default)]
    metadata: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Name {
    #[serde(rename = "$text")]
    text: String,
    /// Set if XML cannot carry the name as it is.
    #[serde(default, rename = "@Encoded")]
    is_encoded: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "Last-Modified")]
    modified: String,
    #[serde(rename = "Etag")]
    etag: String,
    #[serde(rename = "Content-MD5")]
    md5: String,
    #[serde(rename = "Content-Type")]
    content_type: String,
    /// Only an account with a hierarchical namespace gives this.
    #[serde(rename = "ResourceType")]
    kind: Option<String>,
}

fn files(listed: Listed, after: Option<&str>) -> Result<Page> {
    let mut files = Vec::new();
    for Blob { name, properties, metadata } in listed.blobs.all {
        let key = if name.is_encoded { utf8_key(percent_decode_str(&name.text).collect())? } else { name.text };
        let is_marked = |(name, value): (&String, &String)| {
            name.eq_ignore_ascii_case("hdi_isfolder") && value.eq_ignore_ascii_case("true")
        };
        let is_folder =
            properties.kind.as_deref() == Some("directory") || (properties.size == 0 && metadata.iter().any(is_marked));
        // Azure starts at `after` itself, and Azurite at the very beginning. A hierarchical account has an order of
        // its own, and others may sort by UTF-16, so a key is dropped only if it comes earlier either way.
        let is_earlier = |after: &str| *key < *after && key.encode_utf16().lt(after.encode_utf16());
        let is_past = after.is_some_and(|after| key == after || (properties.kind.is_none() && is_earlier(after)));
        if !is_folder && !is_past {
            let stat = Stat {
                size: properties.size,
                etag: md5_etag(&properties.md5).unwrap_or_else(|| properties.etag.replace('"', "")),
                modified_ms: http_date(&properties.modified),
                content_type: Some(properties.content_type).filter(|name| !name.is_empty()),
                class: None,
            };
            files.push((key, stat));
        }
    }
    Ok(Page { files, next: listed.next_marker })
}

pub async fn page(azure: Azure, listing: Listing, marker: Option<String>) -> Result<Page> {
    let keys = PAGE_KEYS.to_string();
    let mut query = vec![("restype", "container"), ("comp", "list"), ("include", "metadata"), ("maxresults", &keys)];
    query.extend((!listing.prefix.is_empty()).then_some(("prefix", &*listing.prefix)));
    let start = listing.after.as_deref().map(|after| ("startFrom", after));
    query.extend(marker.as_deref().map(|marker| ("marker", marker)).or(start));
    let url = with_query(azure.container_url.clone(), &query);
    let answer = azure.send(request(Method::GET, url, &[], Bytes::new())?).await?;
    files(answer.listed(&azure.container)?.xml()?, listing.after.as_deref())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Azurite has neither a hierarchical namespace nor encoded names.
    #[test]
    fn a_hierarchical_account_keeps_its_own_order() {
        let blob = |name: &str, kind: &str| {
            let properties = format!("<Etag>0x1</Etag><Content-MD5/><ResourceType>{kind}</ResourceType>");
            format!("<Blob>{name}<Properties>{properties}</Properties><Metadata/><OrMetadata/></Blob>")
        };
        let blobs = [
            blob("<Name>a/x</Name>", "file"),
            blob("<Name>a/y</Name>", "directory"),
            blob("<Name>a-b</Name>", "file"),
            blob(r#"<Name Encoded="true">b%EF%BF%BF</Name>"#, "file"),
        ];
        let document =
            format!("\u{feff}<EnumerationResults><Blobs>{}</Blobs><NextMarker/></EnumerationResults>", blobs.concat());
        let page = files(quick_xml::de::from_reader(document.as_bytes()).unwrap(), Some("a/x")).unwrap();
        let found: Vec<_> = page.files.iter().map(|(key, stat)| (key.as_str(), stat.etag.as_str())).collect();
        assert_eq!(found, [("a-b", "0x1"), ("b\u{ffff}", "0x1")]);
    }
}
