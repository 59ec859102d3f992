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
const SECTOR_BYTES: u64 = 512;

pub fn open(path: &Path, create: bool, configure: impl FnOnce(&mut Options)) -> io::Result<DB> {
    let mut options = Options::default();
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
        if name.ends_with(".log") || name.starts_with("MANIFEST-") {
            let overruns = disarm(&file.path())?;
            // RocksDB would forget the table files that it names from there on, and put later writes on what is left.
            if overruns && name == current.trim_end() && !file.metadata()?.len().is_multiple_of(SECTOR_BYTES) {
                return Err(io::Error::other(format!("its file {} is damaged", file.path().display())));
            }
        }
    }
    DB::open(&options, path).map_err(io::Error::other)
}

/// Gives a plain type to each record that has a misread one. RocksDB then checks its checksum, and treats it as any
/// other damage. Returns whether a record claims to be longer than there is room for.
fn disarm(log: &Path) -> io::Result<bool> {
    let file = File::options().read(true).write(true).open(log)?;
    let (size, mut buffer, mut overruns) = (file.metadata()?.len(), vec![0; BLOCK_BYTES], false);
    for start in (0..size).step_by(BLOCK_BYTES) {
        let block = &mut buffer[..(size - start).min(BLOCK_BYTES as u64) as usize];
        file.read_exact_at(block, start)?;
        let mut at = 0;
        while let Some(&[.., low, high, kind]) = block.get(at..at + HEADER_BYTES) {
            if MISREAD_TYPES.contains(&kind) {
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
