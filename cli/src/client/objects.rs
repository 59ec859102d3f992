//! `varve ls`, `cat` and `stat`.

use futures::TryStreamExt;
use reqwest::StatusCode;

use super::{Session, repos};
use crate::args::{At, Ls};
use crate::exit::Exit;
use crate::output::{BLUE, BOLD, Cell, Columns, emit, fields, number, paint, plain, size};
use crate::remote::{Object, Pages, Place, Record, unless};
use crate::transfer;

pub fn is_folder(listed: &Record) -> bool {
    listed.text("path_type") == "common_prefix"
}

impl Place {
    pub fn listing(&self, query: &[(&str, &str)], limit: Option<u32>) -> Pages<Record> {
        let query = [query, &[("prefix", &self.path)]].concat();
        self.repository.list(&["refs", &self.reference, "objects", "ls"], &query, limit)
    }

    async fn has_contents(&self) -> anyhow::Result<bool> {
        let first = self.at(self.folder()).listing(&[("user_metadata", "false")], Some(1)).try_concat().await?;
        Ok(!first.is_empty())
    }

    /// With a slash at its end, if it is a folder that lacks one.
    pub async fn completed(self) -> anyhow::Result<Self> {
        Ok(if !self.is_folder() && self.has_contents().await? { self.at(self.folder()) } else { self })
    }

    /// A path that it covers, as it is called in this folder, or beside this object.
    pub fn name_of(&self, listed: &Record) -> Cell {
        let path = listed.text("path");
        let name = path.get(self.path.rfind('/').map_or(0, |slash| slash + 1)..).unwrap_or(path);
        let name = if name.is_empty() { "./" } else { name };
        if is_folder(listed) { paint(BLUE.bold(), name) } else { plain(name) }
    }

    pub fn nothing_there(&self) -> anyhow::Error {
        Exit::NotFound.error(format_args!("nothing is at {self}"), "`varve ls` shows what a folder holds")
    }

    /// `if_folder` is the hint for a folder that was taken for an object.
    pub async fn object(&self, if_folder: &str) -> anyhow::Result<Object> {
        if !self.path.is_empty()
            && let Some(object) = self.repository.stat(&self.reference, &self.path).await?
        {
            return Ok(object);
        }
        match crate::remote::if_allowed(self.has_contents().await)? {
            Some(true) => Err(Exit::Usage.error(format_args!("{self} is a folder"), if_folder)),
            _ => Err(self.nothing_there()),
        }
    }
}

pub async fn ls(session: &Session, Ls { address, recursive, limit }: Ls) -> anyhow::Result<()> {
    let Some(address) = address else { return repos::list(session, "", limit.limit).await };
    let place = address.locate(&session.server).await?.completed().await?;
    let row = |it: &Record| match is_folder(it) {
        true => [plain(""), number(""), place.name_of(it)],
        false => [plain(it.time("mtime")), number(size(it.number("size_bytes"))), place.name_of(it)],
    };
    let pages = place.listing(&[("delimiter", if recursive { "" } else { "/" })], limit.limit);
    let mut columns = Columns::new(["MODIFIED", "SIZE", "PATH"]);
    match session.stream(pages, |page| columns.lines(page.iter().map(row).collect())).await? {
        0 if !place.path.is_empty() => return Err(place.nothing_there()),
        0 => session.remark(&format!("No objects. `varve cp FILE {place}` adds one.")),
        _ => {}
    }
    Ok(())
}

pub async fn cat(session: &Session, At { address }: At) -> anyhow::Result<()> {
    let place = address.locate(&session.server).await?;
    let object = place.object("`varve ls` shows what it holds").await?;
    transfer::read_through(&place, &object, |bytes| emit(bytes)).await
}

pub async fn stat(session: &Session, At { address }: At) -> anyhow::Result<()> {
    let place = address.locate(&session.server).await?;
    let (route, query) = (["refs", &place.reference, "objects", "stat"], [("path", place.path.as_str())]);
    let found = match place.path.is_empty() {
        true => None,
        false => unless(StatusCode::NOT_FOUND, place.repository.get::<Record>(&route, &query).await)?,
    };
    let Some(it) = found else { return place.object("`varve du` counts what it holds").await.map(drop) };
    let bytes = it.number("size_bytes");
    let described = [
        ("Path", paint(BOLD, it.text("path"))),
        ("Size", plain(if bytes < 1024 { size(bytes) } else { format!("{} ({bytes} bytes)", size(bytes)) })),
        ("Modified", plain(it.time("mtime"))),
        ("Content type", plain(it.text("content_type"))),
        ("ETag", plain(it.text("checksum"))),
        ("File", plain(it.text("physical_address"))),
    ];
    let metadata = it.pairs("metadata").into_iter().map(|pair| ("Metadata", plain(pair)));
    session.output.show(&it, |_| fields(described.into_iter().chain(metadata)))
}
