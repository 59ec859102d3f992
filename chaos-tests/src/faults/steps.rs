//! Stopping a gateway at a step of a commit, which it names in its log as it gets there.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;

use super::{Effect, Scene};
use crate::rig::network::Host;
use crate::rig::process::Watch;
use crate::time::within;

/// The signal races with the gateway, and is sent again until it wins or this time is up.
const TRYING: Duration = Duration::from_secs(6);
const STEP_TIMEOUT: Duration = Duration::from_secs(3);
/// Time for the lines that a stopped gateway has written to be read.
pub(super) const LOG_DRAIN: Duration = Duration::from_millis(50);
const TURN_LEASE: Duration = Duration::from_secs(3);
const OVERTAKE_TIMEOUT: Duration = Duration::from_secs(3);

/// A line of `varve_engine::landing`, or of `varve_engine::collection`.
#[derive(Debug, PartialEq)]
pub struct Step<'a> {
    pub step: &'a str,
    pub operation: &'a str,
    pub repository: &'a str,
    /// Empty for the collector.
    branch: &'a str,
}

impl<'a> Step<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let field = |start: &str| Some(line.split_once(start)?.1.split_once('"')?.0);
        Some(Self {
            step: field(" step=\"")?,
            operation: field(" operation=\"")?,
            repository: field(" repository=\"")?,
            branch: field(" branch=\"").unwrap_or_default(),
        })
    }

    /// A gateway runs one operation at a time on a branch, so the next line about it is about the same one.
    fn shares_branch_with(&self, line: &str) -> bool {
        Step::parse(line).is_some_and(|other| (other.repository, other.branch) == (self.repository, self.branch))
    }
}

fn commit_at(step: &'static str, in_repository: fn(&str) -> bool) -> impl Fn(&str) -> bool {
    move |line| {
        Step::parse(line).is_some_and(|at| at.step == step && at.operation == "commit" && in_repository(at.repository))
    }
}

pub(super) fn went_on(trap: &Watch, line: &str) -> bool {
    Step::parse(line).is_none_or(|step| trap.followed_by(|later| step.shares_branch_with(later)))
}

fn place(line: &str) -> String {
    Step::parse(line).map_or_else(String::new, |step| format!("{}/{}", step.repository, step.branch))
}

pub async fn kill_at(scene: &mut Scene<'_>, step: &'static str) -> Result<Effect> {
    let (deadline, mut misses) = (Instant::now() + TRYING, 0);
    while Instant::now() < deadline {
        let gateway = scene.gateway();
        let process = scene.cluster.process(gateway);
        // The bank commits only to branches that nobody else uses, and no checker reads the garbage's log.
        let is_judged = |repository: &str| !repository.starts_with("bank") && !repository.starts_with("garbage");
        let trap = process.trap(Signal::KILL, commit_at(step, is_judged));
        let Some(line) = trap.first(STEP_TIMEOUT).await else { continue };
        process.kill().await?;
        let fired = !went_on(&trap, &line);
        scene.cluster.start_server(gateway)?;
        if fired {
            return Ok(Effect { fired, detail: format!("{gateway} on {}, after {misses} misses", place(&line)) });
        }
        misses += 1;
    }
    Ok(Effect { fired: false, detail: format!("{misses} misses") })
}

/// The setting for a lost commit: a gateway wakes up with a tree that it built on a head that has since moved.
pub async fn pause_at_built(scene: &mut Scene<'_>, gateway: Host) -> Result<Effect> {
    let (process, deadline) = (scene.cluster.process(gateway), Instant::now() + TRYING);
    while Instant::now() < deadline {
        let trap = process.trap(Signal::STOP, commit_at("built", |repository| repository.starts_with("ledger")));
        let Some(line) = trap.first(STEP_TIMEOUT).await else { continue };
        let branch = place(&line);
        let landings = Host::gateways().filter(|&other| other != gateway).map(|other| {
            let (is_landing, branch) = (commit_at("landed", |_| true), branch.clone());
            scene.cluster.process(other).watch(move |line| is_landing(line) && place(line) == branch)
        });
        let landings: Vec<_> = landings.collect();
        process.pause().await?;
        tokio::time::sleep(LOG_DRAIN).await;
        if went_on(&trap, &line) {
            process.resume();
            continue;
        }
        tokio::time::sleep(TURN_LEASE).await;
        let fired = within(OVERTAKE_TIMEOUT, || landings.iter().any(Watch::seen)).await;
        process.resume();
        return Ok(Effect { fired, detail: format!("{gateway} on {branch}") });
    }
    Ok(Effect { fired: false, detail: format!("{gateway} was not caught") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_read_from_log_lines() {
        let line = r#"12:00 DEBUG varve_engine::landing: step="built" operation="commit" repository="r" branch="b""#;
        let step = Step::parse(line).unwrap();
        assert_eq!(step, Step { step: "built", operation: "commit", repository: "r", branch: "b" });
        assert!(step.shares_branch_with(&line.replace("built", "landed")));
        assert!(!step.shares_branch_with(&line.replace(r#""b""#, r#""bb""#)));
        assert_eq!(Step::parse("12:00 INFO stopping"), None);
    }
}
