//! Parquet's types and values as text.

use std::sync::Arc;

use chrono::{DateTime, NaiveTime, SecondsFormat};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::json;

use super::grid::CELL_BYTES;

pub fn type_name(of: &Type) -> String {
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

fn fields(of: &Type) -> &[Arc<Type>] {
    if of.is_group() { of.get_fields() } else { &[] }
}

/// Old writers leave out one or both of the groups around it.
fn element(list: &Type) -> &Type {
    match fields(list) {
        [repeated] if list.get_basic_info().converted_type() != ConvertedType::NONE => match fields(repeated) {
            [element] if repeated.name() != "array" && !repeated.name().ends_with("_tuple") => element,
            _ => repeated,
        },
        _ => list,
    }
}

/// As it stands among others, which is much as in JSON.
fn inner(field: &Field, of: &Type) -> String {
    let Some(text) = value(field, of) else { return "null".to_owned() };
    let is_plain = matches!(field, Field::Bool(_) | Field::Group(_) | Field::ListInternal(_) | Field::MapInternal(_));
    if is_plain || !matches!(field, Field::Str(_)) && text.parse::<f64>().is_ok() {
        text
    } else {
        json!(text).to_string()
    }
}

fn listed(open: char, items: impl Iterator<Item = String>, close: char) -> String {
    format!("{open}{}{close}", Vec::from_iter(items.take(CELL_BYTES)).join(","))
}

/// `None` is null.
pub fn value(field: &Field, of: &Type) -> Option<String> {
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
        (Field::Group(row), _) => {
            let members = row.get_column_iter().zip(fields(of));
            listed('{', members.map(|((name, field), of)| format!("{}:{}", json!(name), inner(field, of))), '}')
        }
        (Field::ListInternal(list), _) => listed('[', list.elements().iter().map(|it| inner(it, element(of))), ']'),
        (Field::MapInternal(map), _) => {
            let part = |at: usize| fields(of).first().and_then(|pair| fields(pair).get(at)).map_or(of, Arc::as_ref);
            let entry = |(key, value): &(Field, Field)| format!("{}:{}", inner(key, part(0)), inner(value, part(1)));
            listed('{', map.entries().iter().map(entry), '}')
        }
        _ => field.to_string(),
    })
}
