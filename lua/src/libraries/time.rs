//! `time`. A time is a number of nanoseconds since 1970, and a layout is Go's: how it would write
//! `Mon Jan 2 15:04:05 MST 2006`.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use mlua::{Error, Result, Table};

use crate::binding::Library;

const ISO: &str = "2006-01-02T15:04:05-07:00";
const SECOND: f64 = 1e9;
/// Each with strftime's name for it. One comes before any other that it starts with.
#[rustfmt::skip]
const FIELDS: &[(&str, &str)] = &[
    ("January", "%B"), ("Jan", "%b"), ("Monday", "%A"), ("Mon", "%a"), ("MST", "%Z"), ("PM", "%p"), ("pm", "%P"),
    ("_2006", "_%Y"), ("2006", "%Y"), ("002", "%j"), ("01", "%m"), ("02", "%d"), ("03", "%I"), ("04", "%M"),
    ("05", "%S"), ("06", "%y"), ("15", "%H"), ("_2", "%e"), ("1", "%-m"), ("2", "%-d"), ("3", "%-I"), ("4", "%-M"),
    ("5", "%-S"), ("-07:00:00", "%::z"), ("-07:00", "%:z"), ("-0700", "%z"), ("-07", "%:::z"),
    ("Z07:00:00", "%::z"), ("Z07:00", "%:z"), ("Z0700", "%z"), ("Z07", "%:::z"),
];

enum Piece<'a> {
    /// As Go spells it, and as strftime does.
    Field(&'a str, &'a str),
    /// Of a second, such as `.000`, or `.999` to leave out the zeros at its end.
    Fraction(&'a str),
    Literal(char),
}

fn pieces(mut layout: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let first = layout.chars().next()?;
        let rest = &layout[first.len_utf8()..];
        let digits = &rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())];
        let is_all = |digit| (1..=9).contains(&digits.len()) && digits.chars().all(|found| found == digit);
        let (piece, length) = match FIELDS.iter().find(|(go, _)| layout.starts_with(go)) {
            Some((go, directive)) => (Piece::Field(go, directive), go.len()),
            None if ".,".contains(first) && (is_all('0') || is_all('9')) => {
                (Piece::Fraction(&layout[..=digits.len()]), 1 + digits.len())
            }
            None => (Piece::Literal(first), first.len_utf8()),
        };
        layout = &layout[length..];
        Some(piece)
    })
}

pub fn format(nanoseconds: f64, layout: &str, zone: Option<String>) -> Result<String> {
    let zone = match zone.as_deref() {
        None | Some("" | "UTC" | "Local") => TimeZone::UTC,
        Some(name) => TimeZone::get(name).map_err(|_| Error::runtime(format!("unknown time zone {name:?}")))?,
    };
    // A number this large is not exact to the nanosecond.
    let time = Timestamp::from_microsecond((nanoseconds / 1e3).round() as i64).map_err(Error::runtime)?;
    let time = ZonedDateTime::new(time, zone);
    let write = |piece| match piece {
        Piece::Field(go, _) if go.starts_with('Z') && time.offset() == Offset::UTC => Ok("Z".to_owned()),
        Piece::Field(_, directive) => strtime::format(directive, &time).map_err(Error::runtime),
        Piece::Fraction(go) => {
            let mut text = format!("{}{:09}", &go[..1], time.subsec_nanosecond());
            text.truncate(go.len());
            Ok(if go.ends_with('9') { text.trim_end_matches('0').trim_end_matches(&go[..1]).to_owned() } else { text })
        }
        Piece::Literal(c) => Ok(c.to_string()),
    };
    pieces(layout).map(write).collect()
}

/// Without an offset it is in UTC. The only names of zones that it knows are `UTC` and `GMT`.
pub fn parse(layout: &str, text: &str) -> Result<f64> {
    let attempt = |utc_is_z: bool| {
        let directive = |piece| match piece {
            Piece::Field(go, _) if go.starts_with('Z') && utc_is_z => "Z".to_owned(),
            Piece::Field("MST", _) => if text.contains("GMT") { "GMT" } else { "UTC" }.to_owned(),
            Piece::Field("05" | "5", _) => "%S%.f".to_owned(),
            Piece::Field(_, directive) => directive.to_owned(),
            Piece::Fraction(_) => String::new(),
            Piece::Literal(c) => c.to_string().replace('%', "%%"),
        };
        let it = strtime::parse(pieces(layout).map(directive).collect::<String>(), text)?;
        let [hour, minute, second] = [it.hour(), it.minute(), it.second()].map(Option::unwrap_or_default);
        let (year, nanosecond) = (it.year().unwrap_or(0), it.subsec_nanosecond().unwrap_or(0));
        let (month, day) = match it.day_of_year() {
            Some(_) => it.to_date().map(|date| (date.month(), date.day()))?,
            None => (it.month().unwrap_or(1), it.day().unwrap_or(1)),
        };
        it.offset()
            .unwrap_or(Offset::UTC)
            .to_timestamp(DateTime::new(year, month, day, hour, minute, second, nanosecond)?)
    };
    let parsed = attempt(true).or_else(|_| attempt(false));
    Ok(parsed.map_err(|_| Error::runtime(format!("cannot parse {text:?} as {layout:?}")))?.as_nanosecond() as f64)
}

fn now() -> f64 {
    Timestamp::now().as_nanosecond() as f64
}

pub fn fill(library: &Library<'_>) -> Result<()> {
    library.add("now", |_, ()| Ok(now()))?;
    library.add("since", |_, start: f64| Ok(now() - start))?;
    library.add("sleep", |_, nanoseconds: f64| {
        std::thread::sleep(Duration::from_nanos(nanoseconds as u64));
        Ok(())
    })?;
    library.add("add", |_, (start, span): (f64, Table)| {
        let part = |name, seconds: f64| Result::Ok(span.get::<Option<f64>>(name)?.unwrap_or(0.0) * seconds * SECOND);
        Ok(start + part("hour", 3600.0)? + part("minute", 60.0)? + part("second", 1.0)?)
    })?;
    library.add("format", |_, (time, layout, zone): (f64, String, Option<String>)| format(time, &layout, zone))?;
    library.add("format_iso", |_, (time, zone): (f64, Option<String>)| format(time, ISO, zone))?;
    library.add("parse", |_, (layout, text): (String, String)| parse(&layout, &text))?;
    // With a `Z` too, which is how `action` writes a commit's time.
    library.add("parse_iso", |_, text: String| parse(&ISO.replace("-07", "Z07"), &text))
}
