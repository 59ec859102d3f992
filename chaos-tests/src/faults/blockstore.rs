//! Faults of the two blockstores.

use std::time::Instant;

use anyhow::Result;

use super::disks::{NO_SPACE, REFILL_INTERVAL};
use super::{Effect, Scene};
use crate::rig::network::Host;
use crate::rig::proxy::Trouble;

pub async fn spoil(scene: &mut Scene<'_>, trouble: Trouble) -> Result<Effect> {
    let rng = scene.fork_rng();
    let requests = scene.cluster.proxy.spoil(trouble, rng, scene.hold()).await;
    Ok(Effect { fired: requests > 0, detail: format!("{requests} requests") })
}

pub async fn fill(scene: &mut Scene<'_>) -> Result<Effect> {
    let watch = |gateway| scene.cluster.process(gateway).watch(|line| line.contains(NO_SPACE));
    let complaints: Vec<_> = Host::gateways().map(watch).collect();
    let end = Instant::now() + scene.hold;
    while Instant::now() < end {
        scene.cluster.blockstore.fill()?;
        tokio::time::sleep(REFILL_INTERVAL).await;
    }
    scene.cluster.blockstore.free()?;
    let gateways = complaints.iter().filter(|complaint| complaint.seen()).count();
    Ok(Effect { fired: gateways > 0, detail: format!("{gateways} gateways met it") })
}
