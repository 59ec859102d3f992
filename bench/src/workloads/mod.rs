//! The work that every server is given, call for call.

pub mod bulk;
pub mod contention;
pub mod reads;
pub mod transfers;
pub mod versioning;
pub mod writes;
