//! The set of marked addresses, in a temporary file, so that memory does not grow with it.
//!
//! A mark is a hash of its address, so a collision can only spare a file. Marks are written in runs, each ordered by the
//! shard in their addresses. A batch of listed files lies in few shards, and so is compared with little of each run.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use varve_model::Named;

const RUN_MARKS: usize = 1 << 17;

type Mark = [u8; 16];

fn digest<const BYTES: usize>(bytes: &[u8]) -> [u8; BYTES] {
    *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// One shard's marks in one run.
struct Extent {
    bytes: Range<u64>,
    /// A mark that the disk had changed would cost its file.
    checksum: [u8; 8],
}

/// Its methods that return a result block on the disk.
pub struct Marks {
    /// It has no name, so it goes with the process.
    file: File,
    length: u64,
    extents: HashMap<u8, Vec<Extent>>,
    unwritten: Vec<(u8, Mark)>,
}

impl Marks {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, length: 0, extents: HashMap::new(), unwritten: Vec::new() })
    }

    /// No other kind of address is ever deleted, so none needs a mark.
    pub fn add(&mut self, address: &str) {
        self.unwritten.extend(Named::parse(address).map(|named| (named.shard, digest(address.as_bytes()))));
    }

    pub fn is_full(&self) -> bool {
        self.unwritten.len() >= RUN_MARKS
    }

    pub fn spill(&mut self) -> io::Result<()> {
        self.unwritten.sort_unstable();
        self.unwritten.dedup();
        for marks in self.unwritten.chunk_by(|a, b| a.0 == b.0) {
            let bytes = Vec::from_iter(marks.iter().flat_map(|(_, mark)| *mark));
            self.file.write_all_at(&bytes, self.length)?;
            let extent = Extent { bytes: self.length..self.length + bytes.len() as u64, checksum: digest(&bytes) };
            self.length = extent.bytes.end;
            self.extents.entry(marks[0].0).or_default().push(extent);
        }
        self.unwritten.clear();
        Ok(())
    }

    /// Those of the files whose addresses could have been marked, and were not.
    pub fn unmarked<T>(&mut self, files: Vec<T>, address: impl Fn(&T) -> &str) -> io::Result<Vec<T>> {
        self.spill()?;
        let (mut shards, mut unmarked) = (BTreeSet::new(), HashMap::<Mark, T>::with_capacity(files.len()));
        for file in files {
            if let Some(named) = Named::parse(address(&file)) {
                shards.insert(named.shard);
                unmarked.insert(digest(address(&file).as_bytes()), file);
            }
        }
        let mut bytes = Vec::new();
        for extent in shards.iter().filter_map(|shard| self.extents.get(shard)).flatten() {
            bytes.resize((extent.bytes.end - extent.bytes.start) as usize, 0);
            self.file.read_exact_at(&mut bytes, extent.bytes.start)?;
            if digest(&bytes) != extent.checksum {
                return Err(io::Error::other("it does not hold what was written"));
            }
            bytes.as_chunks().0.iter().for_each(|mark| drop(unmarked.remove(mark)));
        }
        let mut unmarked = Vec::from_iter(unmarked.into_values());
        unmarked.sort_unstable_by(|a, b| address(a).cmp(address(b)));
        Ok(unmarked)
    }
}

#[cfg(test)]
mod tests {
    use varve_model::new_address;

    use super::*;

    #[test]
    fn marks_are_found_in_any_run_and_damage_is_an_error() {
        let (mut marks, mut addresses) = (Marks::new().unwrap(), Vec::from_iter((0..3000).map(|_| new_address(0))));
        addresses.sort();
        for run in [0, 1, 0] {
            addresses.iter().skip(run).step_by(3).for_each(|address| marks.add(address));
            marks.spill().unwrap();
        }
        marks.add(&addresses[2]);
        let listed = [addresses.clone(), vec!["data/not-ours".to_owned()]].concat();
        let expected = Vec::from_iter(addresses.iter().skip(5).step_by(3).cloned());
        assert_eq!(marks.unmarked(listed.clone(), String::as_str).unwrap(), expected);

        marks.file.write_all_at(&[0; 16], 160).unwrap();
        assert!(marks.unmarked(listed, String::as_str).is_err());
    }
}
