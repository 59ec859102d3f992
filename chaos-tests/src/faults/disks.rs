//! Faults of the nodes' disks.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;

use super::{Effect, Scene};
use crate::checkers::replicas;
use crate::findings::Check;
use crate::progress;
use crate::rig::network::Host;
use crate::time::within;

pub const NO_SPACE: &str = "No space left";
/// A server that frees some space gets to keep it for no longer than this.
pub const REFILL_INTERVAL: Duration = Duration::from_millis(200);
const FULL_TIMEOUT: Duration = Duration::from_secs(8);
/// Time for a node to open its databases, and to stop if it finds them damaged.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(2);
const ADMIN_TIMEOUT: Duration = Duration::from_secs(3);

/// Kills a node, empties its disk and starts it again. It has to do the rest by itself.
async fn start_afresh(scene: &Scene<'_>, node: Host) -> Result<()> {
    let cluster = scene.cluster;
    cluster.process(node).kill().await?;
    cluster.process(node).excuse(false);
    cluster.disk(node).wipe()?;
    cluster.start_server(node)?;
    progress::replaced(cluster, node, scene.status).await
}

pub async fn wipe(scene: &mut Scene<'_>, node: Host) -> Result<Effect> {
    start_afresh(scene, node).await?;
    Ok(Effect { fired: true, detail: scene.name(node) })
}

pub async fn fill(scene: &mut Scene<'_>, node: Host) -> Result<Effect> {
    let (process, disk) = (scene.cluster.process(node), scene.cluster.disk(node));
    let complaint = process.watch(|line| line.contains(NO_SPACE));
    process.excuse(true);
    process.pause().await?;
    disk.release_preallocation()?;
    disk.fill()?;
    process.resume();
    let deadline = Instant::now() + FULL_TIMEOUT;
    while !within(REFILL_INTERVAL, || !process.is_running()).await && Instant::now() < deadline {
        disk.fill()?;
    }
    let stopped = !process.is_running();
    process.kill().await?;
    process.excuse(false);
    disk.free()?;
    scene.cluster.start_server(node)?;
    let detail = format!("{}, which {}", scene.name(node), if stopped { "stopped" } else { "kept running" });
    Ok(Effect { fired: complaint.seen(), detail })
}

/// A node may stop, or never need the damaged bytes. What it may not do is serve them, so it is given the chance.
pub async fn corrupt(scene: &mut Scene<'_>, node: Host) -> Result<Effect> {
    let (cluster, process) = (scene.cluster, scene.cluster.process(node));
    process.kill().await?;
    let damage = cluster.disk(node).corrupt(&mut scene.rng)?;
    process.excuse(true);
    cluster.start_server(node)?;
    if !within(NOTICE_TIMEOUT, || !process.is_running()).await {
        // Either may fail: the node can stop at any moment, and other faults are at work.
        let _ = cluster.admin.change(&["transfer-leader", &node.address()], ADMIN_TIMEOUT).await;
        let verification = cluster.admin.verify(ADMIN_TIMEOUT).await;
        if let Some(text) = verification.ok().as_ref().and_then(replicas::divergence) {
            scene.findings.violation(Check::Replicas, format!("after damage to {node}'s {damage}, {text}"));
        }
    }
    let reaction = if process.is_running() { "kept running" } else { "stopped" };
    start_afresh(scene, node).await?;
    Ok(Effect { fired: true, detail: format!("{}, {damage}: it {reaction}", scene.name(node)) })
}

pub async fn lose_power(scene: &mut Scene<'_>) -> Result<Effect> {
    let (cluster, servers) = (scene.cluster, scene.cluster.servers());
    let fired = servers.iter().all(|&host| cluster.process(host).is_running());
    cluster.kill(&servers).await?;
    let disks = scene.members.iter().map(|&node| cluster.disk(node)).chain([&cluster.blockstore]);
    try_join_all(disks.map(|disk| disk.cut_power())).await?;
    servers.into_iter().try_for_each(|host| cluster.start_server(host))?;
    Ok(Effect { fired, detail: "every node and the directory blockstore".into() })
}
