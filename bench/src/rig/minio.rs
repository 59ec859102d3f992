//! MinIO: the blockstore of both servers, and a baseline of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::process::{self, Process};
use crate::client::Keys;
use crate::measure::usage::Watched;
use crate::options::Options;
use crate::results::MINIO;
use crate::server::Server;

pub const BUCKET: &str = "bench";

/// Removes all under a prefix of the bucket, if this MinIO keeps its data in the work directory. Through S3 that would
/// take minutes.
pub fn discard(work_dir: &Path, prefix: &str) -> Result<()> {
    let folder = work_dir.join("minio/data").join(BUCKET).join(prefix);
    if folder.exists() { Ok(fs::remove_dir_all(folder)?) } else { Ok(()) }
}

pub struct Minio {
    pub server: Server,
    _process: Option<Process>,
}

impl Minio {
    /// The one that the options name, or else a new one.
    pub async fn open(options: &Options, work_dir: &Path) -> Result<Self> {
        let keys = Keys::new(&options.minio_key_id, &options.minio_secret);
        let server = |address, version, processes| Server {
            side: MINIO,
            version,
            addresses: vec![address],
            keys: keys.clone(),
            namespaces: format!("{BUCKET}/direct/"),
            processes,
            timeout: options.timeout,
        };
        if let Some(address) = &options.minio {
            let processes = options.minio_pid.map(|pid| Watched { name: MINIO.into(), pid });
            let binary = options.minio_pid.and_then(|pid| fs::read_link(format!("/proc/{pid}/exe")).ok());
            let running = binary.and_then(|binary| process::version(binary).ok());
            let server = server(address.clone(), running.unwrap_or("MinIO".into()), processes.into_iter().collect());
            server.s3().create_bucket(BUCKET).await.context("cannot use --minio")?;
            return Ok(Self { server, _process: None });
        }
        let binary = options.minio_binary.as_ref().context("this needs MinIO: give --minio-binary or --minio")?;
        let (address, home) = (process::free_address()?, work_dir.join("minio"));
        fs::create_dir_all(home.join("data"))?;
        let mut command = Command::new(binary);
        command.args(["server", "--quiet", "--address", &address]).arg(home.join("data")).env("HOME", &home).envs([
            ("MINIO_ROOT_USER", keys.id.as_str()),
            ("MINIO_ROOT_PASSWORD", &keys.secret),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
            // It would walk every object in the background of the runs.
            ("MINIO_SCANNER_SPEED", "slowest"),
        ]);
        let mut process = Process::start(MINIO, &mut command, &home)?;
        let server = server(address, process::version(binary)?, vec![process.watched()]);
        process.wait_for(async || server.s3().create_bucket(BUCKET).await).await?;
        Ok(Self { server, _process: Some(process) })
    }
}
