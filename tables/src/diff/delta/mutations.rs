//! A Delta log's lines and schemas, damaged.

use varve_mutation::text;

use super::actions::Line;
use super::schema::columns;

#[test]
fn lines() {
    let lines = [
        r#"{"add":{"path":"a%20b.parquet","size":9,"stats":"{\"numRecords\":5}","deletionVector":{"storageType":"u","pathOrInlineDv":"ab","offset":1,"cardinality":2}}}"#,
        r#"{"remove":{"path":"a.parquet"},"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["x"]}}"#,
    ];
    text(&lines, |text| serde_json::from_str(text).is_ok_and(|line: Line| line.into_actions().count() > 0));
}

#[test]
fn schemas() {
    let list = r#"{"type":"array","elementType":"long","containsNull":true}"#;
    let map = format!(r#"{{"type":"map","keyType":"string","valueType":{list},"valueContainsNull":false}}"#);
    let schema =
        format!(r#"{{"type":"struct","fields":[{{"name":"a","type":{map},"nullable":true,"metadata":{{}}}}]}}"#);
    text(&[&schema], |text| columns(text).is_ok());
}
