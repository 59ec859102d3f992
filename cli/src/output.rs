//! What commands print.

use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use crate::args::Output;

/// The last second of the year 9999, which is as far as RFC 3339 goes.
const LATEST_MS: u64 = 253_402_300_799_000;

/// A reader that has gone away is no reason to panic.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

impl Output {
    pub fn show<T: Serialize>(&self, report: &T, as_text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        print(&if self.json { serde_json::to_string_pretty(report)? } else { as_text(report) });
        Ok(())
    }
}

pub fn time(ms: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(ms.min(LATEST_MS))).to_string()
}

pub fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or("?".to_owned(), |value| value.to_string())
}

pub fn table<const COLUMNS: usize>(
    heads: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let rows: Vec<_> = [heads.map(String::from)].into_iter().chain(rows).collect();
    let widths: Vec<_> =
        (0..COLUMNS).map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0)).collect();
    let line = |row: &[String; COLUMNS]| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// As `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024) as usize;
    match power.checked_sub(1) {
        None => format!("{bytes} B"),
        Some(index) => format!("{:.1} {}iB", bytes as f64 / 1024f64.powi(power as i32), &"KMGTPE"[index..=index]),
    }
}
