//! What has happened to a table between two refs. Every differ gives the same message, `differ.proto`'s `TableDiff`.

mod columns;
mod delta;
mod folder;
mod iceberg;
mod plugin;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use varve_engine::Engine;
use varve_model::{Invalid, ObjectPath, RefExpr, RepositoryName, TableName};

pub use self::delta::checkpoint_reader;
use self::folder::Folder;
pub use self::plugin::Plugin;
use crate::differ::TableDiff;
use crate::limits::DIFFS_AT_ONCE;
use crate::{Catalog, Error, Result};

const DELTA: &str = "delta";
const ICEBERG: &str = "iceberg";

#[derive(Debug, Clone)]
pub struct DiffSettings {
    pub plugins: Vec<Plugin>,
    /// For a whole diff, with its wait for a turn.
    pub timeout: Duration,
}

pub struct Differs {
    settings: DiffSettings,
    /// By type, so that a differ that hangs holds up no other.
    turns: HashMap<String, Semaphore>,
}

/// A table, and so all that its differ may read. A folder ends with a slash, or is empty for the root.
pub enum Subject {
    Delta { folder: String },
    Iceberg(TableName),
    Plugged { folder: String, plugin: Plugin },
}

/// A branch is seen with its uncommitted changes.
pub struct Comparing {
    pub repository: RepositoryName,
    pub left: RefExpr,
    pub right: RefExpr,
    /// The id of the last entry on the page before, or empty.
    pub after: String,
    pub amount: usize,
}

fn folder(table_path: &str) -> Result<String> {
    Ok(match table_path.trim_matches('/') {
        "" => String::new(),
        path => format!("{path}/").parse::<ObjectPath>()?.to_string(),
    })
}

impl DiffSettings {
    fn types(&self) -> impl Iterator<Item = &str> {
        [DELTA, ICEBERG].into_iter().chain(self.plugins.iter().map(Plugin::r#type))
    }
}

impl Subject {
    fn r#type(&self) -> &str {
        match self {
            Self::Delta { .. } => DELTA,
            Self::Iceberg(_) => ICEBERG,
            Self::Plugged { plugin, .. } => plugin.r#type(),
        }
    }
}

impl Differs {
    pub fn new(settings: DiffSettings) -> Self {
        let turns = settings.types().map(|name| (name.to_owned(), Semaphore::new(DIFFS_AT_ONCE))).collect();
        Self { settings, turns }
    }

    /// Delta, if there is no type.
    pub fn subject(&self, r#type: Option<&str>, table_path: &str) -> Result<Subject> {
        let plugins = &self.settings.plugins;
        match r#type.unwrap_or(DELTA) {
            DELTA => Ok(Subject::Delta { folder: folder(table_path)? }),
            ICEBERG => Ok(Subject::Iceberg(table_path.parse()?)),
            other => {
                let known = self.settings.types();
                let unknown =
                    || Invalid::value("type", other, format!("it must be one of {}", Vec::from_iter(known).join(", ")));
                let plugin = plugins.iter().rfind(|plugin| plugin.r#type() == other).ok_or_else(unknown)?;
                Ok(Subject::Plugged { folder: folder(table_path)?, plugin: plugin.clone() })
            }
        }
    }

    pub async fn diff(&self, engine: &Arc<Engine>, subject: &Subject, comparing: &Comparing) -> Result<TableDiff> {
        let diff = async {
            let repository = engine.open_repository(&comparing.repository).await?;
            let refs = [&comparing.left, &comparing.right];
            let folders = |path: &str| refs.map(|at| Folder::new(engine, &repository, at, path));
            let _turn = self.turns[subject.r#type()].acquire().await;
            match subject {
                Subject::Delta { folder } => delta::diff(folders(folder), comparing).await,
                Subject::Plugged { folder, plugin } => plugin.diff(folders(folder), comparing).await,
                Subject::Iceberg(name) => {
                    let catalogs = refs.map(|at| Catalog::at(engine.clone(), repository.clone(), at.clone()));
                    iceberg::diff(catalogs, name, comparing).await
                }
            }
        };
        let timeout = self.settings.timeout;
        tokio::time::timeout(timeout, Box::pin(diff)).await.map_err(|_| Error::TimedOut(timeout))?
    }
}
