//! The hash of the whole state at one log position, by which replicas are compared.
//!
//! It is computed from a RocksDB snapshot, in a thread, so the node goes on applying entries meanwhile.

use std::io;
use std::sync::mpsc;
use std::thread;

use tokio::sync::watch;

use crate::records::{Records, View};
use crate::snapshot::Checksum;
use crate::{State, keys};

/// How often the thread looks whether a later position has been asked for.
const RECORDS_BETWEEN_LOOKS: usize = 4096;

/// The latest position that was asked for, and its hash once that is known.
pub type Hashes = watch::Sender<Option<(u64, Option<Vec<u8>>)>>;

impl State {
    /// Must be called when `index` is the last entry applied. Returns once the next may be.
    pub(crate) fn start_hashing(&self, index: u64) -> io::Result<()> {
        self.hashes().send_replace(Some((index, None)));
        let (state, database) = (self.clone(), self.current());
        let (report, started) = mpsc::channel();
        thread::Builder::new().name("hash".into()).spawn(move || {
            let view = View::new(&database.db);
            let _ = report.send(());
            let is_wanted = || state.hashes().borrow().as_ref().is_some_and(|(latest, _)| *latest == index);
            let hash = state.stop_on_error(hash(&view, is_wanted)).ok().flatten();
            state.hashes().send_if_modified(|latest| {
                let ours = latest.take_if(|(latest, _)| *latest == index).is_some();
                if ours {
                    *latest = hash.map(|hash| (index, Some(hash)));
                }
                ours
            });
        })?;
        started.recv().map_err(io::Error::other)
    }

    /// Waits for the hash at an entry that has been applied. There is none if the node has restarted since, got
    /// past the entry by a snapshot, or been asked for a later one.
    pub async fn hash_at(&self, index: u64) -> Option<Vec<u8>> {
        let mut hashes = self.hashes().subscribe();
        let settled = hashes.wait_for(|latest| *latest != Some((index, None))).await.ok()?;
        settled.clone().filter(|(latest, _)| *latest == index)?.1
    }
}

fn hash(view: &View<'_>, is_wanted: impl Fn() -> bool) -> io::Result<Option<Vec<u8>>> {
    let mut checksum = Checksum::default();
    for (count, record) in view.scan(keys::everything().all()).enumerate() {
        if count % RECORDS_BETWEEN_LOOKS == 0 && !is_wanted() {
            return Ok(None);
        }
        let (key, value) = record?;
        checksum.add(&key, &value);
    }
    Ok(Some(checksum.value(true)))
}
