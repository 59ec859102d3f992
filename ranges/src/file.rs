//! One range or metarange.
//!
//! ```text
//! stored:   "VRVT" | version (1 byte) | zstd(content)
//! content:  records | the offset of each (u32 LE) | their count (u32 LE) | level (1 byte) | version (1 byte)
//! record:   key length | key | value
//! ```
//!
//! The file's name is the BLAKE3 hash of its content. The offsets allow a binary search that decodes nothing
//! but the keys that it compares.

use bytes::Bytes;
use varve_model::{Entry, TreeId};

use crate::encoding::{Child, Reader, put_bytes};
use crate::shape::FILE_BYTES;
use crate::{Error, Result};

const MAGIC: &[u8] = b"VRVT";
const VERSION: u8 = 1;
const COMPRESSION_LEVEL: i32 = 1;
/// More than any file that is written here. It keeps a damaged one from taking all memory.
const CONTENT_BYTES: usize = 4 * FILE_BYTES;

pub struct File {
    pub id: TreeId,
    /// 0 for a range.
    pub level: u8,
    content: Vec<u8>,
    /// Where each record starts, and where the last one ends.
    offsets: Vec<u32>,
    /// A metarange's records, decoded: it is small, and read again and again.
    children: Vec<Child>,
}

impl File {
    /// Decompresses a stored file, and checks it against its name.
    pub fn from_stored(id: TreeId, stored: &[u8]) -> Result<Self> {
        let compressed = match stored.strip_prefix(MAGIC).and_then(<[u8]>::split_first) {
            Some((&VERSION, compressed)) => compressed,
            Some(_) => return Err(Error::Corrupt(id, "it has a newer format than this Varve reads")),
            None => return Err(Error::Corrupt(id, "it is not a tree file")),
        };
        let size = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
        let size = size.filter(|&size| size <= CONTENT_BYTES as u64);
        let content = size.and_then(|size| zstd::bulk::decompress(compressed, size as usize).ok());
        let content = content.ok_or(Error::Corrupt(id, "it cannot be decompressed"))?;
        if blake3::hash(&content) != id.0 {
            return Err(Error::Corrupt(id, "its content does not match its name"));
        }
        Self::parse(id, content)
    }

    pub fn to_stored(&self) -> Bytes {
        let compressed = zstd::bulk::compress(&self.content, COMPRESSION_LEVEL).expect("any bytes can be compressed");
        [MAGIC, &[VERSION], &compressed].concat().into()
    }

    fn parse(id: TreeId, content: Vec<u8>) -> Result<Self> {
        let layout = || {
            let (rest, &[level, VERSION]) = content.split_last_chunk()? else { return None };
            let (rest, count) = rest.split_last_chunk()?;
            let (records, index) = rest.split_at(rest.len().checked_sub(4 * u32::from_le_bytes(*count) as usize)?);
            let starts = index.as_chunks().0.iter().map(|offset| u32::from_le_bytes(*offset));
            let offsets: Vec<_> = starts.chain([records.len() as u32]).collect();
            let mut children = Vec::new();
            for bounds in offsets.windows(2) {
                let mut record = Reader(records.get(bounds[0] as usize..bounds[1] as usize)?);
                let key = record.bytes()?;
                if level > 0 {
                    children.push(record.child(level - 1, key)?);
                }
            }
            (offsets.len() > 1).then_some((level, offsets, children))
        };
        let (level, offsets, children) = layout().ok_or(Error::Corrupt(id, "its records are malformed"))?;
        Ok(Self { id, level, content, offsets, children })
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// What the file takes in the cache.
    pub fn weight(&self) -> usize {
        let decoded = self.children.iter().map(|child| size_of::<Child>() + child.first.len() + child.last.len());
        size_of::<Self>() + self.content.capacity() + 4 * self.offsets.len() + decoded.sum::<usize>()
    }

    /// A record's key, and its undecoded value.
    pub fn record(&self, index: usize) -> (&[u8], &[u8]) {
        let mut record = Reader(&self.content[self.offsets[index] as usize..self.offsets[index + 1] as usize]);
        (record.bytes().expect("every key was checked when the file was parsed"), record.0)
    }

    /// The index of the first record whose key is at least `key`.
    pub fn search(&self, key: &[u8]) -> usize {
        let key_at = |offset: u32| Reader(&self.content[offset as usize..]).bytes();
        self.offsets[..self.len()].partition_point(|&offset| key_at(offset) < Some(key))
    }

    /// Empty for a range.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    pub fn entry(&self, index: usize) -> Result<(String, Entry)> {
        let (key, value) = self.record(index);
        let decoded = str::from_utf8(key).ok().map(str::to_owned).zip(Reader(value).entry());
        decoded.ok_or(Error::Corrupt(self.id, "an entry is malformed"))
    }

    /// The record that a parent holds for this file.
    pub fn describe(&self) -> Child {
        let (first, last) = (self.record(0).0, self.record(self.len() - 1).0);
        let first = self.children.first().map_or(first, |child| &child.first);
        let (objects, bytes) = if self.level == 0 {
            // An entry's value starts with its size.
            let sizes = (0..self.len()).filter_map(|index| Reader(self.record(index).1).number());
            (self.len() as u64, sizes.fold(0, u64::saturating_add))
        } else {
            let total = |field: fn(&Child) -> u64| self.children.iter().map(field).fold(0, u64::saturating_add);
            (total(|child| child.objects), total(|child| child.bytes))
        };
        Child { id: self.id, level: self.level, first: first.to_vec(), last: last.to_vec(), objects, bytes }
    }
}

/// A file that is still taking records, in order.
#[derive(Default)]
pub struct Draft {
    records: Vec<u8>,
    offsets: Vec<u32>,
}

impl Draft {
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        self.offsets.push(self.records.len() as u32);
        put_bytes(&mut self.records, key);
        self.records.extend_from_slice(value);
    }

    pub fn items(&self) -> usize {
        self.offsets.len()
    }

    pub fn bytes(&self) -> usize {
        self.records.len()
    }

    pub fn finish(self, level: u8) -> Result<File> {
        let mut content = self.records;
        content
            .extend(self.offsets.iter().chain([&(self.offsets.len() as u32)]).flat_map(|number| number.to_le_bytes()));
        content.extend([level, VERSION]);
        content.shrink_to_fit();
        File::parse(TreeId(blake3::hash(&content).into()), content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::encode_entry;

    fn sample() -> File {
        let mut entry =
            Entry { address: "d/1".into(), size: 300, etag: "e".into(), modified_ms: 7, ..Entry::default() };
        entry.attributes.metadata.insert("k".into(), "v".into());
        entry.parts = varve_model::PartRun::of(&[120, 120, 60]);
        entry.checksum = Some(varve_model::Checksum { algorithm: "C".into(), value: "x=".into() });
        entry.unseen = true;
        let mut draft = Draft::default();
        draft.push(b"a", &encode_entry(&entry));
        draft.finish(0).unwrap()
    }

    #[test]
    fn the_content_is_pinned() {
        let record = b"\x01a\xac\x02\x07\x01e\x03d/1\x00\x00\x01\x01k\x01v\x02\x78\x02\x3c\x01\x03\x01C\x02x=";
        assert_eq!(sample().content, [record.as_slice(), &[0, 0, 0, 0], &[1, 0, 0, 0], &[0, 1]].concat());
    }

    #[test]
    fn damage_to_a_stored_file_never_changes_what_is_read() {
        let (file, stored) = (sample(), sample().to_stored());
        assert_eq!(File::from_stored(file.id, &stored).unwrap().content, file.content);
        for at in 0..stored.len() {
            assert!(File::from_stored(file.id, &stored[..at]).is_err());
            for bit in 0..8 {
                let mut damaged = stored.to_vec();
                damaged[at] ^= 1 << bit;
                assert!(File::from_stored(file.id, &damaged).ok().is_none_or(|read| read.content == file.content));
            }
        }
    }

    #[test]
    fn malformed_content_is_an_error_even_under_its_own_hash() {
        let mut refused = 0;
        for (at, byte) in (0..sample().content.len()).flat_map(|at| [0, 2, 0x7F, 0xFF].map(|byte| (at, byte))) {
            let mut content = sample().content;
            content[at] = byte;
            let read = File::parse(TreeId::EMPTY, content).and_then(|file| Ok((file.describe(), file.entry(0)?)));
            refused += usize::from(read.is_err());
        }
        assert!(refused > 50, "{refused}");
    }
}
