//! `varve node`.

use std::sync::Arc;

use anyhow::Context;
use varve_node::{ClusterOptions, DataDir, Error, Node};

use crate::{args, process};

pub async fn run(args: args::Node) -> anyhow::Result<()> {
    let (secret, stop) = (args.access.credentials()?, process::stop_on_signal()?);
    let (listener, monitor) = (process::listen(&args.listen).await?, args.telemetry.monitor().await?);
    let data = Arc::new(DataDir::open(&args.data_dir)?);
    let bound = listener.local_addr()?;
    let advertise = args.advertise.or_else(|| (!bound.ip().is_unspecified()).then_some(args.listen));
    tracing::info!(id = data.node_id(), listen = %bound, "node started");
    let options = ClusterOptions { advertise, peers: args.peers, secret };
    let failure = match Node::start_in_cluster(data.clone(), listener, options, args.node.options()).await {
        Ok(mut node) => {
            monitor.watch(vec![node.health()]);
            let failure = stop.run_until_cancelled(node.failed()).await;
            node.stop().await;
            failure
        }
        Err(error) => Some(error),
    };
    match failure {
        None => Ok(()),
        Some(Error::Removed) if args.reset_if_removed => {
            data.reset_at_next_start().context("cannot reset this node, which was removed from its cluster")?;
            tracing::warn!("this node was removed from its cluster, and starts again as a new and empty one");
            // A signal that has come meanwhile would be lost on the next process.
            if stop.is_cancelled() { Ok(()) } else { Err(Error::Restart.into()) }
        }
        Some(error) => Err(error.into()),
    }
}
