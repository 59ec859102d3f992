//! The servers that the benchmark starts for itself, all on loopback. A peer is never among them.

mod blockstore;
mod delay;
mod etcd;
pub mod minio;
mod process;
mod varve;

pub use blockstore::Blockstore;
pub use delay::{DelayProxy, longest_chain};
pub use etcd::Etcd;
pub use varve::{GatewaySettings, Varve};
