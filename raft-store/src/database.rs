//! Opening a RocksDB database.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rocksdb::{DB, DBCompressionType, Options};

/// RocksDB's logs are blocks of records, each with a header: checksum (4 bytes), length (2, LE) and type (1).
const BLOCK_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 7;
/// The types of record in a log file that is reused, which these databases never write.
const RECYCLED_TYPES: [u8; 6] = [5, 6, 7, 8, 11, 131];
const PLAIN_TYPE: u8 = 1;

pub fn open(path: &Path, create: bool, configure: impl FnOnce(&mut Options)) -> io::Result<DB> {
    let mut options = Options::default();
    options.create_if_missing(create);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_write_buffer_size(32 << 20);
    options.set_max_open_files(256);
    options.set_keep_log_file_num(4);
    options.set_max_log_file_size(8 << 20);
    configure(&mut options);
    for file in fs::read_dir(path).into_iter().flatten() {
        let file = file?;
        if file.file_name().to_str().is_some_and(|name| name.ends_with(".log") || name.starts_with("MANIFEST-")) {
            disarm(&file.path())?;
        }
    }
    DB::open(&options, path).map_err(io::Error::other)
}

/// If damage gives a record a recycled type, RocksDB 11.8 reads that header again for ever. With a plain type it
/// checks the record's checksum, and treats it as any other damage.
fn disarm(log: &Path) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(log)?;
    let (size, mut buffer) = (file.metadata()?.len(), vec![0; BLOCK_BYTES]);
    for start in (0..size).step_by(BLOCK_BYTES) {
        let block = &mut buffer[..(size - start).min(BLOCK_BYTES as u64) as usize];
        file.read_exact_at(block, start)?;
        let mut at = 0;
        while let Some(&[.., low, high, kind]) = block.get(at..at + HEADER_BYTES) {
            if RECYCLED_TYPES.contains(&kind) {
                file.write_all_at(&[PLAIN_TYPE], start + (at + HEADER_BYTES - 1) as u64)?;
            }
            at += HEADER_BYTES + usize::from(u16::from_le_bytes([low, high]));
        }
    }
    Ok(())
}
