//! The parsers that scripts can call, on damaged input.

use serde_json::Value;
use varve_mutation::text;

use crate::libraries::{re2, time};

#[test]
fn yaml() {
    text(&["a: &x [1, {b: 010}]\nc:\n  - *x\n  - |\n    text\n---\nd: 'e'\n"], |text| {
        crate::yaml::parse::<Value>(text, 64 << 10).is_ok()
    });
}

#[test]
fn regular_expressions() {
    text(&[r"^(?P<a>\w+)\Q.*\E[^\d\-a-z[:alpha:]]{2,3}\x{41}\pL\101\b{"], |text| !re2::translate(text).is_empty());
}

#[test]
fn layouts_of_times() {
    text(&["Mon Jan _2 15:04:05.000 Z07:00 2006|Tue Dec  1 10:00:00.250 +01:00 2026"], |text| {
        let (layout, time) = text.split_once('|').unwrap_or((text, ""));
        time::format(1.8e18, layout, None).is_ok() & time::parse(layout, time).is_ok()
    });
}
