//! Measurements that need no peer: the baselines, and how Varve grows, waits for a slow store, sheds load and collects
//! garbage.

pub mod baselines;
pub mod cold;
pub mod gc;
pub mod growth;
pub mod overload;
