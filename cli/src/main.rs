//! The `varve` command. It reads settings and wires the other crates together.

mod args;
mod config_file;
mod gateway;
mod node;
mod process;
mod serve;
mod status;

use std::process::ExitCode;

use crate::args::{ClusterCommand, Command};

fn main() -> ExitCode {
    match config_file::parse_args().and_then(|args| process::run(dispatch(args.command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Node(args) => node::run(args).await,
        Command::Gateway(args) => gateway::run(args).await,
        Command::Cluster(ClusterCommand::Status(args)) => status::run(args).await,
    }
}
