//! The kinds of value that settings take.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use url::Url;
use varve_engine::PresignMode;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Text that is not empty, without the line break that a file or a shell may have added.
#[derive(Clone)]
pub struct Secret(pub String);

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Self(text.to_owned())).ok_or("it is empty")
    }
}

/// Empty for none, which is how a deployment with a fixed list of variables says so.
#[derive(Clone)]
pub struct OptionalSecret(pub Option<String>);

impl From<&str> for OptionalSecret {
    fn from(text: &str) -> Self {
        Self(text.parse().ok().map(|Secret(secret)| secret))
    }
}

/// How often to do something, if at all.
#[derive(Clone, Copy)]
pub struct Interval(pub Option<Duration>);

impl FromStr for Interval {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rule = "it must be \"off\", or a duration from 1s to 365d, such as 15m";
        if text == "off" { Ok(Self(None)) } else { duration(text, SECOND..=365 * DAY).map(Some).map(Self).ok_or(rule) }
    }
}

fn duration(text: &str, allowed: RangeInclusive<Duration>) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|duration| allowed.contains(duration))
}

/// A session must outlast the retries of any one batch, which this bound ensures.
pub fn timeout(text: &str) -> Result<Duration, &'static str> {
    duration(text, SECOND / 10..=600 * SECOND).ok_or("it must be a duration from 100ms to 10m, such as 15s")
}

pub fn delay(text: &str) -> Result<Duration, &'static str> {
    duration(text, Duration::ZERO..=600 * SECOND).ok_or("it must be a duration from 0s to 10m, such as 5s")
}

pub fn ratio(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).ok_or("it must be a number from 0 to 1")
}

/// lakeFS's clients allow the API's own path too.
pub fn endpoint(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| ["", "/api/v1"].contains(&url.path().trim_end_matches('/')) && url.username().is_empty();
    let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && is_plain(url));
    url.ok_or("it must be a URL such as http://127.0.0.1:8000")
}

/// No cloud signs for longer.
pub fn presign_lifetime(text: &str) -> Result<Duration, &'static str> {
    duration(text, SECOND..=7 * DAY).ok_or("it must be a duration from 1s to 7d, such as 15m")
}

pub fn login_lifetime(text: &str) -> Result<Duration, &'static str> {
    duration(text, SECOND..=30 * DAY).ok_or("it must be a duration from 1s to 30d, such as 12h")
}

pub fn archive_interval(text: &str) -> Result<Duration, &'static str> {
    duration(text, SECOND..=DAY).ok_or("it must be a duration from 1s to 1d, such as 5m")
}

/// A change can have three runs of pre-hooks, and its candidate is kept for a day.
pub fn work_timeout(text: &str) -> Result<Duration, &'static str> {
    duration(text, SECOND / 10..=DAY / 4).ok_or("it must be a duration from 100ms to 6h, such as 30s")
}

pub fn retention(text: &str) -> Result<Duration, &'static str> {
    duration(text, SECOND..=36_500 * DAY).ok_or("it must be a duration from 1s to 36500d, such as 90d")
}

pub fn age(text: &str) -> Result<Duration, &'static str> {
    duration(text, Duration::ZERO..=36_500 * DAY).ok_or("it must be a duration from 0s to 36500d, such as 24h")
}

pub fn presign_mode(text: &str) -> Result<PresignMode, &'static str> {
    match text {
        "store" => Ok(PresignMode::Store),
        "gateway" => Ok(PresignMode::Gateway),
        "off" => Ok(PresignMode::Off),
        _ => Err("it must be store, gateway or off"),
    }
}

/// One that can be a segment of a URL's path.
pub fn name(text: &str) -> Result<String, &'static str> {
    (!["", ".", ".."].contains(&text)).then(|| text.to_owned()).ok_or("nothing can have that name")
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("it must be KEY=VALUE")
}

/// A time, or how long ago it was. The result is in RFC 3339.
pub fn moment(text: &str) -> Result<String, &'static str> {
    let ago = || age(text).ok().map(|age| varve_model::now_ms().saturating_sub(age.as_millis() as u64));
    let rule = "it must be like 2026-12-01, 2026-12-01T10:00:00Z or 7d";
    varve_model::parse_time(text).or_else(ago).map(varve_model::format_time).ok_or(rule)
}

/// The variable of a flag that takes no value.
pub fn switch(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" | "" => Ok(false),
        _ => Err("it must be true or false"),
    }
}
