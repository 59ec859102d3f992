//! The commands for repositories, branches, tags and pull requests.

use clap::{Args, Subcommand};
use varve_model::{BranchName, RepositoryName};

use super::values::name;
use super::{Consent, Force, Limit, Names, OnBranch, Pair};
use crate::remote::{Address, Relative, repository_name};

#[derive(Args)]
pub struct Repo {
    /// A repository's name, or varve://NAME
    #[arg(value_parser = repository_name)]
    pub repository: RepositoryName,
}

#[derive(Subcommand)]
pub enum RepoCommand {
    /// Create a repository
    Create {
        #[command(flatten)]
        repo: Repo,
        /// Where its files go [default: a fresh place in the blockstore]
        #[arg(long, value_name = "URL")]
        storage_namespace: Option<String>,
        /// Its first branch
        #[arg(long, value_name = "NAME", default_value = "main")]
        default_branch: BranchName,
        /// Start it with a few files to try things on
        #[arg(long)]
        sample_data: bool,
    },
    /// List the repositories
    List(Names),
    /// Describe a repository
    Show(Repo),
    /// Delete a repository's refs and history. Its files stay, unless they are purged
    Delete {
        #[command(flatten)]
        repo: Repo,
        /// Delete its files too
        #[arg(long)]
        purge: bool,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        force: Force,
    },
}

#[derive(Args)]
pub struct NewRef {
    /// varve://REPOSITORY/NAME
    pub address: Address,
    /// The ref that it starts at [default: the default branch]
    #[arg(long, value_name = "REF")]
    pub from: Option<Relative>,
}

#[derive(Args)]
pub struct Pattern {
    /// varve://REPOSITORY/PATTERN: a branch, or a glob such as release/*
    pub address: Address,
}

#[derive(Subcommand)]
pub enum BranchCommand {
    /// Create a branch. It copies nothing
    Create(NewRef),
    /// List the branches
    List {
        #[command(flatten)]
        repo: Repo,
        /// Instead, those that are deleted and can be restored
        #[arg(long)]
        deleted: bool,
        #[command(flatten)]
        names: Names,
    },
    /// Delete a branch, and its uncommitted changes
    Delete {
        #[command(flatten)]
        on: OnBranch,
        #[command(flatten)]
        consent: Consent,
    },
    /// Bring a deleted branch back, at its last commit
    Restore(OnBranch),
    /// Let only merges change the branches that match
    Protect(Pattern),
    /// Remove a protection rule
    Unprotect(Pattern),
    /// List the protection rules
    Protected(Repo),
}

#[derive(Subcommand)]
pub enum TagCommand {
    /// Give a commit a name that never moves
    Create(NewRef),
    /// List the tags
    List {
        #[command(flatten)]
        repo: Repo,
        #[command(flatten)]
        names: Names,
    },
    /// Delete a tag
    Delete {
        /// varve://REPOSITORY/TAG
        tag: Address,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Pull {
    #[command(flatten)]
    pub repo: Repo,
    /// The pull request's id
    #[arg(value_parser = name)]
    pub id: String,
}

#[derive(Subcommand)]
pub enum PrCommand {
    /// Propose to merge one branch into another
    Create {
        #[command(flatten)]
        pair: Pair,
        /// What it is for
        #[arg(short, long)]
        title: String,
        /// More about it, in Markdown
        #[arg(short, long)]
        description: Option<String>,
    },
    /// List pull requests, newest first
    List {
        #[command(flatten)]
        repo: Repo,
        /// Merged ones count as closed
        #[arg(long, default_value = "open", value_parser = ["open", "closed", "all"])]
        status: String,
        #[command(flatten)]
        limit: Limit,
    },
    /// Describe a pull request, and what it would change
    Show(Pull),
    /// Change its title or description
    Edit {
        #[command(flatten)]
        pull: Pull,
        /// What it is for
        #[arg(short, long, required_unless_present = "description")]
        title: Option<String>,
        /// More about it, in Markdown
        #[arg(short, long)]
        description: Option<String>,
    },
    /// Merge it
    Merge(Pull),
    /// Close it without merging
    Close(Pull),
    /// Open a closed one again
    Reopen(Pull),
}
