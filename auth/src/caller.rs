//! A user, with their rights and the key that they came by, and the cache of these.

use std::sync::{Arc, LazyLock};

use aws_lc_rs::digest::{Digest, SHA256, digest};
use prost::Message;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use subtle::ConstantTimeEq;
use varve_engine::{CacheVersion, Error, Holder, Identity, IdentityKind, Principal, Result};
use varve_telemetry::metrics::Lookups;

use crate::Auth;
use crate::policy::Rights;

const CACHED_CALLERS: usize = 4096;
const CACHED_BYTES: u64 = 32 << 20;
/// Compiled patterns are several times as large as their text.
const BYTES_FOR_EACH_STORED: usize = 8;
/// A secret of this length cannot be guessed, so failures need not lock its owner out.
const UNGUESSABLE_BYTES: usize = 32;

/// It has no `Debug`, so that its secret cannot reach a log.
pub struct Caller {
    pub user: Identity,
    pub(crate) key: Option<Key>,
    pub(crate) rights: Rights,
    pub(crate) version: CacheVersion,
    bytes: usize,
}

pub(crate) struct Key {
    pub id: String,
    pub secret: String,
    hash: Digest,
}

impl Key {
    /// Hashes are compared, so that the time does not tell the length either.
    pub fn has_secret(&self, given: &str) -> bool {
        digest(&SHA256, given.as_bytes()).as_ref().ct_eq(self.hash.as_ref()).into()
    }

    pub fn might_be_guessed(&self) -> bool {
        self.secret.len() < UNGUESSABLE_BYTES
    }
}

impl Caller {
    pub(crate) fn key_id(&self) -> &str {
        self.key.as_ref().map_or("", |key| &key.id)
    }

    pub fn holder(&self) -> Holder {
        Holder { user: self.user.name.clone(), user_number: self.user.number, key: self.key_id().to_owned() }
    }
}

#[derive(Clone)]
struct Bytes;

impl Weighter<String, Arc<Caller>> for Bytes {
    fn weight(&self, _: &String, caller: &Arc<Caller>) -> u64 {
        caller.bytes as u64
    }
}

/// Only what exists is cached.
pub(crate) struct Callers {
    by_key: Cache<String, Arc<Caller>, Bytes>,
    by_user: Cache<String, Arc<Caller>, Bytes>,
}

impl Callers {
    pub fn new() -> Self {
        let cache = || Cache::with_weighter(CACHED_CALLERS, CACHED_BYTES / 2, Bytes);
        Self { by_key: cache(), by_user: cache() }
    }

    fn of(&self, kind: IdentityKind) -> &Cache<String, Arc<Caller>, Bytes> {
        if kind == IdentityKind::Key { &self.by_key } else { &self.by_user }
    }
}

impl Auth {
    /// `kind` is that of a key or a user.
    pub(crate) fn cached_caller(&self, kind: IdentityKind, name: &str) -> Option<Arc<Caller>> {
        static LOOKUPS: LazyLock<Lookups> = LazyLock::new(|| Lookups::of("identity"));
        LOOKUPS.count(self.callers.of(kind).get(name).filter(|caller| self.engine.trusts(caller.version)))
    }

    /// As the leader has it now.
    pub(crate) async fn fetch_caller(&self, kind: IdentityKind, name: &str) -> Result<Option<Arc<Caller>>> {
        let version = self.engine.cache_version();
        let principal = match self.engine.principal(kind.named(name)).await {
            Err(Error::NotFound(_)) => {
                self.callers.of(kind).remove(name);
                return Ok(None);
            }
            other => other?,
        };
        let caller = Arc::new(self.compile(principal, version)?);
        self.callers.of(kind).insert(name.to_owned(), caller.clone());
        Ok(Some(caller))
    }

    fn compile(&self, principal: Principal, version: CacheVersion) -> Result<Caller> {
        // A statement that cannot be read might be a deny.
        let rights = Rights::of(&principal)
            .map_err(|cause| Error::Misconfigured(format!("this gateway is older than a stored policy: {cause}")))?;
        let bytes = size_of::<Caller>() + BYTES_FOR_EACH_STORED * principal.encoded_len();
        let key = principal.key.map(|key| {
            let secret = self.keyring.secret_of(&key)?;
            Ok::<_, Error>(Key { id: key.name, hash: digest(&SHA256, secret.as_bytes()), secret })
        });
        Ok(Caller { user: principal.user.unwrap_or_default(), key: key.transpose()?, rights, version, bytes })
    }
}
