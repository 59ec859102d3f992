//! A namespace's entry holds its properties. One that has no entry exists for as long as anything is inside it, so no
//! race and no merge can leave a table without its namespace.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use varve_engine::{Actor, Object, Outcome, PageQuery, TableEdit};
use varve_model::{Attributes, Entry, NamespaceName, TABLES_FOLDER, TableName};

use super::{Catalog, JSON, Paging};
use crate::error::require;
use crate::iceberg::Properties;
use crate::limits::PROPERTIES_BYTES;
use crate::{Error, Result};

/// Equal properties give equal bytes, so two branches that create the same namespace merge.
#[derive(Serialize, Deserialize)]
struct Stored {
    properties: Properties,
}

#[derive(Debug, Serialize)]
pub struct PropertyChanges {
    pub updated: Vec<String>,
    pub removed: Vec<String>,
    /// Those that were to be removed, and were not there.
    pub missing: Vec<String>,
}

fn write(name: &NamespaceName, found: Option<Entry>, properties: Properties) -> Result<Vec<TableEdit>> {
    let content = serde_json::to_vec(&Stored { properties }).expect("every key is text");
    require!(content.len() as u64 <= PROPERTIES_BYTES, "a namespace's properties may have {PROPERTIES_BYTES} bytes");
    let attributes = Attributes::new(Some(JSON), Default::default());
    let outcome = Outcome::Written { content: content.into(), attributes, file: None };
    Ok(vec![TableEdit { path: name.path(), found, outcome }])
}

impl Catalog {
    /// Those directly inside `parent`, and whether there are more.
    pub async fn namespaces(
        &self,
        parent: Option<&NamespaceName>,
        paging: Paging,
    ) -> Result<(Vec<NamespaceName>, bool)> {
        let (folder, levels) = parent.map_or((TABLES_FOLDER.into(), &[][..]), |it| (it.folder(), it.levels()));
        let last = paging.after.map(|last| NamespaceName::new([levels, &[last]].concat())).transpose()?;
        let after = last.map(|last| last.folder()).unwrap_or_default();
        let page = self.list(folder, after, paging.size, NamespaceName::at).await?;
        if let Some(parent) = parent.filter(|_| page.0.is_empty()) {
            self.require_namespace(parent).await?;
        }
        Ok(page)
    }

    pub async fn tables(&self, namespace: &NamespaceName, paging: Paging) -> Result<(Vec<TableName>, bool)> {
        let last = paging.after.map(|last| TableName::new(namespace.clone(), last)).transpose()?;
        let after = last.map(|last| last.path().to_string()).unwrap_or_default();
        let page = self.list(namespace.folder(), after, paging.size, TableName::at).await?;
        if page.0.is_empty() {
            self.require_namespace(namespace).await?;
        }
        Ok(page)
    }

    async fn holds_anything(&self, name: &NamespaceName) -> Result<bool> {
        let query = PageQuery { prefix: name.folder(), limit: 1, ..PageQuery::default() };
        Ok(!self.engine.list(self.repository.name(), &self.reference, &query).await?.1.items.is_empty())
    }

    /// Returns its entry, if it has one.
    pub(super) async fn require_namespace(&self, name: &NamespaceName) -> Result<Option<Object>> {
        match self.find(name.path()).await? {
            None if !self.holds_anything(name).await? => Err(Error::NoNamespace(name.clone())),
            found => Ok(found),
        }
    }

    async fn read_namespace(&self, name: &NamespaceName) -> Result<(Option<Entry>, Properties)> {
        let Some(object) = self.require_namespace(name).await? else { return Ok(Default::default()) };
        let (object, json) = self.engine.read_whole(object, PROPERTIES_BYTES).await?;
        let corrupt = |error| Error::Unreadable(format!("the entry {:?} is corrupt: {error}", name.path().as_str()));
        Ok((Some(object.entry), serde_json::from_slice::<Stored>(&json).map_err(corrupt)?.properties))
    }

    pub async fn namespace(&self, name: &NamespaceName) -> Result<Properties> {
        Ok(self.read_namespace(name).await?.1)
    }

    pub async fn create_namespace(&self, actor: &Actor, name: &NamespaceName, properties: &Properties) -> Result<()> {
        let decide = || async {
            match self.require_namespace(name).await {
                Err(Error::NoNamespace(_)) => Ok((write(name, None, properties.clone())?, ())),
                other => other.and(Err(Error::Exists("Namespace", name.to_string()))),
            }
        };
        self.change(actor, decide).await
    }

    pub async fn change_namespace(
        &self,
        actor: &Actor,
        name: &NamespaceName,
        updates: &Properties,
        removals: &BTreeSet<String>,
    ) -> Result<PropertyChanges> {
        let decide = || async {
            let (found, mut properties) = self.read_namespace(name).await?;
            let (removed, missing) = removals.iter().cloned().partition(|name| properties.remove(name).is_some());
            properties.extend(updates.clone());
            let changes = PropertyChanges { updated: updates.keys().cloned().collect(), removed, missing };
            Ok((write(name, found, properties)?, changes))
        };
        self.change(actor, decide).await
    }

    pub async fn drop_namespace(&self, actor: &Actor, name: &NamespaceName) -> Result<()> {
        let decide = || async {
            if self.holds_anything(name).await? {
                return Err(Error::NotEmpty(name.clone()));
            }
            let found = self.find(name.path()).await?.ok_or_else(|| Error::NoNamespace(name.clone()))?;
            Ok((vec![TableEdit { path: name.path(), found: Some(found.entry), outcome: Outcome::Removed }], ()))
        };
        self.change(actor, decide).await
    }
}
