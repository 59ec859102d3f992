//! URLs of stores, and of the folders and files in them. They are taken as written, with no percent-decoding.

use std::fmt;

use object_store::path::Path;
use varve_model::Invalid;

const KEY_BYTES: usize = 1024;
/// For a folder. It leaves room for an address within a key.
const URL_BYTES: usize = 768;
const SEGMENT_BYTES: usize = 255;
const AZURE_DOMAIN: &str = ".blob.core.windows.net";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Store {
    FileSystem,
    S3 { bucket: String },
    Gcs { bucket: String },
    Azure { account: String, container: String },
}

impl Store {
    /// Splits a URL into its store and the text after it, or gives the broken rule. Credentials are for one
    /// Azure account, which is `account`.
    pub fn split<'a>(url: &'a str, account: Option<&str>) -> Result<(Self, &'a str), String> {
        let azure = |rest| {
            let account = account.ok_or("AZURE_STORAGE_ACCOUNT_NAME must name its storage account")?;
            if account.is_empty() || !account.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                return Err("a storage account's name has only letters and digits".to_owned());
            }
            split_bucket(rest).map(|(container, key)| (Self::Azure { account: account.to_owned(), container }, key))
        };
        match (url.split_once("://"), Self::split_azure(url), account) {
            (Some(("file" | "local", path)), ..) if path.starts_with('/') => Ok((Self::FileSystem, &path[1..])),
            (Some(("s3", rest)), ..) => split_bucket(rest).map(|(bucket, key)| (Self::S3 { bucket }, key)),
            (Some(("gs", rest)), ..) => split_bucket(rest).map(|(bucket, key)| (Self::Gcs { bucket }, key)),
            (Some(("az", rest)), ..) => azure(rest),
            (_, Some((named, _)), Some(ours)) if named != ours => {
                Err(format!("it is in another storage account than {ours}, which Varve is set up for"))
            }
            (_, Some((_, rest)), _) => azure(rest),
            _ => Err(format!(
                "it must be file:///directory, s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or \
                 https://account{AZURE_DOMAIN}/container/prefix"
            )),
        }
    }

    /// The account, and the text after the host, of a URL in lakeFS's spelling of Azure.
    pub fn split_azure(url: &str) -> Option<(&str, &str)> {
        let (host, rest) = url.strip_prefix("https://")?.split_once('/')?;
        Some((host.strip_suffix(AZURE_DOMAIN)?, rest))
    }

    pub fn url(&self, key: &str) -> String {
        match self {
            Self::FileSystem => format!("file:///{key}"),
            Self::S3 { bucket } => format!("s3://{bucket}/{key}"),
            Self::Gcs { bucket } => format!("gs://{bucket}/{key}"),
            Self::Azure { account, container } => format!("https://{account}{AZURE_DOMAIN}/{container}/{key}"),
        }
    }

    /// Regular expressions for how URLs of this kind of store start.
    pub fn url_starts(&self) -> &'static [&'static str] {
        match self {
            Self::FileSystem => &["local://", "file://"],
            Self::S3 { .. } => &["s3://"],
            Self::Gcs { .. } => &["gs://"],
            Self::Azure { .. } => &[r"https://[a-z0-9]+\.blob\.core\.windows\.net/", "az://"],
        }
    }

    /// Where a key is, or the reason why a request for it would not reach exactly that key.
    pub fn file(&self, key: &str) -> Result<Location, String> {
        if key.len() > KEY_BYTES {
            return Err(format!("a key may have at most {KEY_BYTES} bytes"));
        }
        let path = Path::parse(key).ok().filter(|path| path.as_ref() == key);
        let path = path.ok_or("no part of a key may be empty, '.' or '..', or hold a control character")?;
        self.check_separators(key)?;
        Ok(Location { store: self.clone(), path })
    }

    pub fn check_separators(&self, key: &str) -> Result<(), String> {
        match self {
            Self::Azure { .. } if key.contains('\\') => Err("Azure would take its backslash for a slash".into()),
            _ => Ok(()),
        }
    }
}

fn split_bucket(text: &str) -> Result<(String, &str), String> {
    let (bucket, key) = text.split_once('/').unwrap_or((text, ""));
    let is_name = bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    if !is_name || !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Err("that is not a bucket's or a container's name".into());
    }
    Ok((bucket.to_owned(), key))
}

/// Azure's portal hands out URLs with a signature in the query, and some tools put keys before the host. Neither may
/// be shown or stored.
pub fn refuse_secrets(what: &str, url: &str) -> Result<(), Invalid> {
    let (_, rest) = url.split_once("://").unwrap_or_default();
    if rest.split('/').next().is_some_and(|host| host.contains([':', '@'])) && rest.contains('@') {
        return Err(Invalid(format!("invalid {what}: it must have no user or password")));
    }
    // A key may hold a question mark.
    let signs = |pair: &str| pair.starts_with("sig=") || pair.contains("Signature=");
    match url.split_once('?').filter(|(_, query)| query.split('&').any(signs)) {
        Some((shown, _)) => Err(Invalid::value(what, shown, "it must have no query")),
        None => Ok(()),
    }
}

/// A folder or a file, in the file system or in a bucket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub store: Store,
    pub path: Path,
}

impl Location {
    /// Reads a folder's URL.
    pub fn parse(url: &str, azure_account: Option<&str>) -> Result<Self, Invalid> {
        refuse_secrets("location", url)?;
        // An Azure location is stored as its HTTPS URL, however it was given.
        if let Some((shown, _)) = url.split_once('?').filter(|_| url.starts_with("http") || url.starts_with("az:")) {
            return Err(Invalid::value("location", shown, "it must have no query"));
        }
        Store::split(url, azure_account)
            .and_then(|(store, path)| Self { store, path: Path::default() }.below(path))
            .map_err(|rule| Invalid::value("location", url, rule))
    }

    /// A folder below this one. Returns the broken rule if `relative` is anything but plain names.
    pub fn below(&self, relative: &str) -> Result<Self, String> {
        self.store.check_separators(relative)?;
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

    /// What the keys below this folder start with.
    pub fn folder(&self) -> String {
        if self.path.as_ref().is_empty() { String::new() } else { format!("{}/", self.path) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.store.url(self.path.as_ref());
        f.write_str(if self.store == Store::FileSystem { &url } else { url.trim_end_matches('/') })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_url_is_refused_or_is_read_back_as_it_is_shown() {
        let urls = [
            "s3://bucket/a/b/",
            "file:///a/b c",
            "gs://bucket",
            "https://own.blob.core.windows.net/box/a",
            "az://box/a",
        ];
        varve_mutation::text(&urls, |text| {
            let parse = |text: &str| Location::parse(text, Some("own"));
            parse(text).inspect(|location| assert_eq!(parse(&location.to_string()).as_ref(), Ok(location))).is_ok()
        });
    }
}
