//! The process that runs one Lua hook. A gateway starts its own binary with [`ARGUMENT`], and speaks the `protocol` with
//! it over two pipes.
//!
//! Nothing inside Lua can bound a script's time, so the gateway kills the process. The process gets none of its variables, and
//! its confinement takes away its files, sockets and children before the script is loaded. Whatever a script does to the
//! world is therefore a call that the gateway judges: to Varve's API, as the user, or to an allowed host.
//!
//! The `libraries` have lakeFS's names and signatures. Those that are written in Lua are in `modules/`.

mod binding;
mod host;
mod interpreter;
mod libraries;
#[cfg(test)]
mod mutations;
pub mod protocol;
mod value;
pub mod yaml;

use std::process::ExitCode;

use crate::host::Host;
pub use crate::libraries::net::escape;

/// The one argument that makes the `varve` binary this process.
pub const ARGUMENT: &str = "__run-lua-hook";

pub fn main() -> ExitCode {
    let Some((host, source)) = Host::connect() else { return ExitCode::FAILURE };
    let host = std::rc::Rc::new(host);
    let error = match varve_confinement::enter(host.job.memory_bytes) {
        Ok(()) => interpreter::run(&host, &source).err(),
        Err(cause) => Some(format!("cannot confine the script's process: {cause}")),
    };
    host.finish(error)
}

/// Compiles a script in this process, and does not run it.
pub fn check_syntax(name: &str, source: &str) -> Result<(), String> {
    libraries::compile(&mlua::Lua::new(), name, source.as_bytes()).map(drop).map_err(|error| binding::message(&error))
}
