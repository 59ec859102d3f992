use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A file is cut once it has this much, however few items that is.
pub(crate) const FILE_BYTES: usize = 2 << 20;

/// The average number of items in a file. A repository records its shape, and never changes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub range_entries: u32,
    pub metarange_children: u32,
}

impl Default for Shape {
    fn default() -> Self {
        Self { range_entries: 1024, metarange_children: 256 }
    }
}

impl Shape {
    /// Whether a file at `level` that has `items` and `bytes` so far ends after `key`.
    pub(crate) fn cuts_after(self, level: u8, key: &[u8], items: usize, bytes: usize) -> bool {
        let average = if level == 0 { self.range_entries } else { self.metarange_children }.max(4) as usize;
        // At least two, or a level might be no smaller than the one below it.
        let least = (average / 4).max(2);
        // Each level has its own seed, because all of its keys were cuts in the level below.
        let by_hash = || xxh3_64_with_seed(key, level.into()).is_multiple_of((average - least) as u64);
        (items >= 2 && bytes >= FILE_BYTES) || (items >= least && (items >= average * 4 || by_hash()))
    }
}
