//! Every command and setting.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, Parser, Subcommand};
use varve_proto::rpc::{Address, ClusterSecret};

/// Git for a data lake: branches, commits and merges over object storage, behind the S3 and lakeFS APIs
#[derive(Parser)]
#[command(name = "varve", version)]
pub struct Varve {
    /// A TOML file whose keys are the names of flags. Flags and the environment override it
    #[arg(long, env = "VARVE_CONFIG", global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a node and a gateway in one process
    Serve(Serve),
    /// Run one member of the Raft group that holds refs and staging
    Node(Node),
    /// Run a stateless gateway, which serves the S3 and REST APIs
    Gateway(Gateway),
    /// Look at a cluster
    #[command(subcommand)]
    Cluster(ClusterCommand),
}

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Show the leader and the members
    Status(Status),
}

#[derive(Args)]
pub struct Serve {
    /// Where the metadata is kept
    #[arg(long, env = "VARVE_DATA_DIR", value_name = "DIR", default_value = "./varve-data")]
    pub data_dir: PathBuf,
    /// Where to serve the S3 and REST APIs
    #[arg(long, env = "VARVE_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:8000")]
    pub listen: Address,
    /// Where objects are kept: file:///directory or s3://bucket/prefix [default: inside the data directory]
    #[arg(long, env = "VARVE_BLOCKSTORE", value_name = "URL")]
    pub blockstore: Option<String>,
    #[command(flatten)]
    pub log: LogSettings,
    #[command(flatten)]
    pub api: ApiSettings,
}

#[derive(Args)]
pub struct Node {
    /// Where the Raft log and the replicated state are kept
    #[arg(long, env = "VARVE_DATA_DIR", value_name = "DIR")]
    pub data_dir: PathBuf,
    /// Where to serve other nodes and gateways
    #[arg(long, env = "VARVE_LISTEN", value_name = "HOST:PORT")]
    pub listen: Address,
    /// Where they can reach this node [default: --listen or, if that is 0.0.0.0, its entry in --peers]
    #[arg(long, env = "VARVE_ADVERTISE", value_name = "HOST:PORT")]
    pub advertise: Option<Address>,
    /// Every node of a new cluster, this one included, in the same order on each
    #[arg(long, env = "VARVE_PEERS", value_name = "A,B,C", value_delimiter = ',', required = true)]
    pub peers: Vec<Address>,
    #[command(flatten)]
    pub log: LogSettings,
    #[command(flatten)]
    pub access: ClusterAccess,
}

#[derive(Args)]
pub struct Gateway {
    /// Where to serve the S3 and REST APIs
    #[arg(long, env = "VARVE_LISTEN", value_name = "HOST:PORT")]
    pub listen: Address,
    /// Where objects are kept: file:///directory or s3://bucket/prefix
    #[arg(long, env = "VARVE_BLOCKSTORE", value_name = "URL")]
    pub blockstore: String,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub api: ApiSettings,
}

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    pub cluster: Cluster,
    /// Print JSON
    #[arg(long, env = "VARVE_JSON")]
    pub json: bool,
}

#[derive(Args)]
pub struct Cluster {
    /// The addresses of the nodes
    #[arg(long, env = "VARVE_NODES", value_name = "A,B,C", value_delimiter = ',', required = true)]
    pub nodes: Vec<Address>,
    #[command(flatten)]
    pub access: ClusterAccess,
}

#[derive(Args)]
pub struct ClusterAccess {
    /// Authenticates every call to a node
    #[arg(long, env = "VARVE_CLUSTER_SECRET", value_name = "SECRET", hide_env_values = true)]
    cluster_secret: Option<Secret>,
}

impl ClusterAccess {
    pub fn secret(&self) -> anyhow::Result<ClusterSecret> {
        let missing = "the cluster secret is missing: set VARVE_CLUSTER_SECRET to the same random text for every node and gateway";
        Ok(ClusterSecret::new(&self.cluster_secret.as_ref().context(missing)?.0))
    }
}

#[derive(Args)]
pub struct LogSettings {
    /// How many applied entries the Raft log keeps. A node that is further behind gets a snapshot
    #[arg(long, env = "VARVE_LOG_RETENTION", value_name = "ENTRIES", default_value_t = varve_node::DEFAULT_LOG_RETENTION)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    pub log_retention: u64,
}

#[derive(Args)]
pub struct ApiSettings {
    /// URL prefixes outside the blockstore where a repository's namespace may lie
    #[arg(long, env = "VARVE_ALLOWED_LOCATIONS", value_name = "URL,URL", value_delimiter = ',')]
    pub allowed_locations: Vec<String>,
    /// How long to wait for the nodes before answering 503
    #[arg(long, env = "VARVE_REQUEST_TIMEOUT", value_name = "DURATION", default_value = "15s", value_parser = timeout)]
    pub request_timeout: Duration,
    /// How long to let requests finish after SIGTERM
    #[arg(long, env = "VARVE_SHUTDOWN_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = timeout)]
    pub shutdown_timeout: Duration,
    /// Memory for the files of committed trees
    #[arg(long, env = "VARVE_TREE_CACHE_MIB", value_name = "MIB", default_value_t = 128)]
    #[arg(value_parser = clap::value_parser!(u64).range(16..=1_048_576))]
    pub tree_cache_mib: u64,
    /// Creates the first admin, if there has never been one
    #[arg(long, env = "VARVE_ADMIN_ACCESS_KEY_ID", value_name = "ID")]
    pub admin_access_key_id: Option<String>,
    /// The secret of that key
    #[arg(long, env = "VARVE_ADMIN_SECRET_ACCESS_KEY", value_name = "SECRET", hide_env_values = true)]
    pub admin_secret_access_key: Option<Secret>,
    /// Encrypts stored keys. `serve` generates one if it is not given
    #[arg(long, env = "VARVE_ENCRYPTION_SECRET", value_name = "SECRET", hide_env_values = true)]
    pub encryption_secret: Option<Secret>,
}

/// Text that is not empty, without the line break that a file or a shell may have added.
#[derive(Clone)]
pub struct Secret(pub String);

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Self(text.to_owned())).ok_or("it is empty")
    }
}

/// A session must outlast the retries of any one batch, which this bound ensures.
fn timeout(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(600);
    let duration = humantime::parse_duration(text).ok().filter(|duration| allowed.contains(duration));
    duration.ok_or("it must be a duration from 100ms to 10m, such as 15s")
}
