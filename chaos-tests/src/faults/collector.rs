//! Stopping a gateway at a step of a garbage collection. Any of them may have the run, so each gets a trap.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use rand::RngExt;
use rustix::process::Signal;

use super::steps::{LOG_DRAIN, Step, went_on};
use super::{Effect, Scene};
use crate::checkers::collections::Death;
use crate::history::{Repository, Workload};
use crate::rig::network::Host;
use crate::rig::process::Watch;
use crate::time::within;

const OPERATION: &str = "collect";
const STEPS: [&str; 6] = ["planned", "expired", "begun", "marked", "reported", "deleted"];
/// For a run to reach the chosen step. After that any will do, since the run may be slow or waiting for a lease.
const PATIENCE: Duration = Duration::from_secs(3);
/// A job's lease, and time for a busy machine to claim it and reach a step.
const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(16);

/// A gateway that was sent a signal at a step.
struct Caught {
    gateway: Host,
    trap: Watch,
    line: String,
}

fn collection(line: &str) -> Option<Step<'_>> {
    Step::parse(line).filter(|at| at.operation == OPERATION)
}

/// Of a run in any of the repositories. Returns several only if they reach a step at the same moment.
async fn catch(scene: &mut Scene<'_>, signal: Signal, repositories: &[String], timeout: Duration) -> Vec<Caught> {
    let (step, began) = (STEPS[scene.rng.random_range(0..STEPS.len())], Instant::now());
    let trap = |gateway| {
        let names = repositories.to_vec();
        let is_wanted = move |line: &str| {
            let at = collection(line).filter(|at| names.iter().any(|name| name == at.repository));
            at.is_some_and(|at| at.step == step || began.elapsed() > PATIENCE)
        };
        (gateway, scene.cluster.process(gateway).trap(signal, is_wanted))
    };
    let traps: Vec<_> = Host::gateways().map(trap).collect();
    within(timeout, || traps.iter().any(|(_, trap)| trap.seen())).await;
    let disarm =
        async |(gateway, trap): (Host, Watch)| Some(Caught { gateway, line: trap.first(Duration::ZERO).await?, trap });
    join_all(traps.into_iter().map(disarm)).await.into_iter().flatten().collect()
}

fn repositories() -> Vec<String> {
    Repository::of(Workload::Garbage).iter().map(Repository::to_string).collect()
}

impl Caught {
    fn repository(&self) -> &str {
        collection(&self.line).map_or("", |at| at.repository)
    }
}

impl fmt::Display for Caught {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {} at {}", self.gateway, self.repository(), collection(&self.line).map_or("", |at| at.step))
    }
}

/// Fired if a gateway died before its run's next step. The other repository's follows, if it soon can.
pub async fn kill(scene: &mut Scene<'_>) -> Result<Effect> {
    let (mut spared, mut kills) = (repositories(), Vec::new());
    for timeout in [TAKEOVER_TIMEOUT, PATIENCE] {
        for caught in catch(scene, Signal::KILL, &spared, timeout).await {
            scene.cluster.process(caught.gateway).kill().await?;
            if !went_on(&caught.trap, &caught.line) {
                kills.push(caught.to_string());
            }
            spared.retain(|name| name != caught.repository());
            scene.cluster.start_server(caught.gateway)?;
        }
    }
    Ok(Effect { fired: !kills.is_empty(), detail: kills.join(", ") })
}

/// The setting for a wrong sweep: a gateway wakes up and goes on with a plan or marks that have been overtaken.
pub async fn pause(scene: &mut Scene<'_>) -> Result<Effect> {
    let mut all = catch(scene, Signal::STOP, &repositories(), TAKEOVER_TIMEOUT).await.into_iter();
    let Some(caught) = all.next() else { return Ok(Effect { fired: false, detail: "no run reached a step".into() }) };
    all.for_each(|other| scene.cluster.process(other.gateway).resume());

    let watch = |other| {
        let name = caught.repository().to_owned();
        let has_taken_over =
            move |line: &str| collection(line).is_some_and(|at| (at.step, at.repository) == ("expired", &name));
        scene.cluster.process(other).watch(has_taken_over)
    };
    let successors: Vec<_> = Host::gateways().filter(|&other| other != caught.gateway).map(watch).collect();
    let process = scene.cluster.process(caught.gateway);
    process.pause().await?;
    tokio::time::sleep(LOG_DRAIN).await;
    let fired =
        !went_on(&caught.trap, &caught.line) && within(TAKEOVER_TIMEOUT, || successors.iter().any(Watch::seen)).await;
    process.resume();
    Ok(Effect { fired, detail: caught.to_string() })
}

/// From a gateway's saved log: each time that it was killed, by whichever fault, with its last step in each repository.
pub fn deaths(log: &str) -> Vec<Death> {
    let (mut deaths, mut last_steps) = (Vec::new(), BTreeMap::new());
    for (time, line) in log.lines().filter_map(|line| line.trim_start().split_once(' ')) {
        let Ok(time_s) = time.parse::<f64>() else { continue };
        if let Some(at) = collection(line) {
            last_steps.insert(at.repository, time_s);
        } else if line.starts_with("-- signal: 9") {
            let death = |(name, &step_s): (&&str, &f64)| Death { repository: (*name).into(), step_s, died_s: time_s };
            deaths.extend(last_steps.iter().map(death));
        } else if line == "-- start" {
            last_steps.clear();
        }
    }
    deaths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_death_has_the_last_step_of_its_own_life() {
        let log = r#"
    1.000 12:00 DEBUG x: step="planned" operation="collect" repository="r"
    2.000 12:00 DEBUG x: step="begun" operation="collect" repository="r"
    2.500 12:00 DEBUG x: step="built" operation="commit" repository="r" branch="b"
    3.000 -- signal: 9 (SIGKILL)
    4.000 -- start
    5.000 -- signal: 9 (SIGKILL)"#;
        assert_eq!(deaths(log), [Death { repository: "r".into(), step_s: 2.0, died_s: 3.0 }]);
    }
}
