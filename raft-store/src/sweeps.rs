//! The snapshots that garbage collection marks from, each of exactly the log position at which its sweep began.
//!
//! Every replica keeps one for a while, so a run outlives an election. They are in memory only: a run that has lost its
//! snapshot begins another sweep.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use varve_proto::{ReadRoots, Roots};

use crate::query::roots;
use crate::records::View;
use crate::state::Database;

/// Each holds a thread, and keeps RocksDB from dropping what it overwrites.
const SNAPSHOTS: usize = 16;
/// A run reads all of its roots before it does anything slow.
const IDLE: Duration = Duration::from_secs(60);

enum Request {
    Read(ReadRoots, mpsc::Sender<io::Result<Roots>>),
    End,
}

struct Kept {
    repository: u64,
    sweep: u64,
    requests: mpsc::Sender<Request>,
    thread: Option<JoinHandle<()>>,
}

/// Its database may be waiting to be closed.
impl Drop for Kept {
    fn drop(&mut self) {
        let _ = self.requests.send(Request::End);
        self.thread.take().map(JoinHandle::join);
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Sweeps(Mutex<VecDeque<Kept>>);

impl Sweeps {
    /// Must be called when the sweep's entry is the last one applied. Returns once the next may be.
    pub fn keep(&self, database: Arc<Database>, repository: u64, sweep: u64) -> io::Result<()> {
        let ((requests, waiting), (report, started)) = (mpsc::channel(), mpsc::channel());
        // A RocksDB snapshot borrows its database, so it lives on the stack of a thread.
        let thread = thread::Builder::new().name("sweep".into()).spawn(move || {
            let view = View::new(&database.db);
            let _ = report.send(());
            while let Ok(Request::Read(query, answer)) = waiting.recv_timeout(IDLE) {
                let _ = answer.send(roots::read(&view, &query));
            }
        })?;
        started.recv().map_err(io::Error::other)?;

        let mut kept = self.0.lock();
        kept.retain(|other| other.repository != repository);
        kept.push_back(Kept { repository, sweep, requests, thread: Some(thread) });
        if kept.len() > SNAPSHOTS {
            kept.pop_front();
        }
        Ok(())
    }

    /// `None` if the snapshot is not here. This blocks on the disk.
    pub fn read(&self, query: ReadRoots) -> io::Result<Option<Roots>> {
        let (answer, answered) = mpsc::channel();
        let is_wanted = |kept: &&Kept| (kept.repository, kept.sweep) == (query.repository, query.sweep);
        let Some(requests) = self.0.lock().iter().find(is_wanted).map(|kept| kept.requests.clone()) else {
            return Ok(None);
        };
        let _ = requests.send(Request::Read(query, answer));
        answered.recv().ok().transpose()
    }
}
