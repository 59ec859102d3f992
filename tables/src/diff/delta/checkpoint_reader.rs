//! The process that decodes one Parquet checkpoint, since a file that is corrupt can make the decoder panic, overflow its
//! stack or allocate without bound. It reads the file's length and bytes, and writes a line of JSON for each [`Report`].

use std::error::Error;
use std::io::{self, BufWriter, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{Type, TypePtr};
use serde::{Deserialize, Serialize};

use super::actions::{Action, Line};

/// The one argument that makes the `varve` binary this process.
pub const ARGUMENT: &str = "__read-delta-checkpoint";
const DECODING_BYTES: usize = 256 << 20;

/// Each with everything inside it.
const COLUMNS: [&[&str]; 9] = [
    &["add", "path"],
    &["add", "stats"],
    &["add", "stats_parsed", "numRecords"],
    &["add", "deletionVector"],
    &["metaData", "id"],
    &["metaData", "schemaString"],
    &["metaData", "partitionColumns"],
    &["protocol"],
    &["sidecar", "path"],
];

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Action(Action),
    /// With the error, if there was one.
    End(Option<String>),
}

/// What `wanted` leaves of a group, if anything.
fn project(group: &Type, wanted: &[&[&str]]) -> parquet::errors::Result<Option<Type>> {
    let mut fields = Vec::<TypePtr>::new();
    for field in group.get_fields() {
        let inside = Vec::from_iter(wanted.iter().filter_map(|path| path.strip_prefix(&[field.name()])));
        if inside.iter().any(|rest| rest.is_empty()) {
            fields.push(field.clone());
        } else if !inside.is_empty() && field.is_group() {
            fields.extend(project(field, &inside)?.map(Arc::new));
        }
    }
    let (is_empty, info) = (fields.is_empty(), group.get_basic_info());
    let mut kept = Type::group_type_builder(group.name()).with_fields(fields);
    if info.has_repetition() {
        kept = kept.with_repetition(info.repetition());
    }
    (!is_empty).then(|| kept.build()).transpose()
}

fn decode(mut report: impl FnMut(Report) -> io::Result<()>) -> Result<(), Box<dyn Error>> {
    let (mut input, mut length) = (io::stdin().lock(), [0; 8]);
    input.read_exact(&mut length)?;
    let length = usize::try_from(u64::from_le_bytes(length))?;
    varve_confinement::enter(length / 2 + DECODING_BYTES)?;
    let mut file = vec![0; length];
    input.read_exact(&mut file)?;
    let reader = SerializedFileReader::new(Bytes::from(file))?;
    let columns = project(reader.metadata().file_metadata().schema(), &COLUMNS)?;
    for row in reader.get_row_iter(Some(columns.ok_or("it has none of a checkpoint's columns")?))? {
        let line: Line = serde_json::from_value(row?.to_json_value())?;
        line.into_actions().try_for_each(|action| report(Report::Action(action)))?;
    }
    Ok(())
}

pub fn main() -> ExitCode {
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut report = |report: Report| {
        serde_json::to_writer(&mut output, &report)?;
        output.write_all(b"\n")
    };
    let error = decode(&mut report).err().map(|error| error.to_string());
    report(Report::End(error)).and_then(|()| output.flush()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
