//! Each parser here, on damaged input.

use varve_mutation::text;

use crate::*;

#[test]
fn refs_and_keys() {
    let refs = [
        "main",
        "feature/a..b~3^2",
        "v1.0^",
        "main@",
        "main$",
        "main@2026-12-01T10:00:00.250Z~1",
        "a@20261201T100000Z",
    ];
    text(&refs, |text| {
        let _ = (text.parse::<BranchName>(), text.parse::<TagName>(), text.parse::<RepositoryName>());
        RefExpr::splits(&format!("{text}/a/b"));
        text.parse::<RefExpr>().map(|parsed| (parsed.to_string(), parsed.time_ms())).is_ok()
    });
    text(&[&"0a".repeat(32)], |text| text.parse::<CommitId>().is_ok());
}

#[test]
fn times_and_networks() {
    text(&["2026-12-01T10:00:00.250Z", "20261201T100000Z"], |text| parse_time(text).map(format_time).is_some());
    text(&["10.0.0.0/8", "::1"], |text| text.parse::<Network>().is_ok());
}

#[test]
fn patterns() {
    text(&["release/*", "v[0-9].?", "{main,dev-{a,b}}/**", "[!a]\\*"], |text| {
        text.parse::<BranchPattern>().map(|pattern| pattern.matches("release/v1.0-aaaaaaaaaaaaaaaa")).is_ok()
    });
}

#[test]
fn names_of_files() {
    let address = format!("data/0a/1800000000000-{0}-{0}.{0}#1", "0f".repeat(16));
    text(&[&address], |text| Named::parse(text).is_some());
    let log = ["00000000000000000007.json", "00000000000000000010.checkpoint.0000000001.0000000002.parquet"];
    text(&log, |text| (delta_table_of(&format!("t/_delta_log/{text}")).is_some(), LogFile::named(text)).1.is_some());
    text(&["_varve_tables/a/b/trips.table"], |text| {
        let _ = (text.parse::<ObjectPath>(), NamespaceName::at(text));
        TableName::at(text).map(|name| (name.path(), name.namespace())).is_some()
    });
}
