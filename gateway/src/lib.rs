//! The S3 API and the lakeFS REST API, on one port.
//!
//! `router` sends a request with an AWS signature to `s3`, and one under `/api/v1` to `rest`. Each
//! authenticates it in one place, translates it into a call on the engine, and maps the engine's errors in
//! one exhaustive match. Neither holds any version control logic.
//!
//! What they share is HTTP's own: `download` (ranges and conditional reads), `conditions` (conditional
//! writes), `headers`, `query` and `request_body`.

mod conditions;
mod download;
mod headers;
mod query;
mod request_body;
mod rest;
mod router;
mod s3;
mod server;

pub use router::Gateway;
