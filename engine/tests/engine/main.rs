//! The engine over a real node, RocksDB and directory.

mod concurrency;
mod crashes;
mod fsck;
mod histories;
mod lake;
mod link;
mod model;
mod scale;
