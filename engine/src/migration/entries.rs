//! From what a client says about another server's objects to entries, and where their addresses come from.

use futures::{StreamExt, TryStreamExt, stream};
use varve_model::{Attributes, COLLECTED_ADDRESS, Entry, Invalid, Named, ObjectPath, RefExpr, RepositoryName};
use varve_proto::Provenance;
use varve_ranges::Change;

use super::LOOKUPS_AT_ONCE;
use crate::link::check_claim;
use crate::{Content, Engine, Error, Object, Place, Repository, Result, import};

pub struct MigratedObject {
    pub size: u64,
    pub etag: String,
    pub modified_ms: u64,
    pub attributes: Attributes,
    pub bytes: MigratedBytes,
}

/// Where an object's bytes are.
pub enum MigratedBytes {
    /// The URL of the other server's file, which stays where it is.
    Foreign(String),
    /// A [`StoredCopy::receipt`].
    Stored(String),
    /// Those of an object that is here already, with the same size and ETag.
    SameAs(RefExpr, ObjectPath),
    /// The other server has collected them.
    Gone,
}

pub struct StoredCopy {
    /// `<address> <size> <MD5> <signature>`, by which a page can name the file.
    pub receipt: String,
    pub size: u64,
    pub md5: String,
}

#[derive(Default)]
pub struct Entries {
    pub changes: Vec<Change>,
    pub provenance: Provenance,
    pub sources: Vec<String>,
}

/// An entry, with what the state machine must check of it.
#[derive(Default)]
struct Found {
    entry: Entry,
    provenance: Provenance,
    source: Option<String>,
}

fn least(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}

fn signed_fields<'a>(repository: &'a [u8; 8], facts: &'a str) -> [&'a [u8]; 3] {
    [b"migrated file", repository, facts.as_bytes()]
}

impl Engine {
    /// Stores a copy of an object's bytes. It is garbage until a page names it.
    pub async fn store_migrated(&self, name: &RepositoryName, content: Content) -> Result<StoredCopy> {
        let repository = self.open_repository(name).await?;
        let (address, size, md5) = self.store_new(&repository, content).await?;
        let (id, md5) = (repository.id, hex::encode(md5));
        let facts = format!("{address} {size} {md5}");
        let signature = hex::encode(self.signer.sign(&signed_fields(&id.to_be_bytes(), &facts)));
        Ok(StoredCopy { receipt: format!("{facts} {signature}"), size, md5 })
    }

    pub(super) async fn migrated_entries(
        &self,
        repository: &Repository,
        changes: Vec<(ObjectPath, Option<MigratedObject>)>,
    ) -> Result<Entries> {
        let find = |(path, object): (ObjectPath, Option<MigratedObject>)| async move {
            let Some(object) = object else { return Ok((path, None)) };
            match self.find_migrated(repository, object).await {
                Err(Error::Invalid(Invalid(cause))) => Err(Invalid::value("object", path.as_str(), cause).into()),
                other => other.map(|found| (path, Some(found))),
            }
        };
        let (mut found, mut all) = (stream::iter(changes).map(find).buffered(LOOKUPS_AT_ONCE), Entries::default());
        while let Some((path, found)) = found.try_next().await? {
            let entry = found.map(|Found { entry, provenance: Provenance { commits, epoch, named_ms }, source }| {
                all.provenance.commits.extend(commits);
                all.provenance.epoch = least(all.provenance.epoch, epoch);
                all.provenance.named_ms = least(all.provenance.named_ms, named_ms);
                all.sources.extend(source);
                entry
            });
            all.changes.push(Change { path: path.to_string(), entry });
        }
        all.provenance.commits.sort_unstable();
        all.provenance.commits.dedup();
        Ok(all)
    }

    async fn find_migrated(&self, repository: &Repository, object: MigratedObject) -> Result<Found> {
        let MigratedObject { size, etag, modified_ms, attributes, bytes } = object;
        check_claim(size, &etag, &attributes)?;
        let mut found = Found::default();
        let (address, unseen) = match bytes {
            MigratedBytes::Gone => (COLLECTED_ADDRESS.to_owned(), true),
            MigratedBytes::Foreign(url) => {
                let source = self.blockstore.source(&url)?;
                found.source = Some(import::extent(&source, false));
                (source.readable_address()?, true)
            }
            MigratedBytes::Stored(receipt) => {
                let (address, md5) = self.open_receipt(repository, &receipt, size)?;
                found.provenance.named_ms = Named::parse(address).map(|named| named.time_ms);
                (address.to_owned(), md5 != etag)
            }
            MigratedBytes::SameAs(reference, path) => {
                let other: Object = self.stat(repository.name(), &Place::Path(reference, path)).await?;
                found.provenance = other.provenance_in(repository)?;
                if (other.entry.size, &other.entry.etag) != (size, &etag) {
                    return Err(Invalid("the object that it is the same as has another size or checksum".into()).into());
                }
                (other.entry.address, other.entry.unseen || !other.entry.parts.is_empty())
            }
        };
        Ok(Found { entry: Entry { address, size, etag, modified_ms, attributes, unseen, ..Entry::default() }, ..found })
    }

    /// The file's address and MD5.
    fn open_receipt<'a>(&self, repository: &Repository, receipt: &'a str, size: u64) -> Result<(&'a str, &'a str)> {
        let (facts, signature) = receipt.rsplit_once(' ').unwrap_or_default();
        let (id, signature) = (repository.id.to_be_bytes(), hex::decode(signature).unwrap_or_default());
        match Vec::from_iter(facts.split(' '))[..] {
            [address, stored, md5] if self.signer.verify(&signed_fields(&id, facts), &signature) => {
                let differs = || Invalid(format!("it has {size} bytes, and its copy {stored}")).into();
                if stored.parse() == Ok(size) { Ok((address, md5)) } else { Err(differs()) }
            }
            _ => Err(Invalid("its receipt was not issued for this repository".into()).into()),
        }
    }
}
