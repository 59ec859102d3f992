//! For tests: feeds a parser damaged copies of good input, and fails if it panics or takes too much memory.
//!
//! The copies are the same in every run. `VARVE_TEST_MUTATIONS=100` tries 100 times as many. Memory is counted for the
//! calling thread, by an allocator that every test binary which links this crate gets.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// Lengths at the edges of each encoding, and what gives text its structure.
const PIECES: &[&[u8]] = &[
    b"\x00",
    b"\x7f",
    b"\x80",
    b"\xff",
    b"\xff\xff\xff\x7f",
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff\x0f",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"0",
    b"-1",
    b"2147483647",
    b"9223372036854775807",
    b"18446744073709551615",
    b"99999999999999999999999",
    b"1e999",
    "é".as_bytes(),
    "😀".as_bytes(),
    b"%ff",
    b"\r\n",
];
const PUNCTUATION: &[u8] = b" \t\n\"'\\/.,:;-+*?!&|#$%@^~=<>()[]{}";

fn damage(bytes: &mut Vec<u8>, samples: &[&[u8]], random: &mut StdRng) {
    let stretch = |of: &[u8], random: &mut StdRng| {
        let start = random.random_range(0..=of.len());
        start..of.len().min(start + (1 << random.random_range(0..6)))
    };
    let at = stretch(bytes, random);
    let new = match random.random_range(0..8) {
        0 | 1 if !at.is_empty() => return bytes[at.start] ^= 1 << random.random_range(0..8),
        2 => PIECES.choose(random).map_or(Vec::new(), |piece| piece.to_vec()),
        3 => Vec::from_iter(PUNCTUATION.choose(random).copied()),
        4 => samples.choose(random).map_or(Vec::new(), |other| other[stretch(other, random)].to_vec()),
        5 => bytes[at.clone()].repeat(*[0, 0, 2, 3, 40, 1000].choose(random).unwrap_or(&0)),
        6 if random.random_ratio(1, 4) => return bytes.truncate(at.start),
        _ => vec![random.random()],
    };
    // What keeps the length leaves offsets and counts right, and so gets further into a binary format.
    let end = *[at.start, at.end, bytes.len().min(at.start + new.len())].choose(random).unwrap_or(&at.end);
    bytes.splice(at.start..end, new);
}

#[derive(Clone, Copy)]
pub struct Trial {
    pub cases: usize,
    /// The most that the parser may hold at once, for input of up to some tens of kilobytes.
    pub memory_bytes: u64,
}

impl Default for Trial {
    fn default() -> Self {
        Self { cases: 10_000, memory_bytes: 4 << 20 }
    }
}

impl Trial {
    /// `parse` gets a sample's number and a copy of it, and says whether it took that. It must take each sample itself,
    /// or the copies would test only its first check.
    pub fn numbered(self, samples: &[&[u8]], mut parse: impl FnMut(usize, &[u8]) -> bool) {
        for (number, sample) in samples.iter().enumerate() {
            assert!(parse(number, sample), "the sample b\"{}\" is refused", sample.escape_ascii());
        }
        let times = std::env::var("VARVE_TEST_MUTATIONS").map_or(1, |times| times.parse().expect("a number"));
        let mut random = StdRng::seed_from_u64(1);
        for number in (0..samples.len()).cycle().take(self.cases * times) {
            let (mut input, mut has_returned) = (samples[number].to_vec(), false);
            for _ in 0..*[1, 1, 2, 4].choose(&mut random).unwrap_or(&1) {
                damage(&mut input, samples, &mut random);
            }
            let used = allocation_counter::measure(|| {
                has_returned = catch_unwind(AssertUnwindSafe(|| parse(number, &input))).is_ok();
            });
            let shown = input[..input.len().min(2000)].escape_ascii();
            assert!(has_returned, "it panics on b\"{shown}\"");
            assert!(used.bytes_max <= self.memory_bytes, "it takes {} bytes for b\"{shown}\"", used.bytes_max);
        }
    }

    pub fn bytes(self, samples: &[&[u8]], mut parse: impl FnMut(&[u8]) -> bool) {
        self.numbered(samples, |_, input| parse(input));
    }

    pub fn text(self, samples: &[&str], mut parse: impl FnMut(&str) -> bool) {
        let samples = Vec::from_iter(samples.iter().map(|sample| sample.as_bytes()));
        self.bytes(&samples, |input| parse(&String::from_utf8_lossy(input)));
    }
}

/// With the default [`Trial`].
pub fn text(samples: &[&str], parse: impl FnMut(&str) -> bool) {
    Trial::default().text(samples, parse);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "it panics on")]
    fn it_finds_a_cut_inside_a_character() {
        text(&["main~1"], |text| text.len() < 4 || !text[..4].is_empty());
    }

    #[test]
    #[should_panic(expected = "it takes")]
    fn it_finds_a_length_that_is_trusted() {
        Trial::default().bytes(&[b"\0\0\x01a"], |bytes| {
            let length = bytes.iter().take(3).fold(0, |length, &byte| length << 8 | usize::from(byte));
            std::hint::black_box(vec![0u8; length]).len() == 1
        });
    }
}
