//! The vocabulary of Varve: names, ids, entries, commits, ref expressions, patterns and limits.
//!
//! Text is validated once, when it becomes one of these types, so the other crates never check it again.
//! Nothing here does I/O.

mod address;
mod commit;
mod delta;
mod entry;
mod id;
pub mod lanes;
pub mod limits;
#[cfg(test)]
mod mutations;
mod name;
mod network;
mod outline;
mod path;
mod pattern;
mod quantity;
mod reference;
mod table;
mod time;

pub use address::{COLLECTED_ADDRESS, DATA_FOLDER, Named, new_address};
pub use commit::{Commit, CommitContent, check_commit_text};
pub use delta::{DELTA_LOG, LogFile, delta_table_of};
pub use entry::{Attributes, Checksum, Entry, Metadata, PartRun, text_bytes};
pub use id::{CommitId, TreeId, random_name};
pub use name::{BranchName, RepositoryName, TagName};
pub use network::Network;
pub use outline::Outline;
pub use path::{ACTIONS_FOLDER, KeyRange, ObjectPath, is_action_path};
pub use pattern::BranchPattern;
pub use quantity::{format_count, format_number, format_size};
pub use reference::{Modifier, RefExpr, Step};
pub use table::{NamespaceName, TABLE_STORE, TABLES_FOLDER, TableName};
pub use time::{format_time, now_ms, parse_time, time_from_seconds};

/// Input that breaks a rule. The message names the input and the rule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    /// Quotes `text`, escaped and shortened, so that the message is safe to log.
    pub fn value(what: &str, text: &str, rule: impl std::fmt::Display) -> Self {
        let shown = &text[..text.floor_char_boundary(100)];
        let more = if shown.len() < text.len() { "…" } else { "" };
        Self(format!("invalid {what} {shown:?}{more}: {rule}"))
    }
}
