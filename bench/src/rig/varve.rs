//! Varve with its default settings: `varve serve`, or three nodes and two gateways.
//!
//! All that it keeps on disk is in one folder of the work directory. `VARVE_*` variables reach its processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Blockstore;
use super::minio::{self, BUCKET};
use super::process::{self, Process};
use crate::client::{Keys, REGION};
use crate::options::{Options, Setup};
use crate::results::VARVE;
use crate::server::{Server, unique};

const NODES: usize = 3;
const CLUSTER_SECRET: &str = "bench-cluster-secret-0123456789abcdef";
const ENCRYPTION_SECRET: &str = "bench-encryption-secret-0123456789abcdef";

/// What must stay the same for as long as the data directories do.
#[derive(Serialize, Deserialize)]
struct Installation {
    nodes: Vec<String>,
    /// Its blockstore's prefix, if that is in MinIO.
    prefix: String,
}

impl Installation {
    fn open(home: &Path) -> Result<Self> {
        let file = home.join("installation.json");
        if !file.exists() {
            let nodes = (0..NODES).map(|_| process::free_address()).collect::<Result<_>>()?;
            fs::write(&file, serde_json::to_vec(&Self { nodes, prefix: unique(VARVE) })?)?;
        }
        Ok(serde_json::from_slice(&fs::read(file)?)?)
    }
}

/// How gateways differ from the defaults.
#[derive(Default)]
pub struct GatewaySettings {
    /// Where to reach MinIO instead.
    pub s3_address: Option<String>,
    pub no_backups: bool,
    /// A folder in which each gateway gets a disk cache, and its size in MiB.
    pub tree_cache: Option<(PathBuf, usize)>,
}

pub struct Varve {
    binary: PathBuf,
    setup: Setup,
    home: PathBuf,
    installation: Installation,
    minio: Option<Server>,
    sources_url: String,
    /// In `varve serve`, the one process counts as a gateway.
    gateways: Vec<Process>,
    nodes: Vec<Process>,
    server: Server,
}

impl Varve {
    pub async fn start(options: &Options, work_dir: &Path, blockstore: &Blockstore) -> Result<Self> {
        let binary = options.varve.clone().context("give --varve")?;
        let home = work_dir.join(format!("varve-{}", options.setup_name().replace(' ', "-")));
        if options.fresh && home.exists() {
            minio::discard(work_dir, &Installation::open(&home)?.prefix)?;
            fs::remove_dir_all(&home)?;
        }
        fs::create_dir_all(home.join("blockstore"))?;
        let installation = Installation::open(&home)?;
        let minio = blockstore.minio().cloned();
        let gateways = if options.setup == Setup::Serve { 1 } else { 2 };
        let server = Server {
            side: VARVE,
            version: process::version(&binary)?,
            addresses: (0..gateways).map(|_| process::free_address()).collect::<Result<_>>()?,
            keys: Keys::new("bench-admin", "bench-admin-secret-0123456789"),
            namespaces: if minio.is_some() {
                format!("s3://{BUCKET}/{}/", installation.prefix)
            } else {
                "local://".into()
            },
            processes: Vec::new(),
            timeout: options.timeout,
        };
        let (setup, sources_url) = (options.setup, blockstore.sources_url()?);
        let mut varve =
            Self { binary, setup, home, installation, minio, sources_url, gateways: vec![], nodes: vec![], server };
        if setup == Setup::Cluster {
            varve.nodes = (0..NODES).map(|index| varve.start_node(index)).collect::<Result<_>>()?;
        }
        varve.restart_gateways(&GatewaySettings::default()).await?;
        Ok(varve)
    }

    /// It is out of date after a restart.
    pub fn server(&self) -> Server {
        Server {
            processes: self.gateways.iter().chain(&self.nodes).map(Process::watched).collect(),
            ..self.server.clone()
        }
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Where a `local://` URL is, if the blockstore is a directory.
    pub fn path_of(&self, url: &str) -> Result<PathBuf> {
        let path = url.strip_prefix("local://").filter(|path| !path.starts_with('/'));
        Ok(self.home.join("blockstore").join(path.with_context(|| format!("{url} is not in the blockstore"))?))
    }

    fn start_node(&self, index: usize) -> Result<Process> {
        let (name, nodes) = (format!("node-{}", index + 1), &self.installation.nodes);
        let mut command = Command::new(&self.binary);
        command.args(["node", "--listen", &nodes[index], "--peers", &nodes.join(","), "--data-dir"]);
        command.arg(self.home.join(&name)).env("VARVE_CLUSTER_SECRET", CLUSTER_SECRET);
        Process::start(&name, &mut command, &self.home)
    }

    fn start_gateway(&self, index: usize, settings: &GatewaySettings) -> Result<Process> {
        let mut command = Command::new(&self.binary);
        let name = match self.setup {
            Setup::Serve => {
                command.args(["serve", "--data-dir"]).arg(self.home.join("data"));
                "serve".into()
            }
            Setup::Cluster => {
                command.args(["gateway", "--nodes", &self.installation.nodes.join(",")]);
                command.env("VARVE_CLUSTER_SECRET", CLUSTER_SECRET);
                format!("gateway-{}", index + 1)
            }
        };
        command.args(["--listen", &self.server.addresses[index], "--allowed-locations", &self.sources_url]);
        if settings.no_backups {
            command.args(["--backup-interval", "off"]);
        }
        if let Some((folder, mib)) = &settings.tree_cache {
            command.args(["--tree-cache-disk-mib", &mib.to_string(), "--tree-cache-dir"]).arg(folder.join(&name));
        }
        command.envs([
            ("VARVE_ENCRYPTION_SECRET", ENCRYPTION_SECRET),
            ("VARVE_ADMIN_ACCESS_KEY_ID", &self.server.keys.id),
            ("VARVE_ADMIN_SECRET_ACCESS_KEY", &self.server.keys.secret),
        ]);
        if let Some(minio) = &self.minio {
            let endpoint = format!("http://{}", settings.s3_address.as_ref().unwrap_or(&minio.addresses[0]));
            command.args(["--blockstore", self.server.namespaces.trim_end_matches('/')]);
            command.env_remove("AWS_SESSION_TOKEN").env_remove("AWS_ENDPOINT").env_remove("AWS_ENDPOINT_URL_S3").envs(
                [
                    ("AWS_ENDPOINT_URL", endpoint.as_str()),
                    ("AWS_ACCESS_KEY_ID", &minio.keys.id),
                    ("AWS_SECRET_ACCESS_KEY", &minio.keys.secret),
                    ("AWS_REGION", REGION),
                    ("AWS_EC2_METADATA_DISABLED", "true"),
                ],
            );
        } else {
            command.args(["--blockstore", &format!("file://{}/blockstore", self.home.display())]);
        }
        Process::start(&name, &mut command, &self.home)
    }

    /// They come back at the same addresses, with nothing in memory.
    pub async fn restart_gateways(&mut self, settings: &GatewaySettings) -> Result<()> {
        let mut stopped = Ok(());
        for gateway in std::mem::take(&mut self.gateways) {
            stopped = stopped.and(gateway.stop().await);
        }
        for (index, address) in self.server.addresses.iter().enumerate() {
            let mut gateway = self.start_gateway(index, settings)?;
            gateway.wait_for_page(address, "/_ready").await?;
            self.gateways.push(gateway);
        }
        stopped
    }

    pub async fn stop(self) -> Result<()> {
        for process in self.gateways.into_iter().chain(self.nodes) {
            process.stop().await?;
        }
        Ok(())
    }
}
