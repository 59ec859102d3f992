//! A wall clock for each server, through libfaketime. Monotonic clocks stay true, as they do when NTP steps a clock.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::isolation::Isolated;
use super::network::Host;

pub struct Clocks {
    library: String,
    directory: String,
    agreed_s: AtomicI64,
}

impl Clocks {
    pub fn create(isolated: &Isolated) -> Result<Self> {
        let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let library = [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"]
            .map(|directory| format!("{directory}/faketime/libfaketimeMT.so.1"))
            .into_iter()
            .find(|library| Path::new(library).exists())
            .context("libfaketime is missing: scripts/with-chaos-tools installs it")?;
        let clocks = Self { library, directory: isolated.scratch("clocks"), agreed_s: AtomicI64::new(0) };
        std::fs::create_dir(&clocks.directory)?;
        Host::all().try_for_each(|host| clocks.set(host, 0))?;
        Ok(clocks)
    }

    fn file(&self, host: Host) -> String {
        format!("{}/{host}", self.directory)
    }

    /// Puts the program that is added to `command` next on the host's clock.
    pub fn wrap(&self, host: Host, command: &mut Command) {
        command.arg("env").arg(format!("LD_PRELOAD={}", self.library)).envs([
            ("FAKETIME_TIMESTAMP_FILE", self.file(host).as_str()),
            ("FAKETIME_CACHE_DURATION", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
            ("NO_FAKE_STAT", "1"),
        ]);
    }

    /// Gives every host the same offset, which is no less than this or than the last that they agreed on.
    pub fn agree(&self, least_s: i64) -> Result<()> {
        let offset_s = self.agreed_s.fetch_max(least_s, Ordering::Relaxed).max(least_s);
        Host::all().try_for_each(|host| self.set(host, offset_s))
    }

    /// Takes effect within two seconds.
    pub fn set(&self, host: Host, offset_s: i64) -> Result<()> {
        let draft = format!("{}.new", self.file(host));
        std::fs::write(&draft, format!("{offset_s:+}\n"))?;
        Ok(std::fs::rename(draft, self.file(host))?)
    }
}

/// How far ahead a server believes it is, by a line that it has just logged. The `Date` of an answer cannot tell,
/// because hyper keeps the old one when the clock goes back.
pub fn offset_shown_s(line: &str) -> Option<f64> {
    let logged = humantime::parse_rfc3339(line.split(' ').next()?).ok()?;
    Some(
        logged
            .duration_since(SystemTime::now())
            .map_or_else(|behind| -behind.duration().as_secs_f64(), |ahead| ahead.as_secs_f64()),
    )
}
