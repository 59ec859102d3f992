//! What an answer means for the call that got it. Any that the call cannot earn is unexpected.

use serde_json::Value;

use crate::checkers::gate::REFUSAL;
use crate::history::{Call, Condition, Derivation, MAIN, Outcome};

const QUOTED_CHARACTERS: usize = 300;

pub fn interpret(call: &Call, status: u16, body: String) -> Outcome {
    let quote = || format!("{status}: {}", body.chars().take(QUOTED_CHARACTERS).collect::<String>());
    let field = |name: &str| {
        let text = serde_json::from_str::<Value>(&body).ok().and_then(|json| Some(json[name].as_str()?.to_owned()));
        text.map_or_else(|| Outcome::Unexpected(quote()), Outcome::Ok)
    };
    let has_code = |code: &str| element(&body, "Code") == Some(code);
    match (status, call) {
        // S3 may send 200 before it knows how a copy or a completion ends.
        (200, Call::Copy { .. } | Call::CompleteUpload { .. }) if body.contains("<Error>") => {
            match element(&body, "Code") {
                Some("ServiceUnavailable" | "SlowDown") => Outcome::Unavailable(quote()),
                Some("NoSuchUpload") => Outcome::Refused,
                _ => Outcome::Unexpected(quote()),
            }
        }
        (200, Call::Get { .. }) | (201, Call::CreateBranch { .. }) => Outcome::Ok(body),
        (201, Call::Commit { .. }) | (202, Call::Collect { .. }) => field("id"),
        (200, Call::Merge { .. }) => field("reference"),
        (200, Call::ReadHead) => field("commit_id"),
        (200 | 201, Call::Put { .. }) | (200, Call::DeleteUnused { .. }) => Outcome::Ok(String::new()),
        (204, Call::Delete { .. } | Call::Reset { .. } | Call::DeleteBranch { .. }) => Outcome::Ok(String::new()),
        (200, Call::OpenUpload { .. }) => {
            element(&body, "UploadId").map_or_else(|| Outcome::Unexpected(quote()), |id| Outcome::Ok(id.into()))
        }
        (200, Call::ReadCollection) => run_under_way(&body).unwrap_or_else(|| Outcome::Unexpected(quote())),
        (200 | 201, Call::Copy { .. })
        | (200, Call::PutPart { .. } | Call::CompleteUpload { .. })
        | (200 | 201 | 204, Call::Derive { .. })
        | (204, Call::Rename { .. } | Call::DeleteTag { .. }) => Outcome::Ok(String::new()),
        // A missing ref or repository is a 404 too, and must not pass for a missing object.
        (404, Call::Get { .. } | Call::Copy { .. } | Call::Rename { .. }) if body.contains("object not found") => {
            Outcome::Absent
        }
        // S3 answers 404 when `If-Match` finds nothing.
        (404 | 412, Call::Put { condition, .. } | Call::Delete { condition, .. })
            if *condition != Condition::Always
                && (body.contains("precondition failed") || body.contains("<Code>PreconditionFailed</Code>")) =>
        {
            Outcome::Refused
        }
        (409, Call::Merge { .. } | Call::Rename { .. } | Call::Collect { .. }) => Outcome::Refused,
        (409, Call::Derive { how: Derivation::Revert | Derivation::CherryPick, .. }) => Outcome::Refused,
        (404, Call::PutPart { .. } | Call::CompleteUpload { .. }) if has_code("NoSuchUpload") => Outcome::Refused,
        // What a branch holds never expires.
        (410, Call::Derive { commit: source, .. } | Call::Copy { source, .. }) if source != MAIN => Outcome::Expired,
        (412, Call::Commit { .. }) if body.contains(REFUSAL) => Outcome::Refused,
        (503, _) => Outcome::Unavailable(quote()),
        _ => Outcome::Unexpected(quote()),
    }
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// From the first page of runs, which has the newest.
fn run_under_way(page: &str) -> Option<Outcome> {
    match serde_json::from_str::<Value>(page).ok()?["results"].as_array()?.first() {
        Some(run) if run["status"].as_str()? == "running" => Some(Outcome::Ok(run["id"].as_str()?.into())),
        _ => Some(Outcome::Absent),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_refusals_that_a_call_can_earn_are_expected() {
        let get = Call::Get { reference: "b".into(), path: "k".into() };
        let put = |condition| Call::Put { branch: "b".into(), path: "k".into(), value: "v".into(), condition };
        let is_unexpected =
            |call, status, body: &str| matches!(interpret(call, status, body.into()), Outcome::Unexpected(_));
        let (plain, conditional) = (put(Condition::Always), put(Condition::IfAbsent));

        assert_eq!(interpret(&get, 404, "object not found".into()), Outcome::Absent);
        assert_eq!(interpret(&conditional, 412, "precondition failed".into()), Outcome::Refused);
        assert_eq!(interpret(&conditional, 412, "<Code>PreconditionFailed</Code>".into()), Outcome::Refused);
        assert!(matches!(interpret(&plain, 503, String::new()), Outcome::Unavailable(_)));
        assert!(is_unexpected(&get, 404, "ref not found"));
        assert!(is_unexpected(&get, 410, "the object's data is gone"));
        assert!(is_unexpected(&plain, 412, "precondition failed"));
        assert!(is_unexpected(&conditional, 404, "branch not found"));
        assert!(is_unexpected(&plain, 500, ""));
        assert!(is_unexpected(&Call::ReadHead, 200, "{}"));
    }

    #[test]
    fn only_a_commit_expires_and_an_error_under_200_is_no_success() {
        let copy = |source: &str| Call::Copy { source: source.into(), from: "a".into(), to: "b".into() };
        let branch = |commit: &str| Call::Derive { how: Derivation::Branch, name: "b".into(), commit: commit.into() };
        for call in [copy, branch] {
            assert_eq!(interpret(&call("C"), 410, String::new()), Outcome::Expired);
            assert!(matches!(interpret(&call(MAIN), 410, String::new()), Outcome::Unexpected(_)));
        }
        let late = |code: &str| interpret(&copy(MAIN), 200, format!("<Error><Code>{code}</Code></Error>"));
        assert!(matches!(late("SlowDown"), Outcome::Unavailable(_)));
        assert!(matches!(late("InternalError"), Outcome::Unexpected(_)));
    }
}
