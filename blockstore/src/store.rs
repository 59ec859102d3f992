use std::collections::HashMap;
use std::sync::Arc;

use object_store::ObjectStore;
use varve_model::{Invalid, RepositoryName};

use crate::location::{Location, Store};
use crate::namespace::{Calls, Namespace, RESERVED};
use crate::parts::Parts;
use crate::upload::Buffers;
use crate::{Result, directory, s3};

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Where, besides the blockstore, a namespace may lie.
    pub allowed_locations: Vec<String>,
    /// Settings for S3 by the names of their environment variables, such as `AWS_ENDPOINT_URL`.
    pub environment: Vec<(String, String)>,
}

/// The file system, or one bucket.
pub(crate) struct Backend {
    pub objects: Arc<dyn ObjectStore>,
    pub parts: Box<dyn Parts>,
    /// How much of a stream is written at a time: a whole number of MiB.
    pub chunk_bytes: usize,
}

pub struct Blockstore {
    root: Location,
    allowed: Vec<Location>,
    backends: HashMap<Store, Arc<Backend>>,
    buffers: Buffers,
    calls: Arc<Calls>,
}

impl Blockstore {
    /// Checks the settings. The first call to the store comes later.
    pub fn open(url: &str, options: &Options) -> Result<Self> {
        let root: Location = url.parse()?;
        let allowed =
            options.allowed_locations.iter().map(|url| url.parse()).collect::<std::result::Result<Vec<_>, _>>()?;
        let mut backends = HashMap::new();
        for Location { store, .. } in allowed.iter().chain([&root]) {
            let backend = match store {
                _ if backends.contains_key(store) => continue,
                Store::FileSystem => directory::backend(),
                Store::S3 { bucket } => s3::backend(bucket, &options.environment)?,
            };
            backends.insert(store.clone(), Arc::new(backend));
        }
        Ok(Self { root, allowed, backends, buffers: Buffers::new(), calls: Arc::default() })
    }

    /// The URL scheme of namespaces here, which is also lakeFS's name for this kind of store.
    pub fn scheme(&self) -> &'static str {
        match self.root.store {
            Store::FileSystem => "local",
            Store::S3 { .. } => "s3",
        }
    }

    /// What the URL of every namespace inside the blockstore starts with.
    pub fn url_prefix(&self) -> String {
        match self.root.store {
            Store::FileSystem => "local://".to_owned(),
            Store::S3 { .. } => format!("{}/", self.root),
        }
    }

    pub fn calls(&self) -> &Calls {
        &self.calls
    }

    /// The URL of a namespace that nothing has used.
    pub fn fresh_url(&self, repository: &RepositoryName) -> String {
        format!("{}{repository}-{:012x}", self.url_prefix(), rand::random::<u64>() >> 16)
    }

    /// Checks that a repository may own `url`, and returns the form to store: a relative path if it is
    /// inside the blockstore, so that the blockstore can move, and a URL otherwise.
    pub fn admit(&self, url: &str) -> std::result::Result<String, Invalid> {
        let refuse = |rule: &str| Invalid::value("storage namespace", url, rule);
        let location = match url.strip_prefix("local://") {
            Some(name) if self.root.store == Store::FileSystem && !name.starts_with('/') => {
                self.root.below(name).map_err(|rule| refuse(&rule))?
            }
            _ => url.parse().map_err(|Invalid(cause)| Invalid(format!("invalid storage namespace: {cause}")))?,
        };
        if location.path_to(&self.root).is_some() {
            return Err(refuse("it must not hold the whole blockstore: add a name to it"));
        }
        match self.root.path_to(&location) {
            Some(path) if path.parts().any(|part| part.as_ref() == RESERVED) => Err(refuse("that name is Varve's own")),
            Some(path) => Ok(path.to_string()),
            None if self.allowed.iter().any(|allowed| allowed.path_to(&location).is_some()) => Ok(location.to_string()),
            None => Err(refuse(&format!("it must lie under {} or --allowed-locations", self.url_prefix()))),
        }
    }

    /// The URL to show for a stored namespace: as its creator spelled it, while that still means the same.
    pub fn url_of(&self, stored: &str, spelled: &str) -> String {
        match self.admit(spelled) {
            Ok(same) if same == stored => spelled.to_owned(),
            _ if stored.contains("://") => stored.to_owned(),
            _ => format!("{}{stored}", self.url_prefix()),
        }
    }

    /// Opens a namespace by the form that [`Self::admit`] returned.
    pub fn namespace(&self, stored: &str) -> Result<Namespace> {
        let location = if stored.contains("://") {
            self.admit(stored)?;
            stored.parse()?
        } else {
            self.root.below(stored).map_err(|rule| Invalid::value("storage namespace", stored, rule))?
        };
        Ok(self.at(location))
    }

    /// The blockstore's own top level, which holds its markers and backups.
    pub fn root(&self) -> Namespace {
        Namespace { calls: Arc::default(), ..self.at(self.root.clone()) }
    }

    fn at(&self, location: Location) -> Namespace {
        let backend = self.backends[&location.store].clone();
        Namespace { backend, location: Arc::new(location), buffers: self.buffers.clone(), calls: self.calls.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(url: &str, allowed: &str) -> Blockstore {
        let environment =
            [("AWS_ENDPOINT_URL", "http://127.0.0.1:1"), ("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b")];
        let environment = environment.map(|(name, value)| (name.into(), value.into())).into();
        Blockstore::open(url, &Options { allowed_locations: vec![allowed.into()], environment }).unwrap()
    }

    #[test]
    fn namespaces_in_a_directory() {
        let store = open("file:///lake/store", "file:///lake");
        assert_eq!(store.admit("local://a/b/").unwrap(), "a/b");
        assert_eq!(store.admit("local:///lake/store/a").unwrap(), "a");
        assert_eq!(store.admit("file:///lake/storehouse").unwrap(), "file:///lake/storehouse");
        let refused = [
            "local://",
            "local://../x",
            "local://a/../../x",
            "local://a//b",
            "local://a\nb",
            "local://_varve",
            "file:///lake",
            "file:///lake/store",
            "file:///lakehouse",
            "file:///etc",
            "file://relative",
            "s3://bucket/a",
            "a",
            "",
        ];
        for url in refused {
            assert!(store.admit(url).is_err(), "{url}");
        }
    }

    #[test]
    fn namespaces_on_s3() {
        let store = open("s3://lake/varve/", "s3://other");
        assert_eq!(store.admit("s3://lake/varve/a b%20").unwrap(), "a b%20");
        assert_eq!(store.admit("s3://other/").unwrap(), "s3://other");
        for url in ["s3://lake", "s3://lake/varve2/a", "s3://third/a", "s3:///a", "local://a", "gs://lake/varve/a"] {
            assert!(store.admit(url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_namespace_follows_a_blockstore_that_moved() {
        assert_eq!(open("s3://old", "s3://other").url_of("a", "s3://old/a/"), "s3://old/a/");
        assert_eq!(open("s3://new/x", "s3://other").url_of("a", "s3://old/a/"), "s3://new/x/a");
    }
}
