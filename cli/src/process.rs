//! What every command's process needs: a runtime, a log, signals and sockets.

use std::os::unix::process::CommandExt;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use varve_proto::rpc::Address;
use varve_telemetry::{Settings, Telemetry};

const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// Connections that wait to be accepted. A client that finds no room tries again only after a second or more.
const BACKLOG: i32 = 4096;

pub fn run(telemetry: Settings, command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // The usual soft limit of 1,024 is far below the hard one. Where it cannot be raised, `open_files` tells.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let runtime = tokio::runtime::Runtime::new()?;
    let telemetry = runtime.block_on(async { Telemetry::start(telemetry) })?;
    let result = runtime.block_on(command);
    telemetry.stop();
    runtime.shutdown_timeout(EXIT_TIMEOUT);
    result
}

/// Replaces this process with a fresh one that has its id and arguments. It returns only if that fails.
pub fn start_again() -> anyhow::Error {
    let exec = |program| std::process::Command::new(program).args(std::env::args_os().skip(1)).exec();
    anyhow::Error::new(std::env::current_exe().map_or_else(|error| error, exec)).context("start this node again")
}

/// How many files and sockets this process may have open.
pub fn open_files() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// A token that SIGTERM or SIGINT cancels. A second signal ends the process at once.
pub fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let signalled = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if signalled.is_cancelled() {
                std::process::exit(1);
            }
            tracing::info!("stopping");
            signalled.cancel();
        }
    });
    Ok(stop)
}

/// For a command that has something to tidy before it ends.
pub fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

pub async fn listen(address: &Address) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address.to_string()).await;
    let listener = listener.and_then(|listener| SockRef::from(&listener).listen(BACKLOG).map(|()| listener));
    listener.with_context(|| format!("cannot listen on {address}"))
}
