//! Where an export goes. A path is used exactly as it is, or not at all, so none can lead outside.

use std::future::ready;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt};
use reqwest::StatusCode;
use varve_blockstore::{Error, Namespace, Options, StoredFile};

use super::state;
use crate::blockstore;
use crate::remote::{self, Repository, status_of};

#[derive(Clone)]
pub struct Destination {
    pub files: Namespace,
    is_directory: bool,
    /// What is cut from the start of each path.
    prefix: String,
}

pub enum Outcome {
    Copied(u64),
    Removed,
    Nothing,
    LeftOut(String),
    /// It is left out because its data has been deleted.
    Gone(String),
}

/// The name that a directory's unfinished file was to get.
fn unfinished_as(address: &str) -> Option<&str> {
    let (name, number) = address.rsplit_once('#')?;
    (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(name)
}

/// A listing passes over a symbolic link, and a write would follow it.
fn link_in(directory: &Path) -> Option<PathBuf> {
    std::fs::read_dir(directory).ok()?.flatten().find_map(|entry| match entry.file_type().ok()? {
        kind if kind.is_dir() => link_in(&entry.path()),
        kind => kind.is_symlink().then(|| entry.path()),
    })
}

impl Destination {
    pub fn open(url: &str, prefix: &str) -> anyhow::Result<Self> {
        let url = if url.contains("://") {
            url.to_owned()
        } else {
            std::fs::create_dir_all(url).with_context(|| format!("cannot make the directory {url:?}"))?;
            format!("file://{}", std::fs::canonicalize(url)?.to_str().context("the directory's path must be UTF-8")?)
        };
        let store = blockstore::open(&url, Options::default())?;
        let directory = store.directories().next();
        if let Some(link) = directory.as_deref().and_then(link_in) {
            bail!("{link:?} is a symbolic link, which could lead the export outside its directory");
        }
        Ok(Self { files: store.root(), is_directory: directory.is_some(), prefix: prefix.to_owned() })
    }

    /// A first run that was killed while it wrote its state has left it so.
    pub async fn is_empty(&self) -> anyhow::Result<bool> {
        let is_other = |file: &StoredFile| ready(unfinished_as(&file.address) != Some(state::FILE));
        Ok(self.files.files("").try_filter(is_other).try_next().await?.is_none())
    }

    /// Those that a killed run was writing.
    pub async fn remove_unfinished_files(&self) -> anyhow::Result<()> {
        if self.is_directory {
            let unfinished = self.files.files("").try_filter(|file| ready(unfinished_as(&file.address).is_some()));
            let unfinished: Vec<_> = unfinished.try_collect().await?;
            self.files.delete_all(unfinished.iter().map(|file| file.address.as_str())).await?;
        }
        Ok(())
    }

    /// The file's name, or why it can have none. The blockstore refuses the rest.
    fn address<'a>(&self, path: &'a str) -> Result<&'a str, &'static str> {
        let address = path.strip_prefix(&self.prefix).ok_or("it is outside the folder")?;
        match address {
            _ if address.split('/').next() == Some(state::FILE) => Err("the export keeps its state under that name"),
            _ if address.split('/').any(|part| ["", ".", ".."].contains(&part)) => {
                Err("a part of its path is empty, '.' or '..'")
            }
            _ if self.is_directory && unfinished_as(address).is_some() => {
                Err("in a directory, a name that ends with '#' and a number is for unfinished files")
            }
            _ => Ok(address),
        }
    }

    /// For a path that is left out, a store may refuse even to say that it has no such file.
    pub async fn remove(&self, path: &str, is_left_out: bool) -> anyhow::Result<Outcome> {
        let Ok(address) = self.address(path) else { return Ok(Outcome::Nothing) };
        match self.files.size(address).await {
            Err(Error::NotFound(_) | Error::Invalid(_)) => Ok(Outcome::Nothing),
            // A folder may have taken its name.
            Err(Error::Refused(_)) if is_left_out || self.is_directory => Ok(Outcome::Nothing),
            Err(error) => Err(error.into()),
            Ok(_) => Ok(self.files.delete_all([address]).await.map(|()| Outcome::Removed)?),
        }
    }

    pub async fn copy(&self, repository: &Repository, commit: &str, path: &str) -> anyhow::Result<Outcome> {
        let address = match self.address(path) {
            Ok(address) => address,
            // The marker of a folder.
            Err(_)
                if path.ends_with('/') && repository.stat(commit, path).await?.is_some_and(|it| it.size_bytes == 0) =>
            {
                return Ok(Outcome::Nothing);
            }
            Err(cause) => return Ok(Outcome::LeftOut(cause.to_owned())),
        };
        match repository.server.patiently(|| self.transfer(repository, commit, path, address)).await {
            // What is there is an older version, and must not pass for this one.
            Err(error) if status_of(&error) == Some(StatusCode::GONE) => {
                self.remove(path, true).await.map(|_| Outcome::Gone(error.to_string()))
            }
            other => other,
        }
    }

    async fn transfer(
        &self,
        repository: &Repository,
        commit: &str,
        path: &str,
        address: &str,
    ) -> anyhow::Result<Outcome> {
        let response = remote::send(repository.read(commit, path)).await?;
        let (length, received) = (response.content_length(), Arc::new(AtomicU64::new(0)));
        let counter = received.clone();
        let body = response
            .bytes_stream()
            .inspect_ok(move |chunk| _ = counter.fetch_add(chunk.len() as u64, Ordering::Relaxed));
        match self.files.upload(address, body.map_err(io::Error::other).boxed(), length).await {
            Ok(()) => Ok(Outcome::Copied(received.load(Ordering::Relaxed))),
            Err(Error::Body(cause)) => Err(cause.downcast::<reqwest::Error>().map_or_else(Into::into, Into::into)),
            Err(error @ (Error::Invalid(_) | Error::Refused(_))) => Ok(Outcome::LeftOut(error.to_string())),
            Err(error) => Err(error.into()),
        }
    }
}
