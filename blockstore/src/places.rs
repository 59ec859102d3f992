//! Where the settings let Varve go: the blockstore and the allowed locations.

use std::collections::HashMap;
use std::sync::Arc;

use crate::backend::{Backend, File};
use crate::location::{Location, Store};
use crate::namespace::RESERVED;

/// Any folder may be, or become, a namespace.
pub fn is_reserved(path: &str) -> bool {
    path.split('/').any(|part| part == RESERVED)
}

/// Its checks give the rule that is broken, for the caller to say of what.
pub struct Places {
    pub root: Location,
    pub allowed: Vec<Location>,
    /// One for the store of each of those.
    pub backends: HashMap<Store, Arc<dyn Backend>>,
    pub azure_account: Option<String>,
}

impl Places {
    pub fn all(&self) -> impl Iterator<Item = &Location> {
        [&self.root].into_iter().chain(&self.allowed)
    }

    pub fn url_prefix(&self) -> String {
        match self.root.store {
            Store::FileSystem => "local://".to_owned(),
            _ => format!("{}/", self.root),
        }
    }

    /// The path in `local://path`, which is inside a blockstore that is a directory.
    pub fn local_name<'a>(&self, url: &'a str) -> Option<&'a str> {
        url.strip_prefix("local://").filter(|name| self.root.store == Store::FileSystem && !name.starts_with('/'))
    }

    /// The innermost place that holds `location`.
    pub fn fence(&self, location: &Location) -> Result<&Location, String> {
        let holders = self.all().filter(|place| place.path_to(location).is_some());
        let innermost = holders.max_by_key(|place| place.path.as_ref().len());
        innermost.ok_or_else(|| format!("it must lie under {} or --allowed-locations", self.url_prefix()))
    }

    /// The foreign address of a key.
    pub fn address(&self, store: &Store, key: &str) -> String {
        match key.strip_prefix(&self.root.folder()) {
            Some(inside) if *store == self.root.store => format!("/{inside}"),
            _ => store.url(key),
        }
    }

    /// Finds a foreign file. The settings may have changed since it was imported, so they are checked again.
    pub fn foreign(&self, address: &str) -> Result<(&dyn Backend, File), String> {
        let location = match address.strip_prefix('/') {
            Some(inside) => self.root.store.file(&(self.root.folder() + inside))?,
            None => Store::split(address, self.azure_account.as_deref()).and_then(|(store, key)| store.file(key))?,
        };
        if location.path.as_ref().is_empty() {
            return Err("it names no file".into());
        }
        let fence = self.fence(&location)?;
        if self.all().filter_map(|place| place.path_to(&location)).any(|below| is_reserved(below.as_ref())) {
            return Err(format!("what is in {RESERVED} is Varve's own"));
        }
        let fence = Some(fence.path.clone());
        Ok((&*self.backends[&location.store], File { path: location.path, fence }))
    }
}
