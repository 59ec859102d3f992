//! Taking in a table by its metadata file.

use std::io::Read;

use bytes::Bytes;
use varve_engine::{Actor, Object, Outcome, Place, TableEdit};
use varve_model::{Invalid, TableName};

use super::locations::{ELSEWHERE, Store};
use super::tables::updated;
use super::{Catalog, Table};
use crate::Result;
use crate::error::require;
use crate::iceberg::{Metadata, Update};
use crate::json::{self, apart};
use crate::limits::METADATA_BYTES;

const GZIP_START: [u8; 2] = [0x1f, 0x8b];

fn inflated(file: Bytes) -> std::result::Result<Bytes, Invalid> {
    if !file.starts_with(&GZIP_START) {
        return Ok(file);
    }
    let mut json = Vec::new();
    let read = flate2::read::MultiGzDecoder::new(&file[..]).take(METADATA_BYTES + 1).read_to_end(&mut json);
    read.map_err(|error| Invalid(format!("it cannot be decompressed: {error}")))?;
    require!(json.len() as u64 <= METADATA_BYTES, "it has more than {METADATA_BYTES} bytes when it is decompressed");
    Ok(json.into())
}

/// A table from outside the store writes its new files inside it. Its old ones are ordinary objects, which a clean-up
/// would delete for every branch, so engines are told to do none.
fn adopt(store: &Store, name: &TableName, location: String, json: Bytes) -> Result<(Outcome, Table)> {
    let metadata = Metadata::parse(&json).map_err(|cause| Invalid::value("metadata file", &location, cause))?;
    let lists = metadata.snapshots.iter().filter_map(|snapshot| snapshot.manifest_list.as_ref());
    let statistics = metadata.statistics.iter().chain(&metadata.partition_statistics).map(|it| &it.statistics_path);
    let elsewhere = ELSEWHERE.iter().filter_map(|name| metadata.properties.get(*name));
    let mut updates = Vec::new();
    if !elsewhere.chain(lists).chain(statistics).chain([&location, &metadata.location]).all(|url| store.holds(url)) {
        updates = vec![
            Update::SetLocation { location: store.home(name, metadata.table_uuid.unwrap_or_default()) },
            Update::RemoveProperties { removals: ELSEWHERE.map(String::from).into() },
            Update::SetProperties { updates: [("gc.enabled".into(), "false".into())].into() },
        ];
    }
    let moved = updated(store, name, Some((&metadata, &location)), updates)?;
    let table = Table { location, metadata: json };
    Ok(moved.unwrap_or_else(|| (table.written(None), table)))
}

impl Catalog {
    /// Where the object is that a URL names. The caller judges who may read it.
    pub fn place_of(&self, location: &str) -> Result<Place> {
        let rule = || format!("it must be an object of this repository, s3://{}/<ref>/<path>", self.repository.name());
        let key = self.store().key(location).ok_or_else(|| Invalid::value("metadata location", location, rule()))?;
        Ok(Place::Key(key.to_owned()))
    }

    /// `file` is the object at `location`.
    pub async fn register_table(
        &self,
        actor: &Actor,
        name: &TableName,
        location: String,
        file: Object,
        overwrite: bool,
    ) -> Result<Table> {
        require!(file.entry.size <= METADATA_BYTES, "a metadata file may have {METADATA_BYTES} bytes");
        let (_, file) = self.engine.read_whole(file, METADATA_BYTES).await?;
        let (store, owned, url) = (self.store(), name.clone(), location.clone());
        let file =
            apart(0, move || Ok(inflated(file).map_err(|cause| Invalid::value("metadata file", &url, cause))?)).await?;
        let (outcome, table) = apart(json::values(&file), move || adopt(&store, &owned, location, file)).await?;
        let decide = || async {
            let found = if overwrite { self.find(name.path()).await?.map(|object| object.entry) } else { None };
            if found.is_none() {
                self.require_room_for(name).await?;
            }
            Ok((vec![TableEdit { path: name.path(), found, outcome: outcome.clone() }], ()))
        };
        self.change(actor, decide).await?;
        Ok(table)
    }
}
