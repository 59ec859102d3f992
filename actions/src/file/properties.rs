//! What each type of hook takes. Any text here but a script, its path and `dag_conf` may name secrets.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use serde_json::{Value as Json, json};

use super::Remark;
use super::node::{Field, Fields, Result, quoted};
use crate::outbound::parse_url;
use crate::secrets::names_a_secret;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(12 * 60 * 60);
/// A hook's query, and its headers, as they are sent. Each pair takes a few bytes more than its texts.
const PAIRS_BYTES: usize = 64 << 10;
const PAIR_BYTES: usize = 4;

pub enum Kind {
    Webhook(Webhook),
    Airflow(Airflow),
    Lua(Script),
}

pub struct Webhook {
    pub url: String,
    pub timeout: Duration,
    pub query: Vec<(Arc<str>, String)>,
    pub headers: Vec<(Arc<str>, String)>,
}

pub struct Airflow {
    pub url: String,
    pub dag: String,
    pub username: String,
    pub password: String,
    pub conf: Json,
    pub timeout: Duration,
    pub waits: bool,
}

pub struct Script {
    pub source: Source,
    pub args: Json,
}

pub enum Source {
    Inline { text: String, line: u64 },
    Path(String),
}

impl Kind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Webhook(_) => "webhook",
            Self::Airflow(_) => "airflow",
            Self::Lua(_) => "lua",
        }
    }

    pub fn parse(hook: &mut Fields<'_>, warnings: &mut Vec<Remark>) -> Result<Self> {
        let kind = hook.require("type")?;
        let parse = match kind.text()?.as_str() {
            "webhook" => webhook,
            "airflow" => airflow,
            "lua" => script,
            other => return Err(kind.fault(format_args!("is {}, and must be lua, webhook or airflow", quoted(other)))),
        };
        let mut properties = hook.require("properties")?.fields()?;
        parse(&mut properties, warnings).inspect(|_| warnings.extend(properties.unknown()))
    }
}

fn url(properties: &mut Fields<'_>) -> Result<String> {
    let field = properties.require("url")?;
    let text = field.text()?;
    match parse_url(&text) {
        Err(rule) if !names_a_secret(&text) => Err(field.fault(format_args!("is invalid: {rule}"))),
        _ => Ok(text),
    }
}

fn timeout(properties: &mut Fields<'_>, warnings: &mut Vec<Remark>) -> Result<Duration> {
    let Some(field) = properties.take("timeout") else { return Ok(DEFAULT_TIMEOUT) };
    let text = field.text()?;
    if field.is_number() || text.is_empty() {
        warnings.push(field.fault("has no unit, as in 30s, so it is ignored and one minute applies"));
        return Ok(DEFAULT_TIMEOUT);
    }
    let given = humantime::parse_duration(&text).map_err(|_| field.fault("must be a duration such as 30s or 1m30s"))?;
    // To lakeFS, zero is for ever.
    if given.is_zero() || given > LONGEST_TIMEOUT {
        warnings.push(field.fault("is taken as 12h, which is the longest"));
        return Ok(LONGEST_TIMEOUT);
    }
    Ok(given)
}

/// A name may have a list of values. `check` gives the rule that a pair breaks.
fn pairs(field: Option<Field<'_>>, check: fn(&str, &str) -> Option<&'static str>) -> Result<Vec<(Arc<str>, String)>> {
    let (mut pairs, mut bytes) = (Vec::new(), 0);
    for (key, values) in field.map_or(Ok(Vec::new()), |field| field.entries())? {
        let name = Arc::<str>::from(&*key.name);
        for value in values.texts()? {
            check(&key.name, &value).map_or(Ok(()), |rule| Err(values.fault(rule)))?;
            bytes += key.name.len() + value.len() + PAIR_BYTES;
            if bytes > PAIRS_BYTES {
                return Err(values.fault(format_args!("takes the names and values past {} KiB", PAIRS_BYTES >> 10)));
            }
            pairs.push((name.clone(), value));
        }
    }
    Ok(pairs)
}

fn object(field: Option<Field<'_>>) -> Result<Json> {
    field.map_or(Ok(json!({})), |field| field.object())
}

fn webhook(properties: &mut Fields<'_>, warnings: &mut Vec<Remark>) -> Result<Kind> {
    let check_header = |name: &str, value: &str| match (HeaderName::try_from(name), HeaderValue::try_from(value.trim()))
    {
        (Err(_), _) => Some("is not a name that a header can have"),
        (_, value) => value.err().map(|_| "has a line break or a control character, which a header cannot"),
    };
    Ok(Kind::Webhook(Webhook {
        url: url(properties)?,
        timeout: timeout(properties, warnings)?,
        query: pairs(properties.take("query_params"), |_, _| None)?,
        headers: pairs(properties.take("headers"), check_header)?,
    }))
}

fn airflow(properties: &mut Fields<'_>, warnings: &mut Vec<Remark>) -> Result<Kind> {
    Ok(Kind::Airflow(Airflow {
        url: url(properties)?,
        dag: properties.require_text("dag_id")?,
        username: properties.require_text("username")?,
        password: properties.require_text("password")?,
        conf: object(properties.take("dag_conf"))?,
        timeout: timeout(properties, warnings)?,
        waits: properties.take("wait_for_dag").map_or(Ok(false), |field| field.flag())?,
    }))
}

fn script(properties: &mut Fields<'_>, warnings: &mut Vec<Remark>) -> Result<Kind> {
    let [inline, path] =
        ["script", "script_path"].map(|name| properties.take(name).filter(|it| it.text() != Ok("".into())));
    let source = match (inline, path) {
        (Some(inline), path) => {
            warnings.extend(path.map(|path| path.fault("is ignored, since there is a 'script'")));
            Source::Inline { text: inline.text()?, line: inline.line() }
        }
        (None, Some(path)) => Source::Path(path.text()?),
        (None, None) => return Err(properties.lacks("'script' or 'script_path'")),
    };
    Ok(Kind::Lua(Script { source, args: object(properties.take("args"))? }))
}
