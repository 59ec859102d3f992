//! The commands for users, groups, keys, policies and the audit log.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use varve_model::RepositoryName;

use super::values::{moment, name};
use super::{Consent, Limit, Names};
use crate::remote::repository_name;

#[derive(Args)]
pub struct Named {
    /// Its name
    #[arg(value_parser = name)]
    pub name: String,
}

#[derive(Args)]
pub struct Doomed {
    #[command(flatten)]
    pub named: Named,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Subcommand)]
pub enum UserCommand {
    /// Create a user, who has no key and no group yet
    Create(Named),
    /// List the users
    List(Names),
    /// Describe a user, with their groups, policies and keys
    Show(Named),
    /// Delete a user, and their keys
    Delete(Doomed),
}

#[derive(Args)]
pub struct Membership {
    /// The group
    #[arg(value_parser = name)]
    pub group: String,
    /// The user
    #[arg(value_parser = name)]
    pub user: String,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Level {
    Read,
    Write,
    Super,
    Admin,
}

#[derive(Subcommand)]
pub enum GroupCommand {
    /// Create a group, which has no rights yet
    Create {
        #[command(flatten)]
        named: Named,
        /// What it is for
        #[arg(short, long)]
        description: Option<String>,
    },
    /// List the groups
    List(Names),
    /// Describe a group, with its ACL, members and policies
    Show(Named),
    /// Add a user to a group
    Add(Membership),
    /// Remove a user from a group
    Remove(Membership),
    /// Set what a group's members may do
    SetAcl {
        #[command(flatten)]
        named: Named,
        /// Each allows more than the one before
        #[arg(ignore_case = true)]
        level: Level,
        /// Only in these repositories [default: all]
        #[arg(value_name = "REPOSITORY", value_parser = repository_name)]
        repositories: Vec<RepositoryName>,
    },
    /// Delete a group
    Delete(Doomed),
}

#[derive(Args)]
pub struct Whose {
    /// Whose keys [default: your own]
    #[arg(long, value_parser = name)]
    pub user: Option<String>,
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Create an access key, and show its secret, this once
    Create(Whose),
    /// List access keys
    List(Whose),
    /// Delete an access key, which ends the logins that were made with it
    Delete {
        /// The key's id
        #[arg(value_parser = name)]
        id: String,
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Document {
    #[command(flatten)]
    pub named: Named,
    /// JSON with a list of statements, alone or as `statement` in an object, or - for standard input
    pub file: PathBuf,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Bearer {
    /// A user
    #[arg(long, value_parser = name)]
    pub user: Option<String>,
    /// A group, or * for everyone
    #[arg(long, value_parser = name)]
    pub group: Option<String>,
}

#[derive(Args)]
pub struct Attachment {
    #[command(flatten)]
    pub named: Named,
    #[command(flatten)]
    pub bearer: Bearer,
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Create a policy
    Create(Document),
    /// List the policies
    List(Names),
    /// Show a policy's statements
    Show(Named),
    /// Replace a policy's statements
    Update(Document),
    /// Have a policy apply to a user or a group
    Attach(Attachment),
    /// Have it apply to them no more
    Detach(Attachment),
    /// Delete a policy, wherever it is attached
    Delete(Doomed),
}

#[derive(Args)]
pub struct AuditSearch {
    /// Only this user's
    #[arg(long)]
    pub user: Option<String>,
    /// Only in this repository
    #[arg(long, value_name = "NAME", value_parser = repository_name)]
    pub repository: Option<RepositoryName>,
    /// Only this action, such as fs:DeleteObject
    #[arg(long)]
    pub action: Option<String>,
    /// Only on exactly this resource
    #[arg(long, value_name = "ARN")]
    pub resource: Option<String>,
    /// Only what was allowed, or denied
    #[arg(long, value_parser = ["allowed", "denied"])]
    pub outcome: Option<String>,
    /// Only from this request
    #[arg(long, value_name = "ID")]
    pub request_id: Option<String>,
    /// Only from this time on: a date, an RFC 3339 time, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<String>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub until: Option<String>,
    /// Print every record as CSV
    #[arg(long, conflicts_with = "limit")]
    pub csv: bool,
    #[command(flatten)]
    pub limit: Limit,
}
