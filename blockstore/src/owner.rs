//! Markers, which keep two installations from sharing files that either might one day collect as garbage.
//!
//! An installation outlives its Raft cluster: one that is restored from a backup, or forced from a survivor, is a
//! new cluster of the same installation. Only one of them may use the blockstore. Each takes it by creating the
//! next numbered file in `_varve/epochs`, and the one before it is locked out for good.

use std::time::Duration;

use crate::backend::{File, Writing};
use crate::location::Store;
use crate::namespace::RESERVED;
use crate::{Error, Namespace, Result};

const OWNER_FILE: &str = "_varve/owner";
/// What lakeFS leaves in each of its namespaces.
const LAKEFS_MARKER: &str = "_lakefs/dummy";

/// S3 may refuse a second creation before the first can be read.
const RACE_PAUSE: Duration = Duration::from_millis(100);

fn marker(installation: &str) -> String {
    format!("varve installation {installation}\n")
}

fn epoch_file(epoch: u64) -> String {
    format!("{RESERVED}/epochs/{epoch:06}")
}

impl Namespace {
    async fn read_if_present(&self, address: &str) -> Result<Option<bytes::Bytes>> {
        match self.read(address).await {
            Err(Error::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Whether this place bears any installation's marker.
    pub async fn has_marker(&self) -> Result<bool> {
        Ok(self.read_if_present(OWNER_FILE).await?.is_some())
    }

    /// Whether this place bears the installation's marker. Another's is an error.
    pub async fn is_marked(&self, installation: &str) -> Result<bool> {
        match self.read_if_present(OWNER_FILE).await? {
            Some(found) if found != marker(installation) => {
                Err(Error::NotOurs(format!("{} is already in use by another Varve cluster", self.location)))
            }
            found => Ok(found.is_some()),
        }
    }

    /// Marks this place as the installation's, unless it is somebody else's.
    pub async fn mark(&self, installation: &str) -> Result<()> {
        self.refuse_links().await?;
        if self.is_marked(installation).await? {
            return Ok(());
        }
        if self.read_if_present(LAKEFS_MARKER).await?.is_some() {
            return Err(Error::NotOurs(format!("{} is already in use by lakeFS", self.location)));
        }
        if self.create(OWNER_FILE, marker(installation)).await? || self.is_marked(installation).await? {
            return Ok(());
        }
        Err(Error::Unavailable(format!("the marker of {} is being written by another process", self.location)))
    }

    /// Places are compared as text, so a symbolic link could lead to another's, or out of those that are allowed.
    async fn refuse_links(&self) -> Result<()> {
        if self.location.store != Store::FileSystem {
            return Ok(());
        }
        let fence = self.places.fence(&self.location).map_err(Error::Refused)?.path.clone();
        match self.backend.stat(&File { path: self.path(OWNER_FILE)?, fence: Some(fence) }).await {
            Ok(_) | Err(Error::NotFound(_)) => Ok(()),
            Err(Error::Invalid(link)) => Err(Error::Refused(link.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Returns false if the file exists.
    async fn create(&self, address: &str, content: String) -> Result<bool> {
        let writing = Writing { only_new: true, class: None };
        match self.writing().put(&self.path(address)?, content.into(), &writing).await {
            Err(Error::NotFound(_)) => Err(Error::Refused(format!("{} has no bucket", self.location))),
            other => other,
        }
    }

    /// The cluster of each epoch, from the first.
    async fn owners(&self) -> Result<Vec<String>> {
        let mut owners = Vec::new();
        while let Some(owner) = self.read_if_present(&epoch_file(owners.len() as u64 + 1)).await? {
            owners.push(String::from_utf8_lossy(&owner).trim().to_owned());
        }
        Ok(owners)
    }

    fn epoch_among(&self, owners: &[String], cluster: &str) -> Result<Option<u64>> {
        match owners.iter().position(|owner| owner == cluster) {
            Some(at) if at + 1 < owners.len() => Err(self.taken_over()),
            found => Ok(found.map(|at| at as u64 + 1)),
        }
    }

    fn taken_over(&self) -> Error {
        let how = "a cluster that was restored from a backup, or forced from one node";
        Error::NotOurs(format!("{} has been taken over by {how}", self.location))
    }

    /// The cluster's epoch, if it has ever owned this place. It is an error if another has since.
    pub async fn epoch_of(&self, cluster: &str) -> Result<Option<u64>> {
        self.epoch_among(&self.owners().await?, cluster)
    }

    /// Makes the cluster the owner, unless it has been one before. Returns its epoch.
    pub async fn take_over(&self, cluster: &str) -> Result<u64> {
        loop {
            let owners = self.owners().await?;
            if let Some(epoch) = self.epoch_among(&owners, cluster)? {
                return Ok(epoch);
            }
            if !self.create(&epoch_file(owners.len() as u64 + 1), format!("{cluster}\n")).await? {
                tokio::time::sleep(RACE_PAUSE).await;
            }
        }
    }

    /// Fails with [`Error::NotOurs`] once a later epoch has begun.
    pub async fn check_epoch(&self, epoch: u64) -> Result<()> {
        self.read_if_present(&epoch_file(epoch + 1)).await?.map_or(Ok(()), |_| Err(self.taken_over()))
    }
}
