//! Listing a directory tree in the byte order of its keys, in bounded memory.
//!
//! A directory gives its names in no order, so it is read once for each batch of the least names left.

use std::collections::BinaryHeap;
use std::os::fd::OwnedFd;

use futures::stream::BoxStream;
use object_store::path::Path;
use rustix::fs::{AtFlags, Dir, FileType};
use rustix::io::Errno;
use tokio::sync::mpsc;

use super::open;
use crate::backend::{Listing, Stat};
use crate::location::Store;
use crate::source::{unusable, utf8_key};
use crate::{Error, Result};

const BATCH_NAMES: usize = 100_000;
const READ_AHEAD_FILES: usize = 256;

pub fn files(listing: Listing) -> BoxStream<'static, Result<(String, Stat)>> {
    Box::pin(async_stream::try_stream! {
        let (sender, mut receiver) = mpsc::channel(READ_AHEAD_FILES);
        let walker = tokio::spawn(super::blocking(move || {
            let mut walk = Walk::new(listing, BATCH_NAMES)?;
            while let Some((key, file)) = walk.next()? {
                if sender.blocking_send((key, open::with_md5(file, || sender.is_closed())?)).is_err() {
                    break;
                }
            }
            Ok(())
        }));
        while let Some(file) = receiver.recv().await {
            yield file;
        }
        walker.await.map_err(|error| Error::unavailable(&error))??;
    })
}

/// One directory on the way down. A directory's name ends with `/` here, which sorts it as its keys sort.
struct Level {
    directory: OwnedFd,
    prefix: String,
    /// What is left comes after this, which is relative to `prefix`.
    after: Vec<u8>,
    /// The next names, the least last.
    batch: Vec<Vec<u8>>,
    is_last_batch: bool,
}

impl Level {
    fn new(directory: OwnedFd, prefix: String, after: &[u8]) -> Self {
        Self { directory, prefix, after: after.to_vec(), batch: Vec::new(), is_last_batch: false }
    }

    fn read_batch(&mut self, names: usize) -> rustix::io::Result<()> {
        let mut least = BinaryHeap::new();
        self.is_last_batch = true;
        for entry in Dir::read_from(&self.directory)? {
            let entry = entry?;
            let kind = match entry.file_type() {
                FileType::Unknown => {
                    match rustix::fs::statat(&self.directory, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => continue,
                        stat => FileType::from_raw_mode(stat?.st_mode),
                    }
                }
                known => known,
            };
            let name = match (entry.file_name().to_bytes(), kind) {
                (b"." | b"..", _) => continue,
                (name, FileType::RegularFile) => name.to_vec(),
                (name, FileType::Directory) => [name, b"/"].concat(),
                _ => continue,
            };
            let holds_the_start = kind.is_dir() && self.after.len() > name.len() && self.after.starts_with(&name);
            if name > self.after || holds_the_start {
                least.push(name);
            }
            if least.len() > names {
                least.pop();
                self.is_last_batch = false;
            }
        }
        self.batch = least.into_sorted_vec();
        self.batch.reverse();
        Ok(())
    }
}

struct Walk {
    levels: Vec<Level>,
    batch_names: usize,
}

impl Walk {
    fn new(Listing { prefix, after, fence }: Listing, batch_names: usize) -> Result<Self> {
        let path = Path::parse(&prefix).map_err(|error| unusable(&prefix, error))?;
        let is_directory = |opened: &OwnedFd| {
            rustix::fs::fstat(opened).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
        };
        let directory = match open::below(&fence, &path) {
            Ok(opened) if is_directory(&opened) => opened,
            Ok(_) | Err(Error::NotFound(_)) => return Err(unusable(&format!("/{path}"), "there is no such directory")),
            Err(error) => return Err(error),
        };
        let after = after.as_deref().and_then(|after| after.strip_prefix(&prefix)).unwrap_or_default();
        Ok(Self { levels: vec![Level::new(directory, prefix.clone(), after.as_bytes())], batch_names })
    }

    fn next(&mut self) -> Result<Option<(String, (std::fs::File, Stat))>> {
        while let Some(level) = self.levels.last_mut() {
            if level.batch.is_empty() && !level.is_last_batch {
                level.read_batch(self.batch_names).map_err(|errno| open::failure(errno, &level.prefix))?;
            }
            let Some(name) = level.batch.pop() else {
                self.levels.pop();
                continue;
            };
            let key = utf8_key([level.prefix.as_bytes(), &name].concat())?;
            let after = std::mem::replace(&mut level.after, name);
            let opened = open::child(&level.directory, key[level.prefix.len()..].trim_end_matches('/'), &key);
            let after = after.strip_prefix(level.after.as_slice()).unwrap_or_default();
            let found = opened.and_then(|opened| match key.ends_with('/') {
                true => self.descend(Level::new(opened, key.clone(), after)).map(|()| None),
                false => open::regular(opened, &key).map(Some),
            });
            match found {
                Ok(Some(file)) => return Ok(Some((key, file))),
                // It was removed after its name was read.
                Ok(None) | Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    fn descend(&mut self, level: Level) -> Result<()> {
        // No key below a bad one could be read, and the limit on length bounds the depth.
        Store::FileSystem.file(level.prefix.trim_end_matches('/')).map_err(|rule| unusable(&level.prefix, rule))?;
        // Large directories inside each other would each hold a batch. The inner ones read theirs again.
        let held: usize = self.levels.iter().map(|level| level.batch.len()).sum();
        if let Some(parent) = self.levels.last_mut().filter(|_| held > 2 * self.batch_names) {
            (parent.batch, parent.is_last_batch) = (Vec::new(), false);
        }
        self.levels.push(level);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_batch_size_gives_every_key_in_order_from_any_start() {
        let top = tempfile::tempdir().unwrap();
        let prefix = format!("{}/", &top.path().to_str().unwrap()[1..]);
        let folders = ["", "a/", "a/a/", "a/a/a/", "a/a/a/a/", "a.d/", "b/"];
        let mut keys = Vec::new();
        for folder in folders {
            std::fs::create_dir_all(top.path().join(folder)).unwrap();
            keys.extend(["a-", "a0", "x", "y", "é"].map(|name| format!("{prefix}{folder}{name}")));
        }
        keys.sort();
        keys.iter().for_each(|key| std::fs::write(format!("/{key}"), "").unwrap());
        for batch_names in [1, 2, 3, 100] {
            for start in 0..=keys.len() {
                let after = start.checked_sub(1).map(|at| keys[at].clone());
                let listing = Listing { prefix: prefix.clone(), after, fence: Path::parse(&prefix).unwrap() };
                let (mut walk, mut found) = (Walk::new(listing, batch_names).unwrap(), Vec::new());
                while let Some((key, _)) = walk.next().unwrap() {
                    assert!(walk.levels.iter().map(|level| level.batch.len()).sum::<usize>() <= 3 * batch_names);
                    found.push(key);
                }
                assert_eq!(found, keys[start..], "in batches of {batch_names}");
            }
        }
    }
}
