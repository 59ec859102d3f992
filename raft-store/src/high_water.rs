//! Proof that the log still has everything that it once synced.
//!
//! RocksDB takes damage in its write-ahead log for the torn end that a power cut leaves, and opens without what
//! follows. A member would then have forgotten entries that it acknowledged, and votes that it gave. So after each
//! fsync the log notes how far that reached. The note itself is never synced: an old one is still true.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rocksdb::DB;

const FILE: &str = "synced";

/// Holds a RocksDB sequence number, and its complement.
pub struct HighWater(File);

impl HighWater {
    /// Fails if the database has less than was noted.
    pub fn open(directory: &Path, db: &DB) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(directory.join(FILE))?;
        let mut note = [[0; 8]; 2];
        file.read_at(note.as_flattened_mut(), 0)?;
        let [synced, complement] = note.map(u64::from_be_bytes);
        if synced == !complement && db.latest_sequence_number() < synced {
            return Err(io::Error::other("its log is damaged, and lacks writes that were acknowledged"));
        }
        Ok(Self(file))
    }

    pub fn sync(&self, db: &DB) -> io::Result<()> {
        let written = db.latest_sequence_number();
        db.flush_wal(true).map_err(io::Error::other)?;
        self.0.write_all_at([written, !written].map(u64::to_be_bytes).as_flattened(), 0)
    }
}
