//! `varve serve`: a node with one voter, and a gateway that calls it in process.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use varve_auth::KeyPair;
use varve_engine::Nodes;
use varve_node::{DataDir, Node};

use crate::gateway::{self, Api, Entrances};
use crate::{args, blockstore, output, process};

const SECRET_FILE: &str = "encryption-secret";
pub const NO_SECRET: &str =
    "VARVE_ENCRYPTION_SECRET is not set, and the data directory's encryption-secret cannot be used";

pub async fn run(args: args::Serve) -> anyhow::Result<()> {
    // Whatever can be refused without the data directory comes before it is made.
    let (configured, stop) = (gateway::configured_admin(&args.api)?, process::stop_on_signal()?);
    let entrances = Entrances::of(&args.api)?;
    let scheme = if entrances.tls.is_some() { "https" } else { "http" };
    let open_blockstore = |url: &String| args.api.open_blockstore(url);
    let blockstore = args.blockstore.as_ref().map(open_blockstore).transpose()?;
    let operators = match &args.admin_listen {
        Some(address) => Some((args.access.credentials()?, process::listen(address).await?)),
        None => None,
    };
    let listener = process::listen(&args.listen).await;
    let ports = match listener {
        Ok(listener) => args.telemetry.monitor().await.map(|monitor| (listener, monitor)),
        Err(error) => Err(error),
    };
    let data = match ports {
        Err(_) if !args.data_dir.exists() => return ports.map(drop),
        _ => Arc::new(DataDir::open(&args.data_dir)?),
    };
    let (listener, monitor) = ports?;
    let blockstore = blockstore.map_or_else(|| open_blockstore(&blockstore::inside(data.path())?), Ok)?;
    blockstore::refuse_around(&blockstore, data.path())?;
    let secrets = args.api.secrets.secrets(|| stored_secret(&data))?;
    // It may be inside the data directory, which must be empty when it is first opened.
    let disk_cache = gateway::disk_cache(&args.api)?;

    let mut node = Node::start_alone(data, args.node.options()).await?;
    if let Some((secret, listener)) = operators {
        node.listen_for_operators(listener, secret);
    }
    let api = Api::new(Nodes::InProcess(node.metadata()), blockstore, disk_cache, secrets, entrances, &args.api);
    monitor.watch(vec![node.health(), api.gateway.clone()]);
    let (address, admin) = (listener.local_addr()?, configured.clone().unwrap_or_else(KeyPair::generate));
    let on_ready = |_, created: bool| {
        output::print(&banner(scheme, address, Some(&admin).filter(|_| created && configured.is_none())))
    };
    let result = tokio::select! {
        result = api.run(listener, Some(&admin), on_ready, stop) => result,
        error = node.failed() => Err(error.into()),
    };
    node.stop().await;
    result
}

pub fn read_secret(data_dir: &Path) -> std::io::Result<String> {
    std::fs::read_to_string(data_dir.join(SECRET_FILE)).map(|secret| secret.trim().to_owned())
}

fn stored_secret(data: &DataDir) -> anyhow::Result<String> {
    let secret = match read_secret(data.path()) {
        Err(error) if error.kind() == ErrorKind::NotFound && data.cluster_id().is_none() => {
            let secret = hex::encode(rand::random::<[u8; 32]>());
            data.write_file(SECRET_FILE, secret.as_bytes()).map(|()| secret)
        }
        other => other,
    };
    secret.context(NO_SECRET)
}

fn banner(scheme: &str, address: SocketAddr, new_keys: Option<&KeyPair>) -> String {
    let address = if address.ip().is_unspecified() { ([127, 0, 0, 1], address.port()).into() } else { address };
    let program = std::env::args_os().next().unwrap_or_else(|| "varve".into()).display().to_string();
    let keys = match new_keys {
        Some(keys) => format!(
            "Keep the admin's keys: they are shown only this once. Paste these lines into another terminal:\n\n  \
             export VARVE_ENDPOINT={scheme}://{address}\n  \
             export VARVE_ACCESS_KEY_ID={}\n  \
             export VARVE_SECRET_ACCESS_KEY={}",
            keys.id(),
            keys.secret()
        ),
        None => "The admin's keys are those that were shown, or set, at the first start.".to_owned(),
    };
    format!(
        "\nVarve is serving the S3 and lakeFS APIs at {scheme}://{address}\n\n{keys}\n\n\
         Next, log in with those keys at {scheme}://{address}/ui or create a repository:\n\n  \
         {program} repo create demo --sample-data\n"
    )
}
