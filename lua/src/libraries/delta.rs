//! `formats`: the log of a Delta table, for the exporter.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};
use bytes::Bytes;
use mlua::{Error, Lua, MultiValue, Result, Table, Value};
use parquet::file::reader::SerializedFileReader;
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use serde_json::{Value as Json, json};

use super::lakefs::Call;
use crate::binding::Library;
use crate::value::{array, to_lua};

const VERSION_DIGITS: usize = 20;

/// The log is read as the hook's user, so the keys that lakeFS needs are ignored.
pub fn fill(library: &Library<'_>) -> Result<()> {
    library.add("delta_client", |lua, _: MultiValue| {
        let client = Library::new(lua)?;
        client.add("get_table", |lua, (repository, reference, path): (String, String, String)| {
            let folder = [path.trim_end_matches('/'), "_delta_log/"].join("/").trim_start_matches('/').to_owned();
            Log { lua, repository, reference, folder }.read()
        })?;
        Ok(client.table)
    })
}

struct Log<'a> {
    lua: &'a Lua,
    repository: String,
    reference: String,
    folder: String,
}

impl Log<'_> {
    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::runtime(format!("cannot read the Delta log {:?}: {cause}", self.folder))
    }

    /// By version, what follows it in the name of each file.
    fn files(&self) -> Result<BTreeMap<u64, Vec<String>>> {
        let (mut files, mut after) = (BTreeMap::<u64, Vec<String>>::new(), Some(String::new()));
        while after.is_some() {
            let [prefix, delimiter, amount] = [&*self.folder, "/", "1000"].map(|text| Some(text.to_owned()));
            let parameters = [("prefix", prefix), ("delimiter", delimiter), ("amount", amount), ("after", after)];
            let call = Call::get(&[&self.repository, "refs", &self.reference, "objects", "ls"], &parameters);
            let page: Json = serde_json::from_slice(&call.expect(self.lua, &self.folder)?).map_err(Error::runtime)?;
            for path in page["results"].as_array().into_iter().flatten().filter_map(|found| found["path"].as_str()) {
                if let Some((version, ending)) = path[self.folder.len()..].split_at_checked(VERSION_DIGITS)
                    && let Ok(version) = version.parse()
                {
                    files.entry(version).or_default().push(ending.to_owned());
                }
            }
            after = page["pagination"]["next_offset"].as_str().filter(|next| !next.is_empty()).map(String::from);
        }
        Ok(files)
    }

    fn file(&self, version: u64, ending: &str) -> Result<Vec<u8>> {
        let path = format!("{}{version:0VERSION_DIGITS$}{ending}", self.folder);
        Call::object(&self.repository, &self.reference, &path).expect(self.lua, &path)
    }

    /// The table as it then was, as the actions of one commit.
    fn checkpoint(&self, version: u64, parts: &[&String]) -> Result<Vec<BString>> {
        let mut actions = Vec::new();
        for ending in parts {
            let reader = SerializedFileReader::new(Bytes::from(self.file(version, ending)?));
            for row in RowIter::from_file_into(Box::new(reader.map_err(|error| self.fault(error))?)) {
                let mut action = row_to_json(&row.map_err(|error| self.fault(error))?);
                if action.get("sidecar").is_some() {
                    return Err(self.fault("its checkpoint has sidecar files, which are not supported"));
                }
                if let Some(add) = action.get_mut("add").and_then(Json::as_object_mut) {
                    add.retain(|name, _| !name.ends_with("_parsed"));
                }
                if action.get("remove").or(action.get("checkpointMetadata")).is_none() {
                    actions.push(action.to_string().into());
                }
            }
        }
        Ok(actions)
    }

    /// Each version's actions, and the table's metadata. If the first commits have been cleaned away, it starts with
    /// the oldest checkpoint that the others follow.
    fn read(&self) -> Result<(Table, Value)> {
        let files = self.files()?;
        let commits = files.iter().filter(|(_, endings)| endings.iter().any(|ending| ending == ".json"));
        let commits: Vec<u64> = commits.map(|(version, _)| *version).collect();
        let last = *commits.last().ok_or_else(|| self.fault("it has no commit"))?;
        let first =
            (0..=last).rev().take_while(|version| commits.binary_search(version).is_ok()).last().unwrap_or(last);
        let mut log = BTreeMap::new();
        if first > 0 {
            let mut whole =
                files.range(first - 1..=last).filter_map(|(at, endings)| Some((*at, checkpoint_parts(endings)?)));
            let missing = || self.fault(format_args!("version {} is gone, and no checkpoint replaces it", first - 1));
            let (version, parts) = whole.next().ok_or_else(missing)?;
            log.insert(version, self.checkpoint(version, &parts)?);
        }
        for version in log.keys().next().map_or(0, |checkpoint| checkpoint + 1)..=last {
            let text = self.file(version, ".json")?;
            log.insert(version, text.lines().filter(|line| !line.trim_ascii().is_empty()).map(BString::from).collect());
        }
        let metadata =
            log.values().flatten().rev().filter(|action| action.contains_str("\"metaData\"")).find_map(|action| {
                serde_json::from_slice::<Json>(action).ok()?.get("metaData").filter(|found| found.is_object()).cloned()
            });
        let it = metadata.ok_or_else(|| self.fault("it has no metadata"))?;
        let [name, description] = ["name", "description"].map(|field| it[field].as_str().unwrap_or_default());
        let metadata = json!({
            "id": it["id"], "name": name, "description": description, "schema_string": it["schemaString"],
            "partition_columns": it["partitionColumns"], "configuration": it["configuration"],
            "created_time": it["createdTime"],
        });
        let versions = self.lua.create_table()?;
        log.into_iter().try_for_each(|(version, actions)| versions.set(version, array(self.lua, actions)?))?;
        Ok((versions, to_lua(self.lua, &metadata)?))
    }
}

/// `.checkpoint.parquet`, or every `.checkpoint.<part>.<parts>.parquet`.
fn checkpoint_parts(endings: &[String]) -> Option<Vec<&String>> {
    let parts = |ending: &str| match ending.strip_prefix(".checkpoint")?.strip_suffix(".parquet")? {
        "" => Some(1),
        numbers => numbers.rsplit('.').next()?.parse::<usize>().ok(),
    };
    let of = |count| Vec::from_iter(endings.iter().filter(|ending| parts(ending) == Some(count)));
    endings.iter().filter_map(|ending| parts(ending)).find(|&count| of(count).len() == count).map(of)
}

fn row_to_json(row: &Row) -> Json {
    let fields = row.get_column_iter().filter(|(_, field)| **field != Field::Null);
    fields.map(|(name, field)| (name.clone(), field_to_json(field))).collect()
}

fn field_to_json(field: &Field) -> Json {
    match field {
        Field::Bool(flag) => (*flag).into(),
        Field::Int(number) => (*number).into(),
        Field::Long(number) => (*number).into(),
        Field::Str(text) => text.as_str().into(),
        Field::Group(row) => row_to_json(row),
        Field::ListInternal(list) => list.elements().iter().map(field_to_json).collect(),
        Field::MapInternal(map) => {
            let key = |key| field_to_json(key).as_str().unwrap_or_default().to_owned();
            map.entries().iter().map(|(name, value)| (key(name), field_to_json(value))).collect()
        }
        // Only parsed statistics have other types.
        _ => Json::Null,
    }
}
