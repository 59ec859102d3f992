//! The settings of commands that call a gateway.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use url::Url;
use varve_proto::rpc::Address;

use super::values::{Secret, endpoint};
use super::{Output, Patience};

pub const CONNECTION: &str = "Connection";

#[derive(Args)]
pub struct Client {
    /// A gateway, or the load balancer in front of them [default: that of the latest `varve login`]
    #[arg(long, env = "VARVE_ENDPOINT", value_name = "URL", value_parser = endpoint)]
    #[arg(global = true, help_heading = CONNECTION)]
    pub endpoint: Option<Url>,
    /// The access key to call it with [default: the one that `varve login` saved for it]
    #[arg(long, env = "VARVE_ACCESS_KEY_ID", value_name = "ID", hide_env_values = true)]
    #[arg(global = true, help_heading = CONNECTION)]
    pub access_key_id: Option<String>,
    /// The secret of that key
    #[arg(long, env = "VARVE_SECRET_ACCESS_KEY", value_name = "SECRET", hide_env_values = true)]
    #[arg(global = true, help_heading = CONNECTION)]
    pub secret_access_key: Option<Secret>,
    /// Authorities to trust for HTTPS besides the system's, in PEM
    #[arg(long, env = "VARVE_CA_CERT", value_name = "FILE", global = true, help_heading = CONNECTION)]
    pub ca_cert: Option<PathBuf>,
    /// Where to connect, if not where the endpoint's name leads. The certificate must still have that name
    #[arg(long, env = "VARVE_CONNECT_TO", value_name = "HOST:PORT", global = true, help_heading = CONNECTION)]
    pub connect_to: Option<Address>,
    #[command(flatten)]
    pub patience: Patience,
}

#[derive(Args)]
pub struct Calling {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Call<T: Args> {
    #[command(flatten)]
    pub args: T,
    #[command(flatten)]
    pub calling: Calling,
}

#[derive(Args)]
pub struct Family<T: Subcommand> {
    #[command(subcommand)]
    pub command: T,
    #[command(flatten)]
    pub calling: Calling,
}

#[derive(Args)]
pub struct Force {
    /// Even in a read-only repository
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Consent {
    /// Do not ask before deleting. Without a terminal it is required
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Limit {
    /// Stop after this many
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
}

#[derive(Args)]
pub struct Names {
    /// Only the names that start with this
    #[arg(long, default_value = "", hide_default_value = true)]
    pub prefix: String,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Args)]
pub struct Transfers {
    /// How many objects, or parts of them, are moved at once
    #[arg(long, env = "VARVE_PARALLEL", value_name = "COUNT", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    pub parallel: u16,
}
