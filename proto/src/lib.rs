//! Everything that Varve stores in RocksDB or sends between its processes.
//!
//! The messages are defined in `varve/*.proto`. They are Varve's own, never a library's serialized types, so
//! that a new version of a library cannot change a format. This crate adds their conversions to and from the
//! model, and the conventions that every gRPC connection follows.

mod convert;
mod identities;
pub mod rpc;
mod rules;
mod status;

#[allow(clippy::large_enum_variant)]
mod generated {
    tonic::include_proto!("varve");

    pub mod admin {
        pub mod v1 {
            tonic::include_proto!("varve.admin.v1");
        }
    }
}

pub use generated::admin::v1::*;
pub use generated::*;

/// Protobuf drops what it does not know, so an older node would take a newer command for another, and go on. A release
/// that adds to what nodes read raises this, and names it in each message that needs the addition.
pub const LEVEL: u32 = 0;

/// The contract with the programs that compare tables.
pub mod differ {
    tonic::include_proto!("varve.differ.v1");
}

/// The `.proto` files, compiled, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

pub use identities::EVERYONE;
pub use rules::{
    CANCELED, COLLECTION_RETENTION_MS, JOB_LEASE_MS, TURN_LEASE_MS, WAITING_RUNS, check_landing, check_plain_write,
    check_ref_name, names_member,
};
