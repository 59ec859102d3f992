//! A table's files at one ref. Every path is relative to its folder, so nothing else can be named.

use std::fmt;
use std::ops::Range;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use varve_engine::{Engine, Error, Listed, Object, Page, PageQuery, Place, Repository};
use varve_model::{Entry, RefExpr};

use crate::Result;

const PAGE_FILES: usize = 1000;

pub struct Folder<'a> {
    engine: &'a Engine,
    repository: &'a Repository,
    reference: &'a RefExpr,
    path: String,
}

impl<'a> Folder<'a> {
    pub fn new(engine: &'a Engine, repository: &'a Repository, reference: &'a RefExpr, path: &str) -> Self {
        Self { engine, repository, reference, path: path.to_owned() }
    }

    /// As users give it.
    pub fn table_path(&self) -> &str {
        self.path.strip_suffix('/').unwrap_or("/")
    }

    pub async fn list(&self, prefix: &str, after: &str, delimiter: &str) -> Result<Page<Listed<Entry>>> {
        let [prefix, after] = [prefix, after].map(|text| [&self.path, text].concat());
        // The folder's own marker is no file of the table's.
        let query = PageQuery { prefix, after, delimiter: delimiter.to_owned(), limit: PAGE_FILES };
        let (_, mut page) = self.engine.list(self.repository.name(), self.reference, &query).await?;
        for Listed::Key(path, _) | Listed::CommonPrefix(path) in &mut page.items {
            path.drain(..self.path.len());
        }
        Ok(page)
    }

    pub async fn find(&self, path: &str) -> Result<Option<Entry>> {
        let Ok(path) = [&self.path, path].concat().parse() else { return Ok(None) };
        match self.engine.stat(self.repository.name(), &Place::Path(self.reference.clone(), path)).await {
            Err(Error::ObjectNotFound(_)) => Ok(None),
            found => Ok(Some(found?.entry)),
        }
    }

    pub async fn read(
        &self,
        file: &File,
        range: Range<u64>,
    ) -> Result<impl Stream<Item = Result<bytes::Bytes>> + use<>> {
        let entry = Entry { address: file.address.clone(), size: file.size, ..Entry::default() };
        let body = match range.is_empty() {
            true => stream::empty().boxed(),
            false => Object::new(self.repository.clone(), entry).read(range).await?,
        };
        Ok(body.map_err(|error| Error::Unavailable(format!("cannot read a table's file: {error}")).into()))
    }
}

impl fmt::Display for Folder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {:?}", self.table_path(), self.reference.to_string())
    }
}

/// What a differ keeps of an entry, of which it may hold very many.
#[derive(Debug, Clone, Default)]
pub struct File {
    pub path: String,
    pub size: u64,
    pub etag: String,
    pub modified_ms: u64,
    address: String,
}

impl File {
    pub fn new(path: String, Entry { address, size, etag, modified_ms, .. }: Entry) -> Self {
        Self { path, size, etag, modified_ms, address }
    }
}

/// Equal files have the same path and bytes.
impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, self.size, &self.etag) == (&other.path, other.size, &other.etag)
    }
}
