//! `varve cluster backup`, `backups` and `restore`.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow, bail};
use futures::StreamExt;
use serde::Serialize;
use tokio_util::io::ReaderStream;
use tonic::{Response, Status, Streaming};
use varve_blockstore::{Blockstore, Body, Options};
use varve_engine::{list_backups, read_backup};
use varve_proto::{BackupInfo, BackupPiece, BackupRequest, StoredBackup};

use super::connection::Cluster;
use crate::output::{self, table};
use crate::{args, blockstore};

const READ_BYTES: usize = 256 << 10;

#[derive(Serialize)]
pub struct BackupReport {
    /// In the blockstore, or the file's path.
    name: String,
    index: u64,
    pub time: String,
    size_bytes: u64,
}

impl From<StoredBackup> for BackupReport {
    fn from(StoredBackup { name, info, bytes }: StoredBackup) -> Self {
        let BackupInfo { index, time_ms } = info.unwrap_or_default();
        Self { name, index, time: output::time(time_ms), size_bytes: bytes }
    }
}

impl BackupReport {
    fn text(&self, done: &str) -> String {
        format!("{done} {}: {} bytes, up to log index {} at {}", self.name, self.size_bytes, self.index, self.time)
    }
}

pub async fn take(args::Backup { file, store, encryption, operator }: &args::Backup) -> anyhow::Result<()> {
    let backup = match file {
        Some(path) => to_file(operator, path).await?,
        None if store.blockstore.is_none() && operator.local_data_dir().is_none() => {
            bail!("say where the backup is to go: give --file or --blockstore")
        }
        None => {
            let options = Options { encryption: encryption.s3_encryption.clone(), ..Options::default() };
            let (blockstore, cluster) = (store.open(operator, options)?, Cluster::open(operator).await?);
            cluster.engine(blockstore).await?.back_up().await?
        }
    };
    operator.output.show(&BackupReport::from(backup), |backup| backup.text("Wrote"))
}

/// The file appears only when it is whole and durable, and only its owner can read it.
async fn to_file(operator: &args::Operator, path: &Path) -> anyhow::Result<StoredBackup> {
    if path.symlink_metadata().is_ok() {
        bail!("cannot back up to {path:?}: it exists already");
    }
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let unwritable = |error: io::Error| anyhow!("cannot back up to {path:?}: {}", error.kind());
    let unfinished = tempfile::NamedTempFile::new_in(directory).map_err(unwritable)?;
    let cluster = Cluster::open(operator).await?;
    let info = cluster.on_leader(async |mut leader, _| {
        let pieces = leader.backup(BackupRequest {}).await?.into_inner();
        copy(pieces, unfinished.path()).await.map(Response::new)
    });
    let info = info.await?;
    let bytes = unfinished.persist_noclobber(path).map_err(|failed| unwritable(failed.error))?.metadata()?.len();
    std::fs::File::open(directory)?.sync_all()?;
    Ok(StoredBackup { name: path.display().to_string(), info, bytes })
}

/// An error of this machine's, which another attempt would only meet again.
fn local(error: impl std::fmt::Display) -> Status {
    Status::aborted(error.to_string())
}

async fn copy(mut pieces: Streaming<BackupPiece>, to: &Path) -> Result<Option<BackupInfo>, Status> {
    let (mut file, mut info) = (std::fs::File::create(to).map_err(local)?, None);
    while let Some(piece) = pieces.message().await? {
        info = info.or(piece.info);
        file.write_all(&piece.data).map_err(local)?;
    }
    file.sync_all().map_err(local).map(|()| info)
}

pub async fn list(args: &args::Backups) -> anyhow::Result<()> {
    let backups = list_backups(&blockstore::open(&args.blockstore, Options::default())?).await?;
    args.output.show(&Vec::from_iter(backups.into_iter().map(BackupReport::from)), |backups| {
        let row =
            |it: &BackupReport| [it.name.clone(), it.time.clone(), it.index.to_string(), it.size_bytes.to_string()];
        table(["NAME", "TIME", "LOG INDEX", "BYTES"], backups.iter().map(row))
    })
}

enum Source<'a> {
    File(&'a Path),
    Stored(Blockstore, StoredBackup),
}

impl<'a> Source<'a> {
    async fn choose(args: &'a args::Restore) -> anyhow::Result<Self> {
        let url = match (&args.file, &args.store.blockstore) {
            (Some(path), _) => return Ok(Self::File(path)),
            (None, Some(url)) => url,
            (None, None) => bail!("say where the backup is: give --file or --blockstore"),
        };
        let blockstore = blockstore::open(url, Options::default())?;
        let is_wanted = |backup: &StoredBackup| args.backup.as_ref().is_none_or(|name| *name == backup.name);
        match (list_backups(&blockstore).await?.into_iter().find(is_wanted), &args.backup) {
            (Some(backup), _) => Ok(Self::Stored(blockstore, backup)),
            (None, Some(name)) => bail!("{url} has no backup {name:?}: `varve cluster backups` lists them"),
            (None, None) => bail!("{url} has no backups"),
        }
    }

    /// Its name and size.
    fn describe(&self) -> anyhow::Result<(String, u64)> {
        match self {
            Self::File(path) => {
                let file = path.metadata().with_context(|| format!("cannot read {path:?}"))?;
                Ok((path.display().to_string(), file.len()))
            }
            Self::Stored(_, backup) => Ok((backup.name.clone(), backup.bytes)),
        }
    }

    async fn read(&self) -> anyhow::Result<Body> {
        Ok(match self {
            Self::File(path) => ReaderStream::with_capacity(tokio::fs::File::open(path).await?, READ_BYTES).boxed(),
            Self::Stored(blockstore, backup) => read_backup(blockstore, backup).await?,
        })
    }
}

pub async fn restore(args: &args::Restore) -> anyhow::Result<()> {
    let source = Source::choose(args).await?;
    let (name, bytes) = source.describe()?;
    let cluster = Cluster::open_or_create(&args.operator).await?;
    let restored = cluster.on_leader(async |mut leader, _| {
        // A request's stream cannot fail. It ends early, which the leader refuses, and the cause is kept here.
        let unread = Arc::new(OnceLock::<io::Error>::new());
        let (body, cause) = (source.read().await.map_err(local)?, unread.clone());
        let pieces = body.scan((), move |(), data| {
            let data = data.map_err(|error| cause.set(error)).ok();
            std::future::ready(data.map(|data| BackupPiece { info: None, data: data.into() }))
        });
        leader.restore(pieces).await.map_err(|status| unread.get().map_or(status, local))
    });
    let info = Some(restored.await.with_context(|| format!("cannot restore {name}"))?);
    let report = BackupReport::from(StoredBackup { name, info, bytes });
    args.operator.output.show(&report, |backup| {
        backup.text("Restored")
            + "\nNow serve it with the old blockstore and VARVE_ENCRYPTION_SECRET, which no backup holds. By default \
               `varve serve` keeps them in its data directory, as blockstore and encryption-secret."
    })
}
