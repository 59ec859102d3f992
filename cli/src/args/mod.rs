//! Every command and setting.

mod access;
mod client;
mod data;
mod hooks;
mod objects;
mod operator;
#[cfg(test)]
mod reference;
mod refs;
mod security;
mod servers;
mod tables;
mod telemetry;
mod values;
mod versions;

use std::path::PathBuf;

use clap::{Arg, ArgAction, Args, CommandFactory, Parser, Subcommand};

pub use self::access::*;
pub use self::client::*;
pub use self::data::*;
pub use self::hooks::{ActionsCommand, Hooks, Run, RunsCommand};
pub use self::objects::*;
pub use self::operator::*;
pub use self::refs::*;
pub use self::security::*;
pub use self::servers::*;
pub use self::telemetry::Telemetry;
pub use self::values::{Secret, endpoint};
pub use self::versions::*;

/// Git for a data lake: branches, commits and merges over object storage, behind the S3 and lakeFS APIs
#[derive(Parser)]
#[command(name = "varve", version, after_help = crate::exit::CODES)]
pub struct Varve {
    /// A TOML file of settings, under the names of their flags. Flags and the environment override it
    #[arg(long, env = "VARVE_CONFIG", global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Client(Box<ClientCommand>),
    /// Collect garbage, and set how long commits are kept
    #[command(subcommand)]
    Gc(GcCommand),
    /// Write a commit's listing as a Parquet file
    Inventory(Inventory),
    /// Copy a commit's objects to plain storage and, on later runs, only what has changed
    Export(Export),
    /// Move repositories here from another server
    #[command(subcommand)]
    Migrate(MigrateCommand),
    /// Run a node and a gateway in one process
    Serve(Serve),
    /// Run one member of the Raft group that holds refs and staging
    Node(Node),
    /// Run a stateless gateway, which serves the APIs and the web UI
    Gateway(Gateway),
    /// Look at a cluster, change its members, back it up and restore it
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Check that every ref, commit, tree file and, optionally, object is present and intact
    Fsck(Fsck),
    /// Write, commit and read through a gateway, in a repository that is made for this and then deleted
    SmokeTest(Client),
    /// Print the script that completes commands and flags in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Check an access key, and save it for later commands
    Login(Calling),
    /// Forget a saved key
    Logout(Calling),
    /// Show which server commands call, and as whom
    Whoami(Calling),
    /// Create, list and delete repositories
    Repo(Family<RepoCommand>),
    /// Create, list, delete, restore and protect branches
    Branch(Family<BranchCommand>),
    /// Create, list and delete tags
    Tag(Family<TagCommand>),
    /// List objects and folders
    Ls(Call<Ls>),
    /// Print an object
    Cat(Call<At>),
    /// Describe an object
    Stat(Call<At>),
    /// Count the objects in a folder, and their bytes
    Du(Call<Du>),
    /// Upload, download or copy objects, skipping those that are there already
    Cp(Call<Cp>),
    /// Give a folder all that another holds, moving only what differs
    Sync(Call<Mirror>),
    /// Move objects. Inside one branch, each source moves all at once and no bytes move
    Mv(Call<Mv>),
    /// Delete objects from a branch
    Rm(Call<Rm>),
    /// Bring objects in where they lie, as one commit
    Import(Call<Import>),
    /// List a branch's uncommitted changes
    Status(Call<Status>),
    /// List the differences between two refs, in objects and in tables
    Diff(Call<Diff>),
    /// Commit a branch's changes
    Commit(Call<Commit>),
    /// List commits, newest first
    Log(Call<Log>),
    /// Describe a commit, and what it changed
    Show(Call<Show>),
    /// Show the commit that last changed each object and folder
    Blame(Call<Blame>),
    /// Merge a ref into a branch
    Merge(Call<Merge>),
    /// Undo what one commit changed, in a new commit
    Revert(Call<Revert>),
    /// Give a branch the contents of an earlier commit, in a new commit
    Rollback(Call<Rollback>),
    /// Repeat what one commit changed on another branch
    CherryPick(Call<CherryPick>),
    /// Discard uncommitted changes, or move a branch's head
    Reset(Call<Reset>),
    /// List the moves of a branch's head, newest first
    Reflog(Call<Reflog>),
    /// Open, review and merge pull requests
    Pr(Family<PrCommand>),
    /// Check action files, and look into the runs of their hooks
    Actions(Family<ActionsCommand>),
    /// Manage users
    #[command(alias = "users")]
    User(Family<UserCommand>),
    /// Manage groups, their members and their ACLs
    #[command(alias = "groups")]
    Group(Family<GroupCommand>),
    /// Manage access keys
    #[command(alias = "keys")]
    Key(Family<KeyCommand>),
    /// Manage policies
    #[command(alias = "policies")]
    Policy(Family<PolicyCommand>),
    /// Search the audit log, newest first. Without --limit or --since, it stops after 100 records
    Audit(Call<AuditSearch>),
}

/// A flag that has a variable is a setting. Those that only shape one of the client's commands have none, so that nothing
/// in the environment can consent to a deletion or choose its target.
pub fn command() -> clap::Command {
    fn with_switches(command: clap::Command) -> clap::Command {
        let loosen = |arg: Arg| match arg.get_action() {
            ArgAction::SetTrue => arg.value_parser(values::switch),
            _ => arg,
        };
        command.mut_args(loosen).mut_subcommands(with_switches)
    }
    with_switches(Varve::command())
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
