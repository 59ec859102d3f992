//! `docs/tables.md` gives each of these.

/// An Iceberg table's metadata.
pub const METADATA_BYTES: u64 = 64 << 20;
/// A namespace's properties, as JSON.
pub const PROPERTIES_BYTES: u64 = 1 << 20;
pub const TABLES_IN_TRANSACTION: usize = 100;
/// The metadata of all of them.
pub const TRANSACTION_BYTES: u64 = 256 << 20;
/// In one change to one table.
pub const UPDATES: usize = 10_000;
/// In a listing that is not paged, or in one page.
pub const LISTED_NAMES: usize = 100_000;

/// The commits and checkpoints in a Delta table's log.
pub const LOG_FILES: usize = 500_000;
/// One line of a commit.
pub const ACTION_BYTES: usize = 16 << 20;
/// Beyond either of these, a Delta table's rows are not counted.
pub const COUNTED_FILES: usize = 2_000_000;
pub const CHECKPOINT_BYTES: u64 = 1 << 30;
/// Of each type, in one gateway. Others wait.
pub const DIFFS_AT_ONCE: usize = 4;
/// One message from a differ, and the entries of one page.
pub const DIFF_BYTES: usize = 16 << 20;
