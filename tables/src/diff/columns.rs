//! The changes between two schemas, of any format.

use std::collections::{HashMap, HashSet};

use crate::differ::schema_change::Kind;
use crate::differ::{PartitionChange, SchemaChange, TableDiff, table_diff};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Column {
    /// It stays the same when the column is renamed.
    pub identity: String,
    pub name: String,
    /// Without its members.
    pub r#type: String,
    pub nullable: bool,
    pub members: Vec<Column>,
}

/// A table that does not exist has none of either.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shape {
    pub columns: Vec<Column>,
    pub partitioning: Vec<String>,
}

impl Column {
    fn whole_type(&self) -> String {
        if self.members.is_empty() {
            return self.r#type.clone();
        }
        let label = |member: &Self| if self.r#type == "struct" { format!("{}: ", member.name) } else { String::new() };
        let members = Vec::from_iter(self.members.iter().map(|member| label(member) + &member.whole_type()));
        format!("{}<{}>", self.r#type, members.join(", "))
    }

    fn nullability(&self) -> String {
        if self.nullable { "nullable" } else { "required" }.to_owned()
    }
}

fn compare(parent: &str, left: &[Column], right: &[Column], changes: &mut Vec<SchemaChange>) {
    let change = |kind: Kind, column: &Column, before, after| SchemaChange {
        kind: kind.into(),
        column: [parent, &column.name].concat(),
        before,
        after,
    };
    let kept: HashSet<_> = right.iter().map(|column| &column.identity).collect();
    let removed = left.iter().filter(|old| !kept.contains(&old.identity));
    changes.extend(removed.map(|old| change(Kind::Removed, old, old.whole_type(), String::new())));
    let earlier: HashMap<_, _> = left.iter().map(|column| (&column.identity, column)).collect();
    for new in right {
        let Some(old) = earlier.get(&new.identity) else {
            changes.push(change(Kind::Added, new, String::new(), new.whole_type()));
            continue;
        };
        if old.name != new.name {
            changes.push(change(Kind::Renamed, new, old.name.clone(), new.name.clone()));
        }
        if old.nullable != new.nullable {
            changes.push(change(Kind::Nullability, new, old.nullability(), new.nullability()));
        }
        if old.r#type == new.r#type {
            compare(&format!("{parent}{}.", new.name), &old.members, &new.members, changes);
        } else {
            changes.push(change(Kind::Retyped, new, old.whole_type(), new.whole_type()));
        }
    }
}

/// A diff with only what the two shapes tell. At least one of them is there.
pub fn diff(left: Option<Shape>, right: Option<Shape>) -> TableDiff {
    let r#type = match (&left, &right) {
        (None, _) => table_diff::Type::Created,
        (_, None) => table_diff::Type::Dropped,
        _ => table_diff::Type::Changed,
    };
    let [left, right] = [left, right].map(Option::unwrap_or_default);
    let mut diff = TableDiff { r#type: r#type.into(), ..TableDiff::default() };
    compare("", &left.columns, &right.columns, &mut diff.schema_changes);
    let (before, after) = (left.partitioning, right.partitioning);
    diff.partition_change = (before != after).then_some(PartitionChange { before, after });
    diff
}

pub fn unchanged() -> TableDiff {
    TableDiff { r#type: table_diff::Type::Unchanged.into(), row_count_change: Some(0), ..TableDiff::default() }
}
