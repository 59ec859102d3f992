use std::fmt;
use std::str::FromStr;

use crate::Invalid;
use crate::limits::PATH_BYTES;
use crate::name::validated_text;

validated_text!(
    /// Where an object is in a tree: opaque UTF-8, never cleaned, ordered by its bytes.
    ObjectPath,
    |text: &str| match text.len() {
        1..=PATH_BYTES => Ok(text.to_owned()),
        _ => Err(Invalid::value("path", text, format_args!("it must be 1 to {PATH_BYTES} bytes long"))),
    }
);

/// Where a tree keeps the files that say which hooks to run.
pub const ACTIONS_FOLDER: &str = "_lakefs_actions/";

/// Folders inside it are free for scripts and the like.
pub fn is_action_path(path: &str) -> bool {
    path.strip_prefix(ACTIONS_FOLDER).is_some_and(|name| !name.is_empty() && !name.contains('/'))
}

/// The keys from `start` up to, but without, `end`.
///
/// Bounds are bytes, because the successor of a UTF-8 prefix need not be UTF-8. No key holds the byte 0xFF,
/// so appending it gives a bound above everything with that prefix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl KeyRange {
    pub fn all() -> Self {
        Self::prefix("")
    }

    pub fn prefix(prefix: &str) -> Self {
        Self { start: prefix.into(), end: Self::past_prefix(prefix) }
    }

    pub fn only(key: &str) -> Self {
        Self { start: key.into(), end: Self::past_key(key) }
    }

    /// The least bound above `key`.
    pub fn past_key(key: &str) -> Vec<u8> {
        [key.as_bytes(), &[0]].concat()
    }

    /// A bound above every key that starts with `prefix`, and below every later key.
    pub fn past_prefix(prefix: &str) -> Vec<u8> {
        [prefix.as_bytes(), &[0xFF]].concat()
    }

    /// Drops the keys below `start`. The range never grows.
    pub fn advance(&mut self, start: &[u8]) {
        if start > self.start.as_slice() {
            self.start = start.to_vec();
        }
    }

    pub fn contains(&self, key: &str) -> bool {
        (self.start.as_slice()..self.end.as_slice()).contains(&key.as_bytes())
    }

    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    /// The same keys in ranges that are in order, and neither overlap nor touch.
    pub fn union(ranges: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_by(|a, b| a.start.cmp(&b.start));
        ranges.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins && next.end > kept.end {
                kept.end = std::mem::take(&mut next.end);
            }
            joins
        });
        ranges
    }

    /// The same range for keys that have lost the leading `prefix`.
    pub fn strip_prefix(&self, prefix: &str) -> Self {
        let strip = |bound: &[u8]| match bound.strip_prefix(prefix.as_bytes()) {
            Some(rest) => rest.to_vec(),
            None if bound < prefix.as_bytes() => Vec::new(),
            None => Self::past_prefix(""),
        };
        Self { start: strip(&self.start), end: strip(&self.end) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEY: &str = "[a/\\x00é\u{10FFFF}]{0,4}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn ranges_hold_what_their_names_say(a in KEY, b in KEY, key in KEY) {
            prop_assert_eq!(KeyRange::prefix(&a).contains(&key), key.starts_with(&a));
            prop_assert_eq!(KeyRange::only(&a).contains(&key), key == a);
            let range = KeyRange::prefix(&a);
            let holding = KeyRange::union([KeyRange::only(&b), range.clone()]).iter().filter(|r| r.contains(&key)).count();
            prop_assert_eq!(holding, usize::from(key == b || key.starts_with(&a)));
            prop_assert_eq!(range.strip_prefix(&b).contains(&key), range.contains(&format!("{b}{key}")));
        }
    }

    #[test]
    fn paths_are_kept_as_written() {
        assert_eq!("/a//../b ".parse::<ObjectPath>().unwrap().as_str(), "/a//../b ");
        assert!("".parse::<ObjectPath>().is_err());
        assert!("x".repeat(PATH_BYTES + 1).parse::<ObjectPath>().is_err());
    }
}
