//! Files that others wrote, to be imported where they lie.

use std::fmt::{self, Display};
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use object_store::path::Path;
use varve_model::Invalid;

use crate::backend::{Listing, Stat};
use crate::location::Store;
use crate::namespace::RESERVED;
use crate::observed::observed;
use crate::places::{Places, is_reserved};
use crate::{Error, Result};

/// A prefix of keys, or one object's key.
#[derive(Clone)]
pub struct Source {
    places: Arc<Places>,
    store: Store,
    /// As it was written.
    key: String,
    /// The same, but always a whole folder in the file system.
    prefix: String,
    /// The allowed location that holds it.
    fence: Path,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    /// What follows the last `/` of the source.
    pub key: String,
    pub address: String,
    pub size: u64,
    /// Without quotes. It is the MD5 in hex where the store knows that, and in a directory.
    pub etag: String,
    pub modified_ms: u64,
    pub content_type: Option<String>,
}

/// Names the whole key, however long, so that it can be found and renamed.
pub(crate) fn unusable(key: &str, rule: impl Display) -> Error {
    Invalid(format!("cannot import {key:?}: {rule}")).into()
}

pub(crate) fn utf8_key(key: Vec<u8>) -> Result<String> {
    String::from_utf8(key).map_err(|error| unusable(&String::from_utf8_lossy(error.as_bytes()), "it is not UTF-8"))
}

/// Where the last segment of `key` starts.
fn name_start(key: &str) -> usize {
    key.rfind('/').map_or(0, |slash| slash + 1)
}

impl Source {
    /// Returns the broken rule if the URL may not be imported.
    pub(crate) fn new(places: Arc<Places>, url: &str) -> std::result::Result<Self, String> {
        let root = &places.root;
        let (store, key) = match places.local_name(url) {
            Some(name) => (Store::FileSystem, root.folder() + name),
            None => Store::split(url, places.azure_account.as_deref()).map(|(store, key)| (store, key.to_owned()))?,
        };
        let location = store.file(key.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(&key))?;
        let prefix = if store == Store::FileSystem { location.folder() } else { key.clone() };
        if store == root.store {
            let reserved = format!("{}{RESERVED}/", root.folder());
            if root.folder().starts_with(&prefix) {
                return Err("it must not hold the whole blockstore".into());
            }
            if reserved.starts_with(&prefix) || prefix.starts_with(&reserved) {
                return Err(format!("it must not touch the blockstore's {RESERVED}, which is Varve's own"));
            }
        }
        let fence = places.fence(&location)?.path.clone();
        Ok(Self { places, store, key, prefix, fence })
    }

    /// The one spelling of the prefix's URL, or of the object's.
    pub fn url(&self, is_prefix: bool) -> String {
        self.store.url(if is_prefix { &self.prefix } else { &self.key })
    }

    /// The prefix, in the form in which namespaces are stored.
    pub fn stored(&self) -> String {
        self.places.address(&self.store, &self.prefix).trim_start_matches('/').to_owned()
    }

    /// The foreign address of the one object that this names.
    pub fn address(&self) -> String {
        self.places.address(&self.store, &self.key)
    }

    /// The same, if a file at that address could be read.
    pub fn readable_address(&self) -> Result<String> {
        let address = self.address();
        self.places.foreign(&address).map_err(|rule| unusable(&self.key, rule))?;
        Ok(address)
    }

    pub async fn object(&self) -> Result<Found> {
        if self.key.is_empty() || self.key.ends_with('/') {
            return Err(Error::NotFound(self.store.url(&self.key)));
        }
        let (backend, file) = self.places.foreign(&self.address()).map_err(|rule| unusable(&self.key, rule))?;
        self.found(&self.key, name_start(&self.key), observed("stat", &self.key, backend.describe(&file)).await?)
    }

    /// The objects under the prefix, from the one that follows the [`Found::key`] `after`.
    pub fn list(&self, after: Option<String>) -> BoxStream<'static, Result<Found>> {
        let start = name_start(&self.prefix);
        // The prefix `data` also matches `database`, which the allowed location `data` does not hold.
        let is_fence = !self.prefix.is_empty() && self.prefix == self.fence.as_ref();
        let listing = Listing {
            prefix: if is_fence { format!("{}/", self.prefix) } else { self.prefix.clone() },
            after: after.map(|after| format!("{}{after}", &self.prefix[..start])),
            fence: self.fence.clone(),
        };
        let (source, prefix) = (self.clone(), listing.prefix.clone());
        let files = self.places.backends[&self.store].list(listing);
        let fence = self.fence.as_ref().len();
        let is_wanted = move |key: &str| key.starts_with(&prefix) && !key.ends_with('/') && !is_reserved(&key[fence..]);
        files
            .try_filter(move |(key, _)| future::ready(is_wanted(key)))
            .and_then(move |(key, stat)| future::ready(source.found(&key, start, stat)))
            .boxed()
    }

    fn found(&self, key: &str, start: usize, stat: Stat) -> Result<Found> {
        self.store.file(key).map_err(|rule| unusable(key, rule))?;
        let Stat { size, etag, modified_ms, content_type, .. } = stat;
        let address = self.places.address(&self.store, key);
        Ok(Found { key: key[start..].to_owned(), address, size, etag, modified_ms, content_type })
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.store.url(&self.key)).finish()
    }
}
