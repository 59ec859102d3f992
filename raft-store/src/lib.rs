//! What one node keeps on disk: the Raft log and the replicated state, in two RocksDB databases.
//!
//! - [`DataDir`] locks the directory and holds the node's identity.
//! - [`LogStore`] is the only thing that must be synced before a write is acknowledged. One thread groups
//!   its fsyncs.
//! - `apply` is the state machine: a function of the entry and the replicated state, with no clock,
//!   randomness, setting or network. A refusal is a result. A storage error or an unknown command is an
//!   `Err`, which stops the node. Data, applied position and duplicate record go in one write batch.
//! - `query` answers reads from one RocksDB snapshot. Linearizability is the caller's job.
//! - The state is synced only when Raft asks for a snapshot, which is what allows the log to be purged.
//!   Snapshots are never stored: they are streamed from the live state, into a new database that one rename
//!   makes current. A backup is the same stream, and is restored through the log.
//! - A node that has lost anything that it synced refuses to open, and one that cannot read its state stops.
//!
//! Nothing here touches the blockstore.

mod apply;
mod backup;
mod census;
mod data_dir;
mod database;
mod hashing;
mod high_water;
mod keys;
mod log;
mod machine;
#[cfg(test)]
mod mutations;
mod planted;
mod query;
mod records;
mod snapshot;
mod state;
mod survivor;
mod sweeps;
mod transaction;
pub mod types;
mod uptime;

pub use backup::BackupReader;
pub use census::Census;
pub use data_dir::{DataDir, OpenError, new_cluster_id};
pub use log::LogStore;
pub use machine::StateMachine;
pub use planted::Bug;
pub use snapshot::{SnapshotData, SnapshotWriter};
pub use state::{Overview, State};

/// The layout of the data directory, and of snapshots and backups. A newer one is refused.
const FORMAT_VERSION: u32 = 1;
