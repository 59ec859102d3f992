//! One range or metarange.
//!
//! ```text
//! stored:   "VRVT" | version (1 byte) | zstd(content)
//! content:  records | the offset of each (u32 LE) | their count (u32 LE) | level (1 byte) | version (1 byte)
//! record:   key length | key | value
//! value:    in a range, a block; in a metarange, the child's id | objects | bytes | first key
//! ```
//!
//! A record's key is the last key of its block or child. The file's name is the BLAKE3 hash of its content. The
//! offsets allow a binary search that decodes nothing but the keys that it compares.

use std::cell::RefCell;

use bytes::Bytes;
use varve_model::{Entry, TreeId};
use zstd::bulk::{Compressor, Decompressor};

use crate::block::{Block, Position};
use crate::encoding::{Reader, common_head, put_bytes, put_number};
use crate::record::Record;
use crate::shape::FILE_BYTES;
use crate::{Error, Result};

const MAGIC: &[u8] = b"VRVT";
const VERSION: u8 = 2;
/// Each has at most half the files of the one below.
const LEVELS: u8 = 64;
const COMPRESSION_LEVEL: i32 = 1;
/// More than any file that is written here. It keeps a damaged one from taking all memory.
const CONTENT_BYTES: usize = 4 * FILE_BYTES;

// Making one costs about as much as using it on a file.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        Compressor::new(COMPRESSION_LEVEL).expect("the level is one of zstd's").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A metarange's record of one file below it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Child {
    pub id: TreeId,
    pub level: u8,
    pub first: Vec<u8>,
    pub last: Vec<u8>,
    pub objects: u64,
    pub bytes: u64,
}

impl Child {
    /// The first key is how much it shares with the start of the last, and then the rest.
    fn put(&self, out: &mut Vec<u8>) {
        let head = common_head(&self.first, &self.last);
        out.extend_from_slice(&self.id.0);
        [self.objects, self.bytes, head as u64].into_iter().for_each(|number| put_number(out, number));
        out.extend_from_slice(&self.first[head..]);
    }

    fn read(level: u8, last: &[u8], mut value: Reader<'_>) -> Option<Self> {
        let (id, objects, bytes) = (value.take(32)?.try_into().ok()?, value.number()?, value.number()?);
        let first = [last.get(..value.length()?)?, value.0].concat();
        Some(Self { id, level, first, last: last.to_vec(), objects, bytes })
    }
}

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
            Some(_) => return Err(Error::Corrupt(id, "it has a format that this Varve does not read")),
            None => return Err(Error::Corrupt(id, "it is not a tree file")),
        };
        let size = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
        let size = size.filter(|&size| size <= CONTENT_BYTES as u64);
        let content =
            size.and_then(|size| DECOMPRESSOR.with_borrow_mut(|it| it.decompress(compressed, size as usize).ok()));
        let content = content.ok_or(Error::Corrupt(id, "it cannot be decompressed"))?;
        if blake3::hash(&content) != id.0 {
            return Err(Error::Corrupt(id, "its content does not match its name"));
        }
        Self::parse(id, content)
    }

    pub fn to_stored(&self) -> Bytes {
        let compressed = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&self.content));
        [MAGIC, &[VERSION], &compressed.expect("any bytes can be compressed")].concat().into()
    }

    pub fn parse(id: TreeId, content: Vec<u8>) -> Result<Self> {
        let layout = || {
            let (rest, &[level @ ..LEVELS, VERSION]) = content.split_last_chunk()? else { return None };
            let (rest, count) = rest.split_last_chunk()?;
            let (records, index) = rest.split_at(rest.len().checked_sub(4 * u32::from_le_bytes(*count) as usize)?);
            let starts = index.as_chunks().0.iter().map(|offset| u32::from_le_bytes(*offset));
            let offsets: Vec<_> = starts.chain([records.len() as u32]).collect();
            let mut children = Vec::new();
            for bounds in offsets.windows(2) {
                let mut record = Reader(records.get(bounds[0] as usize..bounds[1] as usize)?);
                let key = record.bytes()?;
                match level {
                    0 => Block { last: key, bytes: record.0 }.is_well_formed().then_some(())?,
                    _ => children.push(Child::read(level - 1, key, record)?),
                }
            }
            (offsets.len() > 1).then_some((level, offsets, children))
        };
        let (level, offsets, children) = layout().ok_or(Error::Corrupt(id, "its records are malformed"))?;
        Ok(Self { id, level, content, offsets, children })
    }

    #[cfg(test)]
    pub fn content(&self) -> &[u8] {
        &self.content
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// What the file takes in the cache.
    pub fn weight(&self) -> usize {
        let decoded = self.children.iter().map(|child| size_of::<Child>() + child.first.len() + child.last.len());
        size_of::<Self>() + self.content.capacity() + 4 * self.offsets.len() + decoded.sum::<usize>()
    }

    /// A range's record.
    #[inline]
    pub fn block(&self, index: usize) -> Block<'_> {
        let mut record = Reader(&self.content[self.offsets[index] as usize..self.offsets[index + 1] as usize]);
        Block { last: record.bytes().expect("every key was checked when the file was parsed"), bytes: record.0 }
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

    #[inline]
    pub fn decode(&self, record: Record<'_>) -> Result<(String, Entry)> {
        match record.decode() {
            Some(decoded) => Ok(decoded),
            None => Err(Error::Corrupt(self.id, "an entry is malformed")),
        }
    }

    /// The entry at a key of a range.
    pub fn get(&self, key: &[u8]) -> Result<Option<Entry>> {
        let (index, mut position) = (self.search(key), Position::default());
        let Some(block) = (index < self.len()).then(|| self.block(index)) else { return Ok(None) };
        position.start(block);
        position.seek(block, key);
        let found = Some(position.record(block)).filter(|record| record.key == key);
        found.map(|record| Ok(self.decode(record)?.1)).transpose()
    }

    /// The record that a parent holds for this file.
    pub fn describe(&self) -> Child {
        let add = |sum: (u64, u64), next: (u64, u64)| (sum.0.saturating_add(next.0), sum.1.saturating_add(next.1));
        let (first, last, (objects, bytes)) = match self.children.first().zip(self.children.last()) {
            Some((first, last)) => {
                let totals = self.children.iter().map(|child| (child.objects, child.bytes));
                (first.first.clone(), last.last.clone(), totals.fold((0, 0), add))
            }
            None => {
                let (block, mut position) = (self.block(0), Position::default());
                position.start(block);
                let totals = (0..self.len()).map(|index| self.block(index).totals());
                (
                    position.record(block).key.to_vec(),
                    self.block(self.len() - 1).last.to_vec(),
                    totals.fold((0, 0), add),
                )
            }
        };
        Child { id: self.id, level: self.level, first, last, objects, bytes }
    }
}

/// A file that is still taking records, in order.
#[derive(Default)]
pub struct Draft {
    records: Vec<u8>,
    offsets: Vec<u32>,
    children: Vec<Child>,
}

impl Draft {
    fn start_record(&mut self, key: &[u8]) {
        self.offsets.push(self.records.len() as u32);
        put_bytes(&mut self.records, key);
    }

    pub fn push_block(&mut self, block: Block<'_>) {
        self.start_record(block.last);
        self.records.extend_from_slice(block.bytes);
    }

    pub fn push_child(&mut self, child: Child) {
        self.start_record(&child.last);
        child.put(&mut self.records);
        self.children.push(child);
    }

    /// Empty for a range.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    pub fn items(&self) -> usize {
        self.offsets.len()
    }

    pub fn bytes(&self) -> usize {
        self.records.len()
    }

    /// The draft must hold a record. It is left empty, with its buffer for the next file.
    pub fn finish(&mut self, level: u8) -> File {
        let (mut offsets, children) = (std::mem::take(&mut self.offsets), std::mem::take(&mut self.children));
        let mut content = Vec::with_capacity(self.records.len() + 4 * offsets.len() + 6);
        let end = self.records.len() as u32;
        content.append(&mut self.records);
        content.extend(offsets.iter().chain([&(offsets.len() as u32)]).flat_map(|number| number.to_le_bytes()));
        content.extend([level, VERSION]);
        offsets.push(end);
        File { id: TreeId(blake3::hash(&content).into()), level, content, offsets, children }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::block::BlockDraft;
    use crate::record::Encoder;

    fn sample() -> File {
        let mut entry =
            Entry { address: "d/1".into(), size: 300, etag: "e".into(), modified_ms: 7, ..Entry::default() };
        entry.attributes.metadata.insert("k".into(), "v".into());
        entry.parts = varve_model::PartRun::of(&[120, 120, 60]);
        entry.checksum = Some(varve_model::Checksum { algorithm: "C".into(), value: "x=".into() });
        entry.unseen = true;
        let (mut encoder, mut block, mut draft) = (Encoder::default(), BlockDraft::default(), Draft::default());
        block.push(encoder.encode("a1z", &entry));
        block.push(encoder.encode("a2z", &entry));
        block.push(encoder.encode("bz", &Entry { address: "/in/z".into(), ..Entry::default() }));
        draft.push_block(block.finish());
        draft.finish(0)
    }

    fn parent(child: &File) -> File {
        let mut draft = Draft::default();
        draft.push_child(Child { last: b"a9".into(), ..child.describe() });
        draft.finish(1)
    }

    #[test]
    fn the_content_is_pinned() {
        let own = b"\x11\xac\x02\x07\x04e\x0cd/1\x02\x78\x02\x3c\x01\x02x=";
        let range: [&[u8]; _] = [
            b"\x02bz\x03\xd8\x04",
            b"\x00\x01\x02a1\x0b\x03\x00\x00\x01\x01k\x01v\x01C",
            own,
            b"\x01\x01\x012\x00",
            own,
            b"\x00\x01\x01b\x0b\x04\x00\x00\x00\x04/in/\x01\x04\x00\x00\x00\x00",
            &[0, 0, 0, 0, 1, 0, 0, 0, 0, 2],
        ];
        assert_eq!(sample().content, range.concat());
        let metarange: [&[u8]; _] = [b"\x02a9", &sample().id.0, b"\x03\xd8\x04\x011z", &[0, 0, 0, 0, 1, 0, 0, 0, 1, 2]];
        assert_eq!(parent(&sample()).content, metarange.concat());
        assert_eq!(File::parse(TreeId::EMPTY, metarange.concat()).unwrap().children, parent(&sample()).children);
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
        for sample in [sample(), parent(&sample())] {
            for (at, byte) in (0..sample.content.len()).flat_map(|at| [0, 2, 0x7F, 0xFF].map(|byte| (at, byte))) {
                let mut content = sample.content.clone();
                content[at] = byte;
                let read = File::parse(TreeId::EMPTY, content).and_then(|file| {
                    let keys = ["a1z", "a2z", "bz"].into_iter().filter(|_| file.describe().level == 0);
                    keys.map(|key| file.get(key.as_bytes())).collect::<Result<Vec<_>>>()
                });
                refused += usize::from(read.is_err());
            }
        }
        assert!(refused > 200, "{refused}");
    }
}
