//! Three members of etcd with its default settings, in a folder that goes when they do.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use http::Request;
use serde_json::Value;
use tempfile::TempDir;

use super::process::{self, Process};
use crate::client::Connection;
use crate::measure::usage::Watched;

const MEMBERS: usize = 3;

pub struct Etcd {
    pub version: String,
    /// Each with its address for clients.
    members: Vec<(Process, String)>,
    _home: TempDir,
}

impl Etcd {
    pub async fn start(binary: &Path, work_dir: &Path) -> Result<Self> {
        let home = tempfile::Builder::new().prefix("etcd-").tempdir_in(work_dir)?;
        let peer = |index| Ok((format!("etcd-{index}"), format!("http://{}", process::free_address()?)));
        let peers: Vec<_> = (1..=MEMBERS).map(peer).collect::<Result<_>>()?;
        let cluster = peers.iter().map(|(name, url)| format!("{name}={url}")).collect::<Vec<_>>().join(",");
        let mut members = Vec::new();
        for (name, peer_url) in &peers {
            let address = process::free_address()?;
            let url = format!("http://{address}");
            let mut command = Command::new(binary);
            command.args(["--name", name, "--initial-cluster", &cluster, "--log-level", "warn"]);
            command.args(["--listen-peer-urls", peer_url, "--initial-advertise-peer-urls", peer_url]);
            command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
            command.arg("--data-dir").arg(home.path().join(name));
            members.push((Process::start(name, &mut command, home.path())?, address));
        }
        for (process, address) in &mut members {
            process.wait_for_page(address, "/health").await?;
        }
        Ok(Self { version: process::version(binary)?, members, _home: home })
    }

    pub fn processes(&self) -> Vec<Watched> {
        self.members.iter().map(|(process, _)| process.watched()).collect()
    }

    pub async fn leader(&self) -> Result<&str> {
        for (_, address) in &self.members {
            let request = Request::post("/v3/maintenance/status").body(Bytes::from_static(b"{}").into())?;
            let answer = Connection::new(address, Duration::from_secs(10)).succeed(request).await?;
            let status: Value = serde_json::from_slice(answer.body())?;
            if status["leader"].is_string() && status["leader"] == status["header"]["member_id"] {
                return Ok(address);
            }
        }
        bail!("etcd has no leader")
    }
}
