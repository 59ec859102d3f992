//! Replacing a member with the spare host, by the operator's commands.

use std::time::Duration;

use anyhow::{Result, ensure};
use rand::RngExt;

use super::{Effect, Scene};
use crate::rig::network::Host;
use crate::time::{eventually, within};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
/// A step may be refused while other faults are at work, so it is repeated for this long.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);
/// A removed node that is cut off never learns of it.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn replace(scene: &mut Scene<'_>, old: Host) -> Result<Effect> {
    let (cluster, new) = (scene.cluster, scene.cluster.spare()?);
    let successor = [new, scene.follower(), old][scene.rng.random_range(0..3)];
    let command = async |name, host: Host| cluster.admin.change(&[name, &host.address()], COMMAND_TIMEOUT).await;

    cluster.start_server(new)?;
    for (name, host) in [("add-learner", new), ("promote", new), ("transfer-leader", successor)] {
        eventually(STEP_TIMEOUT, async || command(name, host).await).await?;
    }
    let process = cluster.process(old);
    process.excuse(true);
    let remove = async || {
        // An attempt that timed out may have taken effect, and then the next is an error.
        let result = command("remove", old).await;
        let status = cluster.admin.status().await?;
        ensure!(status.at(old).next().is_none() && !status.changing, "{old} is still a member, after {result:?}");
        Ok(())
    };
    eventually(STEP_TIMEOUT, remove).await?;
    cluster.replace_member(old, new);

    let left = within(FAREWELL_TIMEOUT, || !process.is_running()).await;
    process.kill().await?;
    process.excuse(false);
    cluster.disk(old).wipe()?;
    let end = if left { "left" } else { "was killed" };
    Ok(Effect { fired: true, detail: format!("{new} in, {successor} to lead, {} out and {end}", scene.name(old)) })
}
