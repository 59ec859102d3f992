//! The `varve` command. It reads settings and wires the other crates together.

mod args;
mod blockstore;
mod cluster;
mod config_file;
mod fsck;
mod gateway;
mod node;
mod output;
mod process;
mod serve;

use std::process::ExitCode;

use crate::args::Command;

/// Much of a request's work is small allocations, which are often freed by another thread. C libraries keep their
/// own `malloc`: with that replaced too, the process hangs at its start under libfaketime, which the chaos tests preload.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    let run = |args: args::Varve| {
        let is_server = matches!(args.command, Command::Serve(_) | Command::Node(_) | Command::Gateway(_));
        process::run(is_server, dispatch(args.command))
    };
    let error = match config_file::parse_args().and_then(run) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(error) if matches!(error.downcast_ref(), Some(varve_node::Error::Restart)) => process::start_again(),
        Err(error) => error,
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

async fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Node(args) => node::run(args).await,
        Command::Gateway(args) => gateway::run(args).await,
        Command::Cluster(command) => cluster::run(command).await,
        Command::Fsck(args) => fsck::run(args).await,
    }
}
