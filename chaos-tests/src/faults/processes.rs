//! Killing, restarting and pausing servers.

use std::time::Duration;

use anyhow::Result;

use super::{Effect, Scene};
use crate::rig::network::Host;

/// With everything dead nothing happens, so there is nothing to wait for.
const BLACKOUT: Duration = Duration::from_millis(300);

pub async fn kill(scene: &mut Scene<'_>, hosts: &[Host]) -> Result<Effect> {
    let fired = hosts.iter().all(|&host| scene.cluster.process(host).is_running());
    scene.cluster.kill(hosts).await?;
    tokio::time::sleep(if hosts.len() == 1 { scene.hold } else { BLACKOUT }).await;
    hosts.iter().try_for_each(|&host| scene.cluster.start_server(host))?;
    Ok(Effect { fired, detail: hosts.iter().map(|&host| scene.name(host)).collect::<Vec<_>>().join(", ") })
}

pub async fn restart(scene: &mut Scene<'_>, host: Host) -> Result<Effect> {
    let process = scene.cluster.process(host);
    let fired = process.is_running();
    process.terminate().await?;
    scene.cluster.start_server(host)?;
    Ok(Effect { fired, detail: scene.name(host) })
}

pub async fn pause(scene: &mut Scene<'_>, host: Host) -> Result<Effect> {
    let process = scene.cluster.process(host);
    process.pause().await?;
    scene.hold().await;
    process.resume();
    Ok(Effect { fired: process.is_running(), detail: scene.name(host) })
}
