//! A backup file is a snapshot's chunks, compressed:
//!
//! ```text
//! "varve backup\n" | for each chunk: its length (u32 BE) | zstd(SnapshotChunk)
//! ```
//!
//! The chunks carry the format version and a running checksum, and the last one says that it is.

use std::io;

use futures::{Stream, StreamExt, stream};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::spawn_blocking;
use varve_proto::snapshot_chunk::Record;
use varve_proto::{Applied, BackupInfo, SnapshotChunk};

use crate::records::decode;
use crate::snapshot::{self, Checksum};
use crate::{State, keys};

const MAGIC: &[u8; 13] = b"varve backup\n";
const COMPRESSION_LEVEL: i32 = 1;
/// More than any chunk that is written here. It keeps a damaged file from taking all memory.
const CHUNK_BYTES: usize = 16 << 20;

impl State {
    /// The last entry applied now, and the bytes of a backup of exactly that moment.
    pub async fn backup(&self) -> io::Result<(u64, impl Stream<Item = io::Result<Vec<u8>>> + Send + use<>)> {
        let (position, chunks) = snapshot::read(self).await?;
        let frames = stream::try_unfold(Some(chunks), |chunks| async move {
            let Some(mut chunks) = chunks else { return Ok(None) };
            let chunk = chunks.recv().await.ok_or_else(|| io::Error::other("the snapshot ended early"))??;
            let rest = (!chunk.last).then_some(chunks);
            Ok(Some((spawn_blocking(move || frame(&chunk)).await??, rest)))
        });
        Ok((position.last_log_id.map_or(0, |id| id.index), stream::iter([Ok(MAGIC.to_vec())]).chain(frames)))
    }
}

pub(crate) fn frame(chunk: &SnapshotChunk) -> io::Result<Vec<u8>> {
    let compressed = zstd::bulk::compress(&chunk.encode_to_vec(), COMPRESSION_LEVEL)?;
    Ok([&(compressed.len() as u32).to_be_bytes(), compressed.as_slice()].concat())
}

pub(crate) fn unframe(compressed: &[u8]) -> Option<SnapshotChunk> {
    let size = zstd::zstd_safe::get_frame_content_size(compressed).ok()?.filter(|&size| size <= CHUNK_BYTES as u64)?;
    SnapshotChunk::decode(zstd::bulk::decompress(compressed, size as usize).ok()?.as_slice()).ok()
}

/// Reads a backup file, and gives only records that have passed its checksum.
pub struct BackupReader<R> {
    file: R,
    checksum: Checksum,
    ended: bool,
    /// Complete once every record has been read.
    pub info: BackupInfo,
}

impl<R: AsyncRead + Unpin> BackupReader<R> {
    pub async fn open(mut file: R) -> io::Result<Self> {
        let mut start = Vec::new();
        (&mut file).take(MAGIC.len() as u64).read_to_end(&mut start).await?;
        if start != MAGIC {
            return Err(io::Error::other("it is not a Varve backup"));
        }
        Ok(Self { file, checksum: Checksum::default(), ended: false, info: BackupInfo::default() })
    }

    /// `None` means that the file was whole.
    pub async fn next(&mut self) -> io::Result<Option<Vec<Record>>> {
        if self.ended {
            return match self.file.read(&mut [0]).await? {
                0 => Ok(None),
                _ => Err(io::Error::other("it goes on after its end")),
            };
        }
        let chunk = self.chunk().await.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("it ends early"),
            _ => error,
        })?;
        self.checksum.check(&chunk)?;
        for Record { key, value } in &chunk.records {
            match key.as_slice() {
                keys::APPLIED => self.info.index = decode::<Applied>(value)?.last.unwrap_or_default().index,
                keys::CLOCK => self.info.time_ms = decode(value)?,
                keys::RESTORING => return Err(io::Error::other("it was taken half way through a restore")),
                _ => {}
            }
        }
        self.ended = chunk.last;
        Ok(Some(chunk.records))
    }

    async fn chunk(&mut self) -> io::Result<SnapshotChunk> {
        let damaged = || io::Error::other("it is damaged");
        let length = Some(self.file.read_u32().await? as usize).filter(|&length| length <= CHUNK_BYTES);
        let mut compressed = vec![0; length.ok_or_else(damaged)?];
        self.file.read_exact(&mut compressed).await?;
        spawn_blocking(move || unframe(&compressed)).await?.ok_or_else(damaged)
    }
}
