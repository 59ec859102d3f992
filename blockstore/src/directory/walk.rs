//! Listing a directory tree in the byte order of its keys, in bounded memory.
//!
//! A directory gives its names in no order, so it is read once for each batch of the least names left.

use std::collections::BinaryHeap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use rustix::fs::{AtFlags, Dir, FileType};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::{blocking, open};
use crate::backend::{Listing, Stat};
use crate::location::Store;
use crate::source::{unusable, utf8_key};
use crate::{Error, Result};

const BATCH_NAMES: usize = 100_000;
/// Each file is read for its ETag, which mostly means waiting for a disk. So several runs of files are read at once.
const RUN_FILES: usize = 64;
const RUNS_AT_ONCE: usize = 8;
/// Large files are given one by one, so that an import shows its progress and keeps it.
const RUN_BYTES: u64 = 16 << 20;

/// The files of a source come with their ETags, and it is an error if their directory is not there.
pub fn files(listing: Listing, is_source: bool) -> BoxStream<'static, Result<(String, Stat)>> {
    let runs = async_stream::try_stream! {
        let prefix = listing.prefix.clone();
        let mut walk = blocking(|| Walk::new(listing, BATCH_NAMES)).await?;
        if is_source && walk.levels.is_empty() {
            Err(unusable(&format!("/{}", prefix.trim_end_matches('/')), "there is no such directory"))?;
        }
        while let (Some(run), rest) = blocking(move || Ok((walk.next()?, walk))).await? {
            walk = rest;
            yield run;
        }
    };
    // Unlike `try_buffered`, this gives an error of the walk's only after the files that come before it.
    let described =
        runs.map(move |run: Result<Run>| async move { describe(run?, is_source).await }).buffered(RUNS_AT_ONCE);
    let with_rest = move |(files, rest): (Files, Vec<Run>)| {
        let rest = stream::iter(rest)
            .map(move |run| describe(run, is_source))
            .buffered(RUNS_AT_ONCE)
            .map_ok(|(files, _)| files);
        stream::iter([Ok(files)]).chain(rest)
    };
    described.map_ok(with_rest).try_flatten().map_ok(|files| stream::iter(files).map(Ok)).try_flatten().boxed()
}

async fn describe(run: Run, with_etags: bool) -> Result<(Files, Vec<Run>)> {
    let abandoned = CancellationToken::new();
    let _on_drop = abandoned.clone().drop_guard();
    blocking(move || if with_etags { run.describe(&abandoned) } else { Ok((run.sizes()?, Vec::new())) }).await
}

type Files = Vec<(String, Stat)>;

/// Files that follow each other in one directory.
struct Run {
    directory: Arc<OwnedFd>,
    /// Where each one's name starts in its key.
    name_start: usize,
    keys: Vec<String>,
}

impl Run {
    fn sizes(self) -> Result<Files> {
        let mut files = Vec::with_capacity(self.keys.len());
        for key in self.keys {
            match rustix::fs::statat(&self.directory, &key[self.name_start..], AtFlags::SYMLINK_NOFOLLOW) {
                Ok(stat) => {
                    let modified_ms = (stat.st_mtime as f64 * 1e3 + stat.st_mtime_nsec as f64 / 1e6) as u64;
                    files.push((key, Stat { size: stat.st_size as u64, modified_ms, ..Stat::default() }));
                }
                Err(Errno::NOENT) => {}
                Err(errno) => return Err(open::failure(errno, &key)),
            }
        }
        Ok(files)
    }

    /// Stops once it has read [`RUN_BYTES`], and gives each file that is left as a run of its own.
    fn describe(self, abandoned: &CancellationToken) -> Result<(Files, Vec<Self>)> {
        let Self { directory, name_start, keys } = self;
        let (mut files, mut keys, mut bytes) = (Vec::with_capacity(keys.len()), keys.into_iter(), 0);
        while bytes < RUN_BYTES
            && let Some(key) = keys.next()
        {
            match open::child(&directory, &key[name_start..], &key).and_then(|file| open::regular(file, &key)) {
                Ok(file) => {
                    let stat = open::with_md5(file, || abandoned.is_cancelled())?;
                    bytes += stat.size;
                    files.push((key, stat));
                }
                // It was removed after its name was read.
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok((files, keys.map(|key| Self { directory: directory.clone(), name_start, keys: vec![key] }).collect()))
    }
}

/// One directory on the way down. A directory's name ends with `/` here, which sorts it as its keys sort.
struct Level {
    directory: Arc<OwnedFd>,
    prefix: String,
    /// What is left comes after this, which is relative to `prefix`.
    after: Vec<u8>,
    /// The next names, the least last.
    batch: Vec<Vec<u8>>,
    is_last_batch: bool,
}

impl Level {
    fn new(directory: OwnedFd, prefix: String, after: &[u8]) -> Self {
        Self { directory: directory.into(), prefix, after: after.to_vec(), batch: Vec::new(), is_last_batch: false }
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
            Ok(_) | Err(Error::NotFound(_)) => return Ok(Self { levels: Vec::new(), batch_names }),
            Err(error) => return Err(error),
        };
        let after = after.as_deref().and_then(|after| after.strip_prefix(&prefix)).unwrap_or_default();
        Ok(Self { levels: vec![Level::new(directory, prefix.clone(), after.as_bytes())], batch_names })
    }

    fn next(&mut self) -> Result<Option<Run>> {
        while let Some(level) = self.levels.last_mut() {
            if level.batch.is_empty() && !level.is_last_batch {
                level.read_batch(self.batch_names).map_err(|errno| open::failure(errno, &level.prefix))?;
            }
            let key_of = |name: &[u8]| utf8_key([level.prefix.as_bytes(), name].concat());
            let mut keys = Vec::new();
            while let Some(name) = level.batch.pop_if(|name| keys.len() < RUN_FILES && !name.ends_with(b"/")) {
                keys.push(key_of(&name)?);
                level.after = name;
            }
            if !keys.is_empty() {
                return Ok(Some(Run { directory: level.directory.clone(), name_start: level.prefix.len(), keys }));
            }
            let Some(name) = level.batch.pop() else {
                self.levels.pop();
                continue;
            };
            let (key, after) = (key_of(&name)?, std::mem::replace(&mut level.after, name));
            let after = after.strip_prefix(level.after.as_slice()).unwrap_or_default();
            match open::child(&level.directory, key[level.prefix.len()..].trim_end_matches('/'), &key) {
                Ok(opened) => self.descend(Level::new(opened, key, after))?,
                // It was removed after its name was read.
                Err(Error::NotFound(_)) => {}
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

    #[tokio::test]
    async fn a_run_ends_early_at_a_large_file_and_no_file_is_lost() {
        let top = tempfile::tempdir().unwrap();
        let prefix = format!("{}/", &top.path().to_str().unwrap()[1..]);
        let sizes = [("a", 1), ("b", RUN_BYTES), ("c", RUN_BYTES), ("d", 0)];
        let sizes = sizes.map(|(name, size)| (format!("{prefix}{name}"), size));
        sizes.iter().for_each(|(key, size)| std::fs::File::create(format!("/{key}")).unwrap().set_len(*size).unwrap());
        let listing = || Listing { prefix: prefix.clone(), after: None, fence: Path::parse(&prefix).unwrap() };
        let (first, rest) = describe(Walk::new(listing(), 9).unwrap().next().unwrap().unwrap(), true).await.unwrap();
        assert_eq!((first.len(), rest.len()), (2, 2));
        let found: Vec<_> = files(listing(), true).map_ok(|(key, stat)| (key, stat.size)).try_collect().await.unwrap();
        assert_eq!(found, sizes);
    }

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
                while let Some(run) = walk.next().unwrap() {
                    assert!(walk.levels.iter().map(|level| level.batch.len()).sum::<usize>() <= 3 * batch_names);
                    found.extend(run.keys);
                }
                assert_eq!(found, keys[start..], "in batches of {batch_names}");
            }
        }
    }
}
