//! `varve cluster recover`.

use anyhow::{Context, bail};
use serde::Serialize;
use varve_proto::{ForceNewClusterReply, ForceNewClusterRequest};

use super::connection::{Cluster, failure};
use crate::args;

#[derive(Serialize)]
struct Report {
    old_cluster_id: String,
    /// The new one, if it was forced.
    cluster_id: Option<String>,
    last_log_term: u64,
    last_log_index: u64,
}

pub async fn run(args: &args::Recover) -> anyhow::Result<()> {
    let (survivor, accept_data_loss) = (&args.survivor, args.force_new_cluster);
    let cluster = Cluster::remote(vec![survivor.clone()], args.access.credentials()?, args.patience.timeout);
    let reply = cluster.admin(survivor).force_new_cluster(ForceNewClusterRequest { accept_data_loss }).await;
    let reply = reply.map_err(|status| failure(&status).context(survivor.to_string()))?.into_inner();
    let ForceNewClusterReply { cluster_id: old_cluster_id, last_log_term, last_log_index } = reply;
    let mut report = Report { old_cluster_id, cluster_id: None, last_log_term, last_log_index };
    if accept_data_loss {
        let status = cluster.leader_status().await.context("the node has not come back: look at its log")?;
        report.cluster_id = Some(status.cluster_id);
    }
    args.output.show(&report, |report| match &report.cluster_id {
        Some(id) => format!(
            "{survivor} is the only member of the new cluster {id}, with the log up to index {last_log_index}.\n\
             Empty the other nodes' data directories, add them with `varve cluster add-learner` and `promote`, \
             and restart the gateways."
        ),
        None => format!(
            "{survivor} has the log up to index {last_log_index}, of term {last_log_term}. Any later write would be \
             lost.\nOf several survivors, choose the highest term, and within it the highest index."
        ),
    })?;
    if !accept_data_loss {
        bail!("nothing was changed: give --force-new-cluster to go on");
    }
    Ok(())
}
