//! What commands print.

mod style;
mod table;

use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;
pub use varve_model::format_size as size;

pub use self::style::*;
pub use self::table::{Columns, fields, table};
use crate::args::Output;
use crate::exit::Quietly;

/// The last second of the year 9999, which is as far as RFC 3339 goes.
const LATEST_MS: u64 = 253_402_300_799_000;

/// A reader that has gone away is no reason to panic.
pub fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

/// For a person, on standard error, where it does not mix with results.
pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// For a command that only reads, which ends once nobody reads what it prints.
pub fn emit(bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes.as_ref()).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Quietly::ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    })
}

impl Output {
    /// The command goes on even if nobody reads this, since it may have a failure yet to report.
    pub fn show<T: Serialize>(&self, report: &T, as_text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        let text = if self.json { serde_json::to_string_pretty(report)? } else { as_text(report) };
        emit(text + "\n").or_else(|error| if error.is::<Quietly>() { Ok(()) } else { Err(error) })
    }
}

pub fn time(ms: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(ms.min(LATEST_MS))).to_string()
}

pub fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or("?".to_owned(), |value| value.to_string())
}
