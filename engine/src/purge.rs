//! Deleting the files of a repository that is being deleted.

use futures::{StreamExt, TryStreamExt};
use varve_blockstore::RESERVED;
use varve_model::{DATA_FOLDER, Named};
use varve_proto as pb;

use crate::{Engine, Repository, Result, symlinks};

const BATCH_FILES: usize = 10_000;

impl Engine {
    /// Only what Varve wrote goes. It is safe to repeat.
    pub(crate) async fn purge_files(&self, record: &pb::Repository) -> Result<()> {
        let repository = self.open(record)?;
        let is_own = |address: &str| Named::parse(address).is_some_and(|named| named.time_ms >= record.owned_from_ms);
        self.purge_folder(&repository, DATA_FOLDER, is_own).await?;
        self.purge_folder(&repository, &symlinks::folder(&repository), |_| true).await?;
        self.purge_folder(&repository, RESERVED, |_| true).await?;
        repository.namespace.remove_empty_folders("").await;
        Ok(())
    }

    async fn purge_folder(&self, repository: &Repository, folder: &str, goes: impl Fn(&str) -> bool) -> Result<()> {
        let namespace = &repository.namespace;
        let mut batches = namespace.files(folder).try_chunks(BATCH_FILES);
        while let Some(batch) = batches.next().await {
            let mut batch = batch.map_err(|failed| failed.1)?;
            batch.retain(|file| goes(&file.address));
            // Its marker may have gone in an earlier batch. Another's is an error.
            self.require_blockstore().await?;
            namespace.is_marked(&self.ownership()?.installation).await?;
            namespace.delete_all(batch.iter().map(|file| file.address.as_str())).await?;
        }
        Ok(())
    }
}
