//! A table's entry has the bytes of its current metadata file, and names that file in its user metadata.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use varve_engine::{Actor, Object, Outcome, TableEdit};
use varve_model::{Attributes, Entry, Invalid, ObjectPath, TableName, now_ms};

use super::locations::Store;
use super::{Catalog, JSON};
use crate::error::require;
use crate::iceberg::{self, Metadata, NewTable, Requirement, Update};
use crate::json::{self, apart};
use crate::limits::{METADATA_BYTES, METADATA_VALUES, TABLES_IN_TRANSACTION, TRANSACTION_BYTES};
use crate::{Error, Result};

const FORMAT: (&str, &str) = ("format", "iceberg");
const LOCATION: &str = "metadata-location";
const TABLES_AT_A_TIME: usize = 4;

#[derive(Debug, Clone)]
pub struct Table {
    /// The URL of its metadata file. It is empty for a table that is only staged.
    pub location: String,
    /// That file's JSON.
    pub metadata: Bytes,
}

#[derive(Debug, Clone)]
pub struct TableChange {
    pub name: TableName,
    pub requirements: Vec<Requirement>,
    pub updates: Vec<Update>,
}

impl TableChange {
    /// Of the changes in one transaction.
    pub fn check_count(count: usize) -> Result<()> {
        let is_few = (1..=TABLES_IN_TRANSACTION).contains(&count);
        require!(is_few, "a transaction must change 1 to {TABLES_IN_TRANSACTION} tables");
        Ok(())
    }
}

impl Table {
    pub(crate) fn values(&self) -> usize {
        json::values(&self.metadata)
    }

    pub(crate) fn parse(&self) -> Result<Metadata> {
        Metadata::parse(&self.metadata)
            .map_err(|cause| Error::Unreadable(format!("{:?} is corrupt: {cause}", self.location)))
    }

    /// `file` is for one whose metadata file has yet to be stored.
    pub(super) fn written(&self, file: Option<ObjectPath>) -> Outcome {
        let metadata = [FORMAT, (LOCATION, &self.location)].map(|(name, value)| (name.to_owned(), value.to_owned()));
        Outcome::Written {
            content: self.metadata.clone(),
            attributes: Attributes::new(Some(JSON), metadata.into()),
            file,
        }
    }
}

/// What `updates` make of a table, or make from nothing.
pub(super) fn updated(
    store: &Store,
    name: &TableName,
    base: Option<(&Metadata, &str)>,
    updates: Vec<Update>,
) -> Result<Option<(Outcome, Table)>> {
    updates.iter().try_for_each(|update| store.check(update))?;
    let Some(metadata) = iceberg::apply(base, updates, now_ms() as i64)? else { return Ok(None) };
    let file = Store::metadata_file(name, metadata.table_uuid.unwrap_or_default(), base.map(|(_, file)| file))?;
    let table = Table { location: store.url(file.as_str()), metadata: metadata.into_json().into() };
    let fits = table.metadata.len() as u64 <= METADATA_BYTES;
    require!(fits, "the table's metadata would have more than {METADATA_BYTES} bytes: expire some of its snapshots");
    json::check(&table.metadata, METADATA_VALUES)
        .map_err(|cause| Invalid(format!("the table's metadata would be too large: {cause}")))?;
    Ok(Some((table.written(Some(file)), table)))
}

fn decide(store: &Store, change: TableChange, current: Option<Table>) -> Result<(Outcome, Table)> {
    let TableChange { name, requirements, updates } = change;
    let Some(current) = current else {
        let expects_nothing = |it: &Requirement| {
            matches!(it, Requirement::AssertCreate | Requirement::AssertRefSnapshotId { snapshot_id: None, .. })
        };
        require!(requirements.iter().all(expects_nothing), "nothing can be required of a table that is being created");
        return updated(store, &name, None, updates)?.ok_or(Error::NoTable(name));
    };
    let metadata = current.parse()?;
    requirements.iter().try_for_each(|requirement| requirement.check(&metadata))?;
    let changed = updated(store, &name, Some((&metadata, &current.location)), updates)?;
    Ok(changed.unwrap_or((Outcome::Unchanged, current)))
}

/// Its new files go under its new name, so that the policies about that name cover them. A location that a user has
/// chosen stays.
fn renamed(store: &Store, [from, to]: [TableName; 2], table: Table) -> Result<Outcome> {
    let metadata = table.parse()?;
    let id = metadata.table_uuid.unwrap_or_default();
    let moving =
        (metadata.location == store.home(&from, id)).then(|| Update::SetLocation { location: store.home(&to, id) });
    let moved = updated(store, &to, Some((&metadata, &table.location)), moving.into_iter().collect())?;
    Ok(moved.map_or_else(|| table.written(None), |(outcome, _)| outcome))
}

impl Catalog {
    pub(super) fn store(&self) -> Store {
        Store(self.repository.name().clone())
    }

    async fn require_table(&self, name: &TableName) -> Result<Object> {
        self.find(name.path()).await?.ok_or_else(|| Error::NoTable(name.clone()))
    }

    async fn read_table(&self, name: &TableName, object: Object) -> Result<(Entry, Table)> {
        let (Object { entry, .. }, metadata) = self.engine.read_whole(object, METADATA_BYTES).await?;
        let about = &entry.attributes.metadata;
        let location = about.get(LOCATION).filter(|_| about.get(FORMAT.0).is_some_and(|format| format == FORMAT.1));
        let foreign = || Error::Unreadable(format!("the entry {:?} is not an Iceberg table's", name.path().as_str()));
        let location = location.ok_or_else(foreign)?.clone();
        Ok((entry, Table { location, metadata }))
    }

    /// It changes whenever the table does.
    pub async fn table_tag(&self, name: &TableName) -> Result<String> {
        Ok(self.require_table(name).await?.entry.etag)
    }

    /// With its tag.
    pub async fn table(&self, name: &TableName) -> Result<(String, Table)> {
        let (entry, table) = self.read_table(name, self.require_table(name).await?).await?;
        Ok((entry.etag, table))
    }

    pub(super) async fn require_room_for(&self, name: &TableName) -> Result<()> {
        self.require_namespace(&name.namespace()).await?;
        self.find(name.path()).await?.map_or(Ok(()), |_| Err(Error::Exists("Table", name.to_string())))
    }

    /// If it is only `staged`, the catalog stays as it is. Its writer may then store files, and creates the table with a
    /// change that requires it to be absent.
    pub async fn create_table(&self, actor: &Actor, name: &TableName, new: NewTable, staged: bool) -> Result<Table> {
        let (store, owned) = (self.store(), name.clone());
        let create = move || {
            let updates = new.into_updates(|id| store.home(&owned, id))?;
            decide(&store, TableChange { name: owned, requirements: Vec::new(), updates }, None)
        };
        let (written, mut table) = apart(0, create).await?;
        let outcome = if staged { Outcome::Unchanged } else { written };
        let decide = || async {
            self.require_room_for(name).await?;
            Ok((vec![TableEdit { path: name.path(), found: None, outcome: outcome.clone() }], ()))
        };
        self.change(actor, decide).await?;
        if staged {
            table.location.clear();
        }
        Ok(table)
    }

    async fn prepare(&self, change: TableChange) -> Result<(TableEdit, Table)> {
        let (name, store) = (&change.name, self.store());
        let (found, current) = match self.find(name.path()).await? {
            Some(object) => Some(self.read_table(name, object).await?).unzip(),
            None if change.requirements.contains(&Requirement::AssertCreate) => {
                self.require_namespace(&name.namespace()).await.map(|_| (None, None))?
            }
            None => return Err(Error::NoTable(change.name)),
        };
        let path = name.path();
        let values = current.as_ref().map_or(0, Table::values);
        let (outcome, table) = apart(values, move || decide(&store, change, current)).await?;
        Ok((TableEdit { path, found, outcome }, table))
    }

    /// Makes every change or none, and returns the tables in the same order.
    pub async fn change_tables(&self, actor: &Actor, changes: &[TableChange]) -> Result<Vec<Table>> {
        TableChange::check_count(changes.len())?;
        let mut names = BTreeSet::new();
        for TableChange { name, .. } in changes {
            require!(names.insert(name), "the transaction names the table {:?} twice", name.to_string());
        }
        let decide = || {
            let mut bytes = 0;
            let prepared = stream::iter(changes.to_vec()).map(|change| self.prepare(change)).buffered(TABLES_AT_A_TIME);
            let within_limit = move |prepared: Result<(TableEdit, Table)>| -> Result<_> {
                bytes += prepared.as_ref().map_or(0, |(_, table)| table.metadata.len() as u64);
                require!(
                    bytes <= TRANSACTION_BYTES,
                    "a transaction's tables may have {TRANSACTION_BYTES} bytes of metadata"
                );
                prepared
            };
            prepared.map(within_limit).try_collect()
        };
        self.change(actor, decide).await
    }

    /// Its files stay, for the commits and the other branches that have it.
    pub async fn drop_table(&self, actor: &Actor, name: &TableName) -> Result<()> {
        let decide = || async {
            let found = Some(self.require_table(name).await?.entry);
            Ok((vec![TableEdit { path: name.path(), found, outcome: Outcome::Removed }], ()))
        };
        self.change(actor, decide).await
    }

    pub async fn rename_table(&self, actor: &Actor, from: &TableName, to: &TableName) -> Result<()> {
        let decide = || async {
            let (entry, table) = self.read_table(from, self.require_table(from).await?).await?;
            self.require_room_for(to).await?;
            let removal = TableEdit { path: from.path(), found: Some(entry), outcome: Outcome::Removed };
            let (store, names) = (self.store(), [from.clone(), to.clone()]);
            let outcome = apart(table.values(), move || renamed(&store, names, table)).await?;
            Ok((vec![removal, TableEdit { path: to.path(), found: None, outcome }], ()))
        };
        self.change(actor, decide).await
    }
}
