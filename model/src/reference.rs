use std::fmt;
use std::str::FromStr;

use crate::limits::{REF_EXPRESSION_BYTES, REF_NAME_LEVELS};
use crate::name::ref_base;
use crate::time::parse_time;
use crate::{BranchName, CommitId, Invalid, format_time};

/// A way to name a commit or a branch: a branch, tag, commit id or id prefix, and then a modifier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RefExpr {
    base: String,
    modifier: Modifier,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Modifier {
    None,
    /// `@`: a branch's head, without its uncommitted changes.
    Committed,
    /// `$`: a branch with its uncommitted changes.
    Staged,
    /// A walk back through history.
    Steps(Vec<Step>),
    /// `@<time>`: what a branch's head was at that time, in milliseconds, and then a walk back from there.
    At(u64, Vec<Step>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// `~n`: the first parent, `n` times.
    Ancestor(u32),
    /// `^n`: the `n`th parent. `^0` is the commit itself.
    Parent(u32),
}

impl RefExpr {
    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn modifier(&self) -> &Modifier {
        &self.modifier
    }

    /// The time at which to look a branch up, if not now.
    pub fn time_ms(&self) -> Option<u64> {
        if let Modifier::At(time_ms, _) = self.modifier { Some(time_ms) } else { None }
    }

    pub fn steps(&self) -> &[Step] {
        if let Modifier::Steps(steps) | Modifier::At(_, steps) = &self.modifier { steps } else { &[] }
    }

    /// Whether a read through this expression sees uncommitted changes, if it names a branch.
    pub fn sees_staged(&self) -> bool {
        matches!(self.modifier, Modifier::None | Modifier::Staged)
    }

    /// Every way to read `key` as `<ref>/<path>`, shortest ref first. No ref's name is a directory of
    /// another's, so at most one of them names a branch or tag.
    pub fn splits(key: &str) -> Vec<(Self, &str)> {
        let slashes = key.match_indices('/').take(REF_NAME_LEVELS);
        slashes.map_while(|(at, _)| Some((key[..at].parse().ok()?, &key[at + 1..]))).collect()
    }
}

impl FromStr for RefExpr {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > REF_EXPRESSION_BYTES {
            return Err(Invalid::value("ref", text, format_args!("it may have at most {REF_EXPRESSION_BYTES} bytes")));
        }
        let (base, suffix) = text.split_at(text.find(['~', '^', '@', '$']).unwrap_or(text.len()));
        let walk = |suffix| {
            let rule = "a name may be followed by '@', by '$', or by '@<time>' and any number of '~n' and '^n'";
            steps(suffix).ok_or_else(|| Invalid::value("ref", text, rule))
        };
        let modifier = match (suffix, suffix.strip_prefix('@')) {
            ("", _) => Modifier::None,
            ("@", _) => Modifier::Committed,
            ("$", _) => Modifier::Staged,
            (_, Some(rest)) => {
                let (time, rest) = rest.split_at(rest.find(['~', '^']).unwrap_or(rest.len()));
                let rule = "the time after '@' must be like 2026-12-01T10:00:00.250Z, 20261201T100000Z or 2026-12-01";
                Modifier::At(parse_time(time).ok_or_else(|| Invalid::value("ref", text, rule))?, walk(rest)?)
            }
            (_, None) => Modifier::Steps(walk(suffix)?),
        };
        Ok(Self { base: ref_base("ref", base)?, modifier })
    }
}

fn steps(mut text: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while let Some(mark) = text.chars().next() {
        let step = match mark {
            '~' => Step::Ancestor,
            '^' => Step::Parent,
            _ => return None,
        };
        let rest = &text[1..];
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        steps.push(step(if digits.is_empty() { 1 } else { digits.parse().ok()? }));
        text = rest;
    }
    Some(steps)
}

impl fmt::Display for RefExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.base)?;
        match &self.modifier {
            Modifier::None | Modifier::Steps(_) => {}
            Modifier::Committed => f.write_str("@")?,
            Modifier::Staged => f.write_str("$")?,
            Modifier::At(time_ms, _) => write!(f, "@{}", format_time(*time_ms))?,
        }
        self.steps().iter().try_for_each(|step| match step {
            Step::Ancestor(n) => write!(f, "~{n}"),
            Step::Parent(n) => write!(f, "^{n}"),
        })
    }
}

impl From<&BranchName> for RefExpr {
    fn from(branch: &BranchName) -> Self {
        Self { base: branch.to_string(), modifier: Modifier::None }
    }
}

impl From<CommitId> for RefExpr {
    fn from(id: CommitId) -> Self {
        Self { base: id.to_string(), modifier: Modifier::None }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn modifiers() {
        let parse = |text: &str| text.parse::<RefExpr>().map(|expr| expr.modifier);
        assert_eq!(parse("main"), Ok(Modifier::None));
        assert_eq!(parse("a/b@"), Ok(Modifier::Committed));
        assert_eq!(parse("main$"), Ok(Modifier::Staged));
        let steps = vec![Step::Ancestor(1), Step::Parent(2), Step::Ancestor(10), Step::Parent(1)];
        assert_eq!(parse("main~^2~10^"), Ok(Modifier::Steps(steps)));
        for bad in ["", "~1", "main~x", "main@~1", "main~1@", "main$$", "main~-1", "main~99999999999", "a b", "a~é"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn times() {
        let print = |time: &str| format!("a/b@{time}").parse::<RefExpr>().map(|expr| expr.to_string());
        for same in ["2026-12-01T10:00:00.250Z", "20261201T100000.25Z", "2026-12-01T12:00:00.250999+02:00"] {
            assert_eq!(print(same).unwrap(), "a/b@2026-12-01T10:00:00.250Z");
        }
        assert_eq!(print("20261201T100000Z~2^").unwrap(), "a/b@2026-12-01T10:00:00.000Z~2^1");
        assert_eq!(print("2026-12-01").unwrap(), "a/b@2026-12-01T00:00:00.000Z");
        for bad in ["2026-12-01T10:00:00", "2026-13-01", "26-1-1", "1969-12-31", "yesterday", "2026-12-01$", "~1"] {
            assert!(print(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_key_splits_until_its_ref_would_be_invalid() {
        let splits = |key| RefExpr::splits(key).iter().map(|(expr, path)| format!("{expr}|{path}")).collect::<Vec<_>>();
        assert_eq!(splits("a/b~1/c/d"), ["a|b~1/c/d", "a/b~1|c/d"]);
        assert_eq!(splits("a..b//c"), ["a/b|/c"]);
        assert_eq!(splits("main/"), ["main|"]);
        assert!(splits("main").is_empty() && splits("/main/a").is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_parses_prints_as_the_same_expression(text in "[aé./]{1,4}[a~^@$0-2]{0,4}") {
            if let Ok(expr) = text.parse::<RefExpr>() {
                prop_assert_eq!(expr.to_string().parse(), Ok(expr));
            }
        }
    }
}
