//! All of a repository's open multipart uploads.

use std::collections::VecDeque;
use std::pin::pin;

use futures::{Stream, TryStreamExt};
use varve_model::{KeyRange, RepositoryName};
use varve_proto as pb;
use varve_proto::query::Kind as Query;

use crate::paging::{Walk, records};
use crate::{Engine, Error, Listed, Page, PageQuery, Result, Upload};

const UPLOADS_AT_A_TIME: u32 = 256;

/// Uploads by S3 key and then by id, which the nodes index as the key, a zero byte and the id.
struct OpenUploads<'a> {
    engine: &'a Engine,
    repository: u64,
    prefix: &'a str,
    /// What is yet to be fetched.
    rest: KeyRange,
    fetched: VecDeque<pb::Upload>,
}

impl Walk for OpenUploads<'_> {
    type Value = pb::Upload;

    async fn next(&mut self) -> Result<Option<(String, pb::Upload)>> {
        while self.fetched.is_empty() && !self.rest.is_empty() {
            let (repository, keys) = (self.repository, Some(self.rest.clone().into()));
            let query = Query::ListUploads(pb::ListUploads { repository, keys, limit: UPLOADS_AT_A_TIME });
            let page: pb::Uploads = self.engine.client.query(query).await?;
            self.rest.start = page.resume.unwrap_or_else(|| self.rest.end.clone());
            // A prefix that holds a zero byte could reach into the id.
            self.fetched = page.uploads.into_iter().filter(|upload| upload.key().starts_with(self.prefix)).collect();
        }
        Ok(self.fetched.pop_front().map(|upload| (upload.key(), upload)))
    }

    fn seek(&mut self, key: &[u8]) {
        self.rest.advance(key);
        self.fetched.retain(|upload| upload.key().as_bytes() >= key);
    }
}

impl Engine {
    /// With `after_id`, the page starts after that upload of the key `query.after`, and not after all of them.
    pub async fn open_uploads(
        &self,
        repository: &RepositoryName,
        query: &PageQuery,
        after_id: Option<&str>,
    ) -> Result<Page<Listed<pb::Upload>>> {
        // Keys come back as the prefix spells their branch.
        let spelled = query.prefix.find('/').map_or("", |slash| &query.prefix[..=slash]);
        let stored = &spelled.replace("..", "/");
        let respell = |key: &str, from: &str, to: &str| {
            key.strip_prefix(from).map_or(key.to_owned(), |rest| format!("{to}{rest}"))
        };
        let [prefix, after] = [&query.prefix, &query.after].map(|key| respell(key, spelled, stored));
        let mut page = self.stored_uploads(repository, &PageQuery { prefix, after, ..query.clone() }, after_id).await?;
        for Listed::Key(key, _) | Listed::CommonPrefix(key) in &mut page.items {
            *key = respell(key, stored, spelled);
        }
        Ok(page)
    }

    async fn stored_uploads(
        &self,
        repository: &RepositoryName,
        query: &PageQuery,
        after_id: Option<&str>,
    ) -> Result<Page<Listed<pb::Upload>>> {
        let mut rest = query.range();
        if !query.after.is_empty() {
            rest.advance(&match after_id {
                Some(id) => KeyRange::past_key(&format!("{}\0{id}", query.after)),
                None => KeyRange::past_prefix(&format!("{}\0", query.after)),
            });
        }
        let (repository, prefix) = (self.repository_id(repository).await?, &query.prefix);
        query.read(OpenUploads { engine: self, repository, prefix, rest, fetched: VecDeque::new() }).await
    }

    /// The repository may be in any state.
    pub(crate) fn upload_records(&self, repository: u64) -> impl Stream<Item = Result<pb::Upload>> + Send {
        records(move |keys, limit| async move {
            let query = Query::ListUploads(pb::ListUploads { repository, keys: Some(keys), limit });
            self.client.query(query).await.map(|page: pb::Uploads| (page.uploads, page.resume))
        })
    }

    pub(crate) async fn abort_all_uploads(&self, record: &pb::Repository) -> Result<()> {
        let mut uploads = pin!(self.upload_records(record.id));
        while let Some(upload) = uploads.try_next().await? {
            match self.abort_upload(&Upload { repository: self.open(record)?, record: upload }).await {
                Ok(()) | Err(Error::UploadNotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
