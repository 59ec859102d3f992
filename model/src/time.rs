use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, NaiveDate, NaiveDateTime, SecondsFormat};

use crate::Invalid;

/// The end of the year 9999. Clients cannot represent a later date.
const LATEST_SECONDS: i64 = 253_402_300_799;

/// This machine's clock, in milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// Checks a time that a client gives in seconds, and returns it in milliseconds.
pub fn time_from_seconds(what: &str, seconds: i64) -> Result<u64, Invalid> {
    match seconds {
        0..=LATEST_SECONDS => Ok(seconds as u64 * 1000),
        _ => Err(Invalid(format!("invalid {what} {seconds}: it must be in seconds since 1970, before the year 10000"))),
    }
}

/// As `2026-12-01T10:00:00.250Z`.
pub fn format_time(ms: u64) -> String {
    DateTime::from_timestamp_millis(ms as i64).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Reads RFC 3339, the same in UTC with no hyphens or colons, or a date, which stands for its start in UTC.
pub fn parse_time(text: &str) -> Option<u64> {
    let compact = || NaiveDateTime::parse_from_str(text, "%Y%m%dT%H%M%S%.fZ").ok();
    let date = || NaiveDate::parse_from_str(text, "%Y-%m-%d").ok().filter(|_| text.len() == 10)?.and_hms_opt(0, 0, 0);
    let time = DateTime::parse_from_rfc3339(text).ok().map(|time| time.naive_utc()).or_else(compact).or_else(date)?;
    let time = time.and_utc();
    (0..=LATEST_SECONDS).contains(&time.timestamp()).then(|| time.timestamp_millis() as u64)
}
