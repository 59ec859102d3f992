//! Opening a RocksDB database, so that damage costs it at most its latest writes, and never some in between.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rocksdb::{DB, DBCompressionType, Options};

/// RocksDB's logs are blocks of records, each with a header: checksum (4 bytes), length (2, LE) and type (1).
const BLOCK_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 7;
/// Only damage gives a record one of these here. At 0, RocksDB 11.8 silently passes over the rest of the block. The
/// others are for a log file that is reused, and it reads such a header again for ever.
const MISREAD_TYPES: [u8; 7] = [0, 5, 6, 7, 8, 11, 131];
const PLAIN_TYPE: u8 = 1;
/// A power cut or a full disk tears a write at a multiple of this. A record that ends early elsewhere is damaged.
const SECTOR_BYTES: usize = 512;

pub fn open(path: &Path, create: bool, configure: impl FnOnce(&mut Options)) -> io::Result<DB> {
    // A power cut can keep one write-ahead log, and lose the end of the one before.
    let tracking = Options::default().get_options_from_string("track_and_verify_wals=true");
    let mut options = tracking.map_err(io::Error::other)?;
    options.create_if_missing(create);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_write_buffer_size(32 << 20);
    options.set_max_open_files(256);
    options.set_keep_log_file_num(4);
    options.set_max_log_file_size(8 << 20);
    configure(&mut options);
    let current = fs::read_to_string(path.join("CURRENT")).unwrap_or_default();
    for file in fs::read_dir(path).into_iter().flatten() {
        let file = file?;
        let Ok(name) = file.file_name().into_string() else { continue };
        if name.ends_with(".log") {
            disarm(&file.path(), u64::MAX)?;
        } else if name == current.trim_end() {
            check_manifest(&file.path())?;
        }
    }
    DB::open(&options, path).map_err(io::Error::other)
}

/// RocksDB takes a wrong length for the torn end of the file. It would forget the table files that are named from there
/// on, and put later writes on what is left.
fn check_manifest(path: &Path) -> io::Result<()> {
    let bytes = fs::read(path)?;
    // A power cut can leave zeros in place of the last write.
    let written = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    if disarm(path, written as u64)? && !bytes.len().is_multiple_of(SECTOR_BYTES) {
        return Err(io::Error::other(format!("its file {} is damaged", path.display())));
    }
    Ok(())
}

/// Gives a plain type to each record before `end` that has a misread one. RocksDB then checks its checksum, and treats it
/// as any other damage. Returns whether a record claims to be longer than there is room for.
fn disarm(log: &Path, end: u64) -> io::Result<bool> {
    let file = File::options().read(true).write(true).open(log)?;
    let (size, mut buffer, mut overruns) = (file.metadata()?.len(), vec![0; BLOCK_BYTES], false);
    for start in (0..size).step_by(BLOCK_BYTES) {
        let block = &mut buffer[..(size - start).min(BLOCK_BYTES as u64) as usize];
        file.read_exact_at(block, start)?;
        let mut at = 0;
        while let Some(&[.., low, high, kind]) = block.get(at..at + HEADER_BYTES) {
            if MISREAD_TYPES.contains(&kind) && start + (at as u64) < end {
                file.write_all_at(&[PLAIN_TYPE], start + (at + HEADER_BYTES - 1) as u64)?;
            }
            // It will fail its checksum, and many more may follow.
            if [low, high, kind] == [0; 3] {
                break;
            }
            at += HEADER_BYTES + usize::from(u16::from_le_bytes([low, high]));
        }
        overruns |= at > block.len();
    }
    Ok(overruns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_ahead_log_that_has_lost_its_end_is_not_followed_by_the_next() {
        for (is_cut, is_manual) in [(false, false), (false, true), (true, false), (true, true)] {
            let directory = tempfile::tempdir().unwrap();
            drop(open(directory.path(), true, |_| {}).unwrap());
            let never_flushing = |options: &mut Options| {
                options.set_write_buffer_size(256 << 10);
                options.set_max_write_buffer_number(20);
                options.set_min_write_buffer_number_to_merge(10);
                options.set_manual_wal_flush(is_manual);
            };
            let db = open(directory.path(), false, never_flushing).unwrap();
            (0..40).for_each(|key| db.put([key], vec![1; BLOCK_BYTES / 2 - 24]).unwrap());
            drop(db);
            let files = fs::read_dir(directory.path()).unwrap().map(|file| file.unwrap().path());
            let logs = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|it| it == "log")));
            assert!(logs.len() > 1);
            if is_cut {
                let first = File::options().write(true).open(logs.iter().min().unwrap()).unwrap();
                first.set_len(BLOCK_BYTES as u64).unwrap();
            }
            let db = open(directory.path(), false, |_| {}).unwrap();
            let found = Vec::from_iter((0..40).filter(|&key| db.get([key]).unwrap().is_some()));
            assert_eq!(found, Vec::from_iter(0..if is_cut { 2 } else { 40 }));
        }
    }

    #[test]
    fn zeros_in_a_write_ahead_log_end_it_and_leave_no_gap() {
        let directory = tempfile::tempdir().unwrap();
        let db = open(directory.path(), true, |_| {}).unwrap();
        // Two records fill a block, so the next starts with a whole one.
        (0..4).for_each(|key| db.put([key], vec![1; BLOCK_BYTES / 2 - 24]).unwrap());
        drop(db);
        let log = File::options().write(true).open(directory.path().join("000004.log")).unwrap();
        assert_eq!(log.metadata().unwrap().len(), 2 * BLOCK_BYTES as u64);
        log.write_all_at(&[0; HEADER_BYTES], BLOCK_BYTES as u64 / 2).unwrap();
        let db = open(directory.path(), false, |_| {}).unwrap();
        assert_eq!([0, 1, 2, 3].map(|key| db.get([key]).unwrap().is_some()), [true, false, false, false]);
    }
}
