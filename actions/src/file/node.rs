//! A YAML document whose every value knows its line, with the checks that say what is wrong there.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_saphyr::Spanned;

use super::Remark;

pub type Result<T> = std::result::Result<T, Remark>;

pub struct Node {
    pub line: u64,
    /// Where its text starts, which is elsewhere for an alias.
    origin: usize,
    value: Value,
}

enum Value {
    Scalar(Json),
    List(Vec<Node>),
    Map(Vec<(Key, Node)>),
}

pub struct Key {
    pub line: u64,
    pub name: String,
}

/// The fields of a map that have not been asked for yet.
pub struct Fields<'a> {
    line: u64,
    source: &'a str,
    what: String,
    left: Vec<&'a (Key, Node)>,
}

/// A value, with what to call it.
#[derive(Clone)]
pub struct Field<'a> {
    node: &'a Node,
    source: &'a str,
    name: String,
}

impl Node {
    pub fn root<'a>(&'a self, source: &'a str) -> Field<'a> {
        Field { node: self, source, name: "the file".into() }
    }

    fn to_json(&self) -> Json {
        match &self.value {
            Value::Scalar(scalar) => scalar.clone(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(fields) => fields.iter().map(|(key, node)| (key.name.clone(), node.to_json())).collect(),
        }
    }

    /// Roughly, with its aliases written out.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.value {
                Value::Scalar(scalar) => scalar.as_str().map_or(0, str::len),
                Value::List(items) => items.iter().map(Self::bytes).sum(),
                Value::Map(fields) => fields.iter().map(|(key, node)| key.name.len() + node.bytes()).sum(),
            }
    }
}

impl<'a> Field<'a> {
    pub fn line(&self) -> u64 {
        self.node.line
    }

    pub fn fault(&self, rule: impl fmt::Display) -> Remark {
        Remark::at(self.node.line, format_args!("{} {rule}", self.name))
    }

    fn inner(&self, node: &'a Node, name: String) -> Self {
        Self { node, source: self.source, name }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.node.value, Value::Scalar(Json::Null))
    }

    pub fn is_number(&self) -> bool {
        matches!(self.node.value, Value::Scalar(Json::Number(_)))
    }

    /// A number is taken as it was written, so that the branch `1.10` is not `1.1`.
    pub fn text(&self) -> Result<String> {
        match &self.node.value {
            Value::Scalar(Json::String(text)) => Ok(text.clone()),
            Value::Scalar(Json::Bool(flag)) => Ok(flag.to_string()),
            Value::Scalar(Json::Number(_)) => {
                let written = self.source.get(self.node.origin..).unwrap_or_default().chars();
                Ok(written.take_while(|c| !c.is_whitespace() && !",]}".contains(*c)).collect())
            }
            // Unquoted, a reference to a secret is a map.
            Value::Map(_) => Err(self.fault("must be text: put it in quotes if it starts with '{'")),
            _ => Err(self.fault("must be text")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        if let Value::Scalar(Json::Bool(flag)) = self.node.value {
            Ok(flag)
        } else {
            Err(self.fault("must be true or false"))
        }
    }

    pub fn items(&self) -> Result<Vec<Self>> {
        match &self.node.value {
            Value::List(items) => {
                Ok(items.iter().map(|item| self.inner(item, format!("an item of {}", self.name))).collect())
            }
            _ => Err(self.fault("must be a list")),
        }
    }

    /// Of a list, or of one text.
    pub fn texts(&self) -> Result<Vec<String>> {
        self.items().unwrap_or_else(|_| vec![self.clone()]).iter().map(Self::text).collect()
    }

    pub fn entries(&self) -> Result<Vec<(&'a Key, Self)>> {
        Ok(self.fields()?.left.into_iter().map(|(key, node)| (key, self.inner(node, quoted(&key.name)))).collect())
    }

    pub fn object(&self) -> Result<Json> {
        self.fields().map(|_| self.node.to_json())
    }

    pub fn fields(&self) -> Result<Fields<'a>> {
        let Value::Map(fields) = &self.node.value else { return Err(self.fault("must be a map of keys and values")) };
        Ok(Fields { line: self.node.line, source: self.source, what: self.name.clone(), left: fields.iter().collect() })
    }
}

impl<'a> Fields<'a> {
    pub fn called(self, what: String) -> Self {
        Self { what, ..self }
    }

    /// A key with nothing after it is not there.
    pub fn take(&mut self, name: &str) -> Option<Field<'a>> {
        let (_, node) = self.left.remove(self.left.iter().position(|(key, _)| key.name == name)?);
        Some(Field { node, source: self.source, name: quoted(name) }).filter(|field| !field.is_null())
    }

    pub fn lacks(&self, what: &str) -> Remark {
        Remark::at(self.line, format_args!("{} must have {what}", self.what))
    }

    pub fn require(&mut self, name: &str) -> Result<Field<'a>> {
        self.take(name).ok_or_else(|| self.lacks(&quoted(name)))
    }

    pub fn require_text(&mut self, name: &str) -> Result<String> {
        let field = self.require(name)?;
        Some(field.text()?).filter(|text| !text.is_empty()).ok_or_else(|| field.fault("is empty"))
    }

    /// lakeFS passes over these, so they are no fault.
    pub fn unknown(self) -> impl Iterator<Item = Remark> {
        self.left
            .into_iter()
            .map(|(key, _)| Remark::at(key.line, format_args!("{} is not a known key", quoted(&key.name))))
    }
}

/// Safe to log, whatever it holds.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text[..text.floor_char_boundary(100)].escape_debug())
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let Spanned { value, referenced, defined } = Spanned::deserialize(deserializer)?;
        Ok(Self {
            line: referenced.line().max(1),
            origin: defined.span().byte_offset().unwrap_or_default() as usize,
            value,
        })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! scalars {
    ($($visit:ident($kind:ty)),+) => {$(
        fn $visit<E>(self, scalar: $kind) -> std::result::Result<Value, E> {
            Ok(Value::Scalar(scalar.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, true, false, a list or a map")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> std::result::Result<Value, E> {
        Ok(Value::Scalar(Json::Null))
    }

    fn visit_none<E: serde::de::Error>(self) -> std::result::Result<Value, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<std::result::Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, node)) = entries.next_entry::<Spanned<String>, Node>()? {
            fields.push((Key { line: key.referenced.line().max(1), name: key.value }, node));
        }
        Ok(Value::Map(fields))
    }
}
