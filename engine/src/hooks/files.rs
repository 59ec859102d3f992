//! Finding and reading action files.

use futures::TryStreamExt;
use varve_model::limits::ACTION_FILES;
use varve_model::{ACTIONS_FOLDER, Commit, Entry, KeyRange, RefExpr, TreeId, is_action_path};
use varve_proto::ActionFile;

use crate::paging::{Listed, PageQuery};
use crate::{Engine, Error, Object, Repository, Result};

fn file(path: String, entry: Entry, reference: &impl ToString) -> ActionFile {
    ActionFile { path, address: entry.address, size: entry.size, etag: entry.etag, r#ref: reference.to_string() }
}

fn too_many() -> Error {
    Error::HookFailed(format!("{ACTIONS_FOLDER} may hold at most {ACTION_FILES} files and folders"))
}

impl Repository {
    /// The commit need not have landed.
    pub(super) async fn action_files(&self, commit: &Commit) -> Result<Vec<ActionFile>> {
        self.action_files_in(commit.content.tree, &commit.id.to_string()).await
    }

    /// Too many count as some.
    pub(crate) async fn has_action_files(&self, tree: TreeId) -> Result<bool> {
        match self.action_files_in(tree, "").await {
            Err(Error::HookFailed(_)) => Ok(true),
            other => Ok(!other?.is_empty()),
        }
    }

    async fn action_files_in(&self, tree: TreeId, reference: &str) -> Result<Vec<ActionFile>> {
        let mut scan = self.trees.scan(tree, KeyRange::prefix(ACTIONS_FOLDER)).await?;
        let mut files = Vec::new();
        for _ in 0..=ACTION_FILES {
            let Some((path, entry)) = scan.next().await? else { return Ok(files) };
            if is_action_path(&path) {
                files.push(file(path, entry, &reference));
            } else if let Some(slash) = path[ACTIONS_FOLDER.len()..].find('/') {
                scan.seek(&KeyRange::past_prefix(&path[..=ACTIONS_FOLDER.len() + slash]));
            }
        }
        Err(too_many())
    }

    /// The caller has judged its size.
    pub async fn read_action_file(&self, file: &ActionFile) -> Result<Vec<u8>> {
        let entry = Entry { address: file.address.clone(), size: file.size, ..Entry::default() };
        let chunks: Vec<_> = match file.size {
            0 => Vec::new(),
            size => {
                let body = Object::new(self.clone(), entry).read(0..size).await?;
                body.try_collect().await.map_err(|error| Error::Unavailable(format!("reading an action: {error}")))?
            }
        };
        Ok(chunks.concat())
    }
}

impl Engine {
    /// A branch's are those that its readers see, committed or not.
    pub(super) async fn action_files_at(&self, repository: &Repository, at: &RefExpr) -> Result<Vec<ActionFile>> {
        let (prefix, delimiter) = (ACTIONS_FOLDER.to_owned(), "/".to_owned());
        let query = PageQuery { prefix, delimiter, after: String::new(), limit: ACTION_FILES };
        let (found, page) = self.list(repository.name(), at, &query).await?;
        if found.id != repository.id {
            return Err(Error::RepositoryNotFound);
        }
        let files = page.items.into_iter().filter_map(|listed| match listed {
            Listed::Key(path, entry) if is_action_path(&path) => Some(file(path, entry, at)),
            _ => None,
        });
        if page.more { Err(too_many()) } else { Ok(files.collect()) }
    }
}
