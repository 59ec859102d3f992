//! Whose the files in a namespace are, which must be certain before any is deleted.
//!
//! The nodes compare namespaces as text, and the marker names only an installation. Neither tells of a symbolic link that
//! gives one directory two names, or of a copy of the installation. So a namespace also names its tenant: a repository
//! and, unless the namespace lies inside it, the blockstore that its cluster owns.

use std::pin::pin;
use std::sync::Arc;

use futures::TryStreamExt;
use varve_blockstore::Error::NotFound;
use varve_model::{DATA_FOLDER, Invalid, random_name};
use varve_proto as pb;
use varve_proto::query::Kind as Query;
use varve_ranges::TREES_FOLDER;

use crate::{Engine, Error, Repository, Result};

pub const TENANT_FILE: &str = "_varve/tenant";
/// It holds the epoch of the latest sweep that has deleted objects.
const SWEPT_FILE: &str = "_varve/swept";

#[derive(PartialEq, Eq)]
struct Tenant {
    repository: u64,
    /// Empty for the one around the namespace.
    blockstore: String,
}

impl Repository {
    async fn read_text(&self, address: &str) -> Result<Option<String>> {
        match self.namespace.read(address).await {
            Err(NotFound(_)) => Ok(None),
            other => Ok(Some(String::from_utf8_lossy(&other?).into_owned())),
        }
    }

    async fn tenant(&self) -> Result<Option<Tenant>> {
        Ok(self.read_text(TENANT_FILE).await?.map(|text| {
            let (repository, blockstore) = text.trim_end().split_once('\n').unwrap_or((text.trim_end(), ""));
            Tenant { repository: repository.parse().unwrap_or(0), blockstore: blockstore.to_owned() }
        }))
    }

    async fn write_tenant(&self, Tenant { repository, blockstore }: Tenant) -> Result<()> {
        Ok(self.namespace.write(TENANT_FILE, format!("{repository}\n{blockstore}\n").into()).await?)
    }

    /// Whether a file that is written here appears there too.
    async fn shares_files_with(&self, other: &Self) -> Result<bool> {
        let probe = format!("_varve/probe-{}", random_name());
        self.namespace.write(&probe, Default::default()).await?;
        let found = other.read_text(&probe).await;
        self.namespace.delete(&probe).await?;
        Ok(found?.is_some())
    }

    pub(crate) async fn note_sweep(&self, epoch: u64) -> Result<()> {
        Ok(self.namespace.write(SWEPT_FILE, epoch.to_string().into()).await?)
    }
}

fn anothers(Tenant { repository, blockstore }: &Tenant) -> String {
    let whose = match blockstore.as_str() {
        "" => format!("the repository with the id {repository}"),
        _ => format!("the repository with the id {repository}, over the blockstore {blockstore:?}"),
    };
    format!("its file {TENANT_FILE} names {whose}. If that one is gone for good, or has moved here, delete the file")
}

impl Engine {
    fn as_tenant(&self, repository: &Repository) -> Tenant {
        Tenant { repository: repository.id, blockstore: self.blockstore.url_unless_around(&repository.namespace) }
    }

    /// For a new repository. Returns whether an earlier one has left objects or trees there.
    pub(crate) async fn move_in(&self, repository: &Repository) -> Result<bool> {
        let refuse = |rule| Invalid::value("storage namespace", &repository.info.namespace_url, rule);
        if let Some(earlier) = repository.tenant().await? {
            if !["", &self.blockstore.root_url()].contains(&earlier.blockstore.as_str()) {
                return Err(refuse(format!("already in use: {}", anothers(&earlier))).into());
            }
            // It may as well be a copy of that repository's namespace.
            let other = match self.client.query(Query::RepositoryById(earlier.repository)).await {
                Err(Error::RepositoryNotFound) => None,
                record => self.open(&record?).ok().filter(|other| other.id != repository.id),
            };
            if let Some(other) = other
                && repository.shares_files_with(&other).await?
            {
                return Err(refuse("already in use: it is another name for a repository's".to_owned()).into());
            }
        }
        repository.write_tenant(self.as_tenant(repository)).await?;
        let has_files = async |folder| Result::Ok(repository.namespace.files(folder).try_next().await?.is_some());
        Ok(has_files(DATA_FOLDER).await? || has_files(TREES_FOLDER).await?)
    }

    /// Fails if anything says that the files may be another's, such as a cluster that has taken this one's place.
    /// Otherwise it returns whether the namespace has its marker, and whether it names its tenant.
    pub(crate) async fn refuse_anothers(&self, repository: &Repository) -> Result<(bool, bool)> {
        let ownership = self.ownership()?;
        self.blockstore.root().check_epoch(ownership.epoch).await?;
        let is_marked = repository.namespace.is_marked(&ownership.installation).await?;
        match repository.tenant().await? {
            Some(tenant) if tenant != self.as_tenant(repository) => {
                Err(Invalid(format!("the namespace may be another's: {}", anothers(&tenant))).into())
            }
            tenant => Ok((is_marked, tenant.is_some())),
        }
    }

    /// Before garbage is deleted. With `adopt`, a namespace that names no tenant becomes the repository's.
    pub(crate) async fn require_namespace(&self, repository: &Repository, adopt: bool) -> Result<()> {
        match self.refuse_anothers(repository).await? {
            (false, _) => {
                Err(Invalid("the namespace may be another's: it has lost its marker _varve/owner".into()).into())
            }
            (true, false) if adopt => repository.write_tenant(self.as_tenant(repository)).await,
            (true, _) => Ok(()),
        }
    }

    /// For a cluster that has just taken the blockstore over. Its state may be older than the last one's sweeps.
    pub(crate) async fn warn_of_later_sweeps(self: Arc<Self>) {
        let is_behind = async |record: &pb::Repository| {
            let swept = self.open(record)?.read_text(SWEPT_FILE).await?;
            Result::Ok(
                swept.and_then(|epoch| epoch.parse::<u64>().ok()).is_some_and(|epoch| epoch > record.sweep_epoch),
            )
        };
        let mut repositories = pin!(self.repository_records());
        while let Ok(Some(record)) = repositories.try_next().await {
            if is_behind(&record).await.unwrap_or(false) {
                tracing::warn!(
                    repository = record.name,
                    "garbage was collected after the state that this cluster has, so objects may be missing: run `varve fsck --objects`"
                );
            }
        }
    }
}
