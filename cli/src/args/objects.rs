//! The commands that read and write objects.

use clap::Args;

use super::values::pair;
use super::{Consent, Limit, Transfers};
use crate::remote::Address;
use crate::transfer::Location;

#[derive(Args)]
pub struct At {
    /// varve://REPOSITORY/REF/PATH
    pub address: Address,
}

#[derive(Args)]
pub struct Ls {
    /// varve://REPOSITORY/REF/PATH: a folder, or what paths start with [default: list the repositories]
    pub address: Option<Address>,
    /// List every object below, in place of folders
    #[arg(short, long)]
    pub recursive: bool,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Args)]
pub struct Du {
    #[command(flatten)]
    pub at: At,
    /// Only the total, without each folder's share
    #[arg(short, long)]
    pub summarize: bool,
}

#[derive(Args)]
pub struct Copying {
    /// Only say what would be done
    #[arg(long)]
    pub dry_run: bool,
    /// The content type of what is uploaded [default: by its extension]
    #[arg(long, value_name = "TYPE")]
    pub content_type: Option<String>,
    /// User metadata for what is uploaded. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub meta: Vec<(String, String)>,
    #[command(flatten)]
    pub transfers: Transfers,
}

#[derive(Args)]
pub struct Cp {
    /// A local path, varve://REPOSITORY/REF/PATH, or - for standard input
    #[arg(value_name = "SOURCE", required = true)]
    pub sources: Vec<Location>,
    /// The same. If it ends with a slash, or there are several sources, it is the folder that they go in
    pub destination: Location,
    /// Take all that a folder holds
    #[arg(short, long)]
    pub recursive: bool,
    #[command(flatten)]
    pub copying: Copying,
}

#[derive(Args)]
pub struct Mv {
    #[command(flatten)]
    pub cp: Cp,
    /// Replace what is at the destination already
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct Mirror {
    /// A local folder, or varve://REPOSITORY/REF/FOLDER
    pub source: Location,
    /// The same
    pub destination: Location,
    /// Then delete what the destination has and the source lacks
    #[arg(long)]
    pub delete: bool,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub copying: Copying,
}

#[derive(Args)]
pub struct Rm {
    /// varve://REPOSITORY/BRANCH/PATH
    pub address: Address,
    /// Delete all that a folder holds
    #[arg(short, long)]
    pub recursive: bool,
    /// Only say what would be deleted
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub consent: Consent,
}
