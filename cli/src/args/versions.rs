//! The commands that read and make history.

use clap::{Args, ValueEnum};

use super::values::{moment, pair};
use super::{Consent, Limit};
use crate::remote::{Address, Relative};

#[derive(Args)]
pub struct ExitIfDifferent {
    /// Exit with 8 if there are any
    #[arg(long)]
    pub exit_code: bool,
}

#[derive(Args)]
pub struct Status {
    /// varve://REPOSITORY/BRANCH, and a path if only that is wanted
    pub address: Address,
    #[command(flatten)]
    pub exit: ExitIfDifferent,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Args)]
pub struct Detail {
    /// Show the lines that changed in text files
    #[arg(short, long)]
    pub patch: bool,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Args)]
pub struct Diff {
    /// varve://REPOSITORY/REF, and a path if only that is wanted. Alone, a branch is compared with its last commit
    pub left: Address,
    /// Another ref of that repository
    pub right: Option<Relative>,
    /// Only what the right has changed since the two parted, which is what a merge into the left would bring
    #[arg(long, requires = "right")]
    pub merge_base: bool,
    /// Only this table, with its whole log: a folder, or an Iceberg table's name
    #[arg(long)]
    pub table: Option<String>,
    /// The table's type: delta, iceberg or that of a plugin
    #[arg(long, default_value = "delta", value_name = "TYPE")]
    pub table_type: String,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub exit: ExitIfDifferent,
}

#[derive(Args)]
pub struct Show {
    /// varve://REPOSITORY/REF, and a path if only its changes are wanted
    pub address: Address,
    #[command(flatten)]
    pub detail: Detail,
}

#[derive(Args)]
pub struct Log {
    /// varve://REPOSITORY/REF, and a path for the commits that changed it
    pub address: Address,
    /// One line a commit
    #[arg(long)]
    pub oneline: bool,
    /// One line a commit, beside a graph of the branches and merges
    #[arg(long)]
    pub graph: bool,
    /// Follow only the first parent of a merge
    #[arg(long)]
    pub first_parent: bool,
    /// Only from this time on: a date, an RFC 3339 time, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<String>,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Args)]
pub struct Blame {
    /// varve://REPOSITORY/REF/PATH: an object or a folder
    pub address: Address,
    /// Every object below, in place of folders
    #[arg(short, long)]
    pub recursive: bool,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Args)]
pub struct OnBranch {
    /// varve://REPOSITORY/BRANCH
    pub branch: Address,
}

#[derive(Args)]
pub struct Reflog {
    #[command(flatten)]
    pub on: OnBranch,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Args)]
pub struct Description {
    /// The commit's message
    #[arg(short, long)]
    pub message: Option<String>,
    /// Metadata for the commit. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub meta: Vec<(String, String)>,
}

#[derive(Args)]
pub struct NewCommit {
    #[command(flatten)]
    pub description: Description,
    /// Even if it changes nothing
    #[arg(long)]
    pub allow_empty: bool,
}

#[derive(Args)]
pub struct Commit {
    #[command(flatten)]
    pub on: OnBranch,
    /// Only these objects and folders. Other changes stay uncommitted
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    #[command(flatten)]
    pub new: NewCommit,
}

#[derive(Args)]
pub struct Pair {
    /// varve://REPOSITORY/REF, or only the ref if the destination names the repository
    pub source: Relative,
    /// varve://REPOSITORY/BRANCH, or only the branch if the source names the repository
    pub destination: Relative,
}

#[derive(Clone, Copy, ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    SourceWins,
    DestWins,
}

#[derive(Args)]
pub struct Merge {
    #[command(flatten)]
    pub pair: Pair,
    /// Whose version to take of a path that both changed [default: refuse]
    #[arg(long)]
    pub strategy: Option<Strategy>,
    /// Leave the source out of the new commit's parents
    #[arg(long)]
    pub squash: bool,
    #[command(flatten)]
    pub new: NewCommit,
}

#[derive(Args)]
pub struct Parent {
    /// For a merge commit: the parent to compare it with, from 1
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..))]
    pub parent: Option<u32>,
}

#[derive(Args)]
pub struct CherryPick {
    #[command(flatten)]
    pub pair: Pair,
    #[command(flatten)]
    pub parent: Parent,
    #[command(flatten)]
    pub new: NewCommit,
}

#[derive(Args)]
pub struct Rollback {
    #[command(flatten)]
    pub on: OnBranch,
    /// A ref of that repository, such as main~2 or main@2026-12-01
    pub commit: Relative,
    #[command(flatten)]
    pub new: NewCommit,
}

#[derive(Args)]
pub struct Revert {
    #[command(flatten)]
    pub undo: Rollback,
    #[command(flatten)]
    pub parent: Parent,
}

#[derive(Args)]
pub struct Reset {
    /// varve://REPOSITORY/BRANCH, and an object or a folder if only its changes are to go
    pub address: Address,
    /// Instead, move the head of a branch that has no uncommitted changes to this ref
    #[arg(long, value_name = "REF")]
    pub to: Option<Relative>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Import {
    /// A prefix in the server's object store, such as s3://bucket/events/
    #[arg(value_name = "URL")]
    pub source: String,
    /// varve://REPOSITORY/BRANCH/FOLDER. All that the folder held is replaced
    pub destination: Address,
    /// The URL is one object, and the destination is its path
    #[arg(long)]
    pub object: bool,
    #[command(flatten)]
    pub description: Description,
}
