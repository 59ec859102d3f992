//! The settings of `varve serve`, `node` and `gateway`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use varve_engine::PresignMode;
use varve_gateway::{Domain, Origin};
use varve_proto::rpc::Address;

use super::values::{Interval, Secret, age, delay, presign_lifetime, presign_mode, retention, timeout};
use super::{Audit, ClusterAccess, Encryption, Hooks, Listener, Locations, Logins, StoreEncryption, Telemetry};

#[derive(Args)]
pub struct Serve {
    /// Where the metadata is kept
    #[arg(long, env = "VARVE_DATA_DIR", value_name = "DIR", default_value = "./varve-data")]
    pub data_dir: PathBuf,
    /// Where to serve the S3 and REST APIs
    #[arg(long, env = "VARVE_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:8000")]
    pub listen: Address,
    /// Where objects are kept: file:///directory, s3://bucket/prefix, gs://… or az://… [default: inside the data directory]
    #[arg(long, env = "VARVE_BLOCKSTORE", value_name = "URL")]
    pub blockstore: Option<String>,
    /// Where to answer `varve cluster` and `varve fsck`, which needs the cluster secret [default: nowhere]
    #[arg(long, env = "VARVE_ADMIN_LISTEN", value_name = "HOST:PORT")]
    pub admin_listen: Option<Address>,
    #[command(flatten)]
    pub access: ClusterAccess,
    #[command(flatten)]
    pub node: NodeSettings,
    #[command(flatten)]
    pub api: ApiSettings,
    #[command(flatten)]
    pub telemetry: Telemetry,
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
    /// If this node has been removed from its cluster, delete its log and state and wait to be added, instead of exiting
    #[arg(long, env = "VARVE_RESET_IF_REMOVED")]
    pub reset_if_removed: bool,
    #[command(flatten)]
    pub node: NodeSettings,
    #[command(flatten)]
    pub access: ClusterAccess,
    #[command(flatten)]
    pub telemetry: Telemetry,
}

#[derive(Args)]
pub struct Gateway {
    /// Where to serve the S3 and REST APIs
    #[arg(long, env = "VARVE_LISTEN", value_name = "HOST:PORT")]
    pub listen: Address,
    /// Where objects are kept: file:///directory, s3://bucket/prefix, gs://… or az://…
    #[arg(long, env = "VARVE_BLOCKSTORE", value_name = "URL")]
    pub blockstore: String,
    /// The addresses of the nodes
    #[arg(long, env = "VARVE_NODES", value_name = "A,B,C", value_delimiter = ',', required = true)]
    pub nodes: Vec<Address>,
    #[command(flatten)]
    pub access: ClusterAccess,
    #[command(flatten)]
    pub api: ApiSettings,
    #[command(flatten)]
    pub telemetry: Telemetry,
}

#[derive(Args)]
pub struct NodeSettings {
    /// How many applied entries the Raft log keeps. A node that is further behind gets a snapshot
    #[arg(long, env = "VARVE_RAFT_LOG_ENTRIES", value_name = "COUNT", default_value_t = 10_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    raft_log_entries: u64,
    /// How often the leader compares the replicas, or "off"
    #[arg(long, env = "VARVE_VERIFY_INTERVAL", value_name = "DURATION", default_value = "1h")]
    verify_interval: Interval,
}

impl NodeSettings {
    pub fn options(&self) -> varve_node::Options {
        varve_node::Options { raft_log_entries: self.raft_log_entries, verify_interval: self.verify_interval.0 }
    }
}

#[derive(Args)]
pub struct ApiSettings {
    #[command(flatten)]
    pub locations: Locations,
    #[command(flatten)]
    pub encryption: StoreEncryption,
    /// Who serves presigned URLs: "store" (the blockstore, where it can), "gateway", or "off"
    #[arg(long, env = "VARVE_PRESIGN", value_name = "WHO", default_value = "store", value_parser = presign_mode)]
    pub presign: PresignMode,
    /// How long a presigned URL works
    #[arg(long, env = "VARVE_PRESIGN_LIFETIME", value_name = "DURATION", default_value = "15m")]
    #[arg(value_parser = presign_lifetime)]
    pub presign_lifetime: Duration,
    /// Where clients reach an S3 blockstore, if not where gateways do
    #[arg(long, env = "VARVE_PRESIGN_ENDPOINT", value_name = "URL")]
    pub presign_endpoint: Option<String>,
    /// Where clients reach the gateways, for the URLs that those serve and for logins [default: the host that a request names]
    #[arg(long, env = "VARVE_PUBLIC_URL", value_name = "URL", value_parser = Origin::exact)]
    pub public_url: Option<Origin>,
    /// Domains under which REPOSITORY.DOMAIN is a bucket's host name
    #[arg(long, env = "VARVE_S3_DOMAINS", value_name = "DOMAIN,DOMAIN", value_delimiter = ',')]
    pub s3_domains: Vec<Domain>,
    /// The origins of web pages that may call the APIs, or "*"
    #[arg(long, env = "VARVE_CORS_ORIGINS", value_name = "ORIGIN,ORIGIN", value_delimiter = ',')]
    pub cors_origins: Vec<Origin>,
    /// How far back a branch can be read by time, and for how long a deleted one can be restored
    #[arg(long, env = "VARVE_REFLOG_RETENTION", value_name = "DURATION", default_value = "90d", value_parser = retention)]
    pub reflog_retention: Duration,
    /// How often to back the replicated state up to the blockstore, or "off"
    #[arg(long, env = "VARVE_BACKUP_INTERVAL", value_name = "DURATION", default_value = "15m")]
    pub backup_interval: Interval,
    /// How many backups to keep there
    #[arg(long, env = "VARVE_BACKUP_KEEP", value_name = "COUNT", default_value_t = 96)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub backup_keep: u16,
    /// How often to collect garbage in every repository, or "off"
    #[arg(long, env = "VARVE_GC_INTERVAL", value_name = "DURATION", default_value = "off")]
    pub gc_interval: Interval,
    /// How old a file or an upload must be for those runs to collect it, and for any run that names no age
    #[arg(long, env = "VARVE_GC_MIN_AGE", value_name = "DURATION", default_value = "24h", value_parser = age)]
    pub gc_min_age: Duration,
    /// How long to wait for the nodes before answering 503
    #[arg(long, env = "VARVE_REQUEST_TIMEOUT", value_name = "DURATION", default_value = "15s", value_parser = timeout)]
    pub request_timeout: Duration,
    /// How long to go on serving after SIGTERM, as not ready, so that load balancers can stop sending requests
    #[arg(long, env = "VARVE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "0s", value_parser = delay)]
    pub shutdown_delay: Duration,
    /// How long to let requests finish after that
    #[arg(long, env = "VARVE_SHUTDOWN_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = timeout)]
    pub shutdown_timeout: Duration,
    /// Memory for the files of committed trees
    #[arg(long, env = "VARVE_TREE_CACHE_MIB", value_name = "MIB", default_value_t = 128)]
    #[arg(value_parser = clap::value_parser!(u64).range(16..=1_048_576))]
    pub tree_cache_mib: u64,
    /// A local directory for copies of those files, which outlive a restart [default: none]
    #[arg(long, env = "VARVE_TREE_CACHE_DIR", value_name = "DIR")]
    pub tree_cache_dir: Option<PathBuf>,
    /// How much of that directory they may fill
    #[arg(long, env = "VARVE_TREE_CACHE_DISK_MIB", value_name = "MIB", default_value_t = 4096)]
    #[arg(value_parser = clap::value_parser!(u64).range(16..=1_048_576))]
    pub tree_cache_disk_mib: u64,
    /// How many requests are worked on at once. The others wait, and are refused under lasting overload [default: 64 a core]
    #[arg(long, env = "VARVE_MAX_REQUESTS", value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub max_requests: Option<u16>,
    /// Log a line for each request
    #[arg(long, env = "VARVE_LOG_REQUESTS")]
    pub log_requests: bool,
    /// Creates the first admin, if there has never been one
    #[arg(long, env = "VARVE_ADMIN_ACCESS_KEY_ID", value_name = "ID")]
    pub admin_access_key_id: Option<String>,
    /// The secret of that key
    #[arg(long, env = "VARVE_ADMIN_SECRET_ACCESS_KEY", value_name = "SECRET", hide_env_values = true)]
    pub admin_secret_access_key: Option<Secret>,
    #[command(flatten)]
    pub secrets: Encryption,
    #[command(flatten)]
    pub listener: Listener,
    #[command(flatten)]
    pub logins: Logins,
    #[command(flatten)]
    pub audit: Audit,
    #[command(flatten)]
    pub hooks: Hooks,
    #[command(flatten)]
    pub tables: super::tables::Tables,
}
