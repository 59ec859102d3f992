//! Every command and setting.

mod client;
mod data;
mod hooks;
mod operator;
mod security;
mod servers;
mod tables;
mod telemetry;
mod values;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

pub use self::client::Client;
pub use self::data::*;
pub use self::hooks::{ActionsCommand, Hooks};
pub use self::operator::*;
pub use self::security::*;
pub use self::servers::*;
pub use self::telemetry::Telemetry;
pub use self::values::Secret;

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
    /// Look at a cluster, change its members, back it up and restore it
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Check that every ref, commit, tree file and, optionally, object is present and intact
    Fsck(Fsck),
    /// Write, commit and read through a gateway, in a repository that is made for this and then deleted
    SmokeTest(Client),
    /// Work with the action files that set up hooks
    #[command(subcommand)]
    Actions(ActionsCommand),
    /// Collect garbage, and set how long commits are kept
    #[command(subcommand)]
    Gc(GcCommand),
    /// Delete a repository
    #[command(subcommand)]
    Repo(RepoCommand),
    /// Write a commit's listing as a Parquet file
    Inventory(Inventory),
    /// Copy a commit's objects to plain storage and, on later runs, only what has changed
    Export(Export),
    /// Move repositories here from another server
    #[command(subcommand)]
    Migrate(MigrateCommand),
}

impl Command {
    /// For a server, with its name in traces.
    pub fn telemetry(&self) -> Option<(&Telemetry, &'static str)> {
        match self {
            Self::Serve(args) => Some((&args.telemetry, "varve")),
            Self::Node(args) => Some((&args.telemetry, "varve-node")),
            Self::Gateway(args) => Some((&args.telemetry, "varve-gateway")),
            _ => None,
        }
    }
}

#[derive(Args)]
pub struct Locations {
    /// URL prefixes outside the blockstore where a repository's namespace, or what it imports, may lie
    #[arg(long, env = "VARVE_ALLOWED_LOCATIONS", value_name = "URL,URL", value_delimiter = ',')]
    pub allowed_locations: Vec<String>,
}

#[derive(Args)]
pub struct StoreEncryption {
    /// Has S3 encrypt every file that is written: aes256, aws:kms or aws:kms:KEY
    #[arg(long, env = "VARVE_S3_ENCRYPTION", value_name = "HOW")]
    pub s3_encryption: Option<varve_blockstore::Encryption>,
}
