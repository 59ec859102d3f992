//! Immutable files, in a directory or on S3, Google Cloud Storage or Azure.
//!
//! A [`Blockstore`] is the root that `--blockstore` names, and the other locations that are allowed. A
//! [`Namespace`] is the part of one that a repository owns, and the addresses of its files are relative to
//! it. Users' paths never become addresses. A file imported from a [`Source`] has a *foreign* address, which
//! can only be read, and only while the settings allow its location.
//!
//! A write is durable when it returns, and visible only whole. Bodies stream both ways: a download holds
//! one chunk, and all uploads together share one memory budget.
//!
//! Each kind of store is a `Backend`. `object_store` finds its credentials and makes the calls that it can.
//! The rest are ours: multipart uploads that a client drives (`Parts`), because the library would hold each
//! part in memory and renumber them; listings, because it rewrites keys; and writes to GCS, because it uses
//! an API that the emulator lacks.

mod azure;
mod backend;
mod directory;
mod encryption;
mod environment;
mod error;
mod gcs;
mod location;
mod namespace;
mod observed;
mod owner;
mod part_files;
mod parts;
mod places;
mod presign;
mod s3;
mod source;
mod store;
mod sweeping;
mod transport;
mod upload;

pub use encryption::Encryption;
pub use error::Error;
pub use location::refuse_secrets;
pub use namespace::{Calls, Described, Namespace, RESERVED};
pub use part_files::PARTS_FOLDER;
pub use parts::{MultipartUpload, StoredPart};
pub use source::{Found, Source};
pub use store::{Blockstore, Options};
pub use sweeping::StoredFile;

pub type Result<T> = std::result::Result<T, Error>;

/// An object's bytes, on their way in or out. An `Err` on the way in abandons the write, even as the last
/// item, which is how a checksum that fails leaves nothing behind.
pub type Body = futures::stream::BoxStream<'static, std::io::Result<bytes::Bytes>>;
