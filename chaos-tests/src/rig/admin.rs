//! The operator's commands, `varve cluster …` and `varve fsck`, run from the harness's side of the network.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::network::Host;
use super::tool;
use crate::time::Stopwatch;

const STATUS_TIMEOUT: Duration = Duration::from_secs(3);
/// How much longer than its own `--timeout` a command may run.
const GRACE: Duration = Duration::from_secs(20);
const FSCK_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Deserialize)]
pub struct Status {
    pub leader: String,
    pub last_log_index: u64,
    pub changing: bool,
    pub alarms: Vec<String>,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Member {
    /// Only ever compared.
    pub id: serde_json::Value,
    pub address: String,
    pub role: String,
    pub matched_index: Option<u64>,
    pub reachable: bool,
}

impl Member {
    pub fn votes(&self) -> bool {
        self.role != "learner"
    }
}

impl Status {
    pub fn leader(&self) -> Result<Host> {
        Host::nodes().find(|host| host.address() == self.leader).context("the leader is at an unknown address")
    }

    pub fn at(&self, host: Host) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.address == host.address())
    }
}

#[derive(Debug, Deserialize)]
pub struct Verification {
    pub index: u64,
    pub consistent: bool,
    pub members: Vec<Replica>,
}

#[derive(Debug, Deserialize)]
pub struct Replica {
    pub address: String,
    pub hash: Option<String>,
    pub error: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Fsck {
    pub repositories: u64,
    pub commits: u64,
    pub objects: u64,
    pub problems: Vec<serde_json::Value>,
}

pub struct Admin {
    varve: PathBuf,
    environment: Vec<(&'static str, String)>,
    log: Mutex<File>,
    stopwatch: Stopwatch,
}

impl Admin {
    pub fn new(
        varve: &Path,
        environment: Vec<(&'static str, String)>,
        out: &Path,
        stopwatch: Stopwatch,
    ) -> Result<Self> {
        let log = Mutex::new(File::create(out.join("admin.log"))?);
        Ok(Self { varve: varve.to_owned(), environment, log, stopwatch })
    }

    async fn run(&self, arguments: &[&str], timeout: Duration) -> Result<Output> {
        let mut command = tool::command(&self.varve);
        command.args(arguments).arg("--json").envs(self.environment.iter().cloned());
        let began_s = self.stopwatch.now_s();
        let output = tool::output(command, timeout).await?;
        let printed = String::from_utf8_lossy(&[output.stdout.as_slice(), &output.stderr].concat()).into_owned();
        let printed = printed.split_whitespace().collect::<Vec<_>>().join(" ");
        let (ended_s, arguments) = (self.stopwatch.now_s(), arguments.join(" "));
        writeln!(self.log.lock(), "{began_s:9.3} {ended_s:9.3} {arguments}: {}: {printed}", output.status)?;
        Ok(output)
    }

    async fn cluster(&self, arguments: &[&str], timeout: Duration) -> Result<Output> {
        let seconds = format!("{}s", timeout.as_secs());
        self.run(&[&["cluster"], arguments, &["--timeout", &seconds]].concat(), timeout + GRACE).await
    }

    /// A `varve cluster` command that must succeed.
    pub async fn change(&self, arguments: &[&str], timeout: Duration) -> Result<()> {
        let output = self.cluster(arguments, timeout).await?;
        ensure!(output.status.success(), "cluster {}: {}", arguments.join(" "), complaint(&output));
        Ok(())
    }

    pub async fn status(&self) -> Result<Status> {
        let output = self.cluster(&["status"], STATUS_TIMEOUT).await?;
        ensure!(output.status.success(), "cluster status: {}", complaint(&output));
        report(&output)
    }

    pub async fn verify(&self, timeout: Duration) -> Result<Verification> {
        report(&self.cluster(&["verify"], timeout).await?)
    }

    pub async fn fsck(&self) -> Result<Fsck> {
        report(&self.run(&["fsck", "--objects"], FSCK_TIMEOUT).await?)
    }
}

fn complaint(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).trim().to_owned()
}

/// A command that finds something wrong exits with 1, and still prints its report.
fn report<T: DeserializeOwned>(output: &Output) -> Result<T> {
    ensure!(!output.stdout.is_empty(), "it printed no report: {}", complaint(output));
    serde_json::from_slice(&output.stdout).context("its report cannot be read")
}
