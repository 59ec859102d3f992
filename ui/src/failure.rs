//! Why a page cannot be shown, or a change was refused.

use http::StatusCode;
use serde::Serialize;
use serde_json::Value;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, Serialize)]
pub struct Failure {
    #[serde(skip)]
    pub status: StatusCode,
    pub message: String,
    /// What to do next, or empty.
    advice: &'static str,
    conflicts: Vec<String>,
    /// The run of the hook that refused it.
    run: Option<String>,
    #[serde(skip)]
    pub is_forgery: bool,
}

/// For the API's messages that hold these words.
const ADVICE: [(&str, &str); 6] = [
    ("insufficient permissions", "An admin can give you this right."),
    ("dirty branch", "Commit or discard that branch's changes first."),
    ("protected branch", "Make the change on another branch, and merge that."),
    ("both sides changed", "Nothing was changed."),
    ("already exists, or has changed", "Choose to replace it, if you mean to."),
    ("no changes", "It would leave the branch as it is."),
];

/// Some messages are lakeFS's, which its clients match on.
fn plainly(message: &str) -> String {
    match (message.split_once(" hook aborted, run id '"), message.split_once("' failed on ")) {
        (Some((event, _)), Some((_, cause))) => format!("a {event} hook refused it, in {cause}"),
        _ if message == "error creating repository: not unique" => "a repository already has that name".to_owned(),
        _ => message.to_owned(),
    }
}

impl Failure {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), advice: "", conflicts: Vec::new(), run: None, is_forgery: false }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forgery(message: &str) -> Self {
        Self { is_forgery: true, ..Self::new(StatusCode::FORBIDDEN, message) }
    }

    pub fn of_api(status: StatusCode, body: &Value) -> Self {
        let texts = [&body["message"], &body["detail"], &body["error"]["message"]].map(Value::as_str);
        let message = Vec::from_iter(texts.into_iter().flatten()).join(": ");
        // lakeFS's API gives a denial the status of a failed login.
        let is_denial = status == StatusCode::UNAUTHORIZED && message.starts_with("insufficient permissions");
        let conflicts = body["conflicts"].as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from);
        let run = message.split_once(" hook aborted, run id '").and_then(|(_, rest)| rest.split_once('\''));
        Self {
            status: if is_denial { StatusCode::FORBIDDEN } else { status },
            advice: ADVICE
                .iter()
                .find(|(words, _)| run.is_none() && message.contains(words))
                .map_or("", |found| found.1),
            conflicts: conflicts.collect(),
            is_forgery: false,
            run: run.map(|(id, _)| id.to_owned()),
            message: if message.is_empty() { status.to_string() } else { plainly(&message) },
        }
    }

    pub fn needs_login(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED
    }
}

impl From<varve_model::Invalid> for Failure {
    fn from(invalid: varve_model::Invalid) -> Self {
        Self::invalid(invalid)
    }
}

/// `null` in place of a part of a page that does not exist, or that the viewer may not see.
pub fn optional(result: Result<Value>) -> Result<Value> {
    match result {
        Err(Failure { status: StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, .. }) => Ok(Value::Null),
        other => other,
    }
}
