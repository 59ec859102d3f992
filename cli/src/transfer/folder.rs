//! The local folder that objects are written to. Every path is opened relative to it, by a library that refuses to
//! leave it, so that neither a key nor a link inside it can lead elsewhere.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, ensure};
use cap_std::fs::{Dir, OpenOptions};
use walkdir::WalkDir;

use super::misuse;
use crate::output::plain;

pub struct Folder {
    path: PathBuf,
    /// It is made only once there is something to put in it.
    opened: OnceLock<Dir>,
}

/// What is at a key.
pub enum Found<'a> {
    Nothing,
    File(File),
    /// Or anything else that a file can replace.
    Link,
    /// A folder at the key, or something else where the key needs a folder.
    Obstacle(&'a Path),
}

/// A file that is being written. It is deleted unless it is finished.
pub struct Draft<'a> {
    pub file: File,
    folder: &'a Dir,
    path: PathBuf,
    key: &'a str,
}

/// Other spellings would be cleaned, and so could name another key's file.
fn checked(key: &str) -> anyhow::Result<&Path> {
    let is_plain = |name: &str| !["", ".", ".."].contains(&name) && !name.contains('\0');
    ensure!(key.split('/').all(is_plain), "its path has a part that is empty, . or .., so no file can stand for it");
    Ok(Path::new(key))
}

impl Folder {
    /// With the name of the one object in it, if the destination is that file.
    pub fn for_destination(path: &Path, is_one_object: bool) -> anyhow::Result<(Self, Option<String>)> {
        let folder = |path: &Path| Self { path: path.to_owned(), opened: OnceLock::new() };
        if path.is_file() && !is_one_object {
            return Err(misuse(format_args!("{path:?} is a file, and not a folder"), ""));
        }
        if !is_one_object || path.is_dir() || path.to_string_lossy().ends_with('/') {
            return Ok((folder(path), None));
        }
        // A link that the user has named is followed.
        let path = if path.is_symlink() {
            path.canonicalize().with_context(|| format!("{path:?} is a link that leads nowhere"))?
        } else {
            path.to_owned()
        };
        let name = path.file_name().and_then(|name| name.to_str()).with_context(|| format!("cannot write {path:?}"))?;
        Ok((folder(path.parent().unwrap_or(Path::new(""))), Some(name.to_owned())))
    }

    pub fn show(&self, key: &Path) -> String {
        plain(self.path.join(key.strip_prefix("/").unwrap_or(key)).display()).to_string()
    }

    fn root(&self) -> &Path {
        if self.path.as_os_str().is_empty() { Path::new(".") } else { &self.path }
    }

    fn dir(&self) -> io::Result<&Dir> {
        match self.opened.get() {
            Some(dir) => Ok(dir),
            None => {
                let dir = Dir::open_ambient_dir(self.root(), cap_std::ambient_authority())?;
                Ok(self.opened.get_or_init(|| dir))
            }
        }
    }

    fn made(&self, folder: &Path) -> anyhow::Result<&Dir> {
        if self.opened.get().is_none() {
            std::fs::create_dir_all(self.root())?;
        }
        let dir = self.dir()?;
        dir.create_dir_all(folder).with_context(|| format!("cannot make the folder {}", self.show(folder)))?;
        Ok(dir)
    }

    /// An empty object whose key ends with a slash is how S3's clients keep a folder.
    pub fn keep_folder(&self, key: &str) -> anyhow::Result<()> {
        self.made(key.strip_suffix('/').map_or(Ok(Path::new("")), checked)?).map(drop)
    }

    pub fn look<'a>(&self, key: &'a str) -> anyhow::Result<Found<'a>> {
        if key.is_empty() {
            return Ok(Found::Nothing);
        }
        let (is_folder, whole) = (key.ends_with('/'), checked(key.strip_suffix('/').unwrap_or(key))?);
        for path in Vec::from_iter(whole.ancestors()).into_iter().rev().skip(1) {
            let (dir, found) = match self.dir().and_then(|dir| Ok((dir, dir.symlink_metadata(path)?))) {
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                other => other?,
            };
            // A link on the way could make two keys one file.
            match (path == whole && !is_folder, found.is_dir()) {
                (true, true) | (false, false) => return Ok(Found::Obstacle(path)),
                (true, false) if found.is_file() => return Ok(Found::File(dir.open(path)?.into_std())),
                (true, false) => return Ok(Found::Link),
                (false, true) => {}
            }
        }
        Ok(Found::Nothing)
    }

    /// Another job may have cleared it already, and made the folder that both need.
    pub fn clear(&self, path: &Path, for_file: bool) -> io::Result<()> {
        let dir = self.dir()?;
        match if for_file { dir.remove_dir_all(path) } else { dir.remove_file(path) } {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => Ok(()),
            other => other,
        }
    }

    pub fn draft<'a>(&'a self, key: &'a str) -> anyhow::Result<Draft<'a>> {
        let parent = checked(key)?.parent().unwrap_or(Path::new(""));
        let (folder, path) = (self.made(parent)?, parent.join(format!(".varve-{:016x}", rand::random::<u64>())));
        let file = folder.open_with(&path, OpenOptions::new().read(true).write(true).create_new(true))?;
        if let Some(replaced) = folder.symlink_metadata(key).ok().filter(|found| found.is_file()) {
            file.set_permissions(replaced.permissions())?;
        }
        Ok(Draft { file: file.into_std(), folder, path, key })
    }

    /// Before the only other copy is deleted.
    pub async fn make_durable(&self, key: &str) -> anyhow::Result<()> {
        let (dir, key) = (self.dir()?.try_clone()?, Path::new(".").join(key));
        let sync = move || key.ancestors().filter(|path| *path != "").try_for_each(|path| dir.open(path)?.sync_all());
        Ok(tokio::task::spawn_blocking(sync).await??)
    }

    /// Links count as files, and are not followed.
    pub fn files_other_than(&self, keys: &HashSet<String>) -> impl Iterator<Item = anyhow::Result<PathBuf>> {
        let entries = self.root().exists().then(|| WalkDir::new(self.root()).min_depth(1).sort_by_file_name());
        entries.into_iter().flatten().filter_map(move |entry| match entry {
            Err(error) => Some(Err(error.into())),
            Ok(entry) => {
                let path = entry.path().strip_prefix(self.root()).ok()?;
                let is_kept = path.to_str().is_some_and(|key| keys.contains(key));
                (!entry.file_type().is_dir() && !is_kept).then(|| Ok(path.to_owned()))
            }
        })
    }

    /// With the folders that this leaves empty, unless a key keeps them.
    pub fn remove(&self, path: &Path, keys: &HashSet<String>) -> io::Result<()> {
        let dir = self.dir()?;
        dir.remove_file(path)?;
        let unkept = path.ancestors().skip(1).take_while(|folder| !keys.contains(&format!("{}/", folder.display())));
        let _ = unkept.take_while(|folder| *folder != "").try_for_each(|folder| dir.remove_dir(folder));
        Ok(())
    }
}

impl Draft<'_> {
    pub fn finish(self, may_replace: bool) -> io::Result<()> {
        let Self { folder, path, key, .. } = &self;
        if may_replace {
            return folder.rename(path, folder, key);
        }
        // A link is refused if its name is taken. Some file systems have none.
        match folder.hard_link(path, folder, key) {
            Err(_) if folder.symlink_metadata(key).is_err() => folder.rename(path, folder, key),
            linked => linked,
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = self.folder.remove_file(&self.path);
    }
}
