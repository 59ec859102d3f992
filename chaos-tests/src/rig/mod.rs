//! The system under test and all that it stands on. It knows how to break things, and `faults` decides when.

pub mod admin;
pub mod clock;
pub mod cluster;
pub mod disk;
pub mod isolation;
mod minio;
pub mod network;
pub mod process;
pub mod proxy;
mod tool;
pub mod witness;
