//! What a run has deleted: Parquet files at `_varve/gc/<run>/<part>-<claim>.parquet`.
//!
//! A part counts once the run's record does count it. The claim in its name keeps a gateway that has lost the run from
//! replacing its successor's.

use std::collections::{HashSet, VecDeque};

use bytes::Bytes;
use futures::TryStreamExt;
use parquet::data_type::{ByteArrayType, Int64Type};
use parquet::file::reader::{FileReader, SerializedFileReader};
use varve_model::{Invalid, RepositoryName};

use crate::engine::aside;
use crate::parquet_file::{Column, Writer, read_column, text};
use crate::{Engine, Error, Repository, Result};

pub const FOLDER: &str = "_varve/gc";
/// Beyond so many crashes in one run, a file could be reported twice.
const REMEMBERED_ATTEMPTS: usize = 8;
const SCHEMA: [(&str, Column); 4] = [
    ("address", Column::VariedText),
    ("kind", Column::Text),
    ("size_bytes", Column::Number),
    ("created", Column::Time),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Object,
    Upload,
    Part,
    HookOutput,
    Report,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::Upload => "multipart_upload",
            Self::Part => "part",
            Self::HookOutput => "hook_output",
            Self::Report => "report",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Row {
    pub address: String,
    pub kind: Kind,
    pub size: u64,
    pub created_ms: u64,
}

pub fn folder(run: &str) -> String {
    format!("{FOLDER}/{run}")
}

pub fn part_address(run: &str, part: u32, claim: u64) -> String {
    format!("{}/{part:06}-{claim}.parquet", folder(run))
}

pub async fn write_part(repository: &Repository, address: &str, rows: &[Row]) -> Result<()> {
    let rows = rows.to_vec();
    let file = aside(move || {
        let mut writer = Writer::new("deleted", &SCHEMA)?;
        rows.iter().try_for_each(|row| writer.add(&[row.size, row.created_ms], &[&row.address, row.kind.name()]))?;
        Ok(writer.finish()?)
    });
    Ok(repository.namespace.write(address, file.await?).await?)
}

/// Gives each row's numbers and texts.
fn read_part(file: Bytes, mut take: impl FnMut([u64; 2], [&str; 2]) -> Result<()>) -> Result<()> {
    let file = SerializedFileReader::new(file)?;
    for index in 0..file.num_row_groups() {
        let group = file.get_row_group(index)?;
        let texts = |column: usize| read_column::<ByteArrayType>(&*group, SCHEMA[column].0);
        let numbers = |column: usize| read_column::<Int64Type>(&*group, SCHEMA[column].0);
        let (addresses, kinds, sizes, times) = (texts(0)?, texts(1)?, numbers(2)?, numbers(3)?);
        for row in 0..addresses.len() {
            take(
                [sizes[row], times[row]].map(|it| it.unwrap_or(0) as u64),
                [text(&addresses[row]), text(&kinds[row])],
            )?;
        }
    }
    Ok(())
}

/// The addresses of the first `count` parts, in order, and of the other files in their folder.
async fn parts(repository: &Repository, run: &str, count: u32) -> Result<(Vec<String>, Vec<String>)> {
    let files: Vec<_> = repository.namespace.files(&folder(run)).map_ok(|file| file.address).try_collect().await?;
    let numbers = |address: &str| {
        let (part, claim) = address.rsplit_once('/')?.1.strip_suffix(".parquet")?.split_once('-')?;
        Some((part.parse::<u32>().ok().filter(|&part| part < count)?, claim.parse::<u64>().ok()?))
    };
    let mut numbered = Vec::from_iter(files.iter().filter_map(|address| numbers(address)));
    // Of two with one number, the one with the later claim was recorded.
    numbered.sort_unstable_by_key(|&(part, claim)| (part, std::cmp::Reverse(claim)));
    numbered.dedup_by_key(|(part, _)| *part);
    let counted = Vec::from_iter(numbered.into_iter().map(|(part, claim)| part_address(run, part, claim)));
    let known = HashSet::<&String>::from_iter(&counted);
    let others = files.iter().filter(|address| !known.contains(address)).cloned().collect();
    Ok((counted, others))
}

/// Removes what earlier attempts wrote and never recorded. Returns the addresses in the last part that each did.
pub async fn resume(repository: &Repository, run: &str, count: u32) -> Result<HashSet<String>> {
    let (counted, others) = parts(repository, run, count).await?;
    if !others.is_empty() {
        repository.namespace.delete_all(others.iter().map(String::as_str)).await?;
    }
    let attempts = counted.chunk_by(|a, b| a.rsplit('-').next() == b.rsplit('-').next());
    let mut addresses = HashSet::new();
    for last in Vec::from_iter(attempts.rev().take(REMEMBERED_ATTEMPTS).filter_map(<[String]>::last)) {
        let file = repository.namespace.read(last).await?;
        let add = move || {
            read_part(file, |_, [address, kind]| {
                addresses.extend((kind != Kind::Upload.name()).then(|| address.to_owned()));
                Ok(())
            })?;
            Ok(addresses)
        };
        addresses = aside(add).await?;
    }
    Ok(addresses)
}

/// All the parts of a report, as one file.
pub struct Report {
    repository: Repository,
    parts: VecDeque<String>,
    writer: Option<Writer>,
}

impl Report {
    /// The file's next bytes.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(mut writer) = self.writer.take() else { return Ok(None) };
        let Some(part) = self.parts.pop_front() else { return aside(|| Ok(Some(writer.finish()?))).await };
        let file = self.repository.namespace.read(&part).await?;
        let added = aside(|| read_part(file, |numbers, texts| Ok(writer.add(&numbers, &texts)?)).map(|()| writer));
        Ok(Some(self.writer.insert(added.await?).take()))
    }
}

impl Engine {
    /// As far as the run has got.
    pub async fn collection_report(&self, name: &RepositoryName, id: &str) -> Result<Report> {
        let (repository, run) = (self.open_repository(name).await?, self.collection(name, id).await?);
        if run.dry_run {
            return Err(Invalid("a dry run writes nothing, so it has totals and no report".into()).into());
        }
        let (parts, _) = parts(&repository, &run.id, run.totals.report_parts).await?;
        if parts.len() < run.totals.report_parts as usize {
            return Err(Error::DataGone(format!("a file under {} is missing", folder(&run.id))));
        }
        Ok(Report { repository, parts: parts.into(), writer: Some(Writer::new("deleted", &SCHEMA)?) })
    }
}
