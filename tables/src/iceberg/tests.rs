use proptest::prelude::*;
use serde_json::{Value, from_value, json};

use super::{Metadata, NewTable, Requirement, apply};
use crate::limits::UPDATES;
use crate::{Error, Result};

const NOW_MS: i64 = 1_800_000_000_000;

fn field(id: i32, name: &str, r#type: impl Into<Value>) -> Value {
    json!({ "id": id, "name": name, "required": false, "type": r#type.into() })
}

fn schema(fields: impl Into<Value>) -> Value {
    json!({ "type": "struct", "fields": fields.into() })
}

fn create(request: Value) -> Result<Metadata> {
    let updates = from_value::<NewTable>(request).unwrap().into_updates(|_| "s3://home".into())?;
    Ok(apply(None, updates, NOW_MS)?.unwrap())
}

fn table(version: u8) -> Metadata {
    let schema = schema([field(1, "id", "long"), field(2, "at", "timestamp")]);
    create(json!({ "schema": schema, "properties": { "format-version": version.to_string() } })).unwrap()
}

/// Through its file, as the catalog does.
fn change(table: &Metadata, updates: impl Into<Value>) -> Result<Metadata> {
    let changed = apply(Some((table, "before.json")), from_value(updates.into()).unwrap(), NOW_MS)?;
    Ok(Metadata::parse(&changed.unwrap_or_else(|| table.clone()).into_json()).unwrap())
}

fn file(table: &Metadata) -> Value {
    serde_json::from_slice(&table.clone().into_json()).unwrap()
}

fn add_snapshot(id: i64, fields: Value) -> Value {
    let mut snapshot = json!({
        "snapshot-id": id, "parent-snapshot-id": (id > 1).then_some(id - 1), "sequence-number": id,
        "timestamp-ms": NOW_MS + id, "manifest-list": "list.avro", "summary": { "operation": "append" },
    });
    snapshot.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    json!({ "action": "add-snapshot", "snapshot": snapshot })
}

fn set_ref(name: &str, r#type: &str, id: i64) -> Value {
    json!({ "action": "set-snapshot-ref", "ref-name": name, "type": r#type, "snapshot-id": id })
}

fn append(id: i64) -> [Value; 2] {
    [add_snapshot(id, Value::Null), set_ref("main", "branch", id)]
}

fn logged(table: &Metadata) -> Vec<(i64, i64)> {
    table.snapshot_log.iter().map(|it| (it.snapshot_id, it.timestamp_ms - NOW_MS)).collect()
}

#[track_caller]
fn assert_invalid(result: Result<Metadata>, cause: &str) {
    match result {
        Err(Error::Engine(varve_engine::Error::Invalid(found))) if found.0.contains(cause) => {}
        other => panic!("expected {cause:?}, got {other:?}"),
    }
}

#[test]
fn a_new_table_gets_fresh_ids_level_by_level() {
    let list = json!({ "type": "list", "element-id": 0, "element": "string", "element-required": true });
    let mut columns = schema([field(7, "place", schema([field(3, "tags", list)])), field(9, "at", "date")]);
    columns["fields"][1]["required"] = true.into();
    columns["identifier-field-ids"] = json!([9]);
    let sort = json!({ "source-id": 9, "transform": "identity", "direction": "desc", "null-order": "nulls-last" });
    let created = create(json!({
        "schema": columns,
        "partition-spec": { "fields": [{ "source-id": 9, "field-id": 5, "name": "year", "transform": "year" }] },
        "write-order": { "order-id": 8, "fields": [sort] },
    }));
    let file = file(&created.unwrap());
    for (pointer, expected) in [
        ("/schemas/0/fields/0/id", 1),
        ("/schemas/0/fields/1/id", 2),
        ("/schemas/0/fields/0/type/fields/0/id", 3),
        ("/schemas/0/fields/0/type/fields/0/type/element-id", 4),
        ("/schemas/0/identifier-field-ids/0", 2),
        ("/last-column-id", 4),
        ("/partition-specs/0/fields/0/source-id", 2),
        ("/partition-specs/0/fields/0/field-id", 1000),
        ("/last-partition-id", 1000),
        ("/sort-orders/0/fields/0/source-id", 2),
        ("/default-sort-order-id", 1),
        ("/format-version", 2),
        ("/current-snapshot-id", -1),
    ] {
        assert_eq!(file.pointer(pointer), Some(&expected.into()), "{pointer}");
    }
}

#[test]
fn a_table_that_no_engine_could_load_is_refused() {
    let partitioned = |source: i32, transform: &str| {
        let spec = json!({ "fields": [{ "source-id": source, "name": "p", "transform": transform }] });
        json!({ "schema": schema([field(1, "a", "double")]), "partition-spec": spec })
    };
    let with = |fields: &[Value]| json!({ "schema": schema(fields) });
    for (request, cause) in [
        (with(&[field(1, "a", "int"), field(1, "b", "int")]), "two fields have the id 1"),
        (with(&[field(1, "a", "int"), field(2, "a", "int")]), "have the name \"a\""),
        (with(&[field(1, "a", "text")]), "no such type"),
        (with(&[field(1, "a", "decimal(39,0)")]), "no such type"),
        (with(&[field(1, "a", "variant")]), "needs format version 3"),
        (json!({ "schema": schema(json!([])), "properties": { "format-version": "4" } }), "1, 2 or 3"),
        (partitioned(2, "identity"), "no field with the id 2"),
        (partitioned(1, "bucket[0]"), "no such transform"),
        (partitioned(1, "day"), "cannot apply day to \"a\""),
    ] {
        assert_invalid(create(request), cause);
    }
}

#[test]
fn an_equal_schema_is_reused_and_a_column_id_never_is() {
    let set = |fields: &[Value]| {
        [
            json!({ "action": "add-schema", "schema": schema(fields) }),
            json!({ "action": "set-current-schema", "schema-id": -1 }),
        ]
    };
    let (id, at) = (field(1, "id", "long"), field(2, "at", "timestamp"));
    let wider = change(&table(2), set(&[id.clone(), at.clone(), field(3, "note", "string")])).unwrap();
    let back = change(&wider, set(&[id, at])).unwrap();
    let ids = |it: &Metadata| (it.current_schema_id, it.schemas.len(), it.last_column_id);
    assert_eq!([ids(&wider), ids(&back)], [(1, 2, 3), (0, 2, 3)]);
}

#[test]
fn an_update_cannot_break_a_table() {
    let spec = json!({ "fields": [{ "source-id": 2, "name": "day", "transform": "day" }] });
    let partition =
        [json!({ "action": "add-spec", "spec": spec }), json!({ "action": "set-default-spec", "spec-id": -1 })];
    let table = change(&table(2), [partition, append(1)].concat()).unwrap();
    let narrower = json!({ "action": "add-schema", "schema": schema([field(1, "id", "long")]) });
    for (updates, cause) in [
        (json!([narrower, { "action": "set-current-schema", "schema-id": -1 }]), "uses the field 2"),
        (json!([{ "action": "set-current-schema", "schema-id": -1 }]), "has added no schema"),
        (json!([{ "action": "set-current-schema", "schema-id": 5 }]), "no schema 5"),
        (json!([{ "action": "remove-schemas", "schema-ids": [0] }]), "no schema 0"),
        (json!([{ "action": "remove-partition-specs", "spec-ids": [1] }]), "no partition spec 1"),
        (json!([{ "action": "set-default-sort-order", "sort-order-id": 1 }]), "no sort order 1"),
        (json!([{ "action": "upgrade-format-version", "format-version": 1 }]), "cannot go back"),
        (json!([{ "action": "upgrade-format-version", "format-version": 4 }]), "not supported"),
        (json!([{ "action": "assign-uuid", "uuid": uuid::Uuid::nil() }]), "cannot be changed"),
        (json!([add_snapshot(1, Value::Null)]), "already has a snapshot 1"),
        (json!([add_snapshot(2, json!({ "manifest-list": null }))]), "no manifest list"),
        (json!([set_ref("audit", "branch", 2)]), "no snapshot 2"),
        (json!([set_ref("main", "tag", 1)]), "must be a branch"),
    ] {
        assert_invalid(change(&table, updates), cause);
    }
}

#[test]
fn a_snapshot_that_another_has_overtaken_is_to_be_tried_again() {
    let rows = |id, first: i64| [add_snapshot(id, json!({ "first-row-id": first, "added-rows": 10 }))];
    let table = change(&table(3), rows(1, 0)).unwrap();
    assert!(matches!(change(&table, rows(2, 9)), Err(Error::Outdated(_))));
    let late = add_snapshot(2, json!({ "sequence-number": 1, "first-row-id": 10, "added-rows": 1 }));
    assert!(matches!(change(&table, [late]), Err(Error::Outdated(_))));
    assert_invalid(change(&table, append(2)), "needs first-row-id");
    assert_eq!(change(&table, rows(2, 10)).unwrap().next_row_id, Some(20));
}

#[test]
fn the_snapshot_log_has_what_readers_saw_in_order_and_with_no_gap() {
    let table = change(&table(2), append(1)).unwrap();
    let table = change(&table, [append(2), append(3)].concat()).unwrap();
    assert_eq!(logged(&table), [(1, 1), (3, 3)]);
    let at = |id, ms: i64| [add_snapshot(id, json!({ "timestamp-ms": NOW_MS + ms })), set_ref("main", "branch", id)];
    let table = change(&change(&table, at(4, -999_999)).unwrap(), at(5, 999_999)).unwrap();
    assert_eq!(logged(&table), [(1, 1), (3, 3), (4, 3), (5, 30_000)]);
    let table =
        change(&table, [set_ref("old", "tag", 3), json!({ "action": "remove-snapshots", "snapshot-ids": [3] })]);
    let table = table.unwrap();
    assert_eq!((logged(&table), table.refs.len()), (vec![(4, 3), (5, 30_000)], 1));
}

#[test]
fn snapshots_that_expire_one_by_one_count_as_one_update() {
    let table = change(&table(2), [append(1), append(2)].concat()).unwrap();
    let remove = |id| json!({ "action": "remove-snapshots", "snapshot-ids": [id] });
    let left = change(&table, Vec::from_iter((2..=UPDATES + 2).map(remove))).unwrap();
    assert_eq!(left.snapshot_ids(), [1].into());
    assert_invalid(change(&table, vec![set_ref("main", "branch", 1); UPDATES + 1]), "may have 10000 updates");
}

#[test]
fn the_log_of_files_is_bounded_and_no_change_adds_none() {
    let set = |value: &str| json!([{ "action": "set-properties", "updates": { "write.metadata.previous-versions-max": value } }]);
    let table = ["9", "8", "7", "7"].iter().fold(table(2), |table, value| change(&table, set(value)).unwrap());
    assert_eq!(table.metadata_log.len(), 3);
    assert_eq!(change(&table, set("2")).unwrap().metadata_log.len(), 2);
}

#[test]
fn each_requirement_holds_only_for_its_value() {
    let table = change(&table(2), append(1)).unwrap();
    let check = |requirement: Value| from_value::<Requirement>(requirement).unwrap().check(&table);
    for (name, right) in [
        ("last-assigned-field-id", 2),
        ("current-schema-id", 0),
        ("last-assigned-partition-id", 999),
        ("default-spec-id", 0),
        ("default-sort-order-id", 0),
    ] {
        let holds = |value: i32| check(json!({ "type": format!("assert-{name}"), name: value })).is_ok();
        assert_eq!([holds(right), holds(right + 1)], [true, false], "{name}");
    }
    let head = |name: &str, id: Option<i64>| {
        check(json!({ "type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id }))
    };
    assert!(head("main", Some(1)).is_ok() && head("other", None).is_ok());
    assert!(check(json!({ "type": "assert-table-uuid", "uuid": table.table_uuid })).is_ok());
    let others =
        [json!({ "type": "assert-create" }), json!({ "type": "assert-table-uuid", "uuid": uuid::Uuid::nil() })];
    for failed in
        [head("main", None), head("main", Some(2)), head("other", Some(1))].into_iter().chain(others.map(check))
    {
        assert!(matches!(failed, Err(Error::Outdated(_))), "{failed:?}");
    }
}

#[test]
fn the_oldest_files_are_read_and_unknown_fields_are_kept() {
    let old = json!({
        "format-version": 1, "location": "s3://old", "last-updated-ms": 1, "last-column-id": 1,
        "schema": schema([field(1, "id", "long")]),
        "partition-spec": [{ "source-id": 1, "name": "id", "transform": "identity" }],
        "current-snapshot-id": 5, "snapshots": [{ "snapshot-id": 5, "timestamp-ms": 1, "manifests": ["m.avro"] }],
        "of-a-vendor": { "a": 0.1 },
    });
    let table = Metadata::parse(old.to_string().as_bytes()).unwrap();
    let new = file(&change(&table, json!([{ "action": "set-properties", "updates": { "a": "b" } }])).unwrap());
    assert_eq!([&new["snapshots"], &new["of-a-vendor"]], [&old["snapshots"], &old["of-a-vendor"]]);
    assert_eq!([&new["refs"]["main"]["snapshot-id"], &new["partition-spec"][0]["field-id"]], [5, 1000]);
    assert_eq!(new["schema"], new["schemas"][0]);
    let upgraded = file(&change(&table, json!([{ "action": "upgrade-format-version", "format-version": 2 }])).unwrap());
    assert!(upgraded["table-uuid"].is_string() && upgraded.get("schema").is_none());
}

fn any_update() -> impl Strategy<Value = Value> {
    let id = prop_oneof![4 => -1..4i32, 1 => Just(i32::MAX), 1 => Just(i32::MIN)];
    (0..14, id.clone(), id).prop_map(|(kind, a, b)| match kind {
        0 => json!({ "action": "add-schema", "schema": schema([field(a, "id", "long"), field(b, "b", "date")]) }),
        1 => json!({ "action": "set-current-schema", "schema-id": a }),
        2 => json!({ "action": "remove-schemas", "schema-ids": [a] }),
        3 => json!({ "action": "add-spec", "spec": { "fields": [
            { "source-id": a, "field-id": b, "name": "p", "transform": "identity" },
            { "source-id": b, "name": "q", "transform": "void" },
        ] } }),
        4 => json!({ "action": "set-default-spec", "spec-id": a }),
        5 => json!({ "action": "remove-partition-specs", "spec-ids": [a] }),
        6 | 7 => {
            add_snapshot(a.into(), json!({ "first-row-id": i64::from(b) << 32, "added-rows": i64::from(a) << 32 }))
        }
        8 | 9 => set_ref(["main", "other"][b as usize % 2], "branch", a.into()),
        10 => json!({ "action": "remove-snapshots", "snapshot-ids": [a] }),
        11 => json!({ "action": "remove-snapshot-ref", "ref-name": "main" }),
        12 => json!({ "action": "upgrade-format-version", "format-version": a as u8 }),
        _ => json!({ "action": "set-default-sort-order", "sort-order-id": a }),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_accepted_can_be_loaded_and_written_again(
        version in 1..=3u8,
        changes in prop::collection::vec(prop::collection::vec(any_update(), 1..4), 1..30),
    ) {
        let mut table = table(version);
        for updates in changes {
            let Ok(next) = change(&table, updates) else { continue };
            prop_assert!(next.last_column_id >= table.last_column_id && next.last_partition_id >= table.last_partition_id);
            prop_assert!(next.last_sequence_number >= table.last_sequence_number && next.next_row_id >= table.next_row_id);
            prop_assert!(next.snapshot_log.is_sorted_by_key(|it| it.timestamp_ms));
            prop_assert!(next.snapshot_log.iter().all(|it| next.snapshot_ids().contains(&it.snapshot_id)));
            prop_assert_eq!(Metadata::parse(&next.clone().into_json()), Ok(next.clone()));
            table = next;
        }
    }
}

#[test]
fn damaged_metadata_and_updates_are_refused_or_give_a_table_that_opens() {
    let tables = [1, 2].map(|version| change(&table(version), append(1)).unwrap());
    let spec = json!({ "fields": [{ "source-id": 2, "name": "shard", "transform": "bucket[16]" }] });
    let columns = schema([field(1, "id", "long"), field(2, "at", "timestamp"), field(3, "fare", "decimal(9, 2)")]);
    let [snapshot, head] = append(2);
    let updates = json!([
        snapshot, head, { "action": "add-schema", "schema": columns }, { "action": "set-current-schema", "schema-id": -1 },
        { "action": "add-spec", "spec": spec }, { "action": "upgrade-format-version", "format-version": 3 },
        { "action": "remove-snapshots", "snapshot-ids": [1] },
    ]);
    let update = |table: &Metadata, updates| {
        let changed = apply(Some((table, "before.json")), updates, NOW_MS);
        changed.map(|changed| changed.map(|table| Metadata::parse(&table.into_json()).unwrap())).is_ok()
    };
    let files = tables.clone().map(Metadata::into_json);
    varve_mutation::Trial::default().bytes(&[&files[0], &files[1]], |json| {
        Metadata::parse(json).is_ok_and(|table| update(&table, from_value(updates.clone()).unwrap()))
    });
    varve_mutation::text(&[&updates.to_string()], |json| {
        serde_json::from_str(json).is_ok_and(|updates| update(&tables[1], updates))
    });
}
