//! Opening files without following symbolic links below an allowed location.
//!
//! Others write there, and could swap a name for a link at any time. So each name is opened relative to the
//! directory before it, and nothing rests on an earlier look.

use std::fs;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::UNIX_EPOCH;

use md5::{Digest, Md5};
use object_store::path::Path;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use varve_model::Invalid;

use crate::backend::{File, Stat};
use crate::{Error, Result};

const HASH_CHUNK_BYTES: u64 = 1 << 20;
/// Without `NONBLOCK`, opening a named pipe would wait for a writer.
const READING: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// `key` is a path without its first slash.
pub fn failure(errno: Errno, key: &str) -> Error {
    let text = || format!("cannot read {:?}: {}", format!("/{key}"), io::Error::from(errno));
    match errno {
        Errno::NOENT | Errno::NOTDIR => Error::NotFound(format!("/{key}")),
        Errno::ACCESS | Errno::PERM | Errno::NAMETOOLONG | Errno::LOOP => Error::Refused(text()),
        _ => Error::Unavailable(text()),
    }
}

/// Opens a file or directory in `parent`, unless it is a link. `key` is for messages.
pub fn child(parent: impl AsFd, name: &str, key: &str) -> Result<OwnedFd> {
    rustix::fs::openat(&parent, name, READING | OFlags::NOFOLLOW, Mode::empty()).map_err(|errno| {
        match rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if FileType::from_raw_mode(stat.st_mode).is_symlink() => {
                Invalid(format!("cannot read {:?}: {name:?} is a symbolic link", format!("/{key}"))).into()
            }
            _ => failure(errno, key),
        }
    })
}

/// Opens `path`, following links only as far down as `fence`.
pub fn below(fence: &Path, path: &Path) -> Result<OwnedFd> {
    let top = rustix::fs::open(format!("/{fence}"), READING, Mode::empty());
    let top = top.map_err(|errno| failure(errno, path.as_ref()))?;
    path.parts().skip(fence.parts().count()).try_fold(top, |parent, name| child(parent, name.as_ref(), path.as_ref()))
}

pub fn file(file: &File) -> Result<(fs::File, Stat)> {
    regular(below(file.fence.as_ref().unwrap_or(&file.path), &file.path)?, file.path.as_ref())
}

/// Anything but a regular file counts as missing.
pub fn regular(opened: OwnedFd, key: &str) -> Result<(fs::File, Stat)> {
    let file = fs::File::from(opened);
    let metadata = file.metadata().map_err(|error| Error::unavailable(&error))?;
    if !metadata.is_file() {
        return Err(Error::NotFound(format!("/{key}")));
    }
    let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Ok((file, Stat { size: metadata.len(), modified_ms: age.as_millis() as u64, ..Stat::default() }))
}

/// Fills in the ETag. The size becomes that of what was hashed, should the file be changing.
pub fn with_md5((file, stat): (fs::File, Stat), is_abandoned: impl Fn() -> bool) -> Result<Stat> {
    let (mut file, mut hash, mut size) = (file.take(stat.size), Md5::new(), 0);
    let mut buffer = vec![0; stat.size.min(HASH_CHUNK_BYTES) as usize];
    while !is_abandoned() {
        match file.read(&mut buffer).map_err(|error| Error::unavailable(&error))? {
            0 => return Ok(Stat { size, etag: hex::encode(hash.finalize()), ..stat }),
            read => {
                hash.update(&buffer[..read]);
                size += read as u64;
            }
        }
    }
    Err(Error::Unavailable("the read was abandoned".into()))
}
