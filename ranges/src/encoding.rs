//! The values in a tree file. Numbers are LEB128, and text and maps start with their length.

use varve_model::{Attributes, Checksum, Entry, Metadata, PartRun, TreeId};

/// The flags that end an entry. A checksum's algorithm and value follow them.
const UNSEEN: u64 = 1;
const HAS_CHECKSUM: u64 = 2;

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

pub fn put_number(out: &mut Vec<u8>, number: u64) {
    prost::encoding::encode_varint(number, out);
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub fn encode_entry(entry: &Entry) -> Vec<u8> {
    let mut out = Vec::with_capacity(160);
    put_number(&mut out, entry.size);
    put_number(&mut out, entry.modified_ms);
    for text in [&entry.etag, &entry.address, &entry.attributes.content_type] {
        put_bytes(&mut out, text.as_bytes());
    }
    for map in [&entry.attributes.headers, &entry.attributes.metadata] {
        put_number(&mut out, map.len() as u64);
        for text in map.iter().flat_map(|(key, value)| [key, value]) {
            put_bytes(&mut out, text.as_bytes());
        }
    }
    put_number(&mut out, entry.parts.len() as u64);
    entry.parts.iter().flat_map(|run| [run.size, run.count]).for_each(|number| put_number(&mut out, number));
    put_number(&mut out, u64::from(entry.unseen) * UNSEEN + u64::from(entry.checksum.is_some()) * HAS_CHECKSUM);
    for text in entry.checksum.iter().flat_map(|checksum| [&checksum.algorithm, &checksum.value]) {
        put_bytes(&mut out, text.as_bytes());
    }
    out
}

/// The child's last key is the record's key, and its level follows from the file's.
pub fn encode_child(child: &Child) -> Vec<u8> {
    let mut out = child.id.to_vec();
    put_number(&mut out, child.objects);
    put_number(&mut out, child.bytes);
    put_bytes(&mut out, &child.first);
    out
}

/// Each method returns `None` if the bytes are not what it expects.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn number(&mut self) -> Option<u64> {
        prost::encoding::decode_varint(&mut self.0).ok()
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?.try_into().ok()?;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<String> {
        str::from_utf8(self.bytes()?).ok().map(str::to_owned)
    }

    fn map(&mut self) -> Option<Metadata> {
        (0..self.number()?).map(|_| Some((self.text()?, self.text()?))).collect()
    }

    pub fn entry(mut self) -> Option<Entry> {
        let (size, modified_ms, etag, address) = (self.number()?, self.number()?, self.text()?, self.text()?);
        let attributes = Attributes { content_type: self.text()?, headers: self.map()?, metadata: self.map()? };
        let parts = (0..self.number()?).map(|_| Some(PartRun { size: self.number()?, count: self.number()? }));
        let parts = parts.collect::<Option<_>>()?;
        let flags = self.number().filter(|flags| flags & !(UNSEEN | HAS_CHECKSUM) == 0)?;
        let checksum = match flags & HAS_CHECKSUM {
            0 => None,
            _ => Some(Checksum { algorithm: self.text()?, value: self.text()? }),
        };
        Some(Entry { address, size, etag, modified_ms, attributes, parts, checksum, unseen: flags & UNSEEN != 0 })
    }

    pub fn child(mut self, level: u8, last: &[u8]) -> Option<Child> {
        let id = self.0.split_off(..32)?.try_into().ok()?;
        let (objects, bytes, first) = (self.number()?, self.number()?, self.bytes()?.to_vec());
        Some(Child { id, level, first, last: last.to_vec(), objects, bytes })
    }
}
