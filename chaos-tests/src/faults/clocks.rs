//! Stepping every server's wall clock, each by its own amount, and back again.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use rand::RngExt;

use super::{Effect, Scene};
use crate::rig::clock::observed_offset_s;
use crate::rig::network::Host;

const SMALLEST_SKEW_S: f64 = 30.0;
const LARGEST_NODE_SKEW_S: f64 = 3.0 * 7.0 * 24.0 * 3600.0;
/// S3 signatures, in both directions, allow 15 minutes.
const LARGEST_GATEWAY_SKEW_S: f64 = 600.0;
/// A `Date` is cached, rounded, and may be slow to arrive.
const TOLERANCE_S: i64 = 10;
/// libfaketime takes up to two seconds to notice.
const SHORTEST_HOLD: Duration = Duration::from_millis(3500);

/// Fired if a node and a gateway each told the wrong time. Other faults may keep some from telling any.
pub async fn skew(scene: &mut Scene<'_>) -> Result<Effect> {
    let clocks = scene.cluster.clocks()?;
    let mut skews = Vec::new();
    for host in scene.cluster.servers() {
        let largest_s = if matches!(host, Host::Node(_)) { LARGEST_NODE_SKEW_S } else { LARGEST_GATEWAY_SKEW_S };
        // Minutes are as likely as days.
        let size_s = scene.rng.random_range(SMALLEST_SKEW_S.ln()..largest_s.ln()).exp() as i64;
        let offset_s = if scene.rng.random_bool(0.5) { size_s } else { -size_s };
        clocks.set(host, offset_s)?;
        skews.push((host, offset_s));
    }
    tokio::time::sleep(scene.hold.max(SHORTEST_HOLD)).await;
    let shown = join_all(skews.iter().map(async |&(host, offset_s)| {
        observed_offset_s(host).await.is_ok_and(|seen_s| (seen_s - offset_s).abs() <= TOLERANCE_S).then_some(host)
    }));
    let shown: Vec<_> = shown.await.into_iter().flatten().collect();
    skews.iter().try_for_each(|&(host, _)| clocks.set(host, 0))?;

    let fired = Host::nodes().any(|host| shown.contains(&host)) && Host::gateways().any(|host| shown.contains(&host));
    let skews: Vec<_> = skews.iter().map(|(host, offset_s)| format!("{host} {offset_s:+} s")).collect();
    Ok(Effect { fired, detail: format!("{}; {} confirmed", skews.join(", "), shown.len()) })
}
