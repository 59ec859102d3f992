//! Deleting many files. `object_store` would sync after each, and refuses the names of its own unfinished ones.

use std::{fs, io};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use super::blocking;
use crate::{Error, Result};

const RUN_FILES: usize = 256;
const RUNS_AT_ONCE: usize = 8;

fn file(key: &str) -> Result<()> {
    match fs::remove_file(format!("/{key}")) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            let text = format!("cannot delete {:?}: {error}", format!("/{key}"));
            Err(if error.kind() == io::ErrorKind::PermissionDenied { Error::Refused } else { Error::Unavailable }(text))
        }
        _ => Ok(()),
    }
}

/// Nothing is synced: a file that comes back after a power cut is only garbage again.
pub async fn files(keys: Vec<String>) -> Result<()> {
    let remove = |run: Vec<String>| blocking(move || run.iter().try_for_each(|key| file(key)));
    stream::iter(keys).chunks(RUN_FILES).map(Ok).try_for_each_concurrent(RUNS_AT_ONCE, remove).await
}

pub async fn empty_folders(folder: &Path) {
    let top = std::path::PathBuf::from(format!("/{folder}"));
    let _ = tokio::task::spawn_blocking(move || prune(&top)).await;
}

fn prune(folder: &std::path::Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).for_each(|entry| prune(&entry.path()));
    let _ = fs::remove_dir(folder);
}
