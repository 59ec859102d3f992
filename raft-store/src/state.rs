//! The database that holds the replicated state, and the switch from one to the next.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::RwLock;
use rocksdb::{BlockBasedOptions, Cache, DB};
use tokio::sync::SetOnce;
use varve_proto::{Answer, Installation, Member, Query, Verification};

use crate::data_dir::{replace_file, sync_directory};
use crate::hashing::Hashes;
use crate::records::{Records, View, decode};
use crate::sweeps::Sweeps;
use crate::uptime::Uptime;
use crate::{database, keys};

/// Holds the number `n` of the directory `state-<n>` that is current.
const POINTER_FILE: &str = "state";
const DIRECTORY_PREFIX: &str = "state-";
const BLOCK_CACHE_BYTES: usize = 64 << 20;
const MEMTABLE_FILTER_SHARE: f64 = 0.02;

/// A handle on the replicated state.
#[derive(Clone)]
pub struct State(Arc<Shared>);

struct Shared {
    root: PathBuf,
    current: RwLock<Arc<Database>>,
    last_number: AtomicU64,
    uptime: Uptime,
    hashes: Hashes,
    sweeps: Sweeps,
    unreadable: SetOnce<String>,
}

/// What the state says about the cluster itself.
pub struct Overview {
    pub installation: Installation,
    pub verification: Option<Verification>,
    pub restoring: bool,
}

pub struct Database {
    // Closed before `directory` is dropped.
    pub(crate) db: DB,
    number: u64,
    directory: Directory,
}

/// Removed on drop, unless it is, or may be, the current one.
struct Directory {
    path: PathBuf,
    keep: AtomicBool,
}

impl Drop for Directory {
    fn drop(&mut self) {
        if !*self.keep.get_mut() {
            // Whatever is left goes at the next start.
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl Database {
    fn open(root: &Path, number: u64, create: bool) -> io::Result<Self> {
        let directory = Directory { path: root.join(format!("{DIRECTORY_PREFIX}{number}")), keep: (!create).into() };
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&Cache::new_lru_cache(BLOCK_CACHE_BYTES));
        table.set_bloom_filter(10.0, false);
        table.set_cache_index_and_filter_blocks(true);
        let db = database::open(&directory.path, create, |options| {
            options.set_block_based_table_factory(&table);
            // Most lookups of a staged change find none.
            options.set_memtable_prefix_bloom_ratio(MEMTABLE_FILTER_SHARE);
            options.set_memtable_whole_key_filtering(true);
        })?;
        Ok(Self { db, number, directory })
    }

    /// Makes everything that has been written so far durable.
    pub(crate) fn sync(&self) -> io::Result<()> {
        self.db.flush_wal(true).map_err(io::Error::other)
    }

    /// The single durable switch point: after a crash the pointer names the old database or this one.
    fn make_current(&self, root: &Path) -> io::Result<()> {
        self.sync()?;
        sync_directory(root)?;
        self.directory.keep.store(true, Ordering::SeqCst);
        replace_file(&root.join(POINTER_FILE), self.number.to_string().as_bytes())
    }
}

impl Overview {
    fn of(view: &View<'_>) -> io::Result<Self> {
        Ok(Self {
            installation: view.get(keys::INSTALLATION)?.unwrap_or_default(),
            verification: view.get(keys::VERIFICATION)?,
            restoring: view.has(keys::RESTORING)?,
        })
    }
}

fn remove_databases(root: &Path, except: Option<u64>) -> io::Result<()> {
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(|name| name.strip_prefix(DIRECTORY_PREFIX)?.parse().ok());
        if number.is_some() && number != except {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

impl State {
    /// Deletes a state that is not open.
    pub(crate) fn discard(root: &Path) -> io::Result<()> {
        remove_databases(root, None)?;
        let pointer = root.join(POINTER_FILE);
        if pointer.try_exists()? { fs::remove_file(pointer) } else { Ok(()) }
    }

    pub(crate) fn open(root: &Path, create: bool) -> io::Result<Self> {
        let current = match fs::read_to_string(root.join(POINTER_FILE)) {
            Ok(number) => Database::open(root, number.parse().map_err(io::Error::other)?, false)?,
            Err(error) if create && error.kind() == io::ErrorKind::NotFound => {
                let first = Database::open(root, 1, true)?;
                first.make_current(root)?;
                first
            }
            Err(error) => return Err(io::Error::other(format!("cannot read its file {POINTER_FILE:?}: {error}"))),
        };
        remove_databases(root, Some(current.number))?;
        let uptime = Uptime::starting_at(View::new(&current.db).get(keys::UPTIME)?.unwrap_or(0));
        Ok(Self(Arc::new(Shared {
            root: root.to_owned(),
            last_number: current.number.into(),
            current: RwLock::new(Arc::new(current)),
            uptime,
            hashes: Hashes::default(),
            sweeps: Sweeps::default(),
            unreadable: SetOnce::new(),
        })))
    }

    /// Answers the queries from what has been applied so far, unless that is part of a backup which is being
    /// restored. This blocks on the disk.
    pub fn answer(&self, queries: Vec<Query>, uptime_ms: u64) -> io::Result<Option<Vec<Answer>>> {
        self.read(|view| {
            let answers = queries.into_iter().map(|query| crate::query::answer(view, self.sweeps(), query, uptime_ms));
            if view.has(keys::RESTORING)? { Ok(None) } else { answers.collect::<io::Result<_>>().map(Some) }
        })
    }

    pub fn overview(&self) -> io::Result<Overview> {
        self.read(Overview::of)
    }

    /// The members that have left the cluster.
    pub fn removed(&self) -> io::Result<Vec<Member>> {
        self.read(|view| view.scan(keys::removed().all()).map(|record| decode(&record?.1)).collect())
    }

    pub fn was_removed(&self, id: u64) -> io::Result<bool> {
        self.read(|view| view.has(&keys::removed().key(id.to_be_bytes())))
    }

    /// What to stamp a proposal with.
    pub fn uptime_ms(&self) -> u64 {
        self.0.uptime.now_ms()
    }

    /// Waits until a read, of any kind, has failed. The node must then stop.
    pub async fn unreadable(&self) -> &str {
        self.0.unreadable.wait().await
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&View<'_>) -> io::Result<T>) -> io::Result<T> {
        self.stop_on_error(read(&View::new(&self.current().db)))
    }

    pub(crate) fn stop_on_error<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| drop(self.0.unreadable.set(error.to_string())))
    }

    pub(crate) fn uptime(&self) -> &Uptime {
        &self.0.uptime
    }

    pub(crate) fn hashes(&self) -> &Hashes {
        &self.0.hashes
    }

    pub(crate) fn sweeps(&self) -> &Sweeps {
        &self.0.sweeps
    }

    pub(crate) fn current(&self) -> Arc<Database> {
        self.0.current.read().clone()
    }

    /// An empty database, which disappears unless it is passed to [`Self::switch_to`].
    pub(crate) fn new_database(&self) -> io::Result<Database> {
        Database::open(&self.0.root, self.0.last_number.fetch_add(1, Ordering::SeqCst) + 1, true)
    }

    /// The old database is removed once its last reader has finished.
    pub(crate) fn switch_to(&self, database: Database) -> io::Result<()> {
        database.make_current(&self.0.root)?;
        self.0.uptime.observe(View::new(&database.db).get(keys::UPTIME)?.unwrap_or(0));
        let old = std::mem::replace(&mut *self.0.current.write(), Arc::new(database));
        old.directory.keep.store(false, Ordering::SeqCst);
        Ok(())
    }
}
