//! How a table's rows are partitioned and sorted.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use varve_model::Invalid;

use super::{Member, Schema, Type, or_empty};
use crate::error::require;
use crate::limits::PARTITION_FIELDS;

/// What a table's last partition id is before it has any.
pub const BEFORE_PARTITION_IDS: i32 = 999;
/// Many fields may have one source.
const DESCRIBED_NAME_BYTES: usize = 4096;
const DROPPED: &str = "void";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionSpec {
    #[serde(default, deserialize_with = "or_empty")]
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    name: String,
    transform: String,
    source_id: i32,
    pub field_id: Option<i32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortOrder {
    #[serde(default, deserialize_with = "or_empty")]
    pub order_id: i32,
    pub fields: Vec<SortField>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortField {
    transform: String,
    source_id: i32,
    direction: Direction,
    null_order: NullOrder,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Asc,
    Desc,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum NullOrder {
    NullsFirst,
    NullsLast,
}

/// `None` if there is no such transform.
fn applies(transform: &str, to: &Type) -> Option<bool> {
    let (family, is_time) = (to.family(), to.family().starts_with("timestamp"));
    let is_value = matches!(to, Type::Primitive(_)) && !matches!(family, "variant" | "geometry" | "geography");
    let is_width = |text: &str| text.strip_suffix(']').and_then(|width| width.parse::<i32>().ok()) > Some(0);
    Some(match transform.split_once('[') {
        None if transform == "identity" => is_value,
        None if matches!(transform, "year" | "month" | "day") => is_time || family == "date",
        None if transform == "hour" => is_time,
        Some(("bucket", width)) if is_width(width) => is_value && !matches!(family, "boolean" | "float" | "double"),
        Some(("truncate", width)) if is_width(width) => {
            matches!(family, "int" | "long" | "decimal" | "string" | "binary")
        }
        _ => return None,
    })
}

fn check_sources<'a>(what: &str, schema: &Schema, fields: impl Iterator<Item = (&'a str, i32)>) -> Result<(), Invalid> {
    let members: HashMap<_, _> = schema.all_members().into_iter().map(|member| (member.id, member)).collect();
    for (transform, source) in fields.filter(|(transform, _)| *transform != DROPPED) {
        let missing = || Invalid(format!("the {what} uses the field {source}, which is not in the current schema"));
        let Member { name, r#type, .. } = members.get(&source).ok_or_else(missing)?;
        let unknown = || Invalid::value("transform", transform, "Iceberg has no such transform");
        let fits = applies(transform, r#type).ok_or_else(unknown)?;
        require!(fits, "the {what} cannot apply {transform} to {name:?}, whose type is {}", r#type.name());
    }
    Ok(())
}

fn follow(source: &mut i32, new_ids: &BTreeMap<i32, i32>) -> Result<(), Invalid> {
    *source = *new_ids.get(source).ok_or_else(|| Invalid(format!("the schema has no field with the id {source}")))?;
    Ok(())
}

impl PartitionSpec {
    pub(super) fn check(&self, schema: &Schema) -> Result<(), Invalid> {
        check_sources("partition spec", schema, self.fields.iter().map(|it| (it.transform.as_str(), it.source_id)))
    }

    /// Gives an id to each field that has none, and returns the table's new last one.
    pub(super) fn number_fields(&mut self, last_id: i32) -> Result<i32, Invalid> {
        require!(self.fields.len() <= PARTITION_FIELDS, "a partition spec may have {PARTITION_FIELDS} fields");
        let mut last_id = self.fields.iter().filter_map(|field| field.field_id).fold(last_id, i32::max);
        let (mut ids, mut names) = (HashSet::new(), HashSet::new());
        for PartitionField { name, field_id, .. } in &mut self.fields {
            let id = *field_id.get_or_insert(last_id.saturating_add(1));
            last_id = last_id.max(id);
            require!(
                !name.is_empty() && names.insert(name.clone()),
                "the partition field {name:?} needs a name of its own"
            );
            require!(ids.insert(id), "two partition fields have the id {id}");
        }
        Ok(last_id)
    }

    /// For a new table, whose schema has been numbered anew.
    pub(super) fn renumber(&mut self, new_ids: &BTreeMap<i32, i32>) -> Result<(), Invalid> {
        self.fields.iter_mut().for_each(|field| field.field_id = None);
        self.fields.iter_mut().try_for_each(|field| follow(&mut field.source_id, new_ids))
    }

    /// Such as `region` and `day(time)`.
    pub fn describe(&self, schema: &Schema) -> Vec<String> {
        let describe = |PartitionField { name, transform, source_id, .. }: &PartitionField| {
            let source = schema.name_of(*source_id).unwrap_or_else(|| name.clone());
            let source = source[..source.floor_char_boundary(DESCRIBED_NAME_BYTES)].to_owned();
            if transform == "identity" { source } else { format!("{transform}({source})") }
        };
        self.fields.iter().filter(|field| field.transform != DROPPED).map(describe).collect()
    }
}

impl SortOrder {
    pub(super) fn check(&self, schema: &Schema) -> Result<(), Invalid> {
        check_sources("sort order", schema, self.fields.iter().map(|it| (it.transform.as_str(), it.source_id)))
    }

    pub(super) fn renumber(&mut self, new_ids: &BTreeMap<i32, i32>) -> Result<(), Invalid> {
        self.fields.iter_mut().try_for_each(|field| follow(&mut field.source_id, new_ids))
    }
}
