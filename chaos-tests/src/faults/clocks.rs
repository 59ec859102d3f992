//! Stepping every server's wall clock, each by its own amount, and then to one time again.

use std::time::Duration;

use anyhow::Result;
use rand::RngExt;
use tokio::time::sleep;

use super::{Effect, Scene};
use crate::rig::clock::offset_shown_s;
use crate::rig::network::Host;

const SMALLEST_SKEW_S: f64 = 30.0;
const LARGEST_NODE_SKEW_S: f64 = 3.0 * 7.0 * 24.0 * 3600.0;
/// S3 signatures, in both directions, allow 15 minutes.
const LARGEST_GATEWAY_SKEW_S: f64 = 600.0;
const TOLERANCE_S: f64 = 5.0;
/// libfaketime reads its file again after this long.
const NOTICE: Duration = Duration::from_secs(2);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(2);

/// Fired if a node and a gateway each logged the wrong time.
pub async fn skew(scene: &mut Scene<'_>) -> Result<Effect> {
    let (cluster, clocks) = (scene.cluster, scene.cluster.clocks()?);
    let mut skews = Vec::new();
    for host in cluster.servers() {
        let largest_s = if matches!(host, Host::Node(_)) { LARGEST_NODE_SKEW_S } else { LARGEST_GATEWAY_SKEW_S };
        // Minutes are as likely as days.
        let size_s = scene.rng.random_range(SMALLEST_SKEW_S.ln()..largest_s.ln()).exp() as i64;
        let offset_s = if scene.rng.random_bool(0.5) { size_s } else { -size_s };
        let shows_it =
            move |line: &str| offset_shown_s(line).is_some_and(|s| (s - offset_s as f64).abs() < TOLERANCE_S);
        skews.push((host, offset_s, cluster.process(host).watch(shows_it)));
        clocks.set(host, offset_s)?;
    }
    sleep(NOTICE).await;
    // The leader's clock is the one that stamps entries, so a second one gets a go. It makes the nodes log, too.
    // If other faults prevent it, they cause an election of their own.
    let _ = cluster.admin.change(&["transfer-leader"], TRANSFER_TIMEOUT).await;
    sleep(scene.hold.saturating_sub(NOTICE)).await;
    // The collector deletes no new file until the clocks reach the latest time that it has seen. With the true time,
    // it would be idle for the rest of the run.
    let gateways = skews.iter().filter(|(host, ..)| matches!(host, Host::Gateway(_)));
    clocks.agree(gateways.map(|&(_, offset_s, _)| offset_s).fold(0, i64::max))?;
    sleep(NOTICE).await;

    let shown: Vec<_> = skews.iter().filter(|(.., line)| line.seen()).map(|&(host, ..)| host).collect();
    let fired = Host::nodes().any(|host| shown.contains(&host)) && Host::gateways().any(|host| shown.contains(&host));
    let skews: Vec<_> = skews.iter().map(|(host, offset_s, _)| format!("{host} {offset_s:+} s")).collect();
    Ok(Effect { fired, detail: format!("{}; {} logged it", skews.join(", "), shown.len()) })
}
