//! The settings of `varve cluster` and `varve fsck`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use varve_model::RepositoryName;
use varve_proto::rpc::Address;

use super::values::timeout;
use super::{ClusterAccess, Encryption, Locations, StoreEncryption};

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Show the leader, the members and any alarm
    Status(Operator),
    /// Make an empty node a member that gets the log and does not vote
    AddLearner {
        /// Where the node can be reached
        #[arg(value_name = "HOST:PORT")]
        address: Address,
        #[command(flatten)]
        operator: Operator,
    },
    /// Make a learner a voter, once it has caught up
    Promote(OneMember),
    /// Remove a member for good
    Remove(OneMember),
    /// Add and remove members until the voters are those that are listed
    SetMembers(SetMembers),
    /// Hand leadership to another voter
    TransferLeader {
        /// An address or an id [default: the voter that is furthest along]
        member: Option<String>,
        #[command(flatten)]
        operator: Operator,
    },
    /// Make members' states durable, and drop their logs
    Snapshot {
        /// An address or an id [default: every member]
        member: Option<String>,
        #[command(flatten)]
        operator: Operator,
    },
    /// Compare the hashes of all replicas at one log position
    Verify(Operator),
    /// Back the replicated state up, to a file or to the blockstore
    Backup(Backup),
    /// List the backups in the blockstore, newest first
    Backups(Backups),
    /// Load a backup into a new cluster
    Restore(Restore),
    /// Make one survivor the only member of a new cluster, after its quorum was lost for good
    Recover(Recover),
    /// Make a user an admin, and print a new key for them. It needs the encryption secret
    RecoverAdmin(RecoverAdmin),
    /// Store every access key under VARVE_ENCRYPTION_SECRET, so that the other secret can go
    Reencrypt(KeyOperator),
}

#[derive(Args)]
pub struct KeyOperator {
    #[command(flatten)]
    pub secrets: Encryption,
    #[command(flatten)]
    pub operator: Operator,
}

#[derive(Args)]
pub struct RecoverAdmin {
    /// Created, if there is no such user
    #[arg(default_value = "admin")]
    pub user: String,
    /// Delete every other key of every user. The encryption secret may then be a new one
    #[arg(long, env = "VARVE_REVOKE_ALL_KEYS")]
    pub revoke_all_keys: bool,
    #[command(flatten)]
    pub keys: KeyOperator,
}

#[derive(Args)]
pub struct Operator {
    /// The addresses of the nodes
    #[arg(long, env = "VARVE_NODES", value_name = "A,B,C", value_delimiter = ',')]
    pub nodes: Vec<Address>,
    /// Without --nodes: the data directory of a `varve serve` that is not running
    #[arg(long, env = "VARVE_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub access: ClusterAccess,
    #[command(flatten)]
    pub patience: Patience,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Patience {
    /// How long to keep trying, as through an election or an outage
    #[arg(long, env = "VARVE_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = timeout)]
    #[arg(global = true, help_heading = super::CONNECTION)]
    pub timeout: Duration,
}

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print JSON
    #[arg(long, env = "VARVE_JSON", global = true)]
    pub json: bool,
}

#[derive(Args)]
pub struct OneMember {
    /// An address or an id
    pub member: String,
    #[command(flatten)]
    pub operator: Operator,
}

#[derive(Args)]
pub struct SetMembers {
    /// The addresses of all the voters that there are to be
    #[arg(value_name = "A,B,C", value_delimiter = ',', required = true)]
    pub members: Vec<Address>,
    /// Add nobody. This succeeds even without a leader, if the list has all of --nodes
    #[arg(long, env = "VARVE_REMOVE_ONLY")]
    pub remove_only: bool,
    #[command(flatten)]
    pub operator: Operator,
}

#[derive(Args)]
pub struct BlockstoreUrl {
    /// The gateways' blockstore [default: with --data-dir, the one inside it]
    #[arg(long, env = "VARVE_BLOCKSTORE", value_name = "URL")]
    pub blockstore: Option<String>,
}

#[derive(Args)]
pub struct Backup {
    /// A new file to write, instead of writing to the blockstore
    #[arg(long, env = "VARVE_FILE", value_name = "FILE")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub store: BlockstoreUrl,
    #[command(flatten)]
    pub encryption: StoreEncryption,
    #[command(flatten)]
    pub operator: Operator,
}

#[derive(Args)]
pub struct Backups {
    /// The gateways' blockstore
    #[arg(long, env = "VARVE_BLOCKSTORE", value_name = "URL")]
    pub blockstore: String,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Restore {
    /// The file to read, instead of reading from the blockstore
    #[arg(long, env = "VARVE_FILE", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Which of the blockstore's backups to read [default: the newest]
    #[arg(long, env = "VARVE_BACKUP", value_name = "NAME", conflicts_with = "file")]
    pub backup: Option<String>,
    #[command(flatten)]
    pub store: BlockstoreUrl,
    #[command(flatten)]
    pub operator: Operator,
}

#[derive(Args)]
pub struct Recover {
    /// The node to keep. Of several, choose the one whose log ends in the highest term, and then index
    #[arg(value_name = "HOST:PORT")]
    pub survivor: Address,
    /// Do it, and lose whatever the survivor never received. Without this, nothing changes
    #[arg(long, env = "VARVE_FORCE_NEW_CLUSTER")]
    pub force_new_cluster: bool,
    #[command(flatten)]
    pub access: ClusterAccess,
    #[command(flatten)]
    pub patience: Patience,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Fsck {
    /// Check only this repository
    #[arg(long, env = "VARVE_REPOSITORY", value_name = "NAME", value_parser = crate::remote::repository_name)]
    pub repository: Option<RepositoryName>,
    /// Check objects too
    #[arg(long, env = "VARVE_OBJECTS", value_name = "HOW", num_args = 0..=1, default_missing_value = "content")]
    pub objects: Option<Objects>,
    #[command(flatten)]
    pub store: BlockstoreUrl,
    #[command(flatten)]
    pub locations: Locations,
    #[command(flatten)]
    pub operator: Operator,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Objects {
    /// Each is there, with the right size
    Size,
    /// Each is also read, and compared with its ETag. This is what --objects alone means
    Content,
}
