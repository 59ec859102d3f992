use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use varve_model::Invalid;

use super::{OtherFields, or_empty};
use crate::error::require;
use crate::json::NameOr;

/// Higher ids belong to metadata columns.
const LAST_FIELD_ID: i32 = i32::MAX - 200;
const DECIMAL_DIGITS: u32 = 38;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Schema {
    r#type: StructTag,
    #[serde(default, deserialize_with = "or_empty")]
    pub schema_id: i32,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    identifier_field_ids: Vec<i32>,
    fields: Vec<Field>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StructTag {
    Struct,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    id: i32,
    name: String,
    required: bool,
    r#type: Type,
    #[serde(flatten)]
    others: OtherFields,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "NameOr<Parts>")]
pub enum Type {
    Primitive(String),
    Nested(Box<Nested>),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
pub enum Nested {
    Struct { fields: Vec<Field> },
    List { element_id: i32, element: Type, element_required: bool },
    Map { key_id: i32, key: Type, value_id: i32, value: Type, value_required: bool },
}

/// Of any nested type, read in one pass.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Parts {
    r#type: String,
    fields: Option<Vec<Field>>,
    element_id: Option<i32>,
    element: Option<Type>,
    element_required: Option<bool>,
    key_id: Option<i32>,
    key: Option<Type>,
    value_id: Option<i32>,
    value: Option<Type>,
    value_required: Option<bool>,
}

impl Parts {
    fn join(self) -> Option<Nested> {
        Some(match self.r#type.as_str() {
            "struct" => Nested::Struct { fields: self.fields? },
            "list" => Nested::List {
                element_id: self.element_id?,
                element: self.element?,
                element_required: self.element_required?,
            },
            "map" => Nested::Map {
                key_id: self.key_id?,
                key: self.key?,
                value_id: self.value_id?,
                value: self.value?,
                value_required: self.value_required?,
            },
            _ => return None,
        })
    }
}

impl TryFrom<NameOr<Parts>> for Type {
    type Error = &'static str;

    fn try_from(given: NameOr<Parts>) -> Result<Self, Self::Error> {
        match given {
            NameOr::Name(name) => Ok(Self::Primitive(name)),
            NameOr::Object(parts) => {
                Ok(Self::Nested(parts.join().ok_or("a nested type must be a whole struct, list or map")?.into()))
            }
        }
    }
}

/// A struct's field, a list's element, or a map's key or value.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub id: i32,
    pub name: &'a str,
    pub required: bool,
    pub r#type: &'a Type,
}

fn members_of(fields: &[Field]) -> Vec<Member<'_>> {
    fields
        .iter()
        .map(|Field { id, name, required, r#type, .. }| Member { id: *id, name, required: *required, r#type })
        .collect()
}

impl Type {
    pub fn name(&self) -> &str {
        match self {
            Self::Primitive(name) => name,
            Self::Nested(nested) => match **nested {
                Nested::Struct { .. } => "struct",
                Nested::List { .. } => "list",
                Nested::Map { .. } => "map",
            },
        }
    }

    /// Its name without its parameters.
    pub fn family(&self) -> &str {
        self.name().split(['(', '[']).next().unwrap_or_default()
    }

    pub fn members(&self) -> Vec<Member<'_>> {
        let Self::Nested(nested) = self else { return Vec::new() };
        let member = |id: &i32, name, required: &bool, r#type| Member { id: *id, name, required: *required, r#type };
        match &**nested {
            Nested::Struct { fields } => members_of(fields),
            Nested::List { element_id, element, element_required } => {
                vec![member(element_id, "element", element_required, element)]
            }
            Nested::Map { key_id, key, value_id, value, value_required } => {
                vec![member(key_id, "key", &true, key), member(value_id, "value", value_required, value)]
            }
        }
    }

    /// The format version that brought it in.
    fn since(&self) -> Option<u8> {
        let Self::Primitive(name) = self else { return Some(1) };
        let parameters = &name[self.family().len()..];
        let numbers = |open, close| -> Option<Vec<u32>> {
            let inside = parameters.strip_prefix(open)?.strip_suffix(close)?;
            inside.split(',').map(|number| number.trim().parse().ok()).collect()
        };
        match (self.family(), parameters) {
            ("boolean" | "int" | "long" | "float" | "double" | "string" | "uuid" | "binary", "") => Some(1),
            ("date" | "time" | "timestamp" | "timestamptz", "") => Some(1),
            ("fixed", _) => matches!(numbers('[', ']')?[..], [..=0x7fff_ffff]).then_some(1),
            ("decimal", _) => matches!(numbers('(', ')')?[..], [1..=DECIMAL_DIGITS, ..=DECIMAL_DIGITS]).then_some(1),
            ("unknown" | "variant" | "timestamp_ns" | "timestamptz_ns" | "geometry" | "geography", "") => Some(3),
            ("geometry" | "geography", _) => (parameters.starts_with('(') && parameters.ends_with(')')).then_some(3),
            _ => None,
        }
    }
}

/// The members of one level get their ids before anything inside them does, as engines expect.
fn renumber(level: Vec<(&mut i32, &mut Type)>, new_ids: &mut BTreeMap<i32, i32>) {
    let mut types = Vec::new();
    for (id, r#type) in level {
        let next = new_ids.len() as i32 + 1;
        new_ids.insert(std::mem::replace(id, next), next);
        types.push(r#type);
    }
    for r#type in types {
        let Type::Nested(nested) = r#type else { continue };
        let inside = match &mut **nested {
            Nested::Struct { fields } => fields.iter_mut().map(|field| (&mut field.id, &mut field.r#type)).collect(),
            Nested::List { element_id, element, .. } => vec![(element_id, element)],
            Nested::Map { key_id, key, value_id, value, .. } => vec![(key_id, key), (value_id, value)],
        };
        renumber(inside, new_ids);
    }
}

impl Schema {
    pub fn members(&self) -> Vec<Member<'_>> {
        members_of(&self.fields)
    }

    /// Those at every depth.
    pub fn all_members(&self) -> Vec<Member<'_>> {
        let (mut all, mut next) = (self.members(), 0);
        while let Some(member) = all.get(next) {
            all.extend(member.r#type.members());
            next += 1;
        }
        all
    }

    /// With those of the members that it is inside.
    pub fn name_of(&self, id: i32) -> Option<String> {
        fn find(members: Vec<Member<'_>>, id: i32) -> Option<String> {
            members.into_iter().find_map(|member| match member.id == id {
                true => Some(member.name.to_owned()),
                false => Some(format!("{}.{}", member.name, find(member.r#type.members(), id)?)),
            })
        }
        find(self.members(), id)
    }

    pub fn last_id(&self) -> i32 {
        self.all_members().iter().map(|member| member.id).max().unwrap_or(0)
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.fields, &self.identifier_field_ids) == (&other.fields, &other.identifier_field_ids)
    }

    /// Refuses what no engine could load.
    pub(super) fn check(&self, format_version: u8) -> Result<(), Invalid> {
        let (all, mut ids) = (self.all_members(), HashSet::new());
        for Member { id, name, r#type, .. } in &all {
            require!((0..=LAST_FIELD_ID).contains(id), "the id of the field {name:?} must be 0 to {LAST_FIELD_ID}");
            require!(ids.insert(*id), "two fields have the id {id}");
            let since =
                r#type.since().ok_or_else(|| Invalid::value("type", r#type.name(), "Iceberg has no such type"))?;
            require!(since <= format_version, "the type of the field {name:?} needs format version {since}");
        }
        for level in all.iter().map(|member| member.r#type.members()).chain([self.members()]) {
            let mut names = HashSet::new();
            for Member { name, .. } in level {
                require!(names.insert(name), "two fields of one struct have the name {name:?}");
            }
        }
        let can_identify = |member: &&Member<'_>| member.required && matches!(member.r#type, Type::Primitive(_));
        let fit: HashSet<_> = all.iter().filter(can_identify).map(|member| member.id).collect();
        for id in &self.identifier_field_ids {
            require!(fit.contains(id), "the identifier field {id} must be a required field of a primitive type");
        }
        Ok(())
    }

    /// Numbers the fields from 1, and returns the new id for each old one. The schema must have been checked.
    pub(super) fn renumber(&mut self) -> BTreeMap<i32, i32> {
        let mut new_ids = BTreeMap::new();
        renumber(self.fields.iter_mut().map(|field| (&mut field.id, &mut field.r#type)).collect(), &mut new_ids);
        self.identifier_field_ids.iter_mut().for_each(|id| *id = new_ids[id]);
        new_ids
    }
}
