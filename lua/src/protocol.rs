//! What a gateway and a script's process say to each other. Both are the same binary, so it needs no version.
//!
//! A frame is the lengths of its head and of its body, the head as JSON, and the body as it is.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The most that a script can send in one request.
pub const BODY_BYTES: usize = 32 << 20;
pub const HEAD_BYTES: usize = 4 << 20;

pub type Lengths = [u8; 8];
pub type Headers = Vec<(String, String)>;

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// The script's, in its errors.
    pub name: String,
    /// These three become globals.
    pub action: Value,
    pub args: Value,
    pub username: String,
    pub memory_bytes: usize,
    /// For an S3 client that names none.
    pub s3_endpoint: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum ToScript {
    /// With the script's source.
    Start(Job),
    /// The answer to a request is its head, its chunks, and its end. It can fail at any point.
    Head {
        status: u16,
        headers: Headers,
    },
    Chunk,
    End,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// It is for Varve's own REST API, and `url` is the part after `/api/v1`.
    pub is_internal: bool,
    pub method: String,
    pub url: String,
    pub headers: Headers,
}

#[derive(Serialize, Deserialize)]
pub enum FromScript {
    Print,
    Request(Request),
    Passed,
    /// With the error's text.
    Failed,
}

/// All of a frame but its body.
pub fn frame_start(head: &impl Serialize, body: &[u8]) -> io::Result<Vec<u8>> {
    let head = serde_json::to_vec(head)?;
    check(head.len(), body.len())?;
    Ok([&(head.len() as u32).to_be_bytes()[..], &(body.len() as u32).to_be_bytes(), &head].concat())
}

/// Of the head and of the body.
pub fn sizes([a, b, c, d, e, f, g, h]: Lengths) -> io::Result<(usize, usize)> {
    let (head, body) = (u32::from_be_bytes([a, b, c, d]) as usize, u32::from_be_bytes([e, f, g, h]) as usize);
    check(head, body).map(|()| (head, body))
}

fn check(head: usize, body: usize) -> io::Result<()> {
    let (head_mib, body_mib) = (HEAD_BYTES >> 20, BODY_BYTES >> 20);
    match (head, body) {
        (..=HEAD_BYTES, ..=BODY_BYTES) => Ok(()),
        (..=HEAD_BYTES, _) => Err(io::Error::other(format!("a body may have at most {body_mib} MiB"))),
        _ => Err(io::Error::other(format!("arguments, or a URL and headers, may have at most {head_mib} MiB"))),
    }
}
