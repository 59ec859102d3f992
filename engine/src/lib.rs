//! Version control over the metadata nodes and the blockstore. It runs inside a gateway, and keeps nothing
//! that it could not fetch again.
//!
//! - A **read** resolves a ref and gets the branch's staged changes in one call (`resolve`), and lays them
//!   over a tree (`changes`).
//! - A **write** stores the object durably, and then stages it in one Raft round trip (`staging`).
//! - **Everything else that changes a branch** takes one path: turn, seal, build, land (`landing`). It runs
//!   in a task of its own, so it finishes even if its caller goes away.
//! - Work that must outlive a gateway is a leased job (`jobs`), as scheduled `backups` are.
//!
//! `client` makes each command apply exactly once, through elections. The engine knows no HTTP: it takes
//! validated names and returns values and typed errors.

mod backups;
mod catalog;
mod changes;
mod client;
mod commit;
mod content;
mod diff;
mod engine;
mod error;
mod etag;
mod fsck;
mod history;
mod installation;
mod jobs;
mod landing;
mod listing;
mod merge;
mod multipart;
mod objects;
mod paging;
mod refs;
mod repository;
mod reset;
mod resolve;
mod staging;

pub use backups::{BackupSchedule, list_backups, read_backup};
pub use client::Nodes;
pub use commit::NewCommit;
pub use content::{Content, OBJECT_BYTES};
pub use diff::DiffKind;
pub use engine::{Engine, Options};
pub use error::{Error, Result};
pub use fsck::{FsckReport, ObjectCheck, Problem};
pub use history::{LogFilter, MergeBase};
pub use installation::patiently;
pub use merge::{Merge, Replay};
pub use multipart::{PART_NUMBERS, Upload};
pub use objects::{Object, Place};
pub use paging::{Listed, Page, PageQuery};
pub use refs::Ref;
pub use repository::{NewRepository, RepositoryInfo};
pub use staging::{Precondition, Target};
pub use varve_proto::{Ciphertext, Credential, Part};
pub use varve_ranges::{Comparison, Difference, Shape, Strategy};
