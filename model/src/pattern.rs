//! Globs for branch names. The state machine judges writes by them, so every version must match alike, which no
//! library promises.

use std::str::FromStr;

use crate::Invalid;
use crate::limits::{PATTERN_ALTERNATIVES, REF_NAME_BYTES};

/// `*` is any text, slashes too, `?` is one character, `[a-c]` and `[!a-c]` are one of a set or not of it, and
/// `{a,b}` is either.
#[derive(Debug, Clone)]
pub struct BranchPattern(Vec<Vec<Piece>>);

#[derive(Debug, Clone, Copy)]
enum Piece {
    Anything,
    /// A bit for each ASCII character, since a branch's name has no other.
    OneOf(u128),
}

impl FromStr for BranchPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refuse = |rule: String| Invalid::value("branch pattern", text, rule);
        if !(1..=REF_NAME_BYTES).contains(&text.len()) || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(refuse(format!("use 1 to {REF_NAME_BYTES} printable ASCII characters, with no space")));
        }
        // As in a name, two dots spell a slash.
        sequence(&mut text.replace("..", "/").as_bytes(), b"").map(Self).map_err(refuse)
    }
}

/// Reads up to any of `ends`, and returns each thing that its braces let it stand for.
fn sequence(rest: &mut &[u8], ends: &[u8]) -> Result<Vec<Vec<Piece>>, String> {
    let mut spellings = vec![Vec::new()];
    while rest.first().is_some_and(|next| !ends.contains(next)) {
        let piece = match rest.split_off_first() {
            Some(b'*') => Piece::Anything,
            Some(b'?') => Piece::OneOf(u128::MAX),
            Some(b'[') => Piece::OneOf(set(rest).ok_or("a '[' needs characters and a ']'")?),
            Some(b'\\') => Piece::OneOf(1 << rest.split_off_first().ok_or("it ends with '\\'")?),
            Some(b'{') => {
                let choices = choices(rest)?;
                if spellings.len() * choices.len() > PATTERN_ALTERNATIVES {
                    return Err(format!("its braces may stand for at most {PATTERN_ALTERNATIVES} patterns"));
                }
                let joined = |start: Vec<Piece>| choices.iter().map(move |choice| [&start[..], choice].concat());
                spellings = spellings.into_iter().flat_map(joined).collect();
                continue;
            }
            other => Piece::OneOf(other.map_or(0, |byte| 1 << byte)),
        };
        spellings.iter_mut().for_each(|spelling| spelling.push(piece));
    }
    Ok(spellings)
}

fn choices(rest: &mut &[u8]) -> Result<Vec<Vec<Piece>>, String> {
    let mut choices = Vec::new();
    loop {
        choices.extend(sequence(rest, b",}")?);
        if rest.split_off_first().ok_or("a '{' needs a '}'")? == &b'}' {
            return Ok(choices);
        }
    }
}

fn set(rest: &mut &[u8]) -> Option<u128> {
    let inside = rest.split_off(..rest.iter().position(|&byte| byte == b']')?)?;
    rest.split_off_first();
    let (negated, mut inside) = inside.strip_prefix(b"!").map_or((false, inside), |inside| (true, inside));
    let mut bits = 0;
    while let Some((first, last, length)) = match *inside {
        [first, b'-', last, ..] => Some((first, last, 3)),
        [only, ..] => Some((only, only, 1)),
        [] => None,
    } {
        bits = (first..=last).fold(bits, |bits, byte| bits | 1u128 << byte);
        inside = &inside[length..];
    }
    (bits != 0).then_some(if negated { !bits } else { bits })
}

impl BranchPattern {
    /// Its length with its braces written out, which the time to match it follows.
    pub fn characters(&self) -> usize {
        self.0.iter().map(|pieces| pieces.len().max(1)).sum()
    }

    pub fn matches(&self, name: &str) -> bool {
        name.is_ascii() && self.0.iter().any(|pieces| matches(pieces, name.as_bytes()))
    }
}

/// Only the latest `*` is ever tried again, so the time is at most the product of the lengths.
fn matches(pieces: &[Piece], name: &[u8]) -> bool {
    let (mut piece, mut at, mut retry) = (0, 0, None);
    while at < name.len() {
        match (pieces.get(piece), retry) {
            (Some(Piece::Anything), _) => (piece, retry) = (piece + 1, Some((piece + 1, at))),
            (Some(Piece::OneOf(bits)), _) if bits >> name[at] & 1 == 1 => (piece, at) = (piece + 1, at + 1),
            (_, Some((after, from))) => (piece, at, retry) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pieces[piece..].iter().all(|piece| matches!(piece, Piece::Anything))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_patterns_match() {
        for (pattern, yes, no) in [
            ("main", "main", "main2"),
            ("release/*", "release/1/2", "release"),
            ("release..*", "release/1", "release.1"),
            ("v?", "v1", "v12"),
            ("[a-cx]1", "x1", "d1"),
            ("[!a-c]1", "d1", "b1"),
            ("{main,prod-{eu,us}*}", "prod-us-1", "prod-asia"),
            (r"a\-b", "a-b", "a_b"),
        ] {
            let parsed: BranchPattern = pattern.parse().unwrap();
            assert!(parsed.matches(yes) && !parsed.matches(no), "{pattern}");
        }
        for bad in ["", "a b", "é", "[a", "[]", "[c-a]", "{a,b", "a\\", &"{a,b}".repeat(7), &"{".repeat(255)] {
            assert!(bad.parse::<BranchPattern>().is_err(), "{bad}");
        }
    }

    fn by_trying_every_way(pattern: &[u8], name: &[u8]) -> bool {
        match (pattern.split_first(), name.split_first()) {
            (Some((b'*', rest)), _) => (0..=name.len()).any(|skip| by_trying_every_way(rest, &name[skip..])),
            (Some((want, rest)), Some((found, name))) => {
                [b'?', *found].contains(want) && by_trying_every_way(rest, name)
            }
            (pattern, name) => pattern.is_none() && name.is_none(),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn wildcards_agree_with_brute_force(pattern in "[ab*?]{1,6}", name in "[ab/]{0,7}") {
            let expected = by_trying_every_way(pattern.as_bytes(), name.as_bytes());
            prop_assert_eq!(pattern.parse::<BranchPattern>().unwrap().matches(&name), expected);
        }
    }
}
