//! The changes between two schemas, of any format.

use std::collections::{HashMap, HashSet};

use crate::differ::schema_change::Kind;
use crate::differ::{PartitionChange, SchemaChange, TableDiff, table_diff};
use crate::limits::DIFF_BYTES;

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

#[derive(Default)]
struct Changes {
    found: Vec<SchemaChange>,
    bytes: usize,
    /// The names of the columns that the walk is inside, each with a dot.
    parent: String,
}

impl Changes {
    fn add(&mut self, kind: Kind, column: &Column, before: String, after: String) {
        self.bytes += self.parent.len() + column.name.len() + before.len() + after.len();
        if self.bytes <= DIFF_BYTES {
            let column = [self.parent.as_str(), &column.name].concat();
            self.found.push(SchemaChange { kind: kind.into(), column, before, after });
        }
    }

    fn compare(&mut self, left: &[Column], right: &[Column]) {
        let kept: HashSet<_> = right.iter().map(|column| &column.identity).collect();
        for old in left.iter().filter(|old| !kept.contains(&old.identity)) {
            self.add(Kind::Removed, old, old.whole_type(), String::new());
        }
        let mut earlier: HashMap<_, _> = left.iter().map(|column| (&column.identity, column)).collect();
        for new in right {
            let Some(old) = earlier.remove(&new.identity) else {
                self.add(Kind::Added, new, String::new(), new.whole_type());
                continue;
            };
            if old.name != new.name {
                self.add(Kind::Renamed, new, old.name.clone(), new.name.clone());
            }
            if old.nullable != new.nullable {
                self.add(Kind::Nullability, new, old.nullability(), new.nullability());
            }
            if old.r#type != new.r#type {
                self.add(Kind::Retyped, new, old.whole_type(), new.whole_type());
                continue;
            }
            let outside = self.parent.len();
            self.parent.extend([&new.name, "."]);
            self.compare(&old.members, &new.members);
            self.parent.truncate(outside);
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
    let mut changes = Changes::default();
    changes.compare(&left.columns, &right.columns);
    let mut diff = TableDiff { r#type: r#type.into(), schema_changes: changes.found, ..TableDiff::default() };
    if changes.bytes > DIFF_BYTES {
        diff.notes.push(format!("Only the first {DIFF_BYTES} bytes of the schema's changes are listed."));
    }
    let (before, after) = (left.partitioning, right.partitioning);
    diff.partition_change = (before != after).then_some(PartitionChange { before, after });
    diff
}

pub fn unchanged() -> TableDiff {
    TableDiff { r#type: table_diff::Type::Unchanged.into(), row_count_change: Some(0), ..TableDiff::default() }
}
