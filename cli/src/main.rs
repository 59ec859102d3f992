//! The `varve` command: the servers, the operator's tools and the client.
//!
//! `args` has every command and flag. The servers only read settings and wire the other crates together. The `client`
//! commands and `transfer` know nothing but the REST API, through `remote`. `output` makes others' text safe to print,
//! and `exit` turns an error into a code and a hint.

mod args;
mod blockstore;
mod client;
mod cluster;
mod config_file;
mod download;
mod exit;
mod export;
mod fsck;
mod gateway;
mod gc;
mod input;
mod logins;
mod migrate;
mod node;
mod output;
mod process;
mod remote;
mod serve;
mod smoke_test;
mod terminal;
mod transfer;

use std::process::ExitCode;

use tracing::Level;
use varve_tables::checkpoint_reader;
use varve_telemetry::{LogFormat, Settings};
use varve_ui::parquet_reader;

use crate::args::Command;

/// Much of a request's work is small allocations, which are often freed by another thread. C libraries keep their
/// own `malloc`: with that replaced too, the process hangs at its start under libfaketime, which the chaos tests preload.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(first) if first == varve_lua::ARGUMENT => return varve_lua::main(),
        Some(first) if first == checkpoint_reader::ARGUMENT => return checkpoint_reader::main(),
        Some(first) if first == parquet_reader::ARGUMENT => return parquet_reader::main(),
        _ => {}
    }
    let run = |args: args::Varve| {
        let of_server = args.command.telemetry().map(|(telemetry, service)| telemetry.settings(service));
        let settings = of_server.unwrap_or(Settings { level: Level::WARN, format: LogFormat::Text, export: None });
        process::run(settings, dispatch(args.command))
    };
    let error = match config_file::parse_args().and_then(run) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(error) if matches!(error.downcast_ref(), Some(varve_node::Error::Restart)) => process::start_again(),
        Err(error) => error,
    };
    ExitCode::from(exit::report(&error) as u8)
}

async fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Node(args) => node::run(args).await,
        Command::Gateway(args) => gateway::run(args).await,
        Command::Cluster(command) => cluster::run(command).await,
        Command::Fsck(args) => fsck::run(args).await,
        Command::SmokeTest(args) => smoke_test::run(args).await,
        Command::Gc(command) => gc::run(command).await,
        Command::Client(command) => client::run(*command).await,
        Command::Inventory(args) => download::inventory(args).await,
        Command::Export(args) => export::run(args).await,
        Command::Migrate(command) => migrate::run(command).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut args::command(), "varve", &mut script);
            output::emit(script)
        }
    }
}
