//! A Delta table's schema, which its log holds as JSON inside a string.

use serde::Deserialize;
use varve_model::Invalid;

use crate::diff::columns::Column;
use crate::json::{self, NameOr};
use crate::limits::METADATA_VALUES;

type Type = NameOr<Box<Nested>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Nested {
    r#type: String,
    fields: Option<Vec<Field>>,
    element_type: Option<Type>,
    contains_null: Option<bool>,
    key_type: Option<Type>,
    value_type: Option<Type>,
    value_contains_null: Option<bool>,
    /// What one of Spark's own types is stored as.
    sql_type: Option<Type>,
}

#[derive(Deserialize)]
struct Field {
    name: String,
    r#type: Type,
    nullable: bool,
    metadata: Option<Mapping>,
}

#[derive(Deserialize)]
struct Mapping {
    /// When mapping is turned on, each column gets its own name here.
    #[serde(rename = "delta.columnMapping.physicalName")]
    physical_name: Option<String>,
}

fn of_field(Field { name, r#type, nullable, metadata }: Field) -> Option<Column> {
    let column = column(&name, r#type, nullable)?;
    Some(Column { identity: metadata.and_then(|it| it.physical_name).unwrap_or(name), ..column })
}

/// `None` if a nested type lacks a part.
fn column(name: &str, r#type: Type, nullable: bool) -> Option<Column> {
    let (r#type, members) = match r#type {
        NameOr::Name(name) => (name, Vec::new()),
        NameOr::Object(it) => {
            let members = match it.r#type.as_str() {
                "struct" => it.fields?.into_iter().map(of_field).collect::<Option<_>>()?,
                "array" => vec![column("element", it.element_type?, it.contains_null?)?],
                "map" => {
                    vec![column("key", it.key_type?, false)?, column("value", it.value_type?, it.value_contains_null?)?]
                }
                _ => return column(name, it.sql_type?, nullable),
            };
            (it.r#type, members)
        }
    };
    Some(Column { identity: name.to_owned(), name: name.to_owned(), r#type, nullable, members })
}

pub fn columns(schema: &str) -> Result<Vec<Column>, Invalid> {
    json::check(schema.as_bytes(), METADATA_VALUES)?;
    let whole = serde_json::from_str(schema).map_err(|error| Invalid(error.to_string()))?;
    let members = column("", NameOr::Object(whole), false).map(|whole| whole.members);
    members.ok_or_else(|| Invalid("a nested type must be a whole struct, array or map".into()))
}
