//! Offering load, and measuring what it takes.

mod latency;
pub mod load;
mod meter;
pub mod usage;

pub use latency::{Latencies, median};
pub use meter::Meter;
