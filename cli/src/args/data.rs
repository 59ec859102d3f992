//! The settings of the commands that remove a repository's data, take it out, or bring it in.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use url::Url;
use varve_model::{BranchName, RepositoryName};

use super::values::{Secret, age, endpoint};
use super::{Client, Consent, Force, Output, Transfers};
use crate::remote::{Address, repository_name};

#[derive(Subcommand)]
pub enum GcCommand {
    /// Expire old commits, and delete the files that nothing holds. It shows its progress and waits
    Run(GcRun),
    /// List the latest runs, newest first
    Runs(InRepository),
    /// Stop a run. What it has deleted stays deleted
    Cancel {
        #[command(flatten)]
        place: InRepository,
        /// The run's id
        run: String,
    },
    /// Write what a run has deleted as a Parquet file
    Report {
        #[command(flatten)]
        place: InRepository,
        /// The run's id
        run: String,
        #[command(flatten)]
        file: OutputFile,
    },
    /// Show the retention rules
    Rules(InRepository),
    /// Replace the retention rules
    SetRules(SetRules),
    /// Remove the retention rules, so that no more commits expire
    ClearRules {
        #[command(flatten)]
        place: InRepository,
        #[command(flatten)]
        force: Force,
    },
}

#[derive(Args)]
pub struct InRepository {
    /// A repository's name, or varve://NAME
    #[arg(value_parser = repository_name)]
    pub repository: RepositoryName,
    #[command(flatten)]
    pub client: Client,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct OutputFile {
    /// The file to write, or - for standard output [default: a name that says what it holds]
    #[arg(id = "output", long, value_name = "FILE")]
    pub path: Option<PathBuf>,
}

#[derive(Args)]
pub struct GcRun {
    #[command(flatten)]
    pub place: InRepository,
    /// Only count what would go, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Younger files and uploads stay [default: the server's --gc-min-age, which is 24h unless it is set]
    #[arg(long, value_name = "DURATION", value_parser = age)]
    pub min_age: Option<Duration>,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub force: Force,
}

#[derive(Args)]
pub struct SetRules {
    #[command(flatten)]
    pub place: InRepository,
    /// For how many days a commit is kept after it was last a branch's head
    #[arg(long, value_name = "DAYS")]
    pub default_days: u32,
    /// The same for particular branches
    #[arg(long, value_name = "BRANCH=DAYS,…", value_delimiter = ',', value_parser = branch_days)]
    pub branch_days: Vec<(BranchName, u32)>,
    #[command(flatten)]
    pub force: Force,
}

fn branch_days(text: &str) -> Result<(BranchName, u32), String> {
    let rule = text.split_once('=').and_then(|(branch, days)| Some((branch, days.trim().parse().ok()?)));
    let (branch, days) = rule.ok_or("it must be a branch and its days, such as main=30")?;
    Ok((branch.trim().parse().map_err(|varve_model::Invalid(cause)| cause)?, days))
}

#[derive(Args)]
pub struct Inventory {
    /// varve://REPOSITORY/REF, and a prefix if only some paths are wanted. A branch stands for its head
    #[arg(value_name = "REF")]
    pub address: Address,
    #[command(flatten)]
    pub file: OutputFile,
    #[command(flatten)]
    pub client: Client,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Export {
    /// varve://REPOSITORY/REF, and a folder if only that is wanted. A branch stands for its head
    #[arg(value_name = "REF")]
    pub address: Address,
    /// An empty place, or an earlier export: a directory, s3://bucket/prefix, gs://… or az://…
    #[arg(value_name = "URL")]
    pub destination: String,
    #[command(flatten)]
    pub transfers: Transfers,
    #[command(flatten)]
    pub client: Client,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Subcommand)]
pub enum MigrateCommand {
    /// Move a running lakeFS's repositories here, with their history. Run it again to pick up what is new
    Lakefs(Migrate),
}

#[derive(Args)]
pub struct Migrate {
    /// The lakeFS server. It is only read
    #[arg(long, env = "VARVE_FROM", value_name = "URL", value_parser = endpoint)]
    pub from: Url,
    /// An access key of that server [default: LAKECTL_CREDENTIALS_ACCESS_KEY_ID]
    #[arg(long, env = "VARVE_FROM_ACCESS_KEY_ID", value_name = "ID")]
    pub from_access_key_id: Option<String>,
    /// The secret of that key [default: LAKECTL_CREDENTIALS_SECRET_ACCESS_KEY]
    #[arg(long, env = "VARVE_FROM_SECRET_ACCESS_KEY", value_name = "SECRET", hide_env_values = true)]
    pub from_secret_access_key: Option<Secret>,
    /// Only these repositories
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',', value_parser = repository_name)]
    pub repository: Vec<RepositoryName>,
    /// Copy the objects' bytes into Varve's blockstore, instead of leaving them where they are
    #[arg(long)]
    pub copy: bool,
    /// Replace branches, tags and rules even if they have been changed in Varve
    #[arg(long)]
    pub overwrite: bool,
    #[command(flatten)]
    pub transfers: Transfers,
    #[command(flatten)]
    pub client: Client,
    #[command(flatten)]
    pub output: Output,
}
