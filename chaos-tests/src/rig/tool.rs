//! Running other programs.

use std::ffi::OsStr;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const TOOL_TIMEOUT: Duration = Duration::from_secs(60);

/// A command that inherits no credentials, proxies or settings.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let path = std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".into());
    command.env_clear().env("PATH", format!("{path}:/usr/sbin:/sbin")).stdin(Stdio::null());
    command
}

/// Runs a command to its end, whatever its status.
pub async fn output(command: Command, timeout: Duration) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let output = tokio::process::Command::from(command).kill_on_drop(true).output();
    let output = tokio::time::timeout(timeout, output).await;
    output
        .with_context(|| format!("{program} did not end within {timeout:?}"))?
        .with_context(|| format!("cannot run {program}"))
}

/// Runs a tool that must succeed, and returns what it printed.
pub async fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = command(program);
    command.args(arguments);
    let Output { status, stdout, stderr } = output(command, TOOL_TIMEOUT).await?;
    ensure!(status.success(), "{program} {} failed: {}", arguments.join(" "), String::from_utf8_lossy(&stderr).trim());
    Ok(String::from_utf8_lossy(&stdout).into_owned())
}
