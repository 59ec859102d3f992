//! Listing objects: by path under one ref, or by `<ref>/<path>` key, as S3 does.

use std::collections::VecDeque;

use varve_model::{CommitId, Entry, KeyRange, RefExpr, RepositoryName, TreeId};
use varve_proto::list_refs::Kind;
use varve_proto::resolve::Only;
use varve_ranges::Intent;

use crate::changes::{Changes, Since};
use crate::paging::{Listed, Page, PageQuery, Walk};
use crate::resolve::Staged;
use crate::{Engine, Error, Repository, Result, Totals};

/// The objects under one ref, with `folder` put before each path.
struct Objects<'a> {
    changes: Changes<'a>,
    folder: String,
}

fn key_in(folder: &str, path: String) -> String {
    if folder.is_empty() { path } else { [folder, &path].concat() }
}

impl Walk for Objects<'_> {
    type Value = Entry;

    async fn next(&mut self) -> Result<Option<(String, Entry)>> {
        Ok(self.changes.next().await?.and_then(|found| Some((key_in(&self.folder, found.path), found.right?))))
    }

    fn take_at_hand(&mut self, mut take: impl FnMut(String, Entry) -> bool) -> Result<()> {
        self.changes.take_additions(|path, entry| take(key_in(&self.folder, path), entry))
    }

    fn seek(&mut self, key: &[u8]) {
        self.changes.seek(&KeyRange { start: key.to_vec(), end: Vec::new() }.strip_prefix(&self.folder).start);
    }

    fn intend(&mut self, intent: Intent) {
        let prefix = intent.prefix.strip_prefix(&self.folder).unwrap_or_default().to_owned();
        self.changes.intend(Intent { prefix, ..intent });
    }
}

/// The objects of one branch after another. Tags, commits and hidden branches are listed only by name.
struct Branches<'a> {
    engine: &'a Engine,
    repository: &'a RepositoryName,
    query: &'a PageQuery,
    range: KeyRange,
    /// Each ends with a slash.
    folders: VecDeque<String>,
    more_folders: Option<Vec<u8>>,
    current: Option<Objects<'a>>,
    intent: Intent,
}

impl Branches<'_> {
    fn drop_passed_folders(&mut self) {
        self.folders.retain(|folder| KeyRange::past_prefix(folder) > self.range.start);
    }
}

impl Walk for Branches<'_> {
    type Value = Entry;

    async fn next(&mut self) -> Result<Option<(String, Entry)>> {
        loop {
            if let Some(objects) = &mut self.current
                && let Some(next) = objects.next().await?
            {
                return Ok(Some(next));
            }
            self.current = None;
            if let Some(folder) = self.folders.pop_front() {
                // The key stands for the whole branch, even an empty one, and is never listed itself.
                if self.query.common_prefix(&folder).is_some() {
                    return Ok(Some((folder, Entry::default())));
                }
                let branch = folder.trim_end_matches('/').parse()?;
                match self.engine.objects(self.repository, &branch, &folder, &self.range, self.query).await {
                    Err(Error::RefNotFound(_)) => {}
                    other => self.current.insert(other?.1).intend(self.intent.clone()),
                }
            } else if let Some(resume) = self.more_folders.take() {
                self.range.advance(&resume);
                let limit = self.query.records_to_fetch();
                let page = self.engine.ref_records(self.repository, Kind::BranchFolders, &self.range, limit).await?;
                self.folders =
                    page.refs.into_iter().filter(|branch| !branch.hidden).map(|branch| branch.name + "/").collect();
                self.more_folders = page.resume;
                self.drop_passed_folders();
            } else {
                return Ok(None);
            }
        }
    }

    fn seek(&mut self, key: &[u8]) {
        self.range.advance(key);
        self.drop_passed_folders();
        if let Some(objects) = &mut self.current {
            objects.seek(key);
        }
    }

    fn intend(&mut self, intent: Intent) {
        self.intent = intent;
    }
}

impl Engine {
    /// One page of the paths under a ref.
    pub async fn list(
        &self,
        repository: &RepositoryName,
        reference: &RefExpr,
        query: &PageQuery,
    ) -> Result<(Repository, Page<Listed<Entry>>)> {
        let (repository, objects) = self.objects(repository, reference, "", &query.range(), query).await?;
        Ok((repository, self.read_page(query, objects).await?))
    }

    /// One page of `<ref>/<path>` keys. A prefix that does not reach into a ref spans the branches.
    pub async fn list_keys(&self, repository: &RepositoryName, query: &PageQuery) -> Result<Page<Listed<Entry>>> {
        let range = query.range();
        let inside_a_ref = async {
            let Some((reference, folder)) = self.ref_of_key(repository, &query.prefix).await? else { return Ok(None) };
            self.objects(repository, &reference, folder, &range, query).await.map(Some)
        };
        match inside_a_ref.await {
            Ok(Some((_, objects))) => self.read_page(query, objects).await,
            Ok(None) | Err(Error::RefNotFound(_) | Error::CommitNotFound(_) | Error::Invalid(_)) => {
                let (folders, more_folders) = (VecDeque::new(), Some(range.start.clone()));
                let (current, intent) = Default::default();
                self.read_page(
                    query,
                    Branches { engine: self, repository, query, range, folders, more_folders, current, intent },
                )
                .await
            }
            Err(error) => Err(error),
        }
    }

    /// The number and size of the objects under a prefix of a commit, and which commit that was. It reads a few
    /// tree files, however many objects there are.
    pub async fn totals(
        &self,
        repository: &RepositoryName,
        reference: &RefExpr,
        prefix: &str,
    ) -> Result<(CommitId, Totals)> {
        let (repository, commit) = self.resolve_commit(repository, reference).await?;
        Ok((commit.id, repository.trees.totals(commit.content.tree, KeyRange::prefix(prefix)).await?))
    }

    /// Whether `key`, which ends with a slash, is a branch or a directory of branches.
    pub async fn is_branch_folder(&self, repository: &RepositoryName, key: &str) -> Result<bool> {
        let key = key.replace("..", "/");
        let found = self.ref_records(repository, Kind::BranchFolders, &KeyRange::prefix(&key), 1).await?;
        Ok(found.refs.first().is_some_and(|branch| format!("{}/", branch.name).starts_with(&key)))
    }

    /// The ref that a key starts with, and that part of the key. With only one way to split it, nothing is asked.
    async fn ref_of_key<'k>(&self, repository: &RepositoryName, key: &'k str) -> Result<Option<(RefExpr, &'k str)>> {
        let mut splits = RefExpr::splits(key);
        let index = match splits.len() {
            0 => return Ok(None),
            1 => 0,
            _ => self.resolve_any(repository, &splits, Only::Any, Staged::None).await?.candidate,
        };
        let (reference, path) = splits.swap_remove(index);
        Ok(Some((reference, &key[..key.len() - path.len()])))
    }

    async fn objects(
        &self,
        repository: &RepositoryName,
        reference: &RefExpr,
        folder: &str,
        keys: &KeyRange,
        query: &PageQuery,
    ) -> Result<(Repository, Objects<'_>)> {
        let paths = keys.strip_prefix(folder);
        let staged =
            if reference.sees_staged() { Staged::Range(paths.clone(), query.records_to_fetch()) } else { Staged::None };
        let found = self.resolve(repository, reference, staged).await?;
        let repository = found.repository.clone();
        let changes = Changes::open(self, found.repository, Since::Tree(TreeId::EMPTY), found.pointed, paths).await?;
        Ok((repository, Objects { changes, folder: folder.to_owned() }))
    }
}
