//! `encoding/parquet`: a file's schema, which is all in its footer.

use bstr::BString;
use mlua::{Error, Lua, Result, Value};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};
use parquet::schema::types::Type;
use serde_json::{Value as Json, json};

use super::lakefs::Call;
use crate::binding::Library;
use crate::value::to_lua;

/// Most footers fit, and so take one read.
const FIRST_READ_BYTES: usize = 64 << 10;

pub fn fill(library: &Library<'_>) -> Result<()> {
    library.add("get_schema", |lua, file: BString| schema(lua, &file, "the data"))?;
    library.add("read_schema", |lua, (repository, reference, path): (String, String, String)| {
        let name = format!("{path:?}");
        let last = |count| Call::object(&repository, &reference, &path).last_bytes(count).expect(lua, &name);
        let mut end = last(FIRST_READ_BYTES)?;
        let needed = footer_bytes(&end, &name)?;
        if needed > end.len() && end.len() == FIRST_READ_BYTES {
            end = last(needed)?;
        }
        schema(lua, &end, &name)
    })
}

fn not_parquet(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::runtime(format!("{name} is not a readable Parquet file: {cause}"))
}

fn footer_bytes(end: &[u8], name: &str) -> Result<usize> {
    let tail = end.last_chunk().and_then(|tail| FooterTail::try_new(tail).ok());
    match tail.ok_or_else(|| not_parquet(name, "it does not end with PAR1"))? {
        tail if tail.is_encrypted_footer() => Err(not_parquet(name, "its footer is encrypted")),
        tail => Ok(tail.metadata_length() + FOOTER_SIZE),
    }
}

/// `end` is the file, or enough of its end.
fn schema(lua: &Lua, end: &[u8], name: &str) -> Result<Value> {
    let start = end.len().checked_sub(footer_bytes(end, name)?).ok_or_else(|| not_parquet(name, "it is cut short"))?;
    let schema = ParquetMetaDataReader::decode_schema(&end[start..end.len() - FOOTER_SIZE]);
    let (schema, mut fields) = (schema.map_err(|error| not_parquet(name, error))?, Vec::new());
    schema.root_schema().get_fields().iter().for_each(|field| describe(field, "", &mut fields));
    to_lua(lua, &fields.into())
}

/// A group comes before its fields.
fn describe(field: &Type, parent: &str, fields: &mut Vec<Json>) {
    let (info, path) = (field.get_basic_info(), format!("{parent}{}", field.name()));
    fields.push(json!({
        "name": field.name(),
        "type": if field.is_primitive() { field.get_physical_type().to_string() } else { "N/A".to_owned() },
        "path": path,
        "logical_type": logical_type(field),
        "repetition": info.has_repetition().then(|| info.repetition().to_string()),
    }));
    if field.is_group() {
        field.get_fields().iter().for_each(|inner| describe(inner, &format!("{path}."), fields));
    }
}

/// Old writers and new ones say the same in different ways, and get the same name here.
fn logical_type(field: &Type) -> String {
    let info = field.get_basic_info();
    match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Timestamp(it)), _) => {
            format!("TIMESTAMP_{:?}{}", it.unit, if it.is_adjusted_to_u_t_c { "" } else { "_LOCAL" })
        }
        (Some(LogicalType::Time(it)), _) => format!("TIME_{:?}", it.unit),
        (_, ConvertedType::DECIMAL) => format!("DECIMAL({},{})", field.get_precision(), field.get_scale()),
        (_, ConvertedType::UTF8) => "STRING".to_owned(),
        (_, ConvertedType::INT_32 | ConvertedType::INT_64) | (None, ConvertedType::NONE) => String::new(),
        (Some(other), ConvertedType::NONE) => {
            format!("{other:?}").chars().take_while(char::is_ascii_alphanumeric).collect::<String>().to_uppercase()
        }
        (_, converted) => converted.to_string(),
    }
}
