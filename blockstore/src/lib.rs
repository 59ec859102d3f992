//! Immutable files, in a directory or on S3.
//!
//! A [`Blockstore`] is the root that `--blockstore` names, and the other locations that are allowed. A
//! [`Namespace`] is the part of one that a repository owns; every address is relative to it. Users' paths
//! never become addresses.
//!
//! A write is durable when it returns, and visible only whole. Bodies stream both ways: a download holds
//! one chunk, and all uploads together share one memory budget.
//!
//! `object_store` does the single-file calls. Multipart uploads that a client drives are ours (`Parts`),
//! because the library would hold each part in memory and renumber them.

mod directory;
mod error;
mod location;
mod namespace;
mod owner;
mod parts;
mod s3;
mod store;
mod upload;

pub use error::Error;
pub use namespace::{Calls, Namespace};
pub use parts::{MultipartUpload, StoredPart};
pub use store::{Blockstore, Options};

pub type Result<T> = std::result::Result<T, Error>;

/// An object's bytes, on their way in or out. An `Err` on the way in abandons the write, even as the last
/// item, which is how a checksum that fails leaves nothing behind.
pub type Body = futures::stream::BoxStream<'static, std::io::Result<bytes::Bytes>>;
