//! The data: tables of daily partitions, which follow from a seed, so that every answer is known beforehand.
//!
//! The source is one set of small files. A lake of any size is that source under as many zones as it takes, and its
//! objects are numbered in the order of their paths.

use bytes::Bytes;
use chrono::{DateTime, Days};
use md5::{Digest, Md5};

use crate::client::answers::ChangeKind;

pub const FILES_PER_DAY: usize = 100;
/// So that a table's folders fill a page.
const DAYS_PER_TABLE: usize = 1000;
/// 2024-01-01, in days since 1970.
const FIRST_DAY: u64 = 19_723;
const MAX_ZONES: usize = 100;

#[derive(Clone, Debug)]
pub struct Object {
    pub path: String,
    pub size: u64,
    pub checksum: String,
}

#[derive(Clone)]
pub struct Change {
    pub kind: ChangeKind,
    pub object: Object,
}

/// A well-spread number that depends on both arguments. It is SplitMix64's output function.
pub fn mix(seed: u64, number: u64) -> u64 {
    let mut x = seed.wrapping_mul(0xd134_2543_de82_ef95).wrapping_add(number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// The `number`th of a random sequence of choices from `0..count`.
pub fn pick(seed: u64, number: usize, count: usize) -> usize {
    (mix(seed, number as u64) % count as u64) as usize
}

pub fn noise(seed: u64, bytes: usize) -> Bytes {
    (1..).flat_map(|word| mix(seed, word).to_le_bytes()).take(bytes).collect()
}

pub fn md5(bytes: &[u8]) -> String {
    hex::encode(Md5::digest(bytes))
}

fn hex128(seed: u64) -> String {
    format!("{:016x}{:016x}", mix(seed, 1), mix(seed, 2))
}

fn folder(day: usize) -> String {
    let date = DateTime::UNIX_EPOCH.date_naive() + Days::new(FIRST_DAY + (day % DAYS_PER_TABLE) as u64);
    format!("tables/t{:02}/date={date}/", day / DAYS_PER_TABLE)
}

fn table_path(seed: u64, number: usize) -> String {
    let id = hex128(mix(seed, number as u64));
    let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
    format!("{}part-{:05}-{uuid}.snappy.parquet", folder(number / FILES_PER_DAY), number % FILES_PER_DAY)
}

/// An entry for a file of up to 256 MiB that is only ever linked, and never read.
fn unread(path: String, version: u64) -> Object {
    Object { path, size: 1 + (mix(version, 3) >> 36), checksum: hex128(version) }
}

/// The `number`th object, in the order of paths, of the tables that a job writes under `prefix`.
pub fn written(prefix: &str, seed: u64, number: usize) -> Object {
    unread(format!("{prefix}{}", table_path(seed, number)), mix(!seed, number as u64))
}

pub struct Lake {
    seed: u64,
    files: Vec<Object>,
    zones: Vec<String>,
}

impl Lake {
    pub fn new(seed: u64, source_files: usize) -> Self {
        let zones = (0..MAX_ZONES).map(|zone| format!("zone-{zone:02}/")).collect();
        let mut lake = Self { seed, files: Vec::new(), zones };
        let file = |number| {
            let content = lake.content(number);
            Object { path: table_path(seed, number), size: content.len() as u64, checksum: md5(&content) }
        };
        lake.files = (0..source_files).map(file).collect();
        lake
    }

    pub fn files(&self) -> &[Object] {
        &self.files
    }

    pub fn content(&self, file: usize) -> Bytes {
        noise(mix(!self.seed, file as u64), 32 + pick(self.seed, file, 256))
    }

    pub fn zones(&self, objects: usize) -> &[String] {
        &self.zones[..objects / self.files.len()]
    }

    /// The object's zone, and its file in the source.
    pub fn parts(&self, number: usize) -> (&str, &Object) {
        (&self.zones[number / self.files.len()], &self.files[number % self.files.len()])
    }

    pub fn path(&self, number: usize) -> String {
        let (zone, file) = self.parts(number);
        [zone, &file.path].concat()
    }

    pub fn object(&self, number: usize) -> Object {
        let file = self.parts(number).1;
        Object { path: self.path(number), size: file.size, checksum: file.checksum.clone() }
    }

    /// Each table of the first `objects`, with its folders in order.
    pub fn tables(&self, objects: usize) -> Vec<(String, Vec<String>)> {
        let days: Vec<_> = (0..self.files.len() / FILES_PER_DAY).collect();
        let table = |zone: &str, days: &[usize]| {
            let folders = days.iter().map(|&day| format!("{zone}{}", folder(day))).collect();
            (format!("{zone}tables/t{:02}/", days[0] / DAYS_PER_TABLE), folders)
        };
        self.zones(objects).iter().flat_map(|zone| days.chunks(DAYS_PER_TABLE).map(|days| table(zone, days))).collect()
    }

    /// The same path with other content, which differs for each `version`.
    pub fn rewritten(&self, number: usize, version: u64) -> Object {
        unread(self.path(number), mix(version, number as u64))
    }

    /// `count` changes in order, one in each equal stretch of the lake: three rewrites to an addition and a removal.
    /// Those of an even `side` never touch the paths of an odd one.
    pub fn scattered(&self, objects: usize, count: usize, side: usize, version: u64) -> Vec<Change> {
        let pairs = objects / count / 2;
        let change = |index: usize| {
            let number = 2 * (index * pairs + pick(mix(version, side as u64), index, pairs)) + side % 2;
            let mut object = self.rewritten(number, version);
            let kind = match index % 5 {
                1 => ChangeKind::Added,
                3 => ChangeKind::Removed,
                _ => ChangeKind::Changed,
            };
            if kind == ChangeKind::Added {
                object.path.push_str(".crc");
            }
            Change { kind, object }
        };
        (0..count).map(change).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn numbers_follow_the_order_of_paths_across_days_tables_and_zones() {
        let lake = Lake::new(1, 300);
        assert!((0..1500).map(|number| lake.path(number)).is_sorted_by(|a, b| a < b));
        assert!((99_800..100_200).map(|number| written("new/", 1, number).path).is_sorted_by(|a, b| a < b));
        assert!(lake.path(442).starts_with("zone-01/tables/t00/date=2024-01-02/part-00042-"));
    }

    #[test]
    fn the_seed_decides_the_data_and_no_two_files_are_alike() {
        let checksums =
            |seed| Lake::new(seed, 500).files.into_iter().map(|file| file.checksum).collect::<BTreeSet<_>>();
        assert_eq!(checksums(1), checksums(1));
        assert_eq!(checksums(1).union(&checksums(2)).count(), 1000);
    }

    #[test]
    fn the_two_sides_of_scattered_changes_are_in_order_and_never_meet() {
        let lake = Lake::new(1, 200);
        let paths = |side| lake.scattered(1000, 250, side, 7).into_iter().map(|change| change.object.path);
        assert!(paths(0).is_sorted() && paths(1).is_sorted());
        assert_eq!(paths(0).chain(paths(1)).collect::<BTreeSet<_>>().len(), 500);
    }
}
