//! `docs/tables.md` gives each of these.

/// An Iceberg table's metadata.
pub const METADATA_BYTES: u64 = 64 << 20;
/// Parsed, a value takes up to 128 bytes, and an object as much as several.
pub const METADATA_VALUES: usize = 4_000_000;
pub const OBJECT_VALUES: usize = 8;
/// In a request's body, or in one line of a Delta log.
pub const MESSAGE_VALUES: usize = 500_000;
pub const JSON_DEPTH: usize = 100;
pub const PARTITION_FIELDS: usize = 256;
/// A namespace's properties, as JSON.
pub const PROPERTIES_BYTES: u64 = 1 << 20;
pub const TABLES_IN_TRANSACTION: usize = 100;
/// The metadata of all of them.
pub const TRANSACTION_BYTES: u64 = 256 << 20;
/// In one change to one table.
pub const UPDATES: usize = 10_000;
/// Their number, times that of the table's snapshots, schemas and other items, which each may have to pass.
pub const UPDATE_STEPS: usize = 200_000_000;
/// In a listing that is not paged, or in one page.
pub const LISTED_NAMES: usize = 100_000;

/// The commits and checkpoints in a Delta table's log.
pub const LOG_FILES: usize = 500_000;
/// Of one checkpoint.
pub const SIDECAR_FILES: usize = 10_000;
/// One line of a commit.
pub const ACTION_BYTES: usize = 16 << 20;
/// Beyond it, a Delta table's rows are not counted.
pub const COUNTED_FILES: usize = 2_000_000;
/// One Parquet file of a checkpoint.
pub const CHECKPOINT_BYTES: u64 = 1 << 30;
/// Of each type, in one gateway. Others wait.
pub const DIFFS_AT_ONCE: usize = 4;
/// One message from a differ, the entries of one page, and the changes to a schema.
pub const DIFF_BYTES: usize = 16 << 20;
