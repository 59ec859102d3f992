//! The process that decodes the start of one Parquet file, since a file that is corrupt can make the decoder panic,
//! overflow its stack or allocate without bound. It reads the file's length, and writes a line of JSON for each
//! [`Report`]. After one that asks for a range, it reads those bytes.

use std::error::Error;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::basic::Repetition;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::record::Row;
use parquet::schema::types::Type;
use serde::{Deserialize, Serialize};

use super::grid::{CELL_BYTES, COLUMNS, ROWS};
use super::parquet_values::{type_name, value};
use super::text::shortened;

/// The one argument that makes the `varve` binary this process.
pub const ARGUMENT: &str = "__preview-parquet";
const MEMORY_BYTES: usize = 256 << 20;
/// The least that is asked for at a time.
const BLOCK_BYTES: u64 = 128 << 10;
const SCHEMA_COLUMNS: usize = 2000;

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Need(Range<u64>),
    Outline(Outline),
    /// `None` is null.
    Row(Vec<Option<String>>),
    /// With the error, if there was one.
    End(Option<String>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Outline {
    schema: Vec<Column>,
    /// Those whose values are shown.
    columns: Vec<Column>,
    total_columns: u64,
    has_more_columns: bool,
    total_rows: u64,
    row_groups: u64,
    writer: String,
}

#[derive(Serialize, Deserialize)]
struct Column {
    name: String,
    r#type: String,
    is_required: bool,
    is_number: bool,
}

fn report(report: &Report) -> io::Result<()> {
    let mut line = serde_json::to_vec(report)?;
    line.push(b'\n');
    io::stdout().write_all(&line).and_then(|()| io::stdout().flush())
}

/// The file, of which the gateway has sent some blocks.
#[derive(Clone)]
struct Remote {
    length: u64,
    blocks: Arc<Mutex<Vec<(u64, Bytes)>>>,
}

impl Remote {
    /// At least `wanted` bytes.
    fn from(&self, start: u64, wanted: u64) -> io::Result<Bytes> {
        let end = start.checked_add(wanted).filter(|&end| end <= self.length).ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut blocks = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        let holds = |(at, block): &&(u64, Bytes)| *at <= start && end <= at + block.len() as u64;
        if let Some((at, block)) = blocks.iter().find(holds) {
            return Ok(block.slice((start - at) as usize..));
        }
        // The footer is read backwards from the end.
        let first = start.min(self.length.saturating_sub(BLOCK_BYTES));
        let range = first..end.max(first + BLOCK_BYTES).min(self.length);
        report(&Report::Need(range.clone()))?;
        let mut block = vec![0; (range.end - first) as usize];
        io::stdin().read_exact(&mut block)?;
        let block = Bytes::from(block);
        blocks.push((first, block.clone()));
        Ok(block.slice((start - first) as usize..))
    }
}

struct Cursor(Remote, u64);

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, at) = self;
        let read = if *at < file.length { (&file.from(*at, 1)?[..]).read(buffer)? } else { 0 };
        *at += read as u64;
        Ok(read)
    }
}

impl Length for Remote {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Remote {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor(self.clone(), start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.from(start, length as u64)?.slice(..length))
    }
}

fn column(of: &Arc<Type>) -> Column {
    let (name, info) = (type_name(of), of.get_basic_info());
    Column {
        name: shortened(of.name(), CELL_BYTES),
        is_number: ["int1", "int3", "int6", "int8", "uint", "float", "double", "decimal"]
            .iter()
            .any(|start| name.starts_with(start)),
        is_required: info.has_repetition() && info.repetition() == Repetition::REQUIRED,
        r#type: shortened(&name, CELL_BYTES),
    }
}

/// A column's first values. Each column is read alone, so one that cannot be does not hide the others.
fn first_values(file: &impl FileReader, of: &Arc<Type>) -> Result<Vec<Option<String>>, String> {
    let schema = file.metadata().file_metadata().schema();
    if schema.get_fields().iter().filter(|other| other.name() == of.name()).count() > 1 {
        return Err("shares its name with another".to_owned());
    }
    let read = || {
        let projection = Type::group_type_builder(schema.name()).with_fields(vec![of.clone()]).build()?;
        let cell = |row: Row| Some(shortened(&value(row.get_column_iter().next()?.1, of)?, CELL_BYTES));
        file.get_row_iter(Some(projection))?.with_batch_size(ROWS).take(ROWS).map(|row| row.map(cell)).collect()
    };
    let values = catch_unwind(AssertUnwindSafe(read)).ok().and_then(Result::<_, ParquetError>::ok);
    values.ok_or_else(|| "is damaged, or has a type that is not known here".to_owned())
}

fn decode() -> Result<(), Box<dyn Error>> {
    let mut length = [0; 8];
    io::stdin().read_exact(&mut length)?;
    varve_confinement::enter(MEMORY_BYTES)?;
    let file = SerializedFileReader::new(Remote { length: u64::from_be_bytes(length), blocks: Arc::default() })?;
    let described = file.metadata().file_metadata();
    let all = described.schema().get_fields();
    let shown = &all[..all.len().min(COLUMNS)];
    report(&Report::Outline(Outline {
        schema: all.iter().take(SCHEMA_COLUMNS).map(column).collect(),
        columns: shown.iter().map(column).collect(),
        total_columns: all.len() as u64,
        has_more_columns: shown.len() < all.len(),
        total_rows: described.num_rows().max(0) as u64,
        row_groups: file.num_row_groups() as u64,
        writer: shortened(described.created_by().unwrap_or_default(), CELL_BYTES),
    }))?;
    let columns = Vec::from_iter(shown.iter().map(|of| first_values(&file, of)));
    for at in 0..columns.iter().flatten().map(Vec::len).max().unwrap_or(0) {
        let cells = columns.iter().map(|values| values.as_ref().ok().and_then(|values| values.get(at)).cloned());
        report(&Report::Row(cells.map(|cell| cell.unwrap_or_else(|| Some("?".to_owned()))).collect()))?;
    }
    let unread = shown.iter().zip(columns).find_map(|(of, values)| Some((of.name(), values.err()?)));
    unread.map_or(Ok(()), |(name, cause)| Err(format!("the column {name:?} {cause}").into()))
}

pub fn main() -> ExitCode {
    let error = match catch_unwind(|| decode().map_err(|error| error.to_string())) {
        Ok(result) => result.err().map(|error| shortened(&error, CELL_BYTES)),
        Err(_) => Some("it is damaged".to_owned()),
    };
    report(&Report::End(error)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
