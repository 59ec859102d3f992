//! Three nodes, a spare host, three gateways and both kinds of blockstore.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use parking_lot::Mutex;

use super::admin::Admin;
use super::clock::Clocks;
use super::disk::Disk;
use super::isolation::Isolated;
use super::minio;
use super::network::{Host, Network};
use super::process::Process;
use super::proxy::Proxy;
use super::witness::Witness;
use crate::client::ADMIN;
use crate::findings::Findings;
use crate::history::{Repository, Store};
use crate::time::Stopwatch;

pub const VOTERS: usize = 3;
/// RocksDB reserves about 35 MiB for each of its logs.
const NODE_DISK_MIB: u64 = 768;
const BLOCKSTORE_DISK_MIB: u64 = 2048;
const CLUSTER_SECRET: &str = "chaos-cluster-secret-0123456789abcdef";
const ENCRYPTION_SECRET: &str = "chaos-encryption-secret-0123456789abcdef";

/// The programs to run.
#[derive(clap::Args, Clone)]
pub struct Binaries {
    /// The varve binary to test
    #[arg(long, value_name = "PATH", value_parser = existing_file)]
    pub varve: PathBuf,
    /// A MinIO server binary, as scripts/with-minio provides
    #[arg(long, value_name = "PATH", env = "VARVE_TEST_MINIO", value_parser = existing_file)]
    pub minio: PathBuf,
}

fn existing_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

#[derive(Default)]
pub struct Settings {
    pub node_flags: &'static [&'static str],
    pub gateway_flags: &'static [&'static str],
    pub planted_bug: Option<&'static str>,
    /// Each reading of a skewable clock costs a little, so a run that skews none goes without.
    pub skewable_clocks: bool,
}

pub struct Cluster {
    pub admin: Admin,
    pub network: Network,
    pub proxy: Proxy,
    pub witness: Witness,
    pub blockstore: Disk,
    clocks: Option<Clocks>,
    varve: PathBuf,
    settings: Settings,
    minio: Process,
    processes: BTreeMap<Host, Process>,
    disks: BTreeMap<Host, Disk>,
    members: Mutex<Vec<Host>>,
}

impl Cluster {
    /// Starts everything at once, as an orchestrator would, and does not wait for it to be ready.
    pub async fn start(
        isolated: &Isolated,
        binaries: &Binaries,
        settings: Settings,
        out: &Path,
        stopwatch: Stopwatch,
        findings: &Findings,
    ) -> Result<Self> {
        let process = |name: String| Process::new(name, out, stopwatch, findings.clone());
        let network = Network::create(isolated).await?;
        let minio = process("minio".into())?;
        let proxy = minio::start(isolated, &binaries.minio, &minio).await?;
        let blockstore = Disk::create(isolated, "blockstore", BLOCKSTORE_DISK_MIB).await?;
        let mut disks = BTreeMap::new();
        for host in Host::nodes() {
            disks.insert(host, Disk::create(isolated, &host.to_string(), NODE_DISK_MIB).await?);
        }
        let processes = Host::all().map(|host| Ok((host, process(host.to_string())?))).collect::<Result<_>>()?;
        let cluster = Self {
            admin: Admin::new(&binaries.varve, client_environment(&blockstore), out, stopwatch)?,
            network,
            proxy,
            witness: Witness::start().await?,
            blockstore,
            clocks: settings.skewable_clocks.then(|| Clocks::create(isolated)).transpose()?,
            varve: binaries.varve.clone(),
            settings,
            minio,
            processes,
            disks,
            members: Mutex::new(Host::nodes().take(VOTERS).collect()),
        };
        cluster.servers().into_iter().try_for_each(|host| cluster.start_server(host))?;
        Ok(cluster)
    }

    pub fn process(&self, host: Host) -> &Process {
        &self.processes[&host]
    }

    /// Only nodes have one.
    pub fn disk(&self, node: Host) -> &Disk {
        &self.disks[&node]
    }

    pub fn clocks(&self) -> Result<&Clocks> {
        self.clocks.as_ref().context("this cluster's clocks cannot be skewed")
    }

    /// The hosts that should be voters.
    pub fn members(&self) -> Vec<Host> {
        self.members.lock().clone()
    }

    pub fn spare(&self) -> Result<Host> {
        Host::nodes().find(|host| !self.members().contains(host)).context("no host is spare")
    }

    pub fn replace_member(&self, old: Host, new: Host) {
        self.members.lock().iter_mut().filter(|member| **member == old).for_each(|member| *member = new);
    }

    /// The hosts that should be running.
    pub fn servers(&self) -> Vec<Host> {
        self.members().into_iter().chain(Host::gateways()).collect()
    }

    /// Empty for a fresh one in the directory blockstore.
    pub fn storage_namespace(repository: Repository) -> String {
        match repository.store {
            Store::Directory => String::new(),
            Store::S3 => format!("s3://{}/{repository}", minio::BUCKET),
        }
    }

    /// The address of every file under a namespace's `data`, as the store itself has them.
    pub async fn data_files(&self, store: Store, namespace_url: &str) -> Result<BTreeSet<String>> {
        let (_, place) = namespace_url.split_once("://").context("the namespace is no URL")?;
        if store == Store::S3 {
            return minio::data_files(place.strip_prefix(minio::BUCKET).context("it is in another bucket")?).await;
        }
        let (root, mut addresses) = (Path::new(&self.blockstore.data()).join(place), BTreeSet::new());
        for shard in std::fs::read_dir(root.join("data"))? {
            for file in std::fs::read_dir(shard?.path())? {
                addresses.insert(file?.path().strip_prefix(&root)?.to_string_lossy().into_owned());
            }
        }
        Ok(addresses)
    }

    pub fn start_server(&self, host: Host) -> Result<()> {
        let mut command = self.network.command(host);
        // The harness must react first, and heartbeats must not wait behind the gateways' work.
        command.args(["nice", "-n", if matches!(host, Host::Node(_)) { "1" } else { "2" }]);
        if let Some(clocks) = &self.clocks {
            clocks.wrap(host, &mut command);
        }
        command.arg(&self.varve);
        match host {
            Host::Node(_) => self.as_node(host, &mut command),
            Host::Gateway(_) => self.as_gateway(&mut command),
        }
        command.args(["--listen", &host.address()]);
        self.process(host).start(command)
    }

    fn as_node(&self, host: Host, command: &mut Command) {
        let mut peers = self.members();
        if !peers.contains(&host) {
            peers.push(host);
        }
        command.args(["node", "--data-dir", &self.disk(host).data(), "--peers", &addresses(peers)]);
        command.args(self.settings.node_flags).env("VARVE_CLUSTER_SECRET", CLUSTER_SECRET);
        command.envs(self.settings.planted_bug.map(|bug| ("VARVE_PLANTED_BUG", bug)));
    }

    fn as_gateway(&self, command: &mut Command) {
        command.arg("gateway").args(self.settings.gateway_flags).envs(client_environment(&self.blockstore)).envs([
            ("VARVE_ENCRYPTION_SECRET", ENCRYPTION_SECRET),
            ("VARVE_ADMIN_ACCESS_KEY_ID", ADMIN.id),
            ("VARVE_ADMIN_SECRET_ACCESS_KEY", ADMIN.secret),
            ("VARVE_HOOK_ALLOWED_HOSTS", &Witness::address()),
            ("VARVE_LOG", "varve_engine::landing=debug,varve_engine::collection=debug"),
        ]);
    }

    /// Every signal is sent before any is waited for.
    pub async fn kill(&self, hosts: &[Host]) -> Result<()> {
        try_join_all(hosts.iter().map(|&host| self.process(host).kill())).await.map(drop)
    }

    pub async fn stop(&self) -> Result<()> {
        self.kill(&Host::all().collect::<Vec<_>>()).await?;
        self.minio.kill().await
    }
}

fn addresses(hosts: impl IntoIterator<Item = Host>) -> String {
    hosts.into_iter().map(Host::address).collect::<Vec<_>>().join(",")
}

/// How gateways and the operator's commands find the nodes and both blockstores.
fn client_environment(blockstore: &Disk) -> Vec<(&'static str, String)> {
    let varve = [
        ("VARVE_CLUSTER_SECRET", CLUSTER_SECRET.to_owned()),
        ("VARVE_NODES", addresses(Host::nodes())),
        ("VARVE_BLOCKSTORE", format!("file://{}", blockstore.data())),
        ("VARVE_ALLOWED_LOCATIONS", format!("s3://{}", minio::BUCKET)),
    ];
    varve.into_iter().chain(minio::environment()).collect()
}
