//! A commit's listing as one Parquet file, made as it is read.

use std::sync::Arc;

use bytes::Bytes;
use varve_model::{CommitId, Entry, KeyRange, RefExpr, RepositoryName};
use varve_ranges::Scan;

use crate::engine::aside;
use crate::parquet_file::{Column, Writer};
use crate::{Engine, Error, Repository, Result};

const ROWS_AT_A_TIME: usize = 1024;
const SCHEMA: [(&str, Column); 7] = [
    ("path", Column::SortedText),
    ("size_bytes", Column::Number),
    ("checksum", Column::VariedText),
    ("mtime", Column::Time),
    ("content_type", Column::Text),
    ("physical_address", Column::VariedText),
    ("metadata", Column::Text),
];

pub struct Inventory {
    pub commit: CommitId,
    engine: Arc<Engine>,
    repository: Repository,
    scan: Scan,
    writer: Option<Writer>,
}

fn add(writer: &mut Writer, path: &str, entry: &Entry, url: &str) -> Result<()> {
    let Entry { size, modified_ms, etag, attributes, .. } = entry;
    let metadata = match attributes.metadata.is_empty() {
        true => String::new(),
        false => serde_json::to_string(&attributes.metadata).map_err(|error| Error::Internal(error.to_string()))?,
    };
    Ok(writer.add(&[*size, *modified_ms], &[path, etag, &attributes.content_type, url, &metadata])?)
}

impl Inventory {
    /// The file's next bytes, of which there may be none yet. A path that is not `readable` has no address and no
    /// metadata.
    pub async fn next(&mut self, readable: impl Fn(&str) -> bool) -> Result<Option<Bytes>> {
        let Some(mut writer) = self.writer.take() else { return Ok(None) };
        let mut rows = Vec::new();
        while rows.len() < ROWS_AT_A_TIME
            && let Some((path, mut entry)) = self.scan.next().await?
        {
            let url = readable(&path).then(|| self.engine.physical_address(&self.repository, &entry.address));
            if url.is_none() {
                entry.attributes.metadata.clear();
            }
            rows.push((path, entry, url.unwrap_or_default()));
        }
        if rows.is_empty() {
            return aside(|| Ok(Some(writer.finish()?))).await;
        }
        let added = aside(move || {
            rows.iter().try_for_each(|(path, entry, url)| add(&mut writer, path, entry, url)).map(|()| writer)
        });
        Ok(Some(self.writer.insert(added.await?).take()))
    }
}

impl Engine {
    /// For a branch, that is of its head.
    pub async fn inventory(self: &Arc<Self>, name: &RepositoryName, at: &RefExpr, prefix: &str) -> Result<Inventory> {
        let (repository, commit) = self.resolve_commit(name, at).await?;
        let scan = repository.trees.scan(commit.content.tree, KeyRange::prefix(prefix)).await?;
        let writer = Some(Writer::new("inventory", &SCHEMA)?);
        Ok(Inventory { commit: commit.id, engine: self.clone(), repository, scan, writer })
    }
}
