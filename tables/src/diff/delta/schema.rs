//! A Delta table's schema, which its log holds as JSON inside a string.

use serde::Deserialize;

use crate::diff::columns::Column;

#[derive(Deserialize)]
#[serde(untagged, expecting = "a type must be a name, or a whole struct, array or map")]
enum Type {
    Primitive(String),
    Nested(Box<Nested>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Nested {
    Struct(Struct),
    Array {
        element_type: Type,
        contains_null: bool,
    },
    Map {
        key_type: Type,
        value_type: Type,
        value_contains_null: bool,
    },
    /// One of Spark's own, with the type that it is stored as.
    Udt {
        sql_type: Type,
    },
}

#[derive(Deserialize)]
struct Struct {
    fields: Vec<Field>,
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

fn column(name: &str, r#type: Type, nullable: bool) -> Column {
    let (r#type, members) = match r#type {
        Type::Primitive(name) => (name, Vec::new()),
        Type::Nested(nested) => match *nested {
            Nested::Struct(fields) => ("struct".into(), fields.into_columns()),
            Nested::Array { element_type, contains_null } => {
                ("array".into(), vec![column("element", element_type, contains_null)])
            }
            Nested::Map { key_type, value_type, value_contains_null } => {
                ("map".into(), vec![column("key", key_type, false), column("value", value_type, value_contains_null)])
            }
            Nested::Udt { sql_type } => return column(name, sql_type, nullable),
        },
    };
    Column { identity: name.to_owned(), name: name.to_owned(), r#type, nullable, members }
}

impl Struct {
    fn into_columns(self) -> Vec<Column> {
        let of_field = |Field { name, r#type, nullable, metadata }| {
            let column = column(&name, r#type, nullable);
            Column { identity: metadata.and_then(|it| it.physical_name).unwrap_or(name), ..column }
        };
        self.fields.into_iter().map(of_field).collect()
    }
}

pub fn columns(schema: &str) -> serde_json::Result<Vec<Column>> {
    serde_json::from_str(schema).map(Struct::into_columns)
}
