//! Measurements that need no peer: the baselines, and how Varve grows, waits for a slow store, sheds load, collects
//! garbage and serves its own command line.

pub mod baselines;
pub mod cold;
pub mod command_line;
pub mod gc;
pub mod growth;
pub mod overload;
