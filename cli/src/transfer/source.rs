//! What is to be moved, in the order of its keys, and what a branch has at those keys already.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use varve_model::TABLES_FOLDER;
use walkdir::{DirEntry, WalkDir};

use super::job::Target;
use super::{Location, Manner, misuse};
use crate::exit::Exit;
use crate::output::plain;
use crate::remote::{Object, Place, Server};

const ENTRIES_AHEAD: usize = 1024;

pub enum Source {
    File(PathBuf, u64),
    /// Standard input, or else a pipe or a device.
    Stream(Option<PathBuf>),
    Directory(PathBuf),
    Object(Place, Box<Object>),
    Prefix(Place),
}

pub enum Item {
    File(PathBuf, u64),
    Stream(Option<PathBuf>),
    Object(Place, Box<Object>),
    /// Something in a directory that cannot be uploaded, and why.
    Unfit(PathBuf, String),
}

/// Only the catalog can write these, so copies of a branch's root pass over them.
pub fn is_catalog_entry(path: &str) -> bool {
    path.starts_with(TABLES_FOLDER)
}

impl Item {
    pub fn size(&self) -> u64 {
        match self {
            Self::File(_, size) => *size,
            Self::Object(_, object) => object.size_bytes,
            Self::Stream(_) | Self::Unfit(..) => 0,
        }
    }
}

impl std::fmt::Display for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path, _) | Self::Stream(Some(path)) | Self::Unfit(path, _) => plain(path.display()).fmt(f),
            Self::Stream(None) => f.write_str("standard input"),
            Self::Object(place, _) => place.fmt(f),
        }
    }
}

impl Source {
    pub async fn open(server: &Server, location: &Location, manner: Manner) -> anyhow::Result<Self> {
        let take_all = "-r takes all that it holds";
        match location {
            Location::Stream => Ok(Self::Stream(None)),
            Location::Local(path) => match path.metadata() {
                Ok(found) if found.is_file() => Ok(Self::File(path.clone(), found.len())),
                Ok(found) if !found.is_dir() => Ok(Self::Stream(Some(path.clone()))),
                Ok(_) if manner.recursive => Ok(Self::Directory(path.clone())),
                Ok(_) => Err(misuse(format_args!("{path:?} is a folder"), take_all)),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(Exit::NotFound
                    .error(format_args!("{path:?} does not exist"), "an object's address starts with varve://")),
                Err(error) => Err(error).with_context(|| format!("cannot read {path:?}")),
            },
            Location::Remote(address) => {
                let named =
                    if manner.moves { address.locate_on_branch(server).await? } else { address.locate(server).await? };
                let place = if manner.recursive { named.completed().await? } else { named };
                if !manner.recursive || !place.is_folder() {
                    return place.object(take_all).await.map(|object| Self::Object(place, object.into()));
                }
                // A mistyped folder must not empty the destination.
                if !place.path.is_empty() && place.listing(&[], Some(1)).try_concat().await?.is_empty() {
                    return Err(place.nothing_there());
                }
                Ok(Self::Prefix(place))
            }
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Directory(_) | Self::Prefix(_))
    }

    pub fn place(&self) -> Option<&Place> {
        if let Self::Object(place, _) | Self::Prefix(place) = self { Some(place) } else { None }
    }

    /// Its key in a folder that it is put into.
    pub fn name(&self) -> anyhow::Result<String> {
        let name = match self {
            Self::File(path, _) | Self::Directory(path) => path.file_name().and_then(|name| name.to_str()),
            Self::Object(place, _) | Self::Prefix(place) => place.path.trim_end_matches('/').rsplit('/').next(),
            Self::Stream(_) => None,
        };
        let unnamed = || misuse("a source has no name of its own", "give it alone, and the destination's whole path");
        Ok([name.filter(|name| !name.is_empty()).ok_or_else(unnamed)?, if self.is_folder() { "/" } else { "" }]
            .concat())
    }

    /// A folder that is copied into itself would never end, and an object that is moved onto itself would be lost.
    pub fn refuse_overlap(&self, target: &Target, key: &str) -> anyhow::Result<()> {
        let Some((from, to)) = self.place().zip(target.place()).filter(|(from, to)| from.is_beside(to)) else {
            return Ok(());
        };
        let path = [&*to.path, key].concat();
        if path == from.path || (self.is_folder() && (path.starts_with(&from.path) || from.path.starts_with(&path))) {
            return Err(misuse(
                format_args!("{from} and {} overlap", to.at(path)),
                "choose a destination beside the source",
            ));
        }
        Ok(())
    }

    /// `key` is its own, and starts those of all that it holds.
    pub fn items(self, key: String, follows_links: bool) -> BoxStream<'static, anyhow::Result<(String, Item)>> {
        let item = match self {
            Self::File(path, size) => Item::File(path, size),
            Self::Stream(path) => Item::Stream(path),
            Self::Object(place, object) => Item::Object(place, object),
            Self::Prefix(place) => {
                let objects = place.repository.objects(&place.reference, &place.path, "");
                let is_wanted = !place.path.is_empty();
                let wanted = objects.try_filter(move |it| std::future::ready(is_wanted || !is_catalog_entry(&it.path)));
                let keyed = move |object: Object| {
                    let rest = object.path.strip_prefix(&place.path).context("the listing leaves its folder")?;
                    Ok(([&key, rest].concat(), Item::Object(place.at(&object.path), object.into())))
                };
                return wanted.and_then(move |object| std::future::ready(keyed(object))).boxed();
            }
            Self::Directory(root) => {
                let (found, mut taken) = tokio::sync::mpsc::channel(ENTRIES_AHEAD);
                std::thread::spawn(move || {
                    files(&root, follows_links)
                        .try_for_each(|(rest, item)| found.blocking_send(Ok((key.clone() + &rest, item))).ok())
                });
                return stream::poll_fn(move |context| taken.poll_recv(context)).boxed();
            }
        };
        stream::iter([Ok((key, item))]).boxed()
    }
}

/// In the byte order of their keys, in which `a/b` comes after `a.b`. A move follows no link, since it would delete what is
/// elsewhere.
fn files(root: &Path, follows_links: bool) -> impl Iterator<Item = (String, Item)> {
    let order = |entry: &DirEntry| {
        let is_folder = entry.file_type().is_dir() || (entry.path_is_symlink() && entry.path().is_dir());
        [entry.file_name().as_bytes(), if is_folder { b"/" } else { b"" }].concat()
    };
    WalkDir::new(root).follow_links(follows_links).sort_by_key(order).into_iter().filter_map(move |entry| {
        let unfit = |path: &Path, why: String| Some((String::new(), Item::Unfit(path.to_owned(), why)));
        let (entry, found) = match entry.and_then(|entry| entry.metadata().map(|found| (entry, found))) {
            Ok(both) => both,
            Err(error) => {
                let why = error.io_error().map_or("it is a link to a folder that holds it".into(), ToString::to_string);
                return unfit(error.path().unwrap_or(root), why);
            }
        };
        match entry.path().strip_prefix(root).ok().and_then(Path::to_str) {
            _ if found.is_dir() || entry.depth() == 0 => None,
            _ if found.is_symlink() => unfit(entry.path(), "it is a link, which only `varve cp` follows".into()),
            _ if !found.is_file() => unfit(entry.path(), "it is not a plain file".into()),
            None => unfit(entry.path(), "its name is not UTF-8".into()),
            Some(key) => Some((key.to_owned(), Item::File(entry.path().to_owned(), found.len()))),
        }
    })
}
