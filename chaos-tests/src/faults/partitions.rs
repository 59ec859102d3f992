//! Network faults. Each has fired if its rules stopped a packet.

use std::time::Duration;

use anyhow::Result;
use rand::RngExt;

use super::{Effect, Scene};
use crate::rig::network::{Filter, Host, Rule};

const LOSS_PERCENT: std::ops::RangeInclusive<u8> = 5..=25;
const RESET_PERCENT: u8 = 4;
/// Time for the others to elect a leader and to write, while the old one can still be asked.
const SPLIT_BRAIN: Duration = Duration::from_secs(4);

fn towards(
    from: impl IntoIterator<Item = Host>,
    to: impl IntoIterator<Item = Host> + Clone,
    filter: Filter,
) -> Vec<Rule> {
    let pairs = from.into_iter().flat_map(|from| to.clone().into_iter().map(move |to| Rule { from, to, filter }));
    pairs.filter(|rule| rule.from != rule.to).collect()
}

/// In both directions.
fn between(one: Host, others: impl IntoIterator<Item = Host> + Clone, filter: Filter) -> Vec<Rule> {
    [towards([one], others.clone(), filter), towards(others, [one], filter)].concat()
}

async fn apply(scene: &Scene<'_>, rules: Vec<Rule>, what: String) -> Result<Effect> {
    let packets = scene.cluster.network.filter(&rules, scene.hold()).await?;
    Ok(Effect { fired: packets > 0, detail: format!("{what}: {packets} packets") })
}

/// Half of the time the gateways can still reach it.
pub async fn isolate(scene: &mut Scene<'_>, node: Host, filter: Filter) -> Result<Effect> {
    let (rules, from) = match scene.rng.random_bool(0.5) {
        true => (between(node, Host::all(), filter), "every server"),
        false => (between(node, Host::nodes(), filter), "the other nodes"),
    };
    apply(scene, rules, format!("{} from {from}", scene.name(node))).await
}

/// The setting for a stale read: one gateway goes on asking a deposed leader, and the others lose no time on it.
pub async fn isolate_leader_with(scene: &mut Scene<'_>, gateway: Host) -> Result<Effect> {
    let leader = scene.leader;
    let rules = [
        between(leader, Host::nodes(), Filter::Drop),
        between(leader, Host::gateways().filter(|&other| other != gateway), Filter::Reset),
        between(gateway, Host::nodes().filter(|&other| other != leader), Filter::Reset),
    ];
    scene.hold = scene.hold.max(SPLIT_BRAIN);
    apply(scene, rules.concat(), format!("{leader} with {gateway}")).await
}

pub async fn one_way(scene: &mut Scene<'_>, node: Host) -> Result<Effect> {
    let (filter, what, outwards) = match scene.rng.random_bool(0.5) {
        true => (Filter::Drop, "packets", scene.rng.random_bool(0.5)),
        // Only the leader makes calls, so the other direction would stop nothing.
        false => (Filter::DropCalls, "calls", node == scene.leader),
    };
    let (rules, direction) = match outwards {
        true => (towards([node], Host::nodes(), filter), "from"),
        false => (towards(Host::nodes(), [node], filter), "to"),
    };
    apply(scene, rules, format!("no {what} {direction} {}", scene.name(node))).await
}

/// The leader is at one end, since followers have nothing to say to each other.
pub async fn bridge(scene: &mut Scene<'_>, follower: Host) -> Result<Effect> {
    let what = format!("{} from {follower}", scene.name(scene.leader));
    apply(scene, between(scene.leader, [follower], Filter::Drop), what).await
}

pub async fn lose_packets(scene: &mut Scene<'_>) -> Result<Effect> {
    let percent = scene.rng.random_range(LOSS_PERCENT);
    apply(scene, towards(Host::all(), Host::nodes(), Filter::DropPercent(percent)), format!("{percent}%")).await
}

/// The setting for a duplicate: a command is applied, and its gateway has to send it again.
pub async fn lose_answers(scene: &mut Scene<'_>) -> Result<Effect> {
    let rules = towards(Host::nodes(), Host::gateways(), Filter::ResetPercent(RESET_PERCENT));
    apply(scene, rules, format!("{RESET_PERCENT}%")).await
}

/// One gateway, or all the others.
pub async fn cut_gateways(scene: &mut Scene<'_>, gateway: Host) -> Result<Effect> {
    let alone = scene.rng.random_bool(0.5);
    let filter = if scene.rng.random_bool(0.5) { Filter::Drop } else { Filter::Reset };
    let cut = Host::gateways().filter(|&other| (other == gateway) == alone);
    let rules = cut.flat_map(|gateway| between(gateway, Host::nodes(), filter)).collect();
    apply(scene, rules, format!("{}{gateway}, by {filter:?}", if alone { "" } else { "all but " })).await
}
