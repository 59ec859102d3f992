//! Immutable trees of entries, which is what a commit points at.
//!
//! Leaves (ranges) hold sorted entries, in blocks. Inner files (metaranges) hold each child's first and last key, hash
//! and totals, in as many levels as the tree needs. Where a file ends depends only on the items since the
//! last cut, so **the same entries always give the same tree**, and two trees that differ a little share
//! most of their files.
//!
//! Every algorithm walks with one `Cursor`, which can step over a subtree without reading it. That is why
//! the cost of [`Trees::apply`], [`Trees::graft`], [`Trees::diff`] and [`Trees::merge`] follows the change and not
//! the tree. Each holds one path from the root and a few files of read-ahead.
//!
//! A tree's id covers addresses and times, which an entry's identity does not. Equal ids prove that trees
//! are equal, and unequal ids prove nothing: only a diff can tell.

mod apply;
mod block;
mod builder;
mod cache;
mod check;
mod cursor;
mod deferred;
mod diff;
mod disk;
mod encoding;
mod file;
mod finder;
mod graft;
mod lookalikes;
mod merge;
#[cfg(test)]
mod mutations;
mod outline;
mod read_ahead;
mod record;
mod shape;
mod trees;

pub use cache::Cache;
pub use check::{Check, Checked};
pub use deferred::Deferred;
pub use diff::{Diff, Difference, Scan};
pub use disk::DiskCache;
pub use finder::Finder;
pub use merge::{Comparison, MergeOutcome, NAMED_CONFLICTS, Strategy, ThreeWay};
pub use read_ahead::Intent;
pub use shape::Shape;
pub use trees::{Summary, TREES_FOLDER, Totals, Trees};
use varve_model::{Entry, TreeId};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Blockstore(#[from] varve_blockstore::Error),
    #[error("the tree file {0} is corrupt: {1}")]
    Corrupt(TreeId, &'static str),
    #[error("changes to a tree must be in order, one for each path")]
    Unordered,
    #[error("a tree that this one is built on could not be stored")]
    Unstored,
    #[error("work on a tree was interrupted: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
}

pub type Result<T> = std::result::Result<T, Error>;

/// What a path is to hold. `None` removes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub entry: Option<Entry>,
}
