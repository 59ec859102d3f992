//! Listing and deleting a namespace's own files, any number of them.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use object_store::path::Path;

use crate::backend::{Listing, Stat};
use crate::observed::observed;
use crate::{Namespace, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredFile {
    pub address: String,
    pub size: u64,
    /// By the store's clock.
    pub modified_ms: u64,
}

impl Namespace {
    /// Every file in a folder, however deep, in no certain order. Those that are still being written may be among
    /// them. No symbolic link inside the namespace is followed.
    pub fn files(&self, folder: &str) -> BoxStream<'static, Result<StoredFile>> {
        let prefix = match self.path(folder) {
            Ok(path) if path.as_ref().is_empty() => String::new(),
            Ok(path) => format!("{path}/"),
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let (start, fence) = (self.location.folder().len(), self.location.path.clone());
        let files = self.backend.list_own(Listing { prefix: prefix.clone(), after: None, fence });
        // No address leads to any other key.
        let is_own =
            move |key: &str| key.starts_with(&prefix) && Path::parse(key).is_ok_and(|path| path.as_ref() == key);
        let inside = files.try_filter(move |(key, _)| future::ready(is_own(key)));
        let own = move |(key, stat): (String, Stat)| StoredFile {
            address: key[start..].to_owned(),
            size: stat.size,
            modified_ms: stat.modified_ms,
        };
        inside.map_ok(own).boxed()
    }

    /// One that is gone already is no error.
    pub async fn delete_all<'a>(&self, addresses: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let keys = addresses.into_iter().map(|address| Ok(self.path(address)?.to_string()));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        observed("delete", "", self.writing().delete_all(keys)).await
    }

    /// For a folder that nothing will write to again. With `""`, that is the whole namespace.
    pub async fn remove_empty_folders(&self, folder: &str) {
        if let Ok(path) = self.path(folder) {
            self.backend.remove_empty_folders(&path).await;
        }
    }
}
