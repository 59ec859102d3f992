use std::fmt;
use std::str::FromStr;

use crate::limits::{REF_NAME_BYTES, REF_NAME_LEVELS};
use crate::{CommitId, Invalid};

macro_rules! validated_text {
    ($(#[$doc:meta])* $name:ident, $parse:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                $parse(text).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}
pub(crate) use validated_text;

validated_text!(
    /// A repository's name, which is also its S3 bucket name.
    RepositoryName,
    repository_name
);
validated_text!(
    /// A branch's name. Parsing reads `..` as `/`, for clients that split a URI at its first slash.
    BranchName,
    branch_name
);
validated_text!(
    /// A tag's name. Parsing reads `..` as `/`, as for a branch.
    TagName,
    |text| ref_name("tag name", text)
);

impl RepositoryName {
    pub const RULE: &str = "use 3 to 63 lower-case letters, digits and hyphens, starting with a letter or digit";
}

fn repository_name(text: &str) -> Result<String, Invalid> {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if (3..=63).contains(&text.len()) && text.bytes().all(allowed) && !text.starts_with('-') {
        return Ok(text.to_owned());
    }
    Err(Invalid::value("repository name", text, RepositoryName::RULE))
}

fn branch_name(text: &str) -> Result<String, Invalid> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
    if !text.bytes().all(allowed) || text.starts_with('-') {
        let rule = "use letters, digits, '_', '-', '.' and '/', starting with a letter, digit or '_'";
        return Err(Invalid::value("branch name", text, rule));
    }
    let name = ref_name("branch name", text)?;
    if name.split('/').any(|level| level.starts_with('.')) {
        return Err(Invalid::value("branch name", text, "no part of it may start with '.'"));
    }
    Ok(name)
}

/// The rules that branches and tags share.
fn ref_name(what: &str, text: &str) -> Result<String, Invalid> {
    if text.parse::<CommitId>().is_ok() {
        return Err(Invalid::value(what, text, "it would be read as a commit id"));
    }
    ref_base(what, text)
}

/// Checks the part of a ref expression that comes before its modifiers, and spells it with slashes.
pub(crate) fn ref_base(what: &str, text: &str) -> Result<String, Invalid> {
    let name = text.replace("..", "/");
    let refuse = |rule: &dyn fmt::Display| Err(Invalid::value(what, text, rule));
    if name.is_empty() || name.len() > REF_NAME_BYTES {
        return refuse(&format_args!("it must be 1 to {REF_NAME_BYTES} bytes long"));
    }
    if let Some(c) = name.chars().find(|c| c.is_control() || c.is_whitespace() || "~^@$:?*[\\".contains(*c)) {
        return refuse(&format_args!("it may not hold {c:?}"));
    }
    if name.split('/').count() > REF_NAME_LEVELS {
        return refuse(&format_args!("it may have at most {REF_NAME_LEVELS} parts"));
    }
    if name.split('/').any(|level| level.is_empty() || level.ends_with('.') || level.ends_with(".lock")) {
        return refuse(&"no part of it may be empty, or end with '.' or '.lock'");
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repository_names() {
        for good in ["abc", "0-a", &"a".repeat(63)] {
            assert_eq!(good.parse::<RepositoryName>().unwrap().as_str(), good);
        }
        for bad in ["", "ab", "-ab", "Abc", "a_b", "a.b", "a/b", "äbc", &"a".repeat(64)] {
            assert!(bad.parse::<RepositoryName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn branch_names() {
        for good in ["main", "_x", "feature/new-transform", "release/1.2", "abc123"] {
            assert_eq!(good.parse::<BranchName>().unwrap().as_str(), good);
        }
        let (id, long, deep) = ("a".repeat(64), "x".repeat(256), ["a"; 17].join("/"));
        let bad =
            ["", "-a", "a b", "/a", "a/", "a//b", "a...b", ".a", "a.", "a.lock", "a~1", "a@", "é", &id, &long, &deep];
        for bad in bad {
            assert!(bad.parse::<BranchName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn two_dots_spell_a_slash() {
        assert_eq!("feature..x".parse::<BranchName>(), "feature/x".parse());
        assert_eq!("v..1.0+β".parse::<TagName>().unwrap().as_str(), "v/1.0+β");
    }

    #[test]
    fn a_message_escapes_and_shortens_its_input() {
        let error = format!("a\n{}", "é".repeat(500)).parse::<TagName>().unwrap_err().to_string();
        assert!(error.starts_with("invalid tag name \"a\\n") && error.len() < 200, "{error}");
    }
}
