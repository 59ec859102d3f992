//! An archived segment: a Parquet file with one row for each record, newest first.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::{AUDIT_TEXTS, AuditRecord};

/// A group is held whole, to write it and to read it.
const GROUP_ROWS: usize = 16_384;
const GROUP_BYTES: usize = 8 << 20;
/// `sequence` and `time` come before the texts.
const NUMBERS: usize = 2;
/// These seldom repeat, so a dictionary would only cost time.
const VARIED: [&str; 2] = ["resource", "request_id"];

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

pub struct Writer {
    file: SerializedFileWriter<Vec<u8>>,
    numbers: [Vec<i64>; NUMBERS],
    texts: [Texts; AUDIT_TEXTS.len()],
    bytes: usize,
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    values: &[T::T],
    levels: Option<&[i16]>,
) -> Result<()> {
    let mut column = group.next_column()?.ok_or_else(|| ParquetError::General("a column is missing".into()))?;
    column.typed::<T>().write_batch(values, levels, None)?;
    column.close()
}

impl Writer {
    pub fn new() -> Result<Self> {
        let texts = AUDIT_TEXTS.map(|name| format!("optional binary {name} (STRING);")).concat();
        let numbers = "required int64 sequence; required int64 time (TIMESTAMP(MILLIS,true));";
        let schema = parse_message_type(&format!("message audit {{ {numbers} {texts} }}"))?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::None);
        for name in ["sequence", "time"] {
            properties = properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED)
                .set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
        }
        for name in VARIED {
            properties = properties.set_column_dictionary_enabled(name.into(), false);
        }
        let file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;
        Ok(Self { file, numbers: Default::default(), texts: Default::default(), bytes: 0 })
    }

    pub fn add(&mut self, record: &AuditRecord<&str>) -> Result<()> {
        self.numbers[0].push(record.sequence as i64);
        self.numbers[1].push(record.time_ms as i64);
        for (column, text) in self.texts.iter_mut().zip(record.texts) {
            column.push(text);
            self.bytes += text.len();
        }
        if self.numbers[0].len() >= GROUP_ROWS || self.bytes >= GROUP_BYTES { self.end_group() } else { Ok(()) }
    }

    fn end_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for numbers in std::mem::take(&mut self.numbers) {
            write_column::<Int64Type>(&mut group, &numbers, None)?;
        }
        for Texts { bytes, places, levels } in std::mem::take(&mut self.texts) {
            let bytes = Bytes::from(bytes);
            let values =
                Vec::from_iter(places.into_iter().map(|(start, end)| ByteArray::from(bytes.slice(start..end))));
            write_column::<ByteArrayType>(&mut group, &values, Some(&levels))?;
        }
        self.bytes = 0;
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<Bytes> {
        if !self.numbers[0].is_empty() {
            self.end_group()?;
        }
        self.file.into_inner().map(Bytes::from)
    }
}

/// The values of a column, with a default for each null.
fn read_column<T: DataType>(group: &dyn RowGroupReader, name: &str) -> Result<Vec<Option<T::T>>> {
    let columns = group.metadata().columns().iter().enumerate();
    let columns: HashMap<_, _> =
        columns.map(|(index, column)| (column.column_descr().name(), (index, column))).collect();
    let rows = usize::try_from(group.metadata().num_rows()).ok().filter(|&rows| rows <= GROUP_ROWS);
    let found = columns.get(name).filter(|(_, column)| column.column_type() == T::get_physical_type()).zip(rows);
    let ((index, column), rows) =
        found.ok_or_else(|| ParquetError::General(format!("{name} is not as Varve writes it")))?;
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let mut reader = get_typed_column_reader::<T>(group.get_column_reader(*index)?);
    reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    let (required, mut values) = (column.column_descr().max_def_level() == 0, values.into_iter());
    Ok((0..rows).map(|row| if required || levels.get(row) == Some(&1) { values.next() } else { None }).collect())
}

/// Gives the records that are numbered below `below`, newest first, for as long as `take` returns true.
pub fn read(file: Bytes, below: u64, mut take: impl FnMut(AuditRecord<&str>) -> bool) -> Result<()> {
    let file = SerializedFileReader::new(file)?;
    for index in 0..file.num_row_groups() {
        let group = file.get_row_group(index)?;
        let numbers = |name| read_column::<Int64Type>(&*group, name);
        let sequences = Vec::from_iter(numbers("sequence")?.into_iter().map(|number| number.unwrap_or(0) as u64));
        if sequences.last().is_none_or(|&oldest| oldest >= below) {
            continue;
        }
        let (times, texts) = (numbers("time")?, AUDIT_TEXTS.map(|name| read_column::<ByteArrayType>(&*group, name)));
        let texts = texts.into_iter().collect::<Result<Vec<_>>>()?;
        for (row, &sequence) in sequences.iter().enumerate().filter(|(_, sequence)| **sequence < below) {
            let text = |column: usize| texts[column][row].as_ref().and_then(|text| text.as_utf8().ok()).unwrap_or("");
            if !take(AuditRecord {
                sequence,
                time_ms: times[row].unwrap_or(0) as u64,
                texts: std::array::from_fn(text),
            }) {
                return Ok(());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn records_come_back_from_any_place_across_groups() {
        let mut random = StdRng::seed_from_u64(1);
        let count = 2 * GROUP_ROWS as u64 + 7;
        let texts = ["", "a", "a", "한글 \"x\"\n"];
        let records = Vec::from_iter((0..count).rev().map(|sequence| AuditRecord {
            sequence,
            time_ms: random.random_range(0..1 << 41),
            texts: std::array::from_fn(|_| texts[random.random_range(0..texts.len())]),
        }));
        let mut writer = Writer::new().unwrap();
        records.iter().for_each(|record| writer.add(record).unwrap());
        let file = writer.finish().unwrap();
        for below in [0, 1, 7, 8, GROUP_ROWS as u64 + 8, count] {
            let mut found = Vec::new();
            read(file.clone(), below, |record| (found.push(record.to_owned()), true).1).unwrap();
            assert!(found.into_iter().eq(records[(count - below) as usize..].iter().map(AuditRecord::to_owned)));
        }
        assert!(read(file.slice(..file.len() - 1), count, |_| true).is_err());
    }
}
