//! The kinds of value that settings take.

use std::str::FromStr;
use std::time::Duration;

/// Text that is not empty, without the line break that a file or a shell may have added.
#[derive(Clone)]
pub struct Secret(pub String);

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Self(text.to_owned())).ok_or("it is empty")
    }
}

/// How often to do something, if at all.
#[derive(Clone, Copy)]
pub struct Interval(pub Option<Duration>);

impl FromStr for Interval {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowed = Duration::from_secs(1)..=Duration::from_secs(365 * 24 * 60 * 60);
        match humantime::parse_duration(text) {
            _ if text == "off" => Ok(Self(None)),
            Ok(interval) if allowed.contains(&interval) => Ok(Self(Some(interval))),
            _ => Err("it must be \"off\", or a duration from 1s to 365d, such as 15m"),
        }
    }
}

/// A session must outlast the retries of any one batch, which this bound ensures.
pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(600);
    let duration = humantime::parse_duration(text).ok().filter(|duration| allowed.contains(duration));
    duration.ok_or("it must be a duration from 100ms to 10m, such as 15s")
}
