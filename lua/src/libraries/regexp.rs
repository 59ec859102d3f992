//! `regexp`, in Go's syntax.

use std::cell::RefCell;
use std::collections::HashMap;

use bstr::BString;
use mlua::{Error, Lua, Result, Table};
use regex::bytes::{Captures, Regex, RegexBuilder};

use super::re2;
use super::strings::at_most;
use crate::binding::Library;
use crate::value::array;

/// Scripts call `match` with the same few patterns for every path.
const REMEMBERED_PATTERNS: usize = 64;

pub fn compile(pattern: &str) -> Result<Regex> {
    RegexBuilder::new(&re2::translate(pattern)).octal(true).build().map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::runtime(format!("invalid regular expression {pattern:?}: {cause}"))
    })
}

pub fn fill(library: &Library<'_>) -> Result<()> {
    let compiled = RefCell::new(HashMap::new());
    library.add("match", move |_, (pattern, text): (String, BString)| {
        let mut compiled = compiled.borrow_mut();
        if !compiled.contains_key(&pattern) {
            if compiled.len() == REMEMBERED_PATTERNS {
                compiled.clear();
            }
            compiled.insert(pattern.clone(), compile(&pattern)?);
        }
        Ok(compiled[&pattern].is_match(&text))
    })?;
    library.add("quote_meta", |_, text: String| {
        let quoted = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
        Ok(text.chars().flat_map(quoted).collect::<String>())
    })?;
    library.add("compile", |lua, pattern: String| methods(lua, &compile(&pattern)?))
}

/// A group that took no part is empty.
fn groups(lua: &Lua, found: Option<Captures<'_>>) -> Result<Table> {
    let groups = found.iter().flat_map(Captures::iter);
    array(lua, groups.map(|group| BString::from(group.map_or(&[][..], |group| group.as_bytes()))))
}

fn methods(lua: &Lua, regex: &Regex) -> Result<Table> {
    let (library, [a, b, c, d]) = (Library::new(lua)?, [regex; 4].map(Regex::clone));
    library
        .add("find", move |lua, text: BString| lua.create_string(a.find(&text).map_or(&[][..], |it| it.as_bytes())))?;
    library.add("find_submatch", move |lua, text: BString| groups(lua, b.captures(&text)))?;
    library.add("find_all", move |lua, (text, count): (BString, Option<i64>)| {
        array(lua, c.find_iter(&text).take(at_most(count)).map(|found| BString::from(found.as_bytes())))
    })?;
    library.add("find_all_submatch", move |lua, (text, count): (BString, Option<i64>)| {
        let all = d.captures_iter(&text).take(at_most(count)).map(|found| groups(lua, Some(found)));
        array(lua, all.collect::<Result<Vec<_>>>()?)
    })?;
    Ok(library.table)
}
