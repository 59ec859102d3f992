use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A file is cut once it has this much, however few items that is.
pub(crate) const FILE_BYTES: usize = 2 << 20;
/// The same for a block.
const BLOCK_BYTES: usize = 64 << 10;
/// No level's seed.
const BLOCK_SEED: u64 = 256;

/// The average number of items in a file. A repository records its shape, and never changes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub range_entries: u32,
    pub metarange_children: u32,
}

impl Default for Shape {
    fn default() -> Self {
        Self { range_entries: 512, metarange_children: 256 }
    }
}

impl Shape {
    /// A range has about as many blocks as a block has entries.
    fn block_entries(self) -> u32 {
        self.range_entries.isqrt().max(1)
    }

    /// Whether a block that has `entries` and `bytes` so far ends after `key`.
    pub(crate) fn cuts_block_after(self, key: &[u8], entries: usize, bytes: usize) -> bool {
        bytes >= BLOCK_BYTES || cuts_after(key, BLOCK_SEED, entries, self.block_entries())
    }

    /// Whether a file at `level` that has `items` (blocks or children) and `bytes` so far ends after `key`.
    pub(crate) fn cuts_file_after(self, level: u8, key: &[u8], items: usize, bytes: usize) -> bool {
        let average = if level == 0 { self.range_entries / self.block_entries() } else { self.metarange_children };
        (items >= 2 && bytes >= FILE_BYTES) || cuts_after(key, level.into(), items, average)
    }
}

/// Each level has its own seed, because all of its keys were cuts in the level below.
fn cuts_after(key: &[u8], seed: u64, items: usize, average: u32) -> bool {
    let average = average.max(3) as usize;
    // At least two, or a level might be no smaller than the one below it.
    let least = (average / 4).max(2);
    items >= least
        && (items >= average * 4 || xxh3_64_with_seed(key, seed).is_multiple_of((average - least + 1) as u64))
}
