use bstr::{BString, ByteSlice};
use mlua::Result;

use crate::binding::Library;
use crate::value::array;

type Pair = (BString, BString);

/// Go's way to say how many: a negative number is all.
pub fn at_most(count: Option<i64>) -> usize {
    count.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX)
}

pub fn fill(library: &Library<'_>) -> Result<()> {
    library.add("split", |lua, (text, separator): Pair| match separator.is_empty() {
        true => array(lua, text.char_indices().map(|(start, end, _)| BString::from(&text[start..end]))),
        false => array(lua, text.split_str(&*separator).map(BString::from)),
    })?;
    library.add("trim", |lua, text: BString| lua.create_string(text.trim_with(char::is_whitespace)))?;
    library.add("replace", |lua, (text, old, new, count): (BString, BString, BString, Option<i64>)| {
        lua.create_string(text.replacen(&*old, &*new, at_most(count)))
    })?;
    library.add("has_prefix", |_, (text, prefix): Pair| Ok(text.starts_with(&prefix)))?;
    library.add("has_suffix", |_, (text, suffix): Pair| Ok(text.ends_with(&suffix)))?;
    library.add("contains", |_, (text, part): Pair| Ok(text.contains_str(&*part)))
}
