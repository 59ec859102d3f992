//! Waiting for the cluster to recover, which it must do by itself once the faults are healed.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;

use crate::checkers::replicas;
use crate::client::Clients;
use crate::history::{Call, Condition, MAIN, Repository, Workload};
use crate::rig::admin::Status;
use crate::rig::cluster::Cluster;
use crate::rig::network::{GATEWAYS, Host};
use crate::time::eventually;

/// For each stage of recovery. It takes a few seconds: this is for a debug build on a machine that is busy.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns once every gateway serves a write and a read on both blockstores, and the cluster is whole.
pub async fn recovered(cluster: &Cluster, clients: &Clients) -> Result<Status> {
    let places = Repository::of(Workload::Ledger).into_iter().flat_map(|at| (0..GATEWAYS).map(move |via| (at, via)));
    // None is abandoned when another fails, or the history would lack a request that was sent.
    let probes = join_all(places.map(|(repository, gateway)| serves(cluster, clients, repository, gateway))).await;
    probes.into_iter().collect::<Result<()>>()?;
    whole(cluster).await
}

/// Like `eventually`, but it does not wait for a cluster in which a server has exited.
async fn while_running<T>(cluster: &Cluster, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let attempt = async || match cluster.servers().into_iter().find(|&host| !cluster.process(host).is_running()) {
        Some(host) => Ok(Err(anyhow!("{host} is not running"))),
        None => attempt().await.map(Ok),
    };
    eventually(RECOVERY_TIMEOUT, attempt).await?
}

/// The keys go in the ledger, so its checker judges what the read finds.
async fn serves(cluster: &Cluster, clients: &Clients, repository: Repository, gateway: usize) -> Result<()> {
    let mut client = clients.client(repository, gateway);
    let probe = async || {
        let path = client.unique("probe");
        // With a condition it could have to queue behind the branch's commits, which is slow and no sign of illness.
        let put =
            Call::Put { branch: MAIN.into(), path: path.clone(), value: path.clone(), condition: Condition::Always };
        let write = client.rest(put).await;
        ensure!(write.ok().is_some(), "a write gives {write:?}");
        let read = client.rest(Call::Get { reference: MAIN.into(), path }).await;
        ensure!(read.found().is_some(), "a read gives {read:?}");
        Ok(())
    };
    while_running(cluster, probe).await.with_context(|| format!("gateway-{gateway} does not serve {repository}"))
}

/// Returns once every member votes, and has all that the log holds now.
pub async fn whole(cluster: &Cluster) -> Result<Status> {
    let mut index = None;
    let is_whole = async || {
        let status = cluster.admin.status().await?;
        replicas::require_whole(&status, &cluster.members(), *index.get_or_insert(status.last_log_index))?;
        Ok(status)
    };
    while_running(cluster, is_whole).await.context("the cluster is not whole")
}

/// Returns once a new node votes in the place of the one that was at this host `before`.
pub async fn replaced(cluster: &Cluster, node: Host, before: &Status) -> Result<()> {
    let is_replaced = async || {
        let status = cluster.admin.status().await?;
        let votes = status.at(node).any(|new| new.votes() && before.at(node).all(|old| old.id != new.id));
        ensure!(votes && !status.changing, "the members are {:?}", status.members);
        Ok(())
    };
    eventually(RECOVERY_TIMEOUT, is_replaced).await.with_context(|| format!("{node} did not replace itself"))
}
