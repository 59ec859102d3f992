//! What every command's process needs: a runtime, a log, signals and sockets.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;
use varve_proto::rpc::Address;

/// Both libraries log ordinary events, such as a missing key or a peer that is down, as errors. What matters
/// of that, Varve logs itself.
const DEFAULT_LOG: &str = "info,openraft=off,s3s=off,object_store=warn";
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

pub fn run(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let filter =
        std::env::var("VARVE_LOG").map_or_else(|_| DEFAULT_LOG.to_owned(), |extra| format!("{DEFAULT_LOG},{extra}"));
    let filter = EnvFilter::try_new(filter).context("VARVE_LOG is not a valid filter")?;
    let colour = std::io::stderr().is_terminal();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(colour).init();
    // The usual soft limit of 1,024 is far below the hard one. Where it cannot be raised, `open_files` tells.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    runtime.shutdown_timeout(EXIT_TIMEOUT);
    result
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

pub async fn listen(address: &Address) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address.to_string()).await.with_context(|| format!("cannot listen on {address}"))
}

/// A reader that has gone away is no reason to panic.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}
