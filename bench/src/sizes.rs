//! How much of everything there is.

use crate::lake::FILES_PER_DAY;

/// The clients of every loop that measures a rate of small requests.
pub const CLIENTS: usize = 64;
/// A page is so much work that a few clients keep a server busy.
pub const LIST_CLIENTS: usize = 8;
pub const MERGE_CLIENTS: usize = 32;
/// What the web UI shows at a time, and so the largest folder that is as small as any.
pub const FOLDER_PAGE: usize = 100;
pub const SMALL_OBJECT_BYTES: usize = 4096;

pub struct Sizes {
    pub source_files: usize,
    pub lake_objects: usize,
    pub grown_lake_objects: usize,
    /// In the repositories that are about their commits or branches.
    pub small_lake_objects: usize,
    pub scattered_changes: usize,
    pub staged_entries: usize,
    pub deletes: usize,
    pub contended_merges: usize,
    pub history_commits: usize,
    /// Branches or commits, before and after growing.
    pub refs: usize,
    pub grown_refs: usize,
    pub small_objects: usize,
    pub large_object_mib: usize,
    pub copied_files: usize,
    /// Directly in one folder.
    pub folder_objects: usize,
    pub overload_clients: usize,
    /// In the repositories whose garbage is collected. Half of the commits expire.
    pub collected_objects: usize,
    pub collected_commits: usize,
}

impl Sizes {
    pub fn scaled(scale: f64) -> Self {
        let scaled = |full: usize, least: usize| ((full as f64 * scale).round() as usize).max(least);
        let source_files = scaled(2000, 3) * FILES_PER_DAY;
        Self {
            source_files,
            lake_objects: 5 * source_files,
            grown_lake_objects: 50 * source_files,
            small_lake_objects: scaled(1000, 20),
            scattered_changes: scaled(1000, 10),
            staged_entries: 5 * source_files / 2,
            deletes: 5 * source_files / 2,
            contended_merges: scaled(200, 8),
            history_commits: scaled(10_000, 30),
            refs: scaled(1000, 2),
            grown_refs: scaled(100_000, 20),
            small_objects: scaled(1000, 20),
            large_object_mib: scaled(1024, 3),
            copied_files: scaled(10_000, 20),
            folder_objects: scaled(1_000_000, 2 * FOLDER_PAGE),
            overload_clients: scaled(4000, 2 * CLIENTS),
            collected_objects: scaled(1_000_000, 400),
            collected_commits: 2 * scaled(500, 2),
        }
    }
}
