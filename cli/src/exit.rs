//! How a command ends: its exit code and, after an error, what to do next.

use std::fmt::{self, Display};

use crate::output::{plain, remark};
use crate::remote::{self, Refused};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    NotFound = 3,
    Denied = 4,
    Conflict = 5,
    Guarded = 6,
    Unavailable = 7,
    Different = 8,
    Interrupted = 130,
}

pub const CODES: &str = "Exit codes:
  0    Success
  1    Any other failure
  2    The command line is wrong, or lacks --yes
  3    Something that it names does not exist
  4    Not logged in, or not allowed
  5    A conflict, a name that is taken, uncommitted changes in the way, or nothing to do
  6    Refused by a hook, a protected branch or a read-only repository
  7    The server cannot be reached, or is unavailable
  8    There are differences, with --exit-code
  130  Interrupted";

/// An end that needs no words.
#[derive(Debug, thiserror::Error)]
pub enum Quietly {
    #[error("nobody reads the output")]
    ClosedPipe,
    #[error("there are differences")]
    Different,
    /// With its code and its hint.
    #[error("the error has been printed")]
    Said(Exit, String),
}

/// An error with a code and a hint of its own. As a context, it overrides those of its cause.
#[derive(Debug)]
pub struct Advice {
    exit: Exit,
    message: String,
    hint: String,
}

impl Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Advice {}

impl Exit {
    pub fn advice(self, message: impl Display, hint: impl Display) -> Advice {
        Advice { exit: self, message: message.to_string(), hint: hint.to_string() }
    }

    pub fn error(self, message: impl Display, hint: impl Display) -> anyhow::Error {
        self.advice(message, hint).into()
    }
}

/// lakeFS's API gives one status to several causes, so the words tell them apart.
fn judge_refusal(refused: &Refused) -> (Exit, &'static str) {
    let says = |words| refused.message.contains(words);
    match refused.status.as_u16() {
        401 if refused.is_denial() => (Exit::Denied, "ask an admin for this right. `varve whoami` shows who you are"),
        401 => (Exit::Denied, "check the access key, or run `varve login`"),
        404 if says("repository not found") => (Exit::NotFound, "`varve repo list` shows the repositories"),
        404 if says("ref not found") || says("branch not found") || says("commit not found") => {
            (Exit::NotFound, "`varve branch list`, `varve tag list` and `varve log` show what there is")
        }
        404 | 410 => (Exit::NotFound, ""),
        400 if says("dirty branch") => (Exit::Conflict, "`varve commit` keeps them, and `varve reset` discards them"),
        400 if says("no changes") => (Exit::Conflict, "--allow-empty makes a commit all the same"),
        403 if says("protected branch") => (Exit::Guarded, "make the change on another branch, and merge that"),
        403 if says("not a branch") => (Exit::Guarded, "`varve branch create` makes a branch from it"),
        403 if says("read-only repository") => (Exit::Guarded, "`varve cp -r` copies its objects to another"),
        403 => (Exit::Guarded, ""),
        409 if says("parent number") => (Exit::Conflict, "give --parent 1 for the branch that was merged into"),
        400 | 412 if says("hook aborted") => {
            (Exit::Guarded, "`varve actions runs` lists the run, and `varve actions logs` says why")
        }
        409 | 412 => (Exit::Conflict, ""),
        429 | 502..=504 => (Exit::Unavailable, "try again later"),
        _ => (Exit::Failed, ""),
    }
}

/// For a request that got no answer.
pub fn of_silence(cause: &dyn std::error::Error) -> (Exit, &'static str) {
    match cause.to_string().contains("certificate") {
        true => (Exit::Failed, "check the endpoint's name, or give its authority with --ca-cert"),
        false => (Exit::Unavailable, "check that the server runs, and that the endpoint is right"),
    }
}

/// The hint may be empty.
pub fn judge(error: &anyhow::Error) -> (Exit, &str) {
    match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
        (Some(Quietly::ClosedPipe), ..) => (Exit::Success, ""),
        (Some(Quietly::Different), ..) => (Exit::Different, ""),
        (Some(Quietly::Said(exit, hint)), ..) | (_, Some(Advice { exit, hint, .. }), _) => (*exit, hint),
        (.., Some(refused)) => judge_refusal(refused),
        _ if remote::is_passing(error) => of_silence(error.root_cause()),
        _ => (Exit::Failed, ""),
    }
}

pub fn report(error: &anyhow::Error) -> Exit {
    let (exit, hint) = judge(error);
    if !error.is::<Quietly>() {
        varve_telemetry::last_words(format_args!("{error:#}"));
    }
    if !hint.is_empty() {
        remark(&format!("hint: {}", plain(hint)));
    }
    exit
}
