//! A table as its log leaves it.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use varve_model::DELTA_LOG;

use super::actions::{Action, FileKey, Metadata, Protocol};
use super::log::{Log, corrupt};
use super::reading::read;
use super::{FILES_AT_A_TIME, schema};
use crate::diff::columns::Shape;
use crate::diff::folder::{File, Folder};
use crate::limits::{COUNTED_FILES, SIDECAR_FILES};
use crate::{Error, Result};

const READER_VERSION: u32 = 3;
const SIDECARS: &str = "_sidecars/";
/// A larger commit is not read ahead.
const SMALL_COMMIT_BYTES: u64 = 1 << 20;

/// The default is a table that does not exist.
#[derive(Default)]
pub struct State {
    pub id: String,
    pub shape: Option<Shape>,
    pub has_outside_commits: bool,
    files: Files,
}

#[derive(Default)]
struct Files {
    /// It is empty once there have been too many.
    rows: HashMap<FileKey, Option<i64>>,
    too_many: bool,
}

#[derive(Default)]
struct Replay {
    files: Files,
    metadata: Option<Box<Metadata>>,
    protocol: Option<Box<Protocol>>,
    /// It stops growing once it is past the limit.
    sidecars: BTreeSet<String>,
}

impl Replay {
    /// Returns true, for whoever reads to go on.
    fn take(&mut self, action: Action) -> bool {
        let files = &mut self.files;
        match action {
            Action::Add(..) if files.too_many || files.rows.len() == COUNTED_FILES => {
                *files = Files { too_many: true, ..Files::default() };
            }
            Action::Add(key, rows) => _ = files.rows.insert(key, rows),
            Action::Remove(key) => _ = files.rows.remove(&key),
            Action::Metadata(metadata) => self.metadata = Some(metadata),
            Action::Protocol(protocol) => self.protocol = Some(protocol),
            Action::Sidecar(name) if self.sidecars.len() <= SIDECAR_FILES => _ = self.sidecars.insert(name),
            Action::Sidecar(_) | Action::Info(_) => {}
        }
        true
    }

    async fn checkpoint(&mut self, folder: &Folder<'_>, parts: &[File]) -> Result<()> {
        for part in parts {
            read(folder, part, |action| self.take(action)).await?;
        }
        if self.sidecars.len() > SIDECAR_FILES {
            return Err(Error::Unreadable(format!(
                "the checkpoint of {folder} has more than {SIDECAR_FILES} sidecar files"
            )));
        }
        for name in std::mem::take(&mut self.sidecars) {
            let path = [DELTA_LOG, SIDECARS, &name].concat();
            let entry =
                folder.find(&path).await?.ok_or_else(|| corrupt(folder, format_args!("{path:?} is missing")))?;
            read(folder, &File::new(path, entry), |action| self.take(action)).await?;
        }
        Ok(())
    }

    async fn commits(&mut self, folder: &Folder<'_>, commits: Vec<&File>) -> Result<()> {
        let mut fetched =
            stream::iter(0..commits.len()).map(|at| read_if_small(folder, commits[at])).buffered(FILES_AT_A_TIME);
        for file in &commits {
            match fetched.try_next().await?.flatten() {
                Some(actions) => actions.into_iter().for_each(|action| _ = self.take(action)),
                None => read(folder, file, |action| self.take(action)).await?,
            }
        }
        Ok(())
    }
}

async fn read_if_small(folder: &Folder<'_>, file: &File) -> Result<Option<Vec<Action>>> {
    if file.size > SMALL_COMMIT_BYTES {
        return Ok(None);
    }
    let mut actions = Vec::new();
    let keep = |action| {
        actions.extend(Some(action).filter(|action| !matches!(action, Action::Info(_))));
        true
    };
    read(folder, file, keep).await?;
    Ok(Some(actions))
}

impl State {
    pub async fn of(folder: &Folder<'_>, log: Option<&Log>) -> Result<Self> {
        let Some(log) = log else { return Ok(Self::default()) };
        let (mut replay, mut first) = (Replay::default(), 0);
        if let Some((version, parts)) = &log.checkpoint {
            replay.checkpoint(folder, parts).await?;
            first = version + 1;
        }
        replay.commits(folder, log.commits.range(first..).map(|(_, file)| file).collect()).await?;
        let lacks = |what| corrupt(folder, format_args!("it has no {what}"));
        let Metadata { id, schema_string, partition_columns } = *replay.metadata.ok_or_else(|| lacks("metaData"))?;
        let Protocol { min_reader_version, reader_features } = *replay.protocol.ok_or_else(|| lacks("protocol"))?;
        if min_reader_version > READER_VERSION {
            let cause = format!("needs a reader of version {min_reader_version}, and Varve's is {READER_VERSION}");
            return Err(Error::Unreadable(format!("the Delta table {folder} {cause}")));
        }
        let columns =
            schema::columns(&schema_string).map_err(|error| corrupt(folder, format_args!("its schema: {error}")))?;
        let has_outside_commits = reader_features.iter().any(|feature| feature.starts_with("catalog"));
        let shape = Some(Shape { columns, partitioning: partition_columns });
        Ok(Self { id, shape, has_outside_commits, files: replay.files })
    }

    /// A file that both have needs no statistics. The error says why there is no telling.
    pub fn rows_to(&self, right: &Self) -> std::result::Result<i64, String> {
        if self.files.too_many || right.files.too_many {
            return Err(format!("the table has more than {COUNTED_FILES} files"));
        }
        let is_same_table = self.id == right.id;
        let own_rows = |side: &Files, other: &Files| {
            let mut own = side.rows.iter().filter(|(key, _)| !(is_same_table && other.rows.contains_key(*key)));
            own.try_fold(0i64, |sum, (_, rows)| sum.checked_add((*rows)?))
        };
        let rows = own_rows(&right.files, &self.files).zip(own_rows(&self.files, &right.files));
        rows.map(|(added, removed)| added - removed).ok_or_else(|| "a file that has changed has no statistics".into())
    }
}
