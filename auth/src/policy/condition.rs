//! When a statement applies. The operators and `SourceIp` are lakeFS's. `User` and `Groups` are Varve's own.

use std::net::IpAddr;

use varve_engine::{EVERYONE, StatementCondition};
use varve_model::{Invalid, Network};
use wildmatch::WildMatch;

use super::Subject;

pub struct Condition {
    test: Test,
    negated: bool,
}

enum Test {
    /// It is about the user, and so was decided when it was compiled.
    Known(bool),
    SourceIn(Vec<Network>),
    SourceLike(Vec<WildMatch>),
}

impl Condition {
    pub fn new(
        StatementCondition { operator, key, values }: &StatementCondition,
        subject: &Subject<'_>,
    ) -> Result<Self, Invalid> {
        if values.is_empty() {
            return Err(Invalid::value("condition", operator, "it needs a key, and each key a value"));
        }
        let patterns = || values.iter().map(|value| WildMatch::new(value));
        let any_like = |names: &[&str]| {
            Test::Known(patterns().any(|like| names.iter().any(|&name| name != EVERYONE && like.matches(name))))
        };
        let test = match (operator.as_str(), key.as_str()) {
            ("IpAddress" | "NotIpAddress", "SourceIp") => {
                Test::SourceIn(values.iter().map(|value| value.parse()).collect::<Result<_, _>>()?)
            }
            ("IpAddress" | "NotIpAddress", _) => Err(Invalid::value("condition key", key, "it must be SourceIp"))?,
            ("StringLike" | "StringNotLike", "SourceIp") => Test::SourceLike(patterns().collect()),
            ("StringLike" | "StringNotLike", "User") => any_like(&[subject.user]),
            ("StringLike" | "StringNotLike", "Groups") => any_like(&subject.groups),
            ("StringLike" | "StringNotLike", _) => {
                Err(Invalid::value("condition key", key, "it must be User, Groups or SourceIp"))?
            }
            _ => {
                let known = "it must be IpAddress, NotIpAddress, StringLike or StringNotLike";
                Err(Invalid::value("condition operator", operator, known))?
            }
        };
        Ok(Self { test, negated: operator.contains("Not") })
    }

    /// Whether it holds, if that is the same for all of a user's requests.
    pub fn known(&self) -> Option<bool> {
        if let Test::Known(matches) = self.test { Some(matches != self.negated) } else { None }
    }

    pub fn holds(&self, source: IpAddr) -> bool {
        let matches = match &self.test {
            Test::Known(matches) => *matches,
            Test::SourceIn(networks) => networks.iter().any(|network| network.contains(source)),
            Test::SourceLike(patterns) => patterns.iter().any(|pattern| pattern.matches(&source.to_string())),
        };
        matches != self.negated
    }
}
