//! Deleting the files of a repository that is being deleted.

use futures::{StreamExt, TryStreamExt};
use varve_blockstore::RESERVED;
use varve_model::{DATA_FOLDER, Named};
use varve_proto as pb;

use crate::{Engine, Error, Repository, Result, symlinks};

const BATCH_FILES: usize = 10_000;

impl Engine {
    /// Only what Varve wrote for this repository goes. It is safe to repeat.
    pub(crate) async fn purge_files(&self, record: &pb::Repository) -> Result<()> {
        let repository = self.open(record)?;
        let is_own = |address: &str| Named::parse(address).is_some_and(|named| named.time_ms >= record.owned_from_ms);
        let purge = async {
            self.purge_folder(&repository, DATA_FOLDER, is_own).await?;
            // Nothing tells its trees from an earlier repository's, whose history they may be all that is left of.
            if record.owned_from_ms == 0 {
                self.purge_folder(&repository, &symlinks::folder(&repository), |_| true).await?;
                self.purge_folder(&repository, RESERVED, |_| true).await?;
            }
            Ok(())
        };
        match purge.await {
            // Trying again would not help.
            Err(Error::Invalid(cause)) => tracing::warn!(repository = record.name, "its files are kept: {cause}"),
            other => other?,
        }
        repository.namespace.remove_empty_folders("").await;
        Ok(())
    }

    async fn purge_folder(&self, repository: &Repository, folder: &str, goes: impl Fn(&str) -> bool) -> Result<()> {
        let namespace = &repository.namespace;
        let mut batches = namespace.files(folder).try_chunks(BATCH_FILES);
        while let Some(batch) = batches.next().await {
            let mut batch = batch.map_err(|failed| failed.1)?;
            batch.retain(|file| goes(&file.address));
            self.refuse_anothers(repository).await?;
            namespace.delete_all(batch.iter().map(|file| file.address.as_str())).await?;
        }
        Ok(())
    }
}
