//! The settings of commands that call a gateway.

use std::path::PathBuf;

use clap::Args;
use url::Url;
use varve_proto::rpc::Address;

use super::Patience;
use super::values::{Secret, endpoint};

#[derive(Args)]
pub struct Client {
    /// A gateway, or the load balancer in front of them
    #[arg(long, env = "VARVE_ENDPOINT", value_name = "URL", value_parser = endpoint)]
    pub endpoint: Url,
    /// The access key to call it with
    #[arg(long, env = "VARVE_ACCESS_KEY_ID", value_name = "ID")]
    pub access_key_id: String,
    /// The secret of that key
    #[arg(long, env = "VARVE_SECRET_ACCESS_KEY", value_name = "SECRET", hide_env_values = true)]
    pub secret_access_key: Secret,
    /// Authorities to trust for HTTPS besides the system's, in PEM
    #[arg(long, env = "VARVE_CA_CERT", value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
    /// Where to connect, if not where the endpoint's name leads. The certificate must still have that name
    #[arg(long, env = "VARVE_CONNECT_TO", value_name = "HOST:PORT")]
    pub connect_to: Option<Address>,
    #[command(flatten)]
    pub patience: Patience,
}
