use mlua::{Error, Result, Variadic};

use crate::binding::Library;

fn separator(given: Option<String>) -> Result<String> {
    Some(given.unwrap_or("/".into()))
        .filter(|it| !it.is_empty())
        .ok_or_else(|| Error::runtime("the separator is empty"))
}

pub fn fill(library: &Library<'_>) -> Result<()> {
    library.add("default_separator", |_, ()| Ok("/"))?;
    library.add("parse", |lua, (path, given): (String, Option<String>)| {
        let separator = separator(given)?;
        let path = path.strip_suffix(&separator).unwrap_or(&path);
        let (parent, name) = path.split_at(path.rfind(&separator).map_or(0, |at| at + separator.len()));
        lua.create_table_from([("parent", parent), ("base_name", name)])
    })?;
    library.add("join", |_, (separator, parts): (String, Variadic<String>)| {
        let mut joined = String::new();
        for (index, part) in parts.iter().enumerate() {
            let part = part.strip_prefix(&separator).filter(|_| index > 0).unwrap_or(part);
            joined.push_str(part);
            if index + 1 < parts.len() && !part.ends_with(&separator) {
                joined.push_str(&separator);
            }
        }
        Ok(joined)
    })?;
    library.add("is_hidden", |_, (path, given, prefix): (String, Option<String>, Option<String>)| {
        Ok(path.split(&separator(given)?).any(|name| name.starts_with(prefix.as_deref().unwrap_or("_"))))
    })?;
    library.add("extract_dir_name", |_, path: String| {
        let folder = path.rsplit_once('/').map(|(folder, _)| folder.trim_end_matches('/'));
        Ok(folder.map_or(".", |folder| if folder.is_empty() { "/" } else { folder }).to_owned())
    })
}
