//! `lakefs`: Varve's REST API, as the user whose change set the hook off. Each function returns the status and the body.

use std::collections::BTreeMap;

use bstr::BString;
use mlua::{Error, Lua, Result, Value};
use serde_json::{Value as Json, json};

use super::net::{escape, query};
use crate::binding::Library;
use crate::host::{Host, Response};
use crate::protocol::Request;
use crate::value::to_lua;

type Text = Option<String>;

/// A call under `/repositories/`.
pub struct Call(Request, Vec<u8>);

impl Call {
    pub fn get(segments: &[&str], parameters: &[(&str, Text)]) -> Self {
        let path: String = segments.iter().map(|segment| format!("/{}", escape(segment))).collect();
        let url = format!("/repositories{path}?{}", query(parameters));
        Self(Request { is_internal: true, method: "GET".into(), url, headers: Vec::new() }, Vec::new())
    }

    pub fn object(repository: &str, reference: &str, path: &str) -> Self {
        Self::get(&[repository, "refs", reference, "objects"], &[("path", Some(path.to_owned()))])
    }

    fn sending(self, method: &str, body: &Json) -> Self {
        Self(Request { method: method.to_owned(), ..self.0 }, body.to_string().into_bytes())
    }

    pub fn last_bytes(mut self, count: usize) -> Self {
        self.0.headers.push(("range".into(), format!("bytes=-{count}")));
        self
    }

    fn send(self, lua: &Lua) -> Result<Response> {
        Host::of(lua)?.request(self.0, &self.1)
    }

    /// For a library that needs the body. `what` names it in the error.
    pub fn expect(self, lua: &Lua, what: &str) -> Result<Vec<u8>> {
        let Response { status, body, .. } = self.send(lua)?;
        if (200..300).contains(&status) {
            return Ok(body);
        }
        // Only an empty object has no last bytes.
        if status == 416 {
            return Ok(Vec::new());
        }
        let answer: Json = serde_json::from_slice(&body).unwrap_or_default();
        Err(Error::runtime(format!("cannot read {what}: {status} {}", answer["message"].as_str().unwrap_or_default())))
    }

    fn for_text(self, lua: &Lua) -> Result<(u16, BString)> {
        self.send(lua).map(|response| (response.status, response.body.into()))
    }

    fn for_table(self, lua: &Lua) -> Result<(u16, Value)> {
        let response = self.send(lua)?;
        Ok((response.status, to_lua(lua, &serde_json::from_slice(&response.body).unwrap_or_default())?))
    }
}

fn page(after: Text, prefix: Text, delimiter: Text, amount: Option<i64>, more: (&str, Text)) -> [(&str, Text); 5] {
    [("after", after), ("prefix", prefix), ("delimiter", delimiter), ("amount", amount.map(|it| it.to_string())), more]
}

fn user_metadata(wanted: Option<bool>) -> (&'static str, Text) {
    ("user_metadata", wanted.map(|wanted| wanted.to_string()))
}

/// While a pre-hook judges a commit, its branch's diff is exactly what would land. The real one would show the writes
/// that have come since, which could hide what the commit holds.
fn diff_branch(lua: &Lua, arguments: (String, String, Text, Option<i64>, Text, Text)) -> Result<(u16, Value)> {
    let ((repository, branch, after, amount, prefix, delimiter), host) = (arguments, Host::of(lua)?);
    let fact = |name: &str| host.job.action[name].as_str().unwrap_or_default();
    let (judged, candidate) = (fact("branch_id"), fact("candidate_id"));
    let is_judged = repository == fact("repository_id") && [judged, candidate].contains(&&*branch.replace("..", "/"));
    let call = if is_judged && !candidate.is_empty() {
        let parameters = page(after, prefix, delimiter, amount, ("type", Some("two_dot".into())));
        Call::get(&[&repository, "refs", fact("previous_commit_id"), "diff", candidate], &parameters)
    } else {
        Call::get(&[&repository, "branches", &branch, "diff"], &page(after, prefix, delimiter, amount, ("", None)))
    };
    call.for_table(lua)
}

pub fn fill(library: &Library<'_>) -> Result<()> {
    type Place = (String, String, String);
    library.add("diff_branch", diff_branch)?;
    library.add("diff_refs", |lua, arguments: (String, String, String, Text, Text, Text, Option<i64>, Text)| {
        let (repository, left, right, after, prefix, delimiter, amount, kind) = arguments;
        let parameters = page(after, prefix, delimiter, amount, ("type", kind));
        Call::get(&[&repository, "refs", &left, "diff", &right], &parameters).for_table(lua)
    })?;
    library.add("list_objects", |lua, arguments: (String, String, Text, Text, Text, Option<i64>, Option<bool>)| {
        let (repository, reference, after, prefix, delimiter, amount, metadata) = arguments;
        let parameters = page(after, prefix, delimiter, amount, user_metadata(metadata));
        Call::get(&[&repository, "refs", &reference, "objects", "ls"], &parameters).for_table(lua)
    })?;
    library.add("get_object", |lua, (repository, reference, path): Place| {
        Call::object(&repository, &reference, &path).for_text(lua)
    })?;
    library.add("stat_object", |lua, (repository, reference, path, metadata): (String, String, String, _)| {
        let parameters = [("path", Some(path)), user_metadata(metadata)];
        Call::get(&[&repository, "refs", &reference, "objects", "stat"], &parameters).for_text(lua)
    })?;
    library.add("create_tag", |lua, (repository, reference, tag): Place| {
        Call::get(&[&repository, "tags"], &[]).sending("POST", &json!({ "id": tag, "ref": reference })).for_table(lua)
    })?;
    library.add("update_object_user_metadata", |lua, arguments: (String, String, String, BTreeMap<String, String>)| {
        let (repository, branch, path, metadata) = arguments;
        let segments = [&repository, "branches", &branch, "objects", "stat", "user_metadata"];
        Call::get(&segments, &[("path", Some(path))]).sending("PUT", &json!({ "set": metadata })).for_table(lua)
    })
}
