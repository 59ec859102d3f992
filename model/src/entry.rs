use std::collections::BTreeMap;

use crate::Invalid;
use crate::limits::{HEADER_BYTES, OBJECT_METADATA_BYTES};

const DEFAULT_CONTENT_TYPE: &str = "application/octet-stream";

pub type Metadata = BTreeMap<String, String>;

/// What a path holds: the address of an object's bytes, and what is known about them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the repository's namespace, unless it is foreign.
    pub address: String,
    pub size: u64,
    /// Without quotes.
    pub etag: String,
    pub modified_ms: u64,
    pub attributes: Attributes,
    /// How a multipart upload was cut, without which its ETag could not be checked. Empty for any other.
    pub parts: Vec<PartRun>,
    pub checksum: Option<Checksum>,
    /// Varve never saw the bytes, so the ETag is only what a client or another store said.
    pub unseen: bool,
}

/// An S3 checksum that was verified when the object was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checksum {
    pub algorithm: String,
    /// In base64. It ends with `-N` if it is the checksum of N parts' checksums.
    pub value: String,
}

/// Consecutive parts of one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PartRun {
    pub size: u64,
    pub count: u64,
}

impl PartRun {
    pub fn of(sizes: &[u64]) -> Vec<Self> {
        sizes.chunk_by(u64::eq).map(|run| Self { size: run[0], count: run.len() as u64 }).collect()
    }

    /// The size of each part.
    pub fn sizes(runs: &[Self]) -> Vec<u64> {
        runs.iter().flat_map(|run| (0..run.count).map(|_| run.size)).collect()
    }
}

/// What the writer of an object says about it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Attributes {
    pub content_type: String,
    /// Other headers that are served with the object, such as `content-encoding`, by lower-case name.
    pub headers: Metadata,
    pub metadata: Metadata,
}

impl Entry {
    /// Whether an address is an imported file's: a URL, or `/` and the path from the blockstore's root.
    pub fn is_foreign(address: &str) -> bool {
        address.starts_with('/') || address.contains("://")
    }

    /// Whether two paths hold the same thing. Where, when and how the bytes were stored does not count, unless they
    /// are not Varve's to keep: a write over an imported file must outlive that file.
    pub fn same(a: Option<&Self>, b: Option<&Self>) -> bool {
        let is_moved = |(a, b): (&Self, &Self)| {
            a.address != b.address && (Self::is_foreign(&a.address) || Self::is_foreign(&b.address))
        };
        Self::alike(a, b) && !a.zip(b).is_some_and(is_moved)
    }

    /// Whether they would be the same, wherever their bytes are.
    pub fn alike(a: Option<&Self>, b: Option<&Self>) -> bool {
        a.map(|a| (a.size, &a.etag, &a.attributes)) == b.map(|b| (b.size, &b.etag, &b.attributes))
    }
}

impl Attributes {
    /// An empty content type is one that was not given.
    pub fn new(content_type: Option<&str>, metadata: Metadata) -> Self {
        let content_type = content_type.filter(|given| !given.is_empty()).unwrap_or(DEFAULT_CONTENT_TYPE).to_owned();
        Self { content_type, headers: Metadata::new(), metadata }
    }

    pub fn check(&self) -> Result<(), Invalid> {
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value));
        for (name, value) in headers.chain([("content-type", &self.content_type)]) {
            if value.len() > HEADER_BYTES || value.chars().any(|c| c.is_control() && c != '\t') {
                let rule = format!("it may have at most {HEADER_BYTES} bytes, and no control characters");
                return Err(Invalid::value(name, value, rule));
            }
        }
        match text_bytes(&self.metadata) {
            ..=OBJECT_METADATA_BYTES => Ok(()),
            bytes => Err(Invalid(format!("user metadata has {bytes} bytes; the limit is {OBJECT_METADATA_BYTES}"))),
        }
    }
}

pub fn text_bytes(metadata: &Metadata) -> usize {
    metadata.iter().map(|(key, value)| key.len() + value.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identity_leaves_out_address_and_time() {
        let entry = Entry { address: "a".into(), size: 1, etag: "e".into(), ..Entry::default() };
        let same_after = |change: fn(&mut Entry)| {
            let mut other = entry.clone();
            change(&mut other);
            Entry::same(Some(&entry), Some(&other))
        };
        assert!(same_after(|e| e.address.push('b')));
        assert!(!same_after(|e| e.address.insert(0, '/')));
        assert!(same_after(|e| e.modified_ms += 1));
        assert!(!same_after(|e| e.size += 1));
        assert!(!same_after(|e| e.etag.push('f')));
        assert!(!same_after(|e| e.attributes.content_type.push('t')));
        assert!(!same_after(|e| e.attributes.metadata.extend([("k".into(), "v".into())])));
        assert!(!Entry::same(Some(&entry), None) && Entry::same(None, None));
    }

    #[test]
    fn a_header_cannot_hold_a_line_break() {
        let attributes = Attributes { content_type: "text/plain\r\nx: y".into(), ..Attributes::default() };
        assert!(attributes.check().is_err());
    }
}
