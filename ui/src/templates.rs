//! The templates, and what they can call. Every value that one prints is escaped.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{AutoEscape, Environment, Error, State, UndefinedBehavior, Value};
use varve_model::{format_count, format_number, format_size, format_time, now_ms, parse_time};

use crate::fields::{encode, with_query};
use crate::{ROOT, assets};

macro_rules! sources {
    ($($name:literal)+) => { [$(($name, include_str!(concat!("../templates/", $name, ".html")))),+] };
}

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let sources = sources!(
        "layout/base" "layout/repository" "layout/admin" "layout/icons"
        "parts/controls" "parts/refs" "parts/changes" "parts/previews" "parts/identities"
        "login" "error" "repositories" "account"
        "objects" "object" "changes" "commits" "commit" "compare" "diff" "branches" "reflog" "tags" "pulls" "pull"
        "tables" "table" "table-diff" "runs" "run" "settings" "retention"
        "users" "user" "groups" "group" "policies" "policy" "audit" "cluster"
    );
    let mut all = Environment::new();
    all.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().expect("it is the usual one"));
    all.set_auto_escape_callback(|_| AutoEscape::Html);
    // A field that the API leaves out is tested for, and a mistyped one fails.
    all.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    all.add_global("assets_version", assets::VERSION.as_str());
    all.add_global("version", env!("CARGO_PKG_VERSION"));
    all.add_function("url", url);
    all.add_function("again", again);
    all.add_filter("exact", |text: &str| encode(text));
    all.add_filter("size", format_size);
    all.add_filter("number", format_number);
    all.add_filter("counted", |count: u64, noun: &str| format_count(count, noun));
    all.add_filter("short", short);
    all.add_filter("sentence", sentence);
    all.add_filter("instant", |time: &Value| format_time(time_ms(time)));
    all.add_filter("ago", |time: &Value| ago(time_ms(time), now_ms()));
    all.add_filter("pretty", |value: &Value| serde_json::to_string_pretty(value).unwrap_or_default());
    for (name, source) in sources {
        all.add_template(name, source).unwrap_or_else(|error| panic!("{error:#}"));
    }
    all
});

pub fn render(name: &str, context: &serde_json::Value) -> Result<String, Error> {
    TEMPLATES.get_template(name)?.render(Serde(context))
}

fn given(kwargs: &Kwargs) -> Result<BTreeMap<String, String>, Error> {
    let text = |value: Value| if value.is_true() { value.to_string() } else { String::new() };
    kwargs
        .args()
        .map(|name| Ok((name.to_owned(), text(kwargs.get::<Option<Value>>(name)?.unwrap_or_default()))))
        .collect()
}

fn joined(path: &str, fields: &BTreeMap<String, String>) -> String {
    with_query(path, fields.iter().map(|(name, value)| (name.as_str(), value.as_str())))
}

/// A page of this repository or, if it starts with a slash, any other.
fn url(state: &State<'_, '_>, page: &str, kwargs: Kwargs) -> Result<String, Error> {
    let path = match page.starts_with('/') {
        true => format!("{ROOT}{page}"),
        false => {
            crate::browsing::url_in(&state.lookup("repo").unwrap_or_default().get_attr("id")?.to_string(), page, &[])
        }
    };
    Ok(joined(&path, &given(&kwargs)?))
}

/// This page, with some parameters changed. They can also be given as a map.
fn again(state: &State<'_, '_>, changed: Option<Value>, kwargs: Kwargs) -> Result<String, Error> {
    let mut fields = BTreeMap::new();
    for map in state.lookup("query").into_iter().chain(changed) {
        for name in map.try_iter()? {
            fields.insert(name.to_string(), map.get_item(&name)?.to_string());
        }
    }
    fields.extend(given(&kwargs)?);
    Ok(joined(&state.lookup("here").unwrap_or_default().to_string(), &fields))
}

/// A commit's id is cut short, and any other ref stays whole.
fn short(reference: &str) -> String {
    if reference.parse::<varve_model::CommitId>().is_ok() { &reference[..12] } else { reference }.to_owned()
}

/// The API's messages start in lower case, and some with a name, which must stay as it is.
fn sentence(message: &str) -> String {
    let starts_with_name = message.split(' ').next().is_some_and(|word| word.ends_with(':'));
    let first = message.chars().take(1).map(|c| if starts_with_name { c } else { c.to_ascii_uppercase() });
    first.chain(message.chars().skip(1)).chain((!message.ends_with(['.', '?', '!'])).then_some('.')).collect()
}

/// The API gives seconds, or RFC 3339.
fn time_ms(time: &Value) -> u64 {
    let in_seconds = time.as_i64().map(|seconds| (seconds.max(0) as u64).saturating_mul(1000));
    in_seconds.or_else(|| parse_time(time.as_str()?)).unwrap_or_default()
}

fn ago(then_ms: u64, now_ms: u64) -> String {
    const MINUTE: u64 = 60_000;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    const MONTH: u64 = 30 * DAY;
    // Clocks differ a little, and a commit may name any date.
    match (now_ms + MINUTE).checked_sub(then_ms).map(|age| age.saturating_sub(MINUTE)) {
        Some(..MINUTE) => "just now".to_owned(),
        Some(age @ ..HOUR) => format_count(age / MINUTE, "minute") + " ago",
        Some(age @ ..DAY) => format_count(age / HOUR, "hour") + " ago",
        Some(age @ ..MONTH) => format_count(age / DAY, "day") + " ago",
        _ => format_time(then_ms).split('T').next().unwrap_or_default().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_page_has_a_template_that_parses() {
        for page in crate::pages::PAGES {
            TEMPLATES.get_template(page.name).unwrap();
        }
    }

    #[test]
    fn only_markdown_is_trusted_as_html() {
        let mut trusted = Vec::new();
        for (_, template) in TEMPLATES.templates() {
            assert!(!template.source().contains("autoescape"));
            trusted.extend(
                template.source().lines().filter(|line| line.contains("safe")).map(|line| line.trim().to_owned()),
            );
        }
        assert_eq!(trusted, [r#"<article class="prose">{{ sanitized|safe }}</article>"#]);
    }

    #[test]
    fn ages() {
        let now: i64 = 1_800_000_000_000;
        let said =
            [-30, 59, 60, 7200, 86_400 * 29, 86_400 * 30, -3600].map(|age| ago((now - age * 1000) as u64, now as u64));
        assert_eq!(
            said,
            ["just now", "just now", "1 minute ago", "2 hours ago", "29 days ago", "2026-12-16", "2027-01-15"]
        );
    }
}
