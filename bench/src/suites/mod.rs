//! Measurements that need no peer: the baselines, and how Varve grows, waits for a slow store and sheds load.

pub mod baselines;
pub mod cold;
pub mod growth;
pub mod overload;
