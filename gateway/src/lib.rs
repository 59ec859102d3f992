//! The S3 API, the lakeFS REST API, the Iceberg REST catalog and the web UI, on one port.
//!
//! `router` sends a request with an AWS signature or a bucket's host name to `s3`, one under `/api/v1` to `rest`, and one
//! under `/iceberg/v1` to `iceberg`. Each request is one `Visit`, which judges and records what it asks for. The
//! protocols only say what that is, translate it into a call on the engine, and map the engine's errors in one
//! exhaustive match. None holds any version control logic. `signed` serves the presigned URLs that the
//! blockstore cannot. Before any of them, `admission` sheds the load that cannot be served, and around
//! them all, `observed` counts, traces and logs each request. The scripts of hooks reach `rest` through `hook_calls`, and
//! the pages under `/ui` through `ui`.
//!
//! What they share is HTTP's own: `download` (ranges and conditional reads), `conditions` (conditional
//! writes), `headers`, `proof`, `query`, `request_body` and `source`.

mod admission;
mod conditions;
mod download;
mod headers;
mod hook_calls;
mod iceberg;
#[cfg(test)]
mod mutations;
mod observed;
mod proof;
mod query;
mod request_body;
mod rest;
mod router;
mod s3;
mod server;
mod settings;
mod signed;
mod source;
mod ui;

pub use hook_calls::HookCalls;
pub use router::Gateway;
pub use settings::{Domain, Origin, Settings};
