//! The names of the catalog's namespaces and tables, and where each of them is in a tree.
//!
//! ```text
//! on any branch      _varve_tables/sales.namespace
//!                    _varve_tables/sales/orders.table
//! in the table store _varve_tables/sales/orders.<the table's id>/…
//! ```
//!
//! So a policy about `_varve_tables/sales/orders.*` covers a table and its files.

use std::fmt::{self, Write};

use crate::limits::{NAMESPACE_LEVELS, TABLE_NAME_BYTES};
use crate::{Invalid, ObjectPath};

/// Only the catalog changes what a branch has here.
pub const TABLES_FOLDER: &str = "_varve_tables/";
/// The hidden branch that holds the files of every branch's tables. It is never committed, and a file in it is never
/// replaced.
pub const TABLE_STORE: &str = "_varve";
const NAMESPACE_ENDING: &str = ".namespace";
const TABLE_ENDING: &str = ".table";

/// One or more levels.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamespaceName(Vec<String>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableName(Vec<String>);

/// Every engine takes what this gives as part of a URL, with no decoding of its own.
fn escape(level: &str) -> String {
    level.chars().fold(String::new(), |mut escaped, c| {
        let is_plain = c.is_ascii_alphanumeric() || !c.is_ascii() || "_-".contains(c);
        let _ = if is_plain { escaped.write_char(c) } else { write!(escaped, "~{:02X}", c as u8) };
        escaped
    })
}

/// Only for exactly what [`escape`] gives, so that a name has one path.
fn unescape(text: &str) -> Option<String> {
    let mut parts = text.split('~');
    let mut level = parts.next()?.to_owned();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        level.push(u8::from_str_radix(code, 16).ok()?.into());
        level.push_str(rest);
    }
    (escape(&level) == text).then_some(level)
}

fn stem(levels: &[String]) -> String {
    TABLES_FOLDER.to_owned() + &Vec::from_iter(levels.iter().map(|level| escape(level))).join("/")
}

fn levels_of(path: &str, ending: &str) -> Option<Vec<String>> {
    path.strip_prefix(TABLES_FOLDER)?.strip_suffix(ending)?.split('/').map(unescape).collect()
}

fn path(levels: &[String], ending: &str) -> ObjectPath {
    (stem(levels) + ending).parse().expect("a name's limit is below a path's")
}

fn check(what: &str, levels: Vec<String>) -> Result<Vec<String>, Invalid> {
    let refuse = |rule: &dyn fmt::Display| Err(Invalid::value(what, &levels.join("."), rule));
    if levels.iter().any(|level| ["", ".", ".."].contains(&level.as_str()) || level.chars().any(char::is_control)) {
        return refuse(&"no part of it may be empty, . or .., or hold a control character");
    }
    if stem(&levels).len() - TABLES_FOLDER.len() > TABLE_NAME_BYTES {
        return refuse(&format_args!("it may have {TABLE_NAME_BYTES} bytes in all, and a symbol counts as three"));
    }
    Ok(levels)
}

impl NamespaceName {
    pub fn new(levels: Vec<String>) -> Result<Self, Invalid> {
        if !(1..=NAMESPACE_LEVELS).contains(&levels.len()) {
            let rule = format!("it must have 1 to {NAMESPACE_LEVELS} levels");
            return Err(Invalid::value("namespace", &levels.join("."), rule));
        }
        check("namespace", levels).map(Self)
    }

    /// The one whose entry or whose folder this is.
    pub fn at(path: &str) -> Option<Self> {
        Self::new(levels_of(path, NAMESPACE_ENDING).or_else(|| levels_of(path, "/"))?).ok()
    }

    pub fn levels(&self) -> &[String] {
        &self.0
    }

    pub fn path(&self) -> ObjectPath {
        path(&self.0, NAMESPACE_ENDING)
    }

    /// What the paths of everything inside it start with.
    pub fn folder(&self) -> String {
        stem(&self.0) + "/"
    }
}

impl TableName {
    pub fn new(NamespaceName(mut levels): NamespaceName, name: String) -> Result<Self, Invalid> {
        levels.push(name);
        check("table name", levels).map(Self)
    }

    fn of_levels(mut levels: Vec<String>) -> Result<Self, Invalid> {
        let name = levels.pop().unwrap_or_default();
        Self::new(NamespaceName::new(levels)?, name)
    }

    /// The one whose entry this is.
    pub fn at(path: &str) -> Option<Self> {
        Self::of_levels(levels_of(path, TABLE_ENDING)?).ok()
    }

    pub fn namespace(&self) -> NamespaceName {
        NamespaceName(self.0[..self.0.len() - 1].to_vec())
    }

    pub fn name(&self) -> &str {
        &self.0[self.0.len() - 1]
    }

    pub fn path(&self) -> ObjectPath {
        path(&self.0, TABLE_ENDING)
    }

    /// The folder in the table store, with no slash at its end, of a table that is created under this name.
    pub fn home(&self, id: &str) -> String {
        format!("{}.{id}", stem(&self.0))
    }
}

/// `sales.orders`, `sales/orders`, or the path of the table's entry, which can spell any name.
impl std::str::FromStr for TableName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let levels = || Vec::from_iter(text.split(if text.contains('/') { '/' } else { '.' }).map(String::from));
        match levels_of(text, TABLE_ENDING).unwrap_or_else(levels) {
            levels if levels.len() < 2 => Err(Invalid::value("table name", text, "it must be like namespace.table")),
            levels => Self::of_levels(levels),
        }
    }
}

impl fmt::Display for NamespaceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_paths_are_pinned() {
        let namespace = NamespaceName::new(vec!["sales".into(), "a.b/é ~".into()]).unwrap();
        let table = TableName::new(namespace.clone(), "new_orders-2".into()).unwrap();
        assert_eq!(namespace.path().as_str(), "_varve_tables/sales/a~2Eb~2Fé~20~7E.namespace");
        assert_eq!(table.path().as_str(), "_varve_tables/sales/a~2Eb~2Fé~20~7E/new_orders-2.table");
        assert_eq!(table.home("0f"), "_varve_tables/sales/a~2Eb~2Fé~20~7E/new_orders-2.0f");
    }

    #[test]
    fn what_is_no_name() {
        for bad in ["", "orders", "a..b", "a.", "a.b\n", &format!("a.{}", " ".repeat(200)), &["a"; 18].join(".")] {
            assert!(bad.parse::<TableName>().is_err(), "{bad}");
        }
        for path in ["a/b", "a.table", "a//b.table", "a/~41.table", "a/~2e.table", "a/b.c.table", "a/~.table"] {
            assert_eq!(TableName::at(&format!("{TABLES_FOLDER}{path}")), None, "{path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_path_gives_its_name_back(levels in prop::collection::vec("[a2E~./%é* ]{0,4}[aE~/]", 2..4)) {
            let table = TableName::of_levels(levels).unwrap();
            let namespace = table.namespace();
            prop_assert_eq!(table.path().as_str().parse(), Ok(table.clone()));
            prop_assert_eq!(NamespaceName::at(table.path().as_str()), None);
            prop_assert_eq!(NamespaceName::at(namespace.path().as_str()), Some(namespace.clone()));
            prop_assert_eq!(NamespaceName::at(&namespace.folder()), Some(namespace));
        }
    }
}
