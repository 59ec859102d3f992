//! A metadata node: one member of the Raft group that holds refs, commits and staging.
//!
//! openraft does consensus, over the stores in `varve-raft-store`. This crate adds what it leaves to us: the
//! transport (`network` calls, `peer` answers), forming a cluster (`bootstrap`), finding members that moved
//! (`addresses`), and the `Metadata` and `Admin` services.
//!
//! Only the leader serves gateways, and it never trusts its own word for that: a write is answered once it
//! is applied, and a read waits for a ReadIndex taken after it arrived. There are no lease reads.
//!
//! `varve serve` runs this same node with one voter, and calls [`Node::metadata`] in process.

mod addresses;
mod admin;
mod bootstrap;
mod context;
mod metadata;
mod network;
mod node;
mod peer;
mod turns;
mod wire;

pub use node::{ClusterOptions, DEFAULT_LOG_RETENTION, Error, Node};
pub use varve_raft_store::{DataDir, OpenError};
