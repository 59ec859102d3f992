//! The environment variables that an action file may name, as `{{ ENV.NAME }}`.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use crate::output::Output;

const OWN_PREFIX: &str = "VARVE_";
/// Each counts as often as it is named.
const SECRET_BYTES: usize = 1 << 20;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{ *ENV\.(.*?) *\}\}").expect("it is valid"));

pub fn names_a_secret(text: &str) -> bool {
    REFERENCE.is_match(text)
}

/// What their names start with.
#[derive(Clone)]
pub struct EnvPrefix(String);

impl FromStr for EnvPrefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_apart = !OWN_PREFIX.starts_with(text) && !text.starts_with(OWN_PREFIX);
        is_apart.then(|| Self(text.to_owned())).ok_or("it must not be empty, or take in Varve's own variables")
    }
}

/// It has no `Debug`, so that it cannot reach a log.
pub struct Secrets {
    prefix: String,
    values: HashMap<String, String>,
}

impl Secrets {
    pub fn among(environment: impl Iterator<Item = (String, String)>, EnvPrefix(prefix): EnvPrefix) -> Self {
        Self { values: environment.filter(|(name, _)| name.starts_with(&prefix)).collect(), prefix }
    }

    /// The output learns of each value, and hides it from then on.
    pub(crate) fn expand(&self, text: &str, output: &mut Output) -> Result<String, String> {
        let (mut expanded, mut copied) = (String::new(), 0);
        for found in REFERENCE.captures_iter(text) {
            let (whole, name) = (found.get_match(), &found[1]);
            let value = self.values.get(name).ok_or_else(|| match name.starts_with(&self.prefix) {
                true => format!("the environment variable {name:?} is not set for the gateway"),
                false => format!("{name:?} does not start with {:?}, which is --hook-env-prefix", self.prefix),
            })?;
            output.secret_bytes += value.len();
            if output.secret_bytes > SECRET_BYTES {
                return Err(format!("the variables that a hook names may have {} MiB in all", SECRET_BYTES >> 20));
            }
            output.hide(value);
            expanded.extend([&text[copied..whole.start()], value]);
            copied = whole.end();
        }
        Ok(expanded + &text[copied..])
    }

    pub(crate) fn expand_all(&self, json: &mut Json, output: &mut Output) -> Result<(), String> {
        match json {
            Json::String(text) => self.expand(text, output).map(|expanded| *text = expanded),
            Json::Array(items) => items.iter_mut().try_for_each(|item| self.expand_all(item, output)),
            Json::Object(fields) => fields.values_mut().try_for_each(|field| self.expand_all(field, output)),
            _ => Ok(()),
        }
    }
}
