//! Clients that cost little for each request, because they share the machine with the servers.
//!
//! Each owns one keep-alive connection, and none retries.

pub mod answers;
mod connection;
mod rest;
mod s3;
mod sigv4;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

pub use connection::{Connection, Failure, Payload};
pub use rest::{Api, PAGE};
pub use s3::S3;

pub const REGION: &str = "us-east-1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

#[derive(Clone)]
pub struct Keys {
    pub id: String,
    pub secret: String,
}

impl Keys {
    pub fn new(id: &str, secret: &str) -> Self {
        Self { id: id.into(), secret: secret.into() }
    }
}

/// Fits a query's value, and is SigV4's canonical form of a path.
fn escaped(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}
