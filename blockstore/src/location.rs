use std::fmt;
use std::str::FromStr;

use object_store::path::Path;
use varve_model::Invalid;

/// Leaves room for an address within S3's 1,024 bytes of a key.
const URL_BYTES: usize = 768;
const SEGMENT_BYTES: usize = 255;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Store {
    FileSystem,
    S3 { bucket: String },
}

/// A directory of the file system, or a prefix in a bucket. It is taken as written, with no percent-decoding.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub store: Store,
    pub path: Path,
}

impl FromStr for Location {
    type Err = Invalid;

    fn from_str(url: &str) -> Result<Self, Invalid> {
        let (store, path) = match url.split_once("://") {
            Some(("file" | "local", path)) if path.starts_with('/') => (Store::FileSystem, &path[1..]),
            Some(("s3", rest)) => {
                let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
                if bucket.is_empty()
                    || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
                {
                    return Err(Invalid::value("location", url, "that is not a bucket's name"));
                }
                (Store::S3 { bucket: bucket.to_owned() }, path)
            }
            _ => return Err(Invalid::value("location", url, "it must be file:///directory or s3://bucket/prefix")),
        };
        Self { store, path: Path::default() }.below(path).map_err(|rule| Invalid::value("location", url, rule))
    }
}

impl Location {
    /// Returns the broken rule if `relative` is anything but plain names.
    pub fn below(&self, relative: &str) -> Result<Self, String> {
        let plain = !relative.starts_with('/') && relative.split('/').all(|segment| segment.len() <= SEGMENT_BYTES);
        let relative = Path::parse(relative).ok().filter(|_| plain).ok_or_else(|| {
            format!("each part must be 1 to {SEGMENT_BYTES} bytes, with no control character, and not '.' or '..'")
        })?;
        let location = Self { store: self.store.clone(), path: self.path.parts().chain(relative.parts()).collect() };
        if location.to_string().len() > URL_BYTES {
            return Err(format!("it may have at most {URL_BYTES} bytes"));
        }
        Ok(location)
    }

    /// The path from `self` down to `inner`, if it lies there. It is empty if they are the same.
    pub fn path_to(&self, inner: &Self) -> Option<Path> {
        inner.path.prefix_match(&self.path).filter(|_| self.store == inner.store).map(Iterator::collect)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.store {
            Store::FileSystem => write!(f, "file:///{}", self.path),
            Store::S3 { bucket } if self.path.as_ref().is_empty() => write!(f, "s3://{bucket}"),
            Store::S3 { bucket } => write!(f, "s3://{bucket}/{}", self.path),
        }
    }
}
