//! The engine over a real node, RocksDB and directory.

mod chains;
mod collection;
mod concurrency;
mod crashes;
mod delta_merges;
mod fsck;
mod histories;
mod lake;
mod link;
mod model;
mod scale;
mod without_lookup;
