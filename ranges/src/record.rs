//! An entry as bytes, in two parts: what its neighbours are likely to share, and what is its own.
//!
//! ```text
//! common: flags | content type | headers | metadata | [checksum algorithm] | [address's start | path's unused start]
//! own:    size | time | ETag (packed) | [address (packed)] | parts | [checksum]
//! ```
//!
//! An imported file's address mostly ends as its path does, so only what comes before that is kept, and it is the
//! same for the whole import. Equal entries at one path have equal bytes, wherever in a tree they are.

use varve_model::{Attributes, Checksum, Entry, PartRun};

use crate::encoding::{Reader, common_tail, put_bytes, put_map, put_number, put_packed};

const UNSEEN: u64 = 1;
const HAS_CHECKSUM: u64 = 2;
const ADDRESS_FROM_PATH: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub key: &'a [u8],
    pub common: &'a [u8],
    pub own: &'a [u8],
}

impl Record<'_> {
    pub fn size(self) -> Option<u64> {
        Reader(self.own).number()
    }

    #[inline]
    pub fn decode(self) -> Option<(String, Entry)> {
        let (mut common, mut own) = (Reader(self.common), Reader(self.own));
        let flags = common.number().filter(|flags| flags & !(UNSEEN | HAS_CHECKSUM | ADDRESS_FROM_PATH) == 0)?;
        let attributes = Attributes { content_type: common.text()?, headers: common.map()?, metadata: common.map()? };
        let algorithm = if flags & HAS_CHECKSUM == 0 { None } else { Some(common.text()?) };
        let (size, modified_ms, etag) = (own.number()?, own.number()?, own.packed()?);
        let address = match flags & ADDRESS_FROM_PATH {
            0 => own.packed()?,
            _ => String::from_utf8([common.bytes()?, self.key.get(common.length()?..)?].concat()).ok()?,
        };
        let parts = (0..own.number()?).map(|_| Some(PartRun { size: own.number()?, count: own.number()? }));
        let parts = parts.collect::<Option<_>>()?;
        let checksum = match algorithm {
            Some(algorithm) => Some(Checksum { algorithm, value: own.text()? }),
            None => None,
        };
        let entry =
            Entry { address, size, etag, modified_ms, attributes, parts, checksum, unseen: flags & UNSEEN != 0 };
        Some((str::from_utf8(self.key).ok()?.to_owned(), entry))
    }
}

/// Holds the bytes of one record at a time.
#[derive(Default)]
pub struct Encoder {
    common: Vec<u8>,
    own: Vec<u8>,
}

impl Encoder {
    pub fn encode<'a>(&'a mut self, path: &'a str, entry: &Entry) -> Record<'a> {
        let (Self { common, own }, key, address) = (self, path.as_bytes(), entry.address.as_bytes());
        common.clear();
        own.clear();
        let from_path = Entry::is_foreign(&entry.address);
        let flags = [(entry.unseen, UNSEEN), (entry.checksum.is_some(), HAS_CHECKSUM), (from_path, ADDRESS_FROM_PATH)];
        put_number(common, flags.into_iter().map(|(set, flag)| u64::from(set) * flag).sum());
        put_bytes(common, entry.attributes.content_type.as_bytes());
        put_map(common, &entry.attributes.headers);
        put_map(common, &entry.attributes.metadata);
        entry.checksum.iter().for_each(|checksum| put_bytes(common, checksum.algorithm.as_bytes()));
        put_number(own, entry.size);
        put_number(own, entry.modified_ms);
        put_packed(own, &entry.etag);
        if from_path {
            let tail = common_tail(key, address);
            put_bytes(common, &address[..address.len() - tail]);
            put_number(common, (key.len() - tail) as u64);
        } else {
            put_packed(own, &entry.address);
        }
        put_number(own, entry.parts.len() as u64);
        entry.parts.iter().flat_map(|run| [run.size, run.count]).for_each(|number| put_number(own, number));
        entry.checksum.iter().for_each(|checksum| put_bytes(own, checksum.value.as_bytes()));
        Record { key, common, own }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;

    /// The two accented letters end in the same byte, so a common tail can start inside a character.
    const TEXT: &str = "(/|s3://)?[a/éĩ]{0,3}([0-9a-f]{9})?";

    fn entry() -> impl Strategy<Value = Entry> {
        let attributes = (TEXT, btree_map(TEXT, TEXT, 0..2), btree_map(TEXT, TEXT, 0..3))
            .prop_map(|(content_type, headers, metadata)| Attributes { content_type, headers, metadata });
        let parts = vec(any::<(u64, u64)>().prop_map(|(size, count)| PartRun { size, count }), 0..3);
        let checksum = prop::option::of((TEXT, TEXT).prop_map(|(algorithm, value)| Checksum { algorithm, value }));
        (TEXT, any::<(u64, u64, bool)>(), TEXT, attributes, parts, checksum).prop_map(
            |(address, (size, modified_ms, unseen), etag, attributes, parts, checksum)| Entry {
                address,
                size,
                etag,
                modified_ms,
                attributes,
                parts,
                checksum,
                unseen,
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn any_entry_is_read_back(path in TEXT, entry in entry()) {
            let mut encoder = Encoder::default();
            let record = encoder.encode(&path, &entry);
            prop_assert_eq!((record.size(), record.decode()), (Some(entry.size), Some((path.clone(), entry))));
        }
    }

    #[test]
    fn the_files_of_one_import_share_all_of_their_addresses() {
        let common = |name: &str| {
            let entry = Entry { address: format!("s3://bucket/raw/{name}"), ..Entry::default() };
            Encoder::default().encode(&format!("tables/{name}"), &entry).common.to_vec()
        };
        assert_eq!(common("a.csv"), common("day=1/part-1.parquet"));
    }
}
