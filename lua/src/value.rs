//! Between Lua's values and JSON's, which stand for YAML's too.

use mlua::{Error, Lua, Result, Table, Value};
use serde_json::Value as Json;

const ARRAY: &str = "array";
/// The field by which lakeFS's scripts know an array's metatable.
const IS_ARRAY: &str = "_is_array";
/// A table that holds itself reaches this.
const DEPTH: usize = 100;
/// Up to here every whole number is exact.
const EXACT: f64 = (1u64 << 53) as f64;

pub fn prepare(lua: &Lua) -> Result<()> {
    lua.set_named_registry_value(ARRAY, lua.create_table_from([(IS_ARRAY, true)])?)
}

/// It then stays a list even while it is empty.
pub fn mark_as_array(lua: &Lua, table: Table) -> Result<Table> {
    table.set_metatable(Some(lua.named_registry_value(ARRAY)?)).map(|()| table)
}

pub fn array<T: mlua::IntoLua>(lua: &Lua, items: impl IntoIterator<Item = T>) -> Result<Table> {
    mark_as_array(lua, lua.create_sequence_from(items)?)
}

pub fn to_lua(lua: &Lua, json: &Json) -> Result<Value> {
    to_lua_with(lua, json, &Value::Nil)
}

pub fn to_lua_with(lua: &Lua, json: &Json, null: &Value) -> Result<Value> {
    Ok(match json {
        Json::Null => null.clone(),
        Json::Bool(flag) => Value::Boolean(*flag),
        Json::Number(number) => Value::Number(number.as_f64().unwrap_or(f64::NAN)),
        Json::String(text) => Value::String(lua.create_string(text)?),
        Json::Array(items) => {
            let table = mark_as_array(lua, lua.create_table()?)?;
            items.iter().zip(1..).try_for_each(|(item, index)| table.raw_set(index, to_lua_with(lua, item, null)?))?;
            Value::Table(table)
        }
        Json::Object(fields) => {
            let table = lua.create_table()?;
            fields.iter().try_for_each(|(key, field)| table.raw_set(key.as_str(), to_lua_with(lua, field, null)?))?;
            Value::Table(table)
        }
    })
}

pub fn to_json(value: &Value) -> Result<Json> {
    convert(value, 0)
}

fn convert(value: &Value, depth: usize) -> Result<Json> {
    match value {
        _ if value.is_nil() || value.is_null() => Ok(Json::Null),
        Value::Boolean(flag) => Ok((*flag).into()),
        Value::Integer(number) => Ok((*number).into()),
        Value::Number(number) if number.fract() == 0.0 && number.abs() <= EXACT => Ok((*number as i64).into()),
        Value::Number(number) if number.is_finite() => Ok((*number).into()),
        Value::String(text) => Ok(text.to_string_lossy().into()),
        Value::Table(table) if depth < DEPTH => convert_table(table, depth + 1),
        Value::Table(_) => Err(Error::runtime(format!("a table holds itself, or is more than {DEPTH} deep"))),
        other => Err(Error::runtime(format!("cannot encode {}", other.to_string()?))),
    }
}

fn convert_table(table: &Table, depth: usize) -> Result<Json> {
    let pair = |pair: Result<(Value, Value)>| {
        pair.and_then(|(key, value)| Ok((convert(&key, DEPTH)?, convert(&value, depth)?)))
    };
    let pairs = table.pairs().map(pair).collect::<Result<Vec<_>>>()?;
    let is_marked = table.metatable().is_some_and(|meta| meta.raw_get::<bool>(IS_ARRAY).unwrap_or(false));
    let indexes: Option<Vec<_>> = pairs.iter().map(|(key, _)| key.as_u64().filter(|&index| index > 0)).collect();
    let last = indexes.iter().flatten().max().map_or(0, |&last| last as usize);
    match indexes {
        Some(indexes) if is_marked || (last > 0 && last == pairs.len()) => {
            let mut items = Vec::new();
            items.try_reserve(last).map_err(|_| Error::runtime(format!("an array's index {last} is too high")))?;
            items.resize(last, Json::Null);
            indexes.into_iter().zip(pairs).for_each(|(index, (_, item))| items[index as usize - 1] = item);
            Ok(items.into())
        }
        None if is_marked => Err(Error::runtime("an array has a key that is not a positive whole number")),
        _ => Ok(pairs
            .into_iter()
            .map(|(key, field)| (key.as_str().map_or(key.to_string(), String::from), field))
            .collect()),
    }
}
