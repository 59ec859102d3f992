//! The processor time and memory of processes, from Linux's `/proc`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const SETTLE_WINDOW: Duration = Duration::from_millis(200);
/// Of one core. An idle cluster's heartbeats stay below it, in a release build.
const QUIET_SHARE: f64 = 0.12;

/// A process of a server. Its descendants count as part of it.
#[derive(Clone)]
pub struct Watched {
    pub name: String,
    pub pid: u32,
}

fn seconds(ticks: u64) -> f64 {
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}

/// Only those of the main thread, which is how servers that fork have them.
fn children(pid: u32) -> Vec<u32> {
    let listed = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    listed.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

fn descendants(pid: u32) -> Vec<u32> {
    children(pid).into_iter().flat_map(|child| descendants(child).into_iter().chain([child])).collect()
}

/// User and system time, with that of children that have ended.
fn parse_ticks(stat: &str) -> Option<u64> {
    // The command's name may hold spaces and brackets.
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.skip(11).take(4).map(|field| field.parse::<u64>().ok()).sum()
}

fn ticks(pid: u32) -> Option<u64> {
    parse_ticks(&fs::read_to_string(format!("/proc/{pid}/stat")).ok()?)
}

pub fn cpu_s(processes: &[Watched]) -> Result<f64> {
    let family = |Watched { name, pid }: &Watched| {
        let own = ticks(*pid).with_context(|| format!("{name}, process {pid}, is gone"))?;
        Ok(own + descendants(*pid).into_iter().filter_map(ticks).sum::<u64>())
    };
    processes.iter().map(family).sum::<Result<u64>>().map(seconds)
}

pub fn own_cpu_s() -> Result<f64> {
    ticks(std::process::id()).map(seconds).context("cannot read this process's times in /proc")
}

/// Everything but idling and waiting for disks, on all cores.
pub fn machine_cpu_s() -> Result<f64> {
    let stat = fs::read_to_string("/proc/stat")?;
    let columns = stat.split_whitespace().skip(1).take(8).enumerate().filter(|(column, _)| !matches!(column, 3 | 4));
    Ok(seconds(columns.map(|(_, ticks)| ticks.parse::<u64>()).sum::<Result<_, _>>()?))
}

/// A line such as `VmHWM: 2048 kB`.
pub fn mib(file: &str, label: &str) -> Option<f64> {
    let text = fs::read_to_string(file).ok()?;
    let kib = text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

/// Each process's peak resident memory since the last call. Those of a family share memory, so their peaks cannot be
/// added: it gets its proportional set size at this moment instead.
pub fn take_peaks_mib(processes: &[Watched]) -> Result<BTreeMap<String, f64>> {
    let peak = |Watched { name, pid }: &Watched| {
        let family = descendants(*pid);
        if !family.is_empty() {
            let shares = family.iter().chain([pid]).filter_map(|pid| mib(&format!("/proc/{pid}/smaps_rollup"), "Pss:"));
            return Ok((name.clone(), shares.sum()));
        }
        let peak = mib(&format!("/proc/{pid}/status"), "VmHWM:").with_context(|| format!("{name} has ended"))?;
        fs::write(format!("/proc/{pid}/clear_refs"), "5").with_context(|| format!("cannot reset {name}'s peak"))?;
        Ok((name.clone(), peak))
    };
    processes.iter().map(peak).collect()
}

/// Waits until the processes have finished their background work and what they wrote is on the disk, so that the
/// next run does not pay for either.
pub async fn settle(processes: &[Watched], directory: &Path, timeout: Duration) -> Result<()> {
    if timeout.is_zero() {
        return Ok(());
    }
    let started = Instant::now();
    loop {
        rustix::fs::syncfs(fs::File::open(directory)?)?;
        let before = cpu_s(processes)?;
        tokio::time::sleep(SETTLE_WINDOW).await;
        if cpu_s(processes)? - before <= QUIET_SHARE * SETTLE_WINDOW.as_secs_f64() {
            return Ok(());
        }
        if started.elapsed() > timeout {
            eprintln!("the servers are still busy after {timeout:?}; going on");
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_found_after_any_name() {
        let stat = "42 (a) b (c) S 1 42 42 0 -1 4194560 900 800 7 6 1000 200 30 4 20 0 9 0 5555";
        assert_eq!(parse_ticks(stat), Some(1234));
    }

    #[test]
    fn a_peak_is_reported_once() {
        let this = [Watched { name: "test".into(), pid: std::process::id() }];
        drop(std::hint::black_box(vec![1_u8; 256 << 20]));
        let (first, second) = (take_peaks_mib(&this).unwrap()["test"], take_peaks_mib(&this).unwrap()["test"]);
        assert!(first >= 256.0 && second < first - 128.0, "{first} MiB, and then {second}");
    }
}
