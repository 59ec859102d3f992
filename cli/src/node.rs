//! `varve node`.

use std::sync::Arc;

use varve_node::{ClusterOptions, DataDir, Node};

use crate::{args, process};

pub async fn run(args: args::Node) -> anyhow::Result<()> {
    let (secret, stop) = (args.access.credentials()?, process::stop_on_signal()?);
    let listener = process::listen(&args.listen).await?;
    let data = Arc::new(DataDir::open(&args.data_dir)?);
    let bound = listener.local_addr()?;
    let advertise = args.advertise.or_else(|| (!bound.ip().is_unspecified()).then_some(args.listen));
    tracing::info!(id = data.node_id(), listen = %bound, "node started");
    let options = ClusterOptions { advertise, peers: args.peers, secret };
    let mut node = Node::start_in_cluster(data, listener, options, args.node.options()).await?;
    let failure = stop.run_until_cancelled(node.failed()).await;
    node.stop().await;
    failure.map_or(Ok(()), |error| Err(error.into()))
}
