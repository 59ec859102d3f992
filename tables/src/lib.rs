//! Tables: a catalog that lives in the tree of each branch, and what has happened to a table between two refs.
//!
//! - The [`Catalog`] keeps each namespace and table as one entry under a reserved prefix, so version control needs to know
//!   nothing of it. A change reads entries, decides, and stages the result only if they are still as it read them.
//! - A table's entry holds its whole `iceberg` metadata. The files that this names are in the table store, a hidden
//!   branch that every other shares, and where nothing is replaced or deleted.
//! - [`Differs`] compare a table at two refs. Those for Delta Lake and Iceberg are built in, and others are programs.
//!
//! Nothing here knows HTTP or judges a permission. Views, scan planning and Iceberg's manifests are left out: the catalog
//! never opens a table's files.

mod catalog;
mod diff;
mod error;
pub mod iceberg;
pub mod json;
pub mod limits;

pub use catalog::{Catalog, Paging, PropertyChanges, Table, TableChange};
pub use diff::{Comparing, DiffSettings, Differs, Plugin, Subject, checkpoint_reader};
pub use error::{Error, Result};
pub use varve_proto::differ;
