//! Joining part files inside GCS, which moves no bytes.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use object_store::path::Path;
use serde_json::json;
use varve_model::random_name;

use super::Gcs;
use super::write::{BINARY, JSON};
use crate::backend::{Backend, Listing};
use crate::part_files::PartFiles;
use crate::upload::exists;
use crate::{Error, Namespace, Result, StoredPart};

/// GCS's limit for one call. More are joined in rounds.
const SOURCES: usize = 32;
const CALLS_IN_FLIGHT: usize = 16;

impl Gcs {
    async fn compose(&self, sources: &[Path], target: &Path) -> Result<()> {
        let names: Vec<_> = sources.iter().map(|source| json!({ "name": source.as_ref() })).collect();
        let body = json!({ "sourceObjects": names, "destination": { "contentType": BINARY } }).to_string();
        let url = self.object_url(target.as_ref()) + "/compose";
        let answer = self.call(Method::POST, url, &[("content-type", JSON)], body).await;
        let result = answer.and_then(|answer| answer.found(target)).map(drop);
        // The emulator answers 500 for a missing source, where GCS answers 404.
        if matches!(&result, Err(Error::Unavailable(cause)) if cause.starts_with("500")) {
            for source in sources {
                if !exists(self, source).await? {
                    return Err(Error::NotFound(source.to_string()));
                }
            }
        }
        result
    }
}

#[async_trait]
impl PartFiles for Gcs {
    async fn join(&self, namespace: &Namespace, folder: &str, parts: &[StoredPart], address: &str) -> Result<()> {
        let folder = &namespace.path(folder)?;
        let mut files: Vec<_> = parts.iter().map(|part| folder.clone().join(part.id.as_str())).collect();
        while files.len() > SOURCES {
            let groups = stream::iter(files).chunks(SOURCES).map(|group| async move {
                let joined = folder.clone().join(random_name());
                self.compose(&group, &joined).await.map(|()| joined)
            });
            files = groups.buffered(CALLS_IN_FLIGHT).try_collect().await?;
        }
        self.compose(&files, &namespace.path(address)?).await
    }

    async fn remove_folder(&self, namespace: &Namespace, folder: &str) -> Result<()> {
        let folder = namespace.path(folder)?;
        let files = self.list(Listing { prefix: format!("{folder}/"), after: None, fence: folder });
        self.delete_all(files.map_ok(|(key, _)| key).try_collect().await?).await
    }
}
