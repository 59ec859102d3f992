use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use varve_model::{Invalid, RepositoryName};

use crate::azure::Azure;
use crate::backend::Backend;
use crate::directory::Directory;
use crate::environment::Environment;
use crate::gcs::Gcs;
use crate::location::{Location, Store};
use crate::namespace::{Calls, Namespace, RESERVED};
use crate::places::Places;
use crate::s3::S3;
use crate::upload::Buffers;
use crate::{Encryption, Result, Source};

#[derive(Clone, Default)]
pub struct Options {
    /// Where, besides the blockstore, a namespace or an import's source may lie.
    pub allowed_locations: Vec<String>,
    /// The clouds' settings by the names of their environment variables, such as `AWS_ENDPOINT_URL`.
    pub environment: Vec<(String, String)>,
    pub encryption: Option<Encryption>,
    /// The S3 endpoint for clients' URLs, if it is not the one that gateways use.
    pub presign_endpoint: Option<String>,
}

/// Leaves out the environment, which holds secrets.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("allowed_locations", &self.allowed_locations)
            .field("encryption", &self.encryption)
            .field("presign_endpoint", &self.presign_endpoint)
            .finish_non_exhaustive()
    }
}

pub struct Blockstore {
    places: Arc<Places>,
    /// What the shown URL of every file inside it starts with.
    shown_root: String,
    buffers: Buffers,
    calls: Arc<Calls>,
}

/// A URL as lakeFS's clients know it.
fn shown(url: &str) -> String {
    url.strip_prefix("file://").map_or_else(|| url.to_owned(), |path| ["local://", path].concat())
}

impl Blockstore {
    /// Checks the settings. The first call to the store comes later.
    pub fn open(url: &str, options: &Options) -> Result<Self> {
        let environment = Environment(&options.environment);
        let named = environment.get("AZURE_STORAGE_ACCOUNT_NAME").or(environment.get("AZURE_STORAGE_ACCOUNT"));
        let mut urls = [url].into_iter().chain(options.allowed_locations.iter().map(String::as_str));
        let account = named.or_else(|| urls.find_map(|url| Some(Store::split_azure(url)?.0)));
        let root = Location::parse(url, account)?;
        let allowed = options.allowed_locations.iter().map(|url| Location::parse(url, account));
        let allowed = allowed.collect::<std::result::Result<Vec<_>, _>>()?;
        let mut backends = HashMap::new();
        for Location { store, .. } in allowed.iter().chain([&root]) {
            let backend: Arc<dyn Backend> = match store {
                _ if backends.contains_key(store) => continue,
                Store::FileSystem => Arc::new(Directory::new()),
                Store::S3 { bucket } => Arc::new(S3::new(bucket, options)?),
                Store::Gcs { bucket } => Arc::new(Gcs::new(bucket, environment)?),
                Store::Azure { account, container } => Arc::new(Azure::new(account, container, environment)?),
            };
            backends.insert(store.clone(), backend);
        }
        if options.encryption.is_some() && !backends.keys().any(|store| matches!(store, Store::S3 { .. })) {
            let cause = "encryption is a setting for S3, and neither the blockstore nor an allowed location is there";
            return Err(Invalid(cause.into()).into());
        }
        let shown_root = shown(&root.store.url(&root.folder()));
        let places = Places { root, allowed, backends, azure_account: account.map(str::to_owned) };
        Ok(Self { places: Arc::new(places), shown_root, buffers: Buffers::new(), calls: Arc::default() })
    }

    /// lakeFS's name for this kind of store.
    pub fn kind(&self) -> &'static str {
        match self.places.root.store {
            Store::FileSystem => "local",
            Store::S3 { .. } => "s3",
            Store::Gcs { .. } => "gs",
            Store::Azure { .. } => "azure",
        }
    }

    /// A regular expression for the URLs of the kinds of store that the settings name.
    pub fn url_pattern(&self) -> String {
        let mut starts = Vec::new();
        for start in self.places.all().flat_map(|location| location.store.url_starts()) {
            if !starts.contains(start) {
                starts.push(*start);
            }
        }
        match starts.as_slice() {
            [only] => format!("^{only}"),
            _ => format!("^({})", starts.join("|")),
        }
    }

    /// What the URL of every namespace inside the blockstore starts with.
    pub fn url_prefix(&self) -> String {
        self.places.url_prefix()
    }

    /// The directories that the blockstore and the allowed locations are, where they are any.
    pub fn directories(&self) -> impl Iterator<Item = std::path::PathBuf> {
        self.places
            .all()
            .filter(|place| place.store == Store::FileSystem)
            .map(|place| format!("/{}", place.path).into())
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
        let root = &self.places.root;
        let location = match self.places.local_name(url) {
            Some(name) => root.below(name).map_err(|rule| refuse(&rule))?,
            None => Location::parse(url, self.places.azure_account.as_deref())
                .map_err(|Invalid(cause)| Invalid(format!("invalid storage namespace: {cause}")))?,
        };
        if location.path_to(root).is_some() {
            return Err(refuse("it must not hold the whole blockstore: add a name to it"));
        }
        match root.path_to(&location) {
            Some(path) if path.parts().any(|part| part.as_ref() == RESERVED) => Err(refuse("that name is Varve's own")),
            Some(path) => Ok(path.to_string()),
            None => self.places.fence(&location).map(|_| location.to_string()).map_err(|rule| refuse(&rule)),
        }
    }

    /// The one spelling of a URL that [`Self::admit`] takes. It has no trailing slash.
    pub fn namespace_url(&self, url: &str) -> std::result::Result<String, Invalid> {
        let (stored, root) = (self.admit(url)?, &self.places.root);
        Ok(if stored.contains("://") { stored } else { root.store.url(&(root.folder() + &stored)) })
    }

    /// The URL to show for a stored namespace: as its creator spelled it, while that still means the same.
    pub fn url_of(&self, stored: &str, spelled: &str) -> String {
        match self.admit(spelled) {
            // lakeFS's clients know only the other spelling of Azure.
            Ok(same) if same == stored && !spelled.starts_with("az://") => spelled.to_owned(),
            _ if stored.contains("://") => stored.to_owned(),
            _ => format!("{}{stored}", self.url_prefix()),
        }
    }

    /// Opens a namespace by the form that [`Self::admit`] returned.
    pub fn namespace(&self, stored: &str) -> Result<Namespace> {
        let location = if stored.contains("://") {
            self.admit(stored)?;
            Location::parse(stored, self.places.azure_account.as_deref())?
        } else {
            self.places.root.below(stored).map_err(|rule| Invalid::value("storage namespace", stored, rule))?
        };
        Ok(self.at(location))
    }

    pub fn root_url(&self) -> String {
        self.places.root.to_string()
    }

    /// The same, or nothing for a namespace inside the blockstore, which moves with it.
    pub fn url_unless_around(&self, namespace: &Namespace) -> String {
        if self.places.root.path_to(&namespace.location).is_some() { String::new() } else { self.root_url() }
    }

    /// The blockstore's own top level, which holds its markers and backups.
    pub fn root(&self) -> Namespace {
        Namespace { calls: Arc::default(), ..self.at(self.places.root.clone()) }
    }

    /// Checks that `url`, a prefix of keys or one object's key, may be imported. It makes no call.
    pub fn source(&self, url: &str) -> std::result::Result<Source, Invalid> {
        crate::refuse_secrets("import source", url)?;
        Source::new(self.places.clone(), url).map_err(|rule| Invalid::value("import source", url, rule))
    }

    /// The URL to show for an address, if it is foreign.
    pub fn foreign_url(&self, address: &str) -> Option<String> {
        match address.strip_prefix('/') {
            Some(inside) => Some([&self.shown_root, inside].concat()),
            None => varve_model::Entry::is_foreign(address).then(|| shown(address)),
        }
    }

    fn at(&self, location: Location) -> Namespace {
        Namespace {
            backend: self.places.backends[&location.store].clone(),
            places: self.places.clone(),
            location: Arc::new(location),
            class: None,
            floor_ms: 0,
            buffers: self.buffers.clone(),
            calls: self.calls.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(url: &str, allowed: &str) -> Blockstore {
        let environment =
            [("AWS_ENDPOINT_URL", "http://127.0.0.1:1"), ("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b")];
        let environment = environment.map(|(name, value)| (name.into(), value.into())).into();
        Blockstore::open(url, &Options { allowed_locations: vec![allowed.into()], environment, ..Options::default() })
            .unwrap()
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
