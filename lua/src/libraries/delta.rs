//! `formats`: the log of a Delta table, for the exporter.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BString, ByteSlice};
use bytes::Bytes;
use mlua::{Error, Lua, MultiValue, Result, Table, Value};
use parquet::file::reader::SerializedFileReader;
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use serde_json::{Value as Json, json};

use varve_model::{DELTA_LOG, LogFile};

use super::lakefs::Call;
use crate::binding::Library;
use crate::value::{array, to_lua};

/// The log is read as the hook's user, so the keys that lakeFS needs are ignored.
pub fn fill(library: &Library<'_>) -> Result<()> {
    library.add("delta_client", |lua, _: MultiValue| {
        let client = Library::new(lua)?;
        client.add("get_table", |lua, (repository, reference, path): (String, String, String)| {
            let folder = [path.trim_end_matches('/'), DELTA_LOG].join("/").trim_start_matches('/').to_owned();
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

#[derive(Default)]
struct Files {
    commits: BTreeSet<u64>,
    /// The names of those in Parquet, by version and number of parts, and then by part.
    checkpoints: BTreeMap<(u64, u64), BTreeMap<u64, String>>,
}

impl Log<'_> {
    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::runtime(format!("cannot read the Delta log {:?}: {cause}", self.folder))
    }

    fn files(&self) -> Result<Files> {
        let (mut files, mut after) = (Files::default(), Some(String::new()));
        while after.is_some() {
            let [prefix, delimiter, amount] = [&*self.folder, "/", "1000"].map(|text| Some(text.to_owned()));
            let parameters = [("prefix", prefix), ("delimiter", delimiter), ("amount", amount), ("after", after)];
            let call = Call::get(&[&self.repository, "refs", &self.reference, "objects", "ls"], &parameters);
            let page: Json = serde_json::from_slice(&call.expect(self.lua, &self.folder)?).map_err(Error::runtime)?;
            for path in page["results"].as_array().into_iter().flatten().filter_map(|found| found["path"].as_str()) {
                let name = path.strip_prefix(&self.folder).unwrap_or_default();
                match LogFile::named(name) {
                    Some(LogFile::Commit(version)) => _ = files.commits.insert(version),
                    Some(LogFile::Checkpoint { version, part, parts }) if name.ends_with(".parquet") => {
                        files.checkpoints.entry((version, parts)).or_default().insert(part, name.to_owned());
                    }
                    _ => {}
                }
            }
            after = page["pagination"]["next_offset"].as_str().filter(|next| !next.is_empty()).map(String::from);
        }
        Ok(files)
    }

    fn file(&self, name: &str) -> Result<Vec<u8>> {
        let path = [&self.folder, name].concat();
        Call::object(&self.repository, &self.reference, &path).expect(self.lua, &path)
    }

    /// The table as it then was, as the actions of one commit.
    fn checkpoint(&self, parts: &BTreeMap<u64, String>) -> Result<Vec<BString>> {
        let mut actions = Vec::new();
        for name in parts.values() {
            let reader = SerializedFileReader::new(Bytes::from(self.file(name)?));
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
        let Files { commits, checkpoints } = self.files()?;
        let last = *commits.last().ok_or_else(|| self.fault("it has no commit"))?;
        let first = (0..=last).rev().take_while(|version| commits.contains(version)).last().unwrap_or(last);
        let mut log = BTreeMap::new();
        if let Some(gone) = first.checked_sub(1) {
            let mut usable = checkpoints.range((gone, 0)..(last + 1, 0));
            let whole = usable.find(|((_, parts), names)| names.len() as u64 == *parts);
            let missing = || self.fault(format_args!("version {gone} is gone, and no checkpoint replaces it"));
            let (&(version, _), names) = whole.ok_or_else(missing)?;
            log.insert(version, self.checkpoint(names)?);
        }
        for version in log.keys().next().map_or(0, |checkpoint| checkpoint + 1)..=last {
            let text = self.file(&LogFile::commit_name(version))?;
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
