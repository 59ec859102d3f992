//! Parquet files of numbers and texts, written a group of rows at a time.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::RowGroupReader;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use crate::Error;

/// A group is held whole, to write it and to read it.
pub const GROUP_ROWS: usize = 16_384;
pub const GROUP_BYTES: usize = 8 << 20;

/// An empty text is written as null.
#[derive(Clone, Copy)]
pub enum Column {
    Number,
    /// In milliseconds since 1970.
    Time,
    Text,
    /// It seldom repeats, so a dictionary would only cost time.
    VariedText,
    /// The rows are in its order, so readers can skip groups by it.
    SortedText,
}

/// The texts of one column, end to end.
#[derive(Default)]
struct Texts {
    bytes: Vec<u8>,
    /// Where the text of each row that has one lies.
    places: Vec<(usize, usize)>,
    /// For each row, 0 if it is null.
    levels: Vec<i16>,
}

impl Texts {
    fn push(&mut self, text: &str) {
        self.levels.push((!text.is_empty()).into());
        match self.places.last() {
            _ if text.is_empty() => {}
            Some(&(start, end)) if self.bytes[start..end] == *text.as_bytes() => self.places.push((start, end)),
            _ => {
                self.places.push((self.bytes.len(), self.bytes.len() + text.len()));
                self.bytes.extend_from_slice(text.as_bytes());
            }
        }
    }
}

enum Values {
    Numbers(Vec<i64>),
    Texts(Texts),
}

pub struct Writer {
    file: SerializedFileWriter<Vec<u8>>,
    columns: Vec<Values>,
    rows: usize,
    bytes: usize,
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::Internal(format!("a Parquet file: {error}"))
    }
}

fn missing(what: &str) -> ParquetError {
    ParquetError::General(format!("{what} is not as Varve writes it"))
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    values: &[T::T],
    levels: Option<&[i16]>,
) -> Result<()> {
    let mut column = group.next_column()?.ok_or_else(|| missing("a column"))?;
    column.typed::<T>().write_batch(values, levels, None)?;
    column.close()
}

impl Writer {
    pub fn new(table: &str, schema: &[(&str, Column)]) -> Result<Self> {
        let (mut fields, mut columns) = (String::new(), Vec::new());
        let mut properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        for &(name, column) in schema {
            let is_number = matches!(column, Column::Number | Column::Time);
            let is_ordered = is_number || matches!(column, Column::SortedText);
            let statistics = if is_ordered { EnabledStatistics::Chunk } else { EnabledStatistics::None };
            properties = properties
                .set_column_dictionary_enabled(name.into(), matches!(column, Column::Text))
                .set_column_statistics_enabled(name.into(), statistics);
            if is_number {
                properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
            fields += &match column {
                Column::Number => format!("required int64 {name};"),
                Column::Time => format!("required int64 {name} (TIMESTAMP(MILLIS,true));"),
                _ => format!("optional binary {name} (STRING);"),
            };
            columns.push(if is_number { Values::Numbers(Vec::new()) } else { Values::Texts(Texts::default()) });
        }
        let schema = parse_message_type(&format!("message {table} {{ {fields} }}"))?;
        let file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;
        Ok(Self { file, columns, rows: 0, bytes: 0 })
    }

    /// Adds a row, from its numbers and its texts, each in the order of their columns.
    pub fn add(&mut self, numbers: &[u64], texts: &[&str]) -> Result<()> {
        self.bytes += texts.iter().map(|text| text.len()).sum::<usize>();
        let (mut numbers, mut texts) = (numbers.iter(), texts.iter());
        for column in &mut self.columns {
            match column {
                Values::Numbers(values) => values.push(*numbers.next().ok_or_else(|| missing("a row"))? as i64),
                Values::Texts(values) => values.push(texts.next().ok_or_else(|| missing("a row"))?),
            }
        }
        self.rows += 1;
        if self.rows >= GROUP_ROWS || self.bytes >= GROUP_BYTES { self.end_group() } else { Ok(()) }
    }

    fn end_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for column in &mut self.columns {
            match column {
                Values::Numbers(numbers) => write_column::<Int64Type>(&mut group, &std::mem::take(numbers), None)?,
                Values::Texts(texts) => {
                    let Texts { bytes, places, levels } = std::mem::take(texts);
                    let bytes = Bytes::from(bytes);
                    let values = places.into_iter().map(|(start, end)| ByteArray::from(bytes.slice(start..end)));
                    write_column::<ByteArrayType>(&mut group, &Vec::from_iter(values), Some(&levels))?;
                }
            }
        }
        (self.rows, self.bytes) = (0, 0);
        group.close().map(drop)
    }

    /// The file's next bytes, as far as they are known. There may be none.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(self.file.inner_mut()).into()
    }

    /// The bytes that have not been taken.
    pub fn finish(mut self) -> Result<Bytes> {
        if self.rows > 0 {
            self.end_group()?;
        }
        self.file.into_inner().map(Bytes::from)
    }
}

/// The values of a column, with `None` for each null.
pub fn read_column<T: DataType>(group: &dyn RowGroupReader, name: &str) -> Result<Vec<Option<T::T>>> {
    let mut columns = group.metadata().columns().iter().enumerate();
    let column = columns.find(|(_, column)| column.column_descr().name() == name);
    let rows = usize::try_from(group.metadata().num_rows()).ok().filter(|&rows| rows <= GROUP_ROWS);
    let found = column.filter(|(_, column)| column.column_type() == T::get_physical_type()).zip(rows);
    let ((index, column), rows) = found.ok_or_else(|| missing(name))?;

    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let mut reader = get_typed_column_reader::<T>(group.get_column_reader(index)?);
    reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    let (required, mut values) = (column.column_descr().max_def_level() == 0, values.into_iter());
    Ok((0..rows).map(|row| if required || levels.get(row) == Some(&1) { values.next() } else { None }).collect())
}

/// Empty for a null.
pub fn text(value: &Option<ByteArray>) -> &str {
    value.as_ref().and_then(|text| text.as_utf8().ok()).unwrap_or("")
}
