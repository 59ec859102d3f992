//! A metadata node: one member of the Raft group that holds refs, commits and staging.
//!
//! openraft does consensus, over the stores in `varve-raft-store`. This crate adds what it leaves to us:
//!
//! - the transport (`network` calls, `peer` answers), and the services for gateways and operators (`server`);
//! - forming a cluster (`bootstrap`), finding members that moved (`addresses`), changing members safely
//!   (`membership`), and the changes that a leader makes by itself (`repair`);
//! - comparing the replicas (`verify`), backups (`backup`), and readiness and gauges (`health`).
//!
//! Only the leader serves gateways, and it never trusts its own word for that: a write is answered once it
//! is applied, and a read waits for a ReadIndex taken after it arrived. There are no lease reads.
//!
//! `varve serve` runs this same node with one voter, and calls [`Node::metadata`] in process.

mod addresses;
mod admin;
mod backup;
mod bootstrap;
mod context;
mod health;
mod leadership;
mod membership;
mod metadata;
mod network;
mod node;
mod peer;
mod recovery;
mod repair;
mod server;
mod status;
mod turns;
mod verify;
mod wire;

pub use node::{ClusterOptions, Error, Node, Options};
pub use varve_raft_store::{DataDir, OpenError};
