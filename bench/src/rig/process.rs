//! A server's process, which ends when it is dropped.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::client::Connection;
use crate::lake::pick;
use crate::measure::usage::Watched;

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Longer than a gateway's `--shutdown-timeout`.
const EXIT_TIMEOUT: Duration = Duration::from_secs(40);
const POLL: Duration = Duration::from_millis(20);

pub struct Process {
    name: String,
    log: PathBuf,
    child: Child,
}

impl Process {
    /// Its output replaces `<name>.log` in `logs`.
    pub fn start(name: &str, command: &mut Command, logs: &Path) -> Result<Self> {
        let log = logs.join(format!("{name}.log"));
        let output = File::create(&log)?;
        let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        Ok(Self { name: name.into(), log, child: child.with_context(|| format!("cannot start {name}"))? })
    }

    pub fn watched(&self) -> Watched {
        Watched { name: self.name.clone(), pid: self.child.id() }
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub async fn wait_for<T>(&mut self, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                bail!("{} ended with {status}:\n{}", self.name, self.output());
            }
            match probe().await {
                Err(_) if started.elapsed() < START_TIMEOUT => tokio::time::sleep(POLL).await,
                result => return result.with_context(|| format!("{} did not start:\n{}", self.name, self.output())),
            }
        }
    }

    pub async fn wait_for_page(&mut self, address: &str, path: &str) -> Result<()> {
        let mut connection = Connection::new(address, Duration::from_secs(5));
        self.wait_for(async || connection.get(path).await.map(drop)).await
    }

    /// Asks it to end. It is an error if it does not, or if it has logged an error or a panic.
    pub async fn stop(mut self) -> Result<()> {
        if let Some(status) = self.child.try_wait()? {
            bail!("{} had ended with {status}:\n{}", self.name, self.output());
        }
        let output = self.output();
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        let started = Instant::now();
        while self.child.try_wait()?.is_none() {
            ensure!(started.elapsed() < EXIT_TIMEOUT, "{} did not end within {EXIT_TIMEOUT:?}", self.name);
            tokio::time::sleep(POLL).await;
        }
        match output.lines().find(|line| line.contains("panicked at") || line.contains(" ERROR ")) {
            Some(line) => bail!("{} logged: {line}", self.name),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Neither can fail but for a child that has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The first line that `program --version` prints.
pub fn version(program: impl AsRef<OsStr>) -> Result<String> {
    let program = program.as_ref();
    let output = Command::new(program).arg("--version").output().with_context(|| format!("cannot run {program:?}"))?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().into())
}

/// A free `HOST:PORT`. It is below the ports of outgoing connections, so none takes it during a restart.
pub fn free_address() -> Result<String> {
    static TRIED: AtomicUsize = AtomicUsize::new(0);
    let first = 20_000 + pick(std::process::id().into(), 0, 10_000);
    let candidates = (0..1000).map(|_| format!("127.0.0.1:{}", first + TRIED.fetch_add(1, Ordering::Relaxed)));
    candidates.into_iter().find(|address| TcpListener::bind(address).is_ok()).context("no port is free")
}
