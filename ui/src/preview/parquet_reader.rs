//! The process that decodes the start of one Parquet file, since a file that is corrupt can make the decoder panic,
//! overflow its stack or allocate without bound. It reads the file's length, and writes a line of JSON for each
//! [`Report`]. After one that asks for a range, it reads those bytes.

use std::error::Error;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use chrono::{DateTime, NaiveTime, SecondsFormat};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde::{Deserialize, Serialize};

use super::grid::{CELL_BYTES, COLUMNS, ROWS};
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

fn type_name(of: &Type) -> String {
    let info = of.get_basic_info();
    if of.is_group() {
        // A list or a map has a group of its own between it and its contents.
        let contents = || {
            of.get_fields().iter().flat_map(|it| if it.is_group() { it.get_fields() } else { std::slice::from_ref(it) })
        };
        let field = |field: &Arc<Type>| format!("{}: {}", field.name(), type_name(field));
        return match info.converted_type() {
            ConvertedType::LIST => format!("list<{}>", Vec::from_iter(contents().map(|it| type_name(it))).join(", ")),
            ConvertedType::MAP => format!("map<{}>", Vec::from_iter(contents().map(|it| type_name(it))).join(", ")),
            _ => format!("struct<{}>", Vec::from_iter(of.get_fields().iter().map(field)).join(", ")),
        };
    }
    match (info.logical_type_ref(), info.converted_type(), of.get_physical_type()) {
        (_, ConvertedType::DECIMAL, _) => format!("decimal({}, {})", of.get_precision(), of.get_scale()),
        (_, ConvertedType::UTF8, _) => "string".into(),
        (Some(LogicalType::Timestamp(it)), ..) if it.is_adjusted_to_u_t_c => "timestamp (UTC)".into(),
        (Some(LogicalType::Timestamp(_)), ..) | (.., Physical::INT96) => "timestamp".into(),
        (Some(LogicalType::Time(_)), ..) => "time".into(),
        (Some(LogicalType::Uuid), ..) => "uuid".into(),
        (Some(LogicalType::Float16), ..) => "float16".into(),
        (Some(LogicalType::Unknown), ..) => "null".into(),
        (_, ConvertedType::NONE, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => "binary".into(),
        (_, ConvertedType::NONE, physical) => physical.to_string().to_lowercase(),
        (_, converted, _) => converted.to_string().to_lowercase().replace("int_", "int"),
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

fn value(field: &Field, of: &Type) -> Option<String> {
    let logical = of.get_basic_info().logical_type_ref();
    let instant = |time: Option<DateTime<_>>| {
        let is_utc = matches!(logical, Some(LogicalType::Timestamp(it)) if it.is_adjusted_to_u_t_c);
        let text = time.map_or("out of range".into(), |time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true));
        text.trim_end_matches(if is_utc { "" } else { "Z" }).replacen('T', " ", 1)
    };
    Some(match (field, logical) {
        (Field::Null, _) => return None,
        (Field::Str(text), _) => text.clone(),
        (Field::Float(number), _) => format!("{number:?}"),
        (Field::Double(number), _) => format!("{number:?}"),
        (&Field::TimestampMillis(time), _) => instant(DateTime::from_timestamp_millis(time)),
        (&Field::TimestampMicros(time), _) => instant(DateTime::from_timestamp_micros(time)),
        (&Field::Long(time), Some(LogicalType::Timestamp(it))) if it.unit == TimeUnit::NANOS => {
            instant(Some(DateTime::from_timestamp_nanos(time)))
        }
        (&Field::Long(time), Some(LogicalType::Time(_))) => {
            (NaiveTime::MIN + chrono::TimeDelta::nanoseconds(time)).to_string()
        }
        (Field::Bytes(bytes), Some(LogicalType::Uuid)) if bytes.len() == 16 => {
            [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes.data()[part])).join("-")
        }
        (Field::Bytes(bytes), _) => format!("0x{}", hex::encode(&bytes.data()[..bytes.len().min(CELL_BYTES)])),
        (Field::Decimal(_), _) => field.to_string().trim_end_matches('.').to_owned(),
        (Field::Group(_) | Field::ListInternal(_) | Field::MapInternal(_), _) => field.to_json_value().to_string(),
        _ => field.to_string(),
    })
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
    let projection = Type::group_type_builder(described.schema().name()).with_fields(shown.to_vec()).build()?;
    for row in file.get_row_iter(Some(projection))?.with_batch_size(ROWS).take(ROWS) {
        let row = row?;
        let cells = row.get_column_iter().zip(shown).map(|((_, field), of)| value(field, of));
        report(&Report::Row(cells.map(|cell| Some(shortened(&cell?, CELL_BYTES))).collect()))?;
    }
    Ok(())
}

pub fn main() -> ExitCode {
    let error = match std::panic::catch_unwind(|| decode().map_err(|error| error.to_string())) {
        Ok(result) => result.err().map(|error| shortened(&error, CELL_BYTES)),
        Err(_) => Some("it is damaged, or has a type that cannot be shown".to_owned()),
    };
    report(&Report::End(error)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
