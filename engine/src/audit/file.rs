//! An archived segment: a Parquet file with one row for each record, newest first.

use bytes::Bytes;
use parquet::data_type::{ByteArrayType, Int64Type};
use parquet::errors::Result;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::{AUDIT_TEXTS, AuditRecord};
use crate::parquet_file::{self, Column, read_column};

const VARIED: [&str; 2] = ["resource", "request_id"];

pub struct Writer(parquet_file::Writer);

impl Writer {
    pub fn new() -> Result<Self> {
        let texts =
            AUDIT_TEXTS.map(|name| (name, if VARIED.contains(&name) { Column::VariedText } else { Column::Text }));
        let numbers = [("sequence", Column::Number), ("time", Column::Time)];
        parquet_file::Writer::new("audit", &[&numbers[..], &texts].concat()).map(Self)
    }

    pub fn add(&mut self, record: &AuditRecord<&str>) -> Result<()> {
        self.0.add(&[record.sequence, record.time_ms], &record.texts)
    }

    pub fn finish(self) -> Result<Bytes> {
        self.0.finish()
    }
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
            let text = |column: usize| parquet_file::text(&texts[column][row]);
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
    use crate::parquet_file::GROUP_ROWS;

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
