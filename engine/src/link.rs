//! Staging a file that a client has put in the blockstore itself.
//!
//! An address inside the namespace ends with a signature over the repository, branch and path that it was issued
//! for, so nobody can link another upload's file, or one of Varve's own. As in lakeFS, the file is not looked at:
//! its size and ETag are the client's word.

use varve_model::limits::ETAG_BYTES;
use varve_model::{Attributes, BranchName, Entry, Invalid, Named, ObjectPath, RepositoryName, now_ms};

use crate::staging::Staging;
use crate::{Actor, Engine, Error, Object, Place, Precondition, Repository, Result, Target, import};

const ADDRESS_LIFETIME_MS: u64 = 24 * 60 * 60 * 1000;
/// S3's own limit.
const FILE_BYTES: u64 = 50 << 40;

/// What a client says about a file.
#[derive(Debug, Clone)]
pub struct Claim {
    pub url: String,
    /// Otherwise it must be an address that was issued for the path.
    pub may_be_foreign: bool,
    pub size: u64,
    pub etag: String,
    /// Now, if not given.
    pub modified_ms: Option<u64>,
    pub attributes: Attributes,
}

fn signed_fields<'a>(id: &'a [u8; 8], branch: &'a BranchName, path: &'a ObjectPath, address: &'a str) -> [&'a [u8]; 5] {
    [b"address", id, branch.as_str().as_bytes(), path.as_str().as_bytes(), address.as_bytes()]
}

fn has_expired(address: &str, now_ms: u64) -> bool {
    Named::parse(address).is_none_or(|named| named.time_ms + ADDRESS_LIFETIME_MS < now_ms)
}

/// For what is said about a file that Varve does not read.
pub(crate) fn check_claim(size: u64, etag: &str, attributes: &Attributes) -> Result<()> {
    attributes.check()?;
    if !(1..=ETAG_BYTES).contains(&etag.len()) || !etag.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"') {
        let rule =
            format!("a checksum is required, of 1 to {ETAG_BYTES} printable ASCII characters with no space or quote");
        return Err(Invalid::value("checksum", etag, rule).into());
    }
    if size > FILE_BYTES {
        return Err(Invalid(format!("invalid size {size}: a file may have at most {FILE_BYTES} bytes")).into());
    }
    Ok(())
}

impl Engine {
    /// An address at which a client may store a file, to link it to this path.
    pub fn issue_address(&self, repository: &Repository, branch: &BranchName, path: &ObjectPath) -> String {
        let address = repository.namespace.new_address();
        let signature = self.signer.sign(&signed_fields(&repository.id.to_be_bytes(), branch, path, &address));
        format!("{address}-{}", hex::encode(signature))
    }

    /// The URL of a file, in the namespace or foreign.
    pub fn physical_address(&self, repository: &Repository, address: &str) -> String {
        self.blockstore.foreign_url(address).unwrap_or_else(|| repository.url_of(address))
    }

    /// The blockstore's own URL for a file, unless it is in the repository's namespace.
    pub async fn foreign_file(&self, repository: &RepositoryName, url: &str) -> Result<Option<String>> {
        let holds = |repository: Repository| url.starts_with(&repository.url_of(""));
        if self.record_cache.repository(repository.as_str()).is_some_and(holds)
            || holds(self.open_repository(repository).await?)
        {
            return Ok(None);
        }
        Ok(Some(self.blockstore.source(url)?.url(false)))
    }

    pub async fn link(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        (branch, path): (&BranchName, &ObjectPath),
        claim: &Claim,
        precondition: &Precondition,
    ) -> Result<Object> {
        let link = |repository| self.link_to(Target::unseen(actor, repository, branch, path), claim, precondition);
        if matches!(precondition, Precondition::None)
            && let Some(linked) = self.without_lookup(repository, link).await
        {
            return linked;
        }
        let target = self.target(actor, repository, &Place::Path(branch.into(), path.clone())).await?;
        self.link_to(target, claim, precondition).await
    }

    async fn link_to(&self, target: Target, claim: &Claim, precondition: &Precondition) -> Result<Object> {
        let Claim { url, may_be_foreign, size, etag, modified_ms, attributes } = claim;
        check_claim(*size, etag, attributes)?;
        let (address, source) = match url.strip_prefix(&target.repository.url_of("")) {
            Some(address) => (self.check_issued(&target, address)?, String::new()),
            None if !may_be_foreign => {
                Err(Invalid::value("physical address", url, "it is not in the repository's namespace"))?
            }
            None => {
                let source = self.blockstore.source(url)?;
                (source.readable_address()?, import::extent(&source, false))
            }
        };
        let modified_ms = modified_ms.unwrap_or_else(now_ms);
        let (size, etag, attributes) = (*size, etag.clone(), attributes.clone());
        let entry = Entry { address, size, etag, modified_ms, attributes, unseen: true, ..Entry::default() };
        match self.stage(&target, Staging { source: &source, ..Staging::of(Some(&entry), precondition) }).await {
            // The same request again would not help.
            Err(Error::Overtaken) => {
                let rule = "link address expired: it is older than the minimum age of a garbage collection";
                Err(Invalid::value("physical address", &entry.address, rule).into())
            }
            other => other.map(|()| Object::new(target.repository, entry)),
        }
    }

    fn check_issued(&self, target: &Target, address: &str) -> Result<String> {
        let refuse = |rule| Invalid::value("physical address", address, rule);
        let (unsigned, signature) = address.rsplit_once('-').unwrap_or_default();
        // Hexadecimal has two cases, and only one of them is the file's name.
        let signature = hex::decode(signature).ok().filter(|bytes| hex::encode(bytes) == signature).unwrap_or_default();
        let id = target.repository.id.to_be_bytes();
        if !self.signer.verify(&signed_fields(&id, &target.branch, &target.path, unsigned), &signature) {
            return Err(refuse("link address invalid: it was not issued for this branch and path").into());
        }
        if has_expired(unsigned, now_ms()) {
            return Err(refuse("link address expired: it was issued more than a day ago").into());
        }
        Ok(address.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_lasts_a_day() {
        let issued_ms = 9_000_000_000_000;
        let address = varve_model::new_address(issued_ms);
        assert!(!has_expired(&address, issued_ms + 86_400_000));
        assert!(has_expired(&address, issued_ms + 86_400_001));
    }
}
