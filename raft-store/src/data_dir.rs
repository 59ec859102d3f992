use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use prost::Message;
use varve_proto::NodeIdentity;

use crate::{FORMAT_VERSION, LogStore, State, snapshot, survivor};

const IDENTITY_FILE: &str = "identity";
const LOG_DIRECTORY: &str = "log";
const IDENTITY_MAGIC: &[u8] = b"varve data directory\n";

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the data directory {0:?} is locked: another Varve process is using it")]
    Locked(PathBuf),
    #[error("{0:?} is not a Varve data directory, and is not empty: choose an empty or new directory")]
    Foreign(PathBuf),
    #[error("the data directory {0:?} has format version {1}, and this Varve reads only up to {FORMAT_VERSION}")]
    Newer(PathBuf, u32),
    #[error("cannot open the data directory {0:?}: {1}")]
    Io(PathBuf, io::Error),
}

/// A locked data directory, and the identity of the node that it belongs to.
pub struct DataDir {
    path: PathBuf,
    node_id: u64,
    cluster_id: OnceLock<String>,
    was_reset: bool,
    writing: Mutex<()>,
    _lock: File,
}

impl DataDir {
    pub fn exists(path: &Path) -> bool {
        path.join(IDENTITY_FILE).exists()
    }

    /// Opens the directory, or makes a new node in it if it is missing or empty. A refusal changes nothing.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let failed = |error| OpenError::Io(path.to_owned(), error);
        fs::create_dir_all(path).map_err(failed)?;
        let lock = File::open(path).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::Locked(path.to_owned()),
            TryLockError::Error(error) => failed(error),
        })?;

        let mut identity = match fs::read(path.join(IDENTITY_FILE)) {
            Ok(bytes) => decode_identity(&bytes).map_err(failed)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => create_identity(path).map_err(failed)?,
            Err(error) => return Err(failed(error)),
        }
        .ok_or_else(|| OpenError::Foreign(path.to_owned()))?;
        if identity.format_version > FORMAT_VERSION {
            return Err(OpenError::Newer(path.to_owned(), identity.format_version));
        }
        if identity.force_new_cluster {
            identity = force_new_cluster(path, identity.node_id).map_err(failed)?;
        }
        if identity.discard_stores {
            identity = discard_stores(path, identity.node_id).map_err(failed)?;
        }
        let cluster_id = if identity.cluster_id.is_empty() { OnceLock::new() } else { identity.cluster_id.into() };
        let NodeIdentity { node_id, was_reset, .. } = identity;
        Ok(Self { path: path.to_owned(), node_id, cluster_id, was_reset, writing: Mutex::new(()), _lock: lock })
    }

    /// Opens both databases. They are created only while the node has no cluster: a member that has lost one
    /// would otherwise come back under its old id, having forgotten its votes and what it acknowledged.
    pub fn stores(&self) -> Result<(LogStore, State), OpenError> {
        open_stores(&self.path, self.cluster_id().is_none()).map_err(|error| OpenError::Io(self.path.clone(), error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn node_id(&self) -> u64 {
        self.node_id
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.get().map(String::as_str)
    }

    /// Whether this node has taken the directory of one that was removed, and had no cluster when it was opened.
    pub fn was_reset(&self) -> bool {
        self.was_reset
    }

    /// Durably joins `cluster_id`, unless the node already has a cluster. Returns the node's cluster.
    pub fn join(&self, cluster_id: &str) -> io::Result<&str> {
        if let Some(joined) = self.cluster_id() {
            return Ok(joined);
        }
        let _one_at_a_time = self.writing.lock();
        if self.cluster_id().is_none() {
            write_identity(&self.path, &identity(self.node_id, cluster_id))?;
        }
        Ok(self.cluster_id.get_or_init(|| cluster_id.to_owned()))
    }

    /// Durably notes that the next [`Self::open`] is to make this node the only member of a new cluster.
    pub fn force_new_cluster_at_next_start(&self) -> io::Result<()> {
        let _one_at_a_time = self.writing.lock();
        let now = identity(self.node_id, self.cluster_id().unwrap_or_default());
        write_identity(&self.path, &NodeIdentity { force_new_cluster: true, ..now })
    }

    /// Durably gives the directory to a new node, which is empty from the next [`Self::open`].
    pub fn reset_at_next_start(&self) -> io::Result<()> {
        let _one_at_a_time = self.writing.lock();
        write_identity(&self.path, &NodeIdentity { discard_stores: true, ..identity(new_node_id(), "") })
    }

    /// The size of its file system, and how much of that this process may still use.
    pub fn disk_bytes(&self) -> io::Result<(u64, u64)> {
        let disk = rustix::fs::statvfs(&self.path)?;
        Ok((disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize))
    }

    /// Durably stores a small file that only the owner can read.
    pub fn write_file(&self, name: &str, content: &[u8]) -> io::Result<()> {
        replace_file(&self.path.join(name), content)
    }
}

pub fn new_cluster_id() -> String {
    varve_model::random_name()
}

/// Below 2^53, so that an id survives a JSON parser that reads numbers as doubles.
fn new_node_id() -> u64 {
    rand::random_range(1..1 << 53)
}

fn open_stores(path: &Path, create: bool) -> io::Result<(LogStore, State)> {
    let (log, state) = (LogStore::open(&path.join(LOG_DIRECTORY), create)?, State::open(path, create)?);
    let applied = state.read(|view| snapshot::position(view))?.last_log_id.map(|id| id.index);
    if applied < log.purged()?.map(|id| id.index) {
        return Err(io::Error::other("its state is damaged, and lacks entries that the log no longer has"));
    }
    sync_directory(path).map(|()| (log, state))
}

/// The new cluster id comes last, and keeps the other members of the old cluster out.
fn force_new_cluster(path: &Path, node_id: u64) -> io::Result<NodeIdentity> {
    let (log, state) = open_stores(path, false)?;
    survivor::stand_alone(&log, &state, node_id)?;
    let identity = identity(node_id, &new_cluster_id());
    write_identity(path, &identity).map(|()| identity)
}

/// Whatever else is there stays, such as the secret and the blockstore of a `varve serve`.
fn discard_stores(path: &Path, node_id: u64) -> io::Result<NodeIdentity> {
    let log = path.join(LOG_DIRECTORY);
    if log.try_exists()? {
        fs::remove_dir_all(log)?;
    }
    State::discard(path)?;
    sync_directory(path)?;
    let identity = NodeIdentity { was_reset: true, ..identity(node_id, "") };
    write_identity(path, &identity).map(|()| identity)
}

/// Returns `None` if the directory holds somebody else's files.
fn create_identity(path: &Path) -> io::Result<Option<NodeIdentity>> {
    let unfinished = temporary(Path::new(IDENTITY_FILE));
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        // A freshly formatted volume has `lost+found`.
        if name != "lost+found" && name != unfinished {
            return Ok(None);
        }
    }
    let identity = identity(new_node_id(), "");
    write_identity(path, &identity)?;
    sync_directory(&path.join(".."))?;
    Ok(Some(identity))
}

fn identity(node_id: u64, cluster_id: &str) -> NodeIdentity {
    NodeIdentity {
        format_version: FORMAT_VERSION,
        node_id,
        cluster_id: cluster_id.to_owned(),
        ..NodeIdentity::default()
    }
}

/// The file is the magic, the message and the message's BLAKE3 hash.
fn write_identity(path: &Path, identity: &NodeIdentity) -> io::Result<()> {
    let message = identity.encode_to_vec();
    replace_file(&path.join(IDENTITY_FILE), &[IDENTITY_MAGIC, &message, blake3::hash(&message).as_bytes()].concat())
}

/// Returns `None` if the file is somebody else's.
pub(crate) fn decode_identity(bytes: &[u8]) -> io::Result<Option<NodeIdentity>> {
    let Some(rest) = bytes.strip_prefix(IDENTITY_MAGIC) else { return Ok(None) };
    let whole = rest.split_last_chunk::<32>().filter(|(message, hash)| blake3::hash(message) == **hash);
    let identity = whole.and_then(|(message, _)| NodeIdentity::decode(message).ok());
    identity.map(Some).ok_or_else(|| io::Error::other(format!("its file {IDENTITY_FILE:?} is damaged")))
}

/// After a crash at any moment, the file has its old content or its new one.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(temporary(path))?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(temporary(path), path)?;
    path.parent().map_or(Ok(()), sync_directory)
}

fn temporary(path: &Path) -> PathBuf {
    path.with_extension("new")
}

pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_identity_is_made_once_and_the_first_cluster_is_kept() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("lost+found")).unwrap();
        let first = DataDir::open(dir.path()).unwrap();
        assert!(matches!(DataDir::open(dir.path()), Err(OpenError::Locked(_))));
        assert_eq!((first.join("a").unwrap(), first.join("b").unwrap()), ("a", "a"));
        let id = first.node_id();
        drop(first);
        let again = DataDir::open(dir.path()).unwrap();
        assert_eq!((again.node_id(), again.cluster_id()), (id, Some("a")));
    }

    #[test]
    fn a_reset_leaves_an_empty_node_and_other_files_wherever_it_is_cut_short() {
        for gone_already in [&[][..], &["log"], &["log", "state-1"]] {
            let dir = tempfile::tempdir().unwrap();
            let old = DataDir::open(dir.path()).unwrap();
            drop(old.stores().unwrap());
            old.join("a").unwrap();
            old.write_file("encryption-secret", b"kept").unwrap();
            old.reset_at_next_start().unwrap();
            let old_id = old.node_id();
            drop(old);
            gone_already.iter().for_each(|name| fs::remove_dir_all(dir.path().join(name)).unwrap());

            let new = DataDir::open(dir.path()).unwrap();
            let mut left = Vec::from_iter(fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().file_name()));
            left.sort();
            assert_eq!(left, ["encryption-secret", IDENTITY_FILE]);
            assert!(new.node_id() != old_id && new.cluster_id().is_none());
            drop((new.stores().unwrap(), new));
            assert!(DataDir::open(dir.path()).unwrap().was_reset());
            assert!(dir.path().join("log").exists(), "only one start deletes");
        }
    }

    #[test]
    fn a_foreign_directory_is_left_alone() {
        for name in ["notes.txt", IDENTITY_FILE] {
            let dir = tempfile::tempdir().unwrap();
            fs::write(dir.path().join(name), "mine").unwrap();
            assert!(matches!(DataDir::open(dir.path()), Err(OpenError::Foreign(_))));
            assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
            assert_eq!(fs::read(dir.path().join(name)).unwrap(), b"mine");
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        write_identity(dir.path(), &NodeIdentity { format_version: FORMAT_VERSION + 1, ..identity(1, "") }).unwrap();
        assert!(matches!(DataDir::open(dir.path()), Err(OpenError::Newer(..))));
    }

    #[test]
    fn a_damaged_identity_is_never_taken_for_another() {
        let dir = tempfile::tempdir().unwrap();
        DataDir::open(dir.path()).unwrap().join("a").unwrap();
        let whole = fs::read(dir.path().join(IDENTITY_FILE)).unwrap();
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 1;
            fs::write(dir.path().join(IDENTITY_FILE), damaged).unwrap();
            assert!(DataDir::open(dir.path()).is_err());
        }
    }

    #[test]
    fn a_member_that_lost_a_database_does_not_start() {
        for lost in ["log", "state-1"] {
            let dir = tempfile::tempdir().unwrap();
            let data = DataDir::open(dir.path()).unwrap();
            drop(data.stores().unwrap());
            data.join("a").unwrap();
            drop(data.stores().unwrap());
            fs::remove_dir_all(dir.path().join(lost)).unwrap();
            assert!(data.stores().is_err());
        }
    }
}
