use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::output;

/// An object of the API's, kept whole so that `--json` can print it. A field that is absent reads as empty.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Record(pub Value);

impl Record {
    pub fn text(&self, field: &str) -> &str {
        self.0[field].as_str().unwrap_or_default()
    }

    pub fn number(&self, field: &str) -> u64 {
        self.0[field].as_u64().unwrap_or_default()
    }

    pub fn is(&self, field: &str) -> bool {
        self.0[field] == true
    }

    /// To the second, whether the field is in seconds or in RFC 3339.
    pub fn time(&self, field: &str) -> String {
        let in_seconds = self.0[field].as_u64().map(|seconds| seconds.saturating_mul(1000));
        in_seconds.or_else(|| varve_model::parse_time(self.text(field))).map(output::time).unwrap_or_default()
    }

    pub fn texts(&self, field: &str) -> Vec<&str> {
        self.0[field].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
    }

    pub fn records(&self, field: &str) -> Vec<Self> {
        self.0[field].as_array().into_iter().flatten().cloned().map(Self).collect()
    }

    /// A map's entries, as `key=value`.
    pub fn pairs(&self, field: &str) -> Vec<String> {
        let pair = |(key, value): (&String, &Value)| match value {
            Value::String(text) => format!("{key}={text}"),
            other => format!("{key}={other}"),
        };
        self.0[field].as_object().into_iter().flatten().map(pair).collect()
    }

    pub fn set(&mut self, field: &str, value: impl Serialize) {
        if let Value::Object(fields) = &mut self.0 {
            fields.insert(field.to_owned(), serde_json::json!(value));
        }
    }
}
