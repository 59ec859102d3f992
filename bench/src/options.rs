//! The options of `varve-bench run`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum Setup {
    /// One process
    Serve,
    /// Three nodes and a gateway, with a second gateway for the contended merges
    Cluster,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum Store {
    Directory,
    Minio,
}

#[derive(Args)]
pub struct Options {
    /// The varve binary to measure
    #[arg(long, value_name = "PATH", required_unless_present = "list")]
    pub varve: Option<PathBuf>,
    /// How to run it
    #[arg(long, value_enum, default_value = "serve")]
    pub setup: Setup,
    /// Where both servers keep their files
    #[arg(long, value_enum, default_value = "directory")]
    pub blockstore: Store,
    /// Run only these workloads or groups
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Leave these workloads or groups out
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// Name the workloads and their groups, and run nothing
    #[arg(long)]
    pub list: bool,
    /// How many times each server runs each workload
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub runs: u32,
    /// The length of a timed loop
    #[arg(long, default_value = "5s", value_parser = duration)]
    pub duration: Duration,
    /// When to give an operation up, and report that it takes longer
    #[arg(long, default_value = "180s", value_parser = duration)]
    pub timeout: Duration,
    /// How long to wait, at most, for the servers' background work to end before each run
    #[arg(long, default_value = "90s", value_parser = humantime::parse_duration)]
    pub settle: Duration,
    /// Shrink every size by this factor
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    pub scale: f64,
    /// Decides the fixtures' paths and contents
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Keep data and fixtures here, and use those that are there [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    /// First delete Varve's data for this setup and blockstore from the work directory
    #[arg(long)]
    pub fresh: bool,
    /// A JSON file to merge the results into
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,

    /// The AWS CLI, to compare `varve cp` with, as scripts/with-s3-tools provides
    #[arg(long, value_name = "PATH", env = "VARVE_TEST_AWS")]
    pub aws_binary: Option<PathBuf>,

    /// A running server to compare with, and optionally a second on the same database
    #[arg(long, value_name = "URLS", value_delimiter = ',', value_parser = address, help_heading = "Peer")]
    #[arg(requires_all = ["peer_key_id", "peer_secret"])]
    pub peer: Vec<String>,
    /// Its admin's access key
    #[arg(long, value_name = "ID", env = "PEER_KEY_ID", help_heading = "Peer")]
    pub peer_key_id: Option<String>,
    /// That key's secret
    #[arg(long, value_name = "SECRET", env = "PEER_SECRET", hide_env_values = true, help_heading = "Peer")]
    pub peer_secret: Option<String>,
    /// Its processes and its database's, for their processor time and memory. Their descendants count too
    #[arg(long, value_name = "PIDS", value_delimiter = ',', help_heading = "Peer")]
    pub peer_pids: Vec<u32>,
    /// What its storage namespaces start with [default: local://, or s3://bench/peer/]. It must also be allowed to
    /// import from `sources` in the work directory, or in the bucket `bench`
    #[arg(long, value_name = "PREFIX", help_heading = "Peer")]
    pub peer_namespaces: Option<String>,

    /// A MinIO binary to start, as scripts/with-minio provides
    #[arg(long, value_name = "PATH", env = "VARVE_TEST_MINIO", help_heading = "MinIO and etcd")]
    pub minio_binary: Option<PathBuf>,
    /// A running MinIO to use instead, such as the peer's
    #[arg(long, value_name = "URL", value_parser = address, help_heading = "MinIO and etcd")]
    pub minio: Option<String>,
    /// Its process
    #[arg(long, value_name = "PID", requires = "minio", help_heading = "MinIO and etcd")]
    pub minio_pid: Option<u32>,
    /// MinIO's access key
    #[arg(long, value_name = "ID", default_value = "minio-bench", help_heading = "MinIO and etcd")]
    pub minio_key_id: String,
    /// That key's secret
    #[arg(long, value_name = "SECRET", default_value = "minio-bench-secret", help_heading = "MinIO and etcd")]
    pub minio_secret: String,
    /// An etcd binary to start, as scripts/with-etcd provides
    #[arg(long, value_name = "PATH", env = "VARVE_TEST_ETCD", help_heading = "MinIO and etcd")]
    pub etcd_binary: Option<PathBuf>,
}

impl Options {
    /// What results are filed under.
    pub fn setup_name(&self) -> String {
        let setup = if self.setup == Setup::Serve { "serve" } else { "cluster" };
        format!("{setup} on {}", if self.blockstore == Store::Directory { "directory" } else { "minio" })
    }
}

/// The `HOST:PORT` of a URL.
fn address(url: &str) -> Result<String, String> {
    let uri = url.parse::<http::Uri>().map_err(|error| error.to_string())?;
    match (uri.scheme_str(), uri.host(), uri.path()) {
        (Some("http"), Some(host), "/" | "/api/v1") => Ok(format!("{host}:{}", uri.port_u16().unwrap_or(80))),
        _ => Err("expected http://HOST:PORT".into()),
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(86_400);
    if allowed.contains(&duration) { Ok(duration) } else { Err("expected from 1ms to 24h".into()) }
}

fn scale(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|scale| *scale > 0.0 && *scale <= 1.0).ok_or("expected more than 0 and at most 1".into())
}
