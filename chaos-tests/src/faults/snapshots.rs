//! Making a node catch up by snapshot, and crashing it meanwhile.

use std::time::Duration;

use anyhow::Result;
use rand::RngExt;
use rustix::process::Signal;

use super::{Effect, Scene};
use crate::rig::network::Host;

/// What a node logs at a stage, and at the next.
pub type Stage = (&'static str, &'static str);
pub const RECEIVING: Stage = ("receiving a snapshot", INSTALLING.0);
pub const INSTALLING: Stage = ("installing a snapshot", RECEIVED);
const RECEIVED: &str = "received a snapshot";

/// Time for the log to get ahead of a dead node.
const HEAD_START: Duration = Duration::from_millis(700);
const PURGE_TIMEOUT: Duration = Duration::from_secs(2);
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(8);

/// Kills a node, and has the others purge entries that it lacks.
async fn leave_behind(scene: &Scene<'_>, node: Host) -> Result<()> {
    scene.cluster.process(node).kill().await?;
    tokio::time::sleep(HEAD_START).await;
    // It fails, because a member is down. The node's log will tell whether it did its work on the others.
    let _ = scene.cluster.admin.change(&["snapshot"], PURGE_TIMEOUT).await;
    Ok(())
}

pub async fn force(scene: &mut Scene<'_>, node: Host) -> Result<Effect> {
    leave_behind(scene, node).await?;
    let received = scene.cluster.process(node).watch(|line| line.contains(RECEIVED));
    scene.cluster.start_server(node)?;
    Ok(Effect { fired: received.first(SNAPSHOT_TIMEOUT).await.is_some(), detail: node.to_string() })
}

pub async fn crash(scene: &mut Scene<'_>, node: Host, (stage, next): Stage) -> Result<Effect> {
    let (process, cuts_power) = (scene.cluster.process(node), scene.rng.random_bool(0.5));
    leave_behind(scene, node).await?;
    let trap = process.trap(Signal::KILL, move |line| line.contains(stage));
    scene.cluster.start_server(node)?;
    if trap.first(SNAPSHOT_TIMEOUT).await.is_none() {
        return Ok(Effect { fired: false, detail: format!("{node} got no snapshot") });
    }
    process.kill().await?;
    let fired = !trap.followed_by(|line| line.contains(next));
    if cuts_power {
        scene.cluster.disk(node).cut_power().await?;
    }
    scene.cluster.start_server(node)?;
    Ok(Effect { fired, detail: format!("{node}, by {}", if cuts_power { "a power cut" } else { "SIGKILL" }) })
}
