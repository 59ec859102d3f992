//! A wall clock for each server, through libfaketime. Monotonic clocks stay true, as they do when NTP steps a clock.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::isolation::Isolated;
use super::network::Host;

const ASK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Clocks {
    library: String,
    directory: String,
}

impl Clocks {
    pub fn create(isolated: &Isolated) -> Result<Self> {
        let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let library = [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"]
            .map(|directory| format!("{directory}/faketime/libfaketimeMT.so.1"))
            .into_iter()
            .find(|library| Path::new(library).exists())
            .context("libfaketime is missing: scripts/with-chaos-tools installs it")?;
        let clocks = Self { library, directory: isolated.scratch("clocks") };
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

    /// Takes effect within two seconds.
    pub fn set(&self, host: Host, offset_s: i64) -> Result<()> {
        let draft = format!("{}.new", self.file(host));
        std::fs::write(&draft, format!("{offset_s:+}\n"))?;
        Ok(std::fs::rename(draft, self.file(host))?)
    }
}

/// How far ahead a server believes it is, by the `Date` of an answer. A node's refusal has one too.
pub async fn observed_offset_s(host: Host) -> Result<i64> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(ASK_TIMEOUT);
    let client = if matches!(host, Host::Node(_)) { client.http2_prior_knowledge() } else { client };
    let answer = client.build()?.get(format!("http://{}/_health", host.address())).send().await?;
    let date = answer.headers().get("date").context("the answer has no date")?.to_str()?;
    Ok(chrono::DateTime::parse_from_rfc2822(date)?.timestamp() - chrono::Utc::now().timestamp())
}
