//! The names of objects' files. Garbage collection goes by the time in a name, and deletes no file that has another
//! kind of name.

use crate::{now_ms, random_name};

pub const DATA_FOLDER: &str = "data";
/// Stands for a file that had been deleted before its commit was migrated. Nothing is ever stored there.
pub const COLLECTED_ADDRESS: &str = "collected";

/// `data/<shard>/<time>-<random>`. The shard spreads load over S3's partitions. The time is now, unless this
/// machine's clock is behind `floor_ms`.
pub fn new_address(floor_ms: u64) -> String {
    format!("{DATA_FOLDER}/{:02x}/{:013}-{}", rand::random::<u8>(), now_ms().max(floor_ms), random_name())
}

/// What an address from [`new_address`] tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Named {
    pub shard: u8,
    pub time_ms: u64,
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_decimal(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn without(text: &str, mark: char, is_ending: impl Fn(&str) -> bool) -> &str {
    text.rsplit_once(mark).filter(|(_, ending)| is_ending(ending)).map_or(text, |(start, _)| start)
}

impl Named {
    /// The address may be followed by a signature, and then by what a directory adds while the file is written.
    pub fn parse(address: &str) -> Option<Self> {
        let is_random = |text: &str| text.len() == 32 && is_hex(text);
        let (shard, name) = address.strip_prefix(DATA_FOLDER)?.strip_prefix('/')?.split_once('/')?;
        let (time, rest) = without(without(name, '#', is_decimal), '.', is_random).split_once('-')?;
        if shard.len() != 2 || !is_hex(shard) || time.len() < 13 || !is_decimal(time) {
            return None;
        }
        let named = Self { shard: u8::from_str_radix(shard, 16).ok()?, time_ms: time.parse().ok()? };
        is_random(without(rest, '-', is_hex)).then_some(named)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_varves_own_names_have_a_time() {
        let (address, random) = (new_address(9_000_000_000_000), random_name());
        for ending in ["".into(), "-0af3".into(), "#1".into(), format!("-0af3.{random}#12")] {
            assert_eq!(Named::parse(&format!("{address}{ending}")).unwrap().time_ms, 9_000_000_000_000, "{ending}");
        }
        for ending in [".bak", "-copy", "#", "/inside", "0", "-0a-0a", " "] {
            assert_eq!(Named::parse(&format!("{address}{ending}")), None, "{ending}");
        }
        for other in [format!("/{address}"), format!("s3://a/{address}"), address.to_uppercase(), "data/ab/1-2".into()]
        {
            assert_eq!(Named::parse(&other), None, "{other}");
        }
    }
}
