//! The commands that make a commit: `varve commit`, `merge`, `revert`, `rollback` and `cherry-pick`.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::Session;
use super::history::subject;
use crate::args::{CherryPick, Commit, Description, Merge, NewCommit, Parent, Revert, Rollback};
use crate::exit::Exit;
use crate::output::{BOLD, MAGENTA, paint, plain, short};
use crate::remote::{Record, Refused, Repository};
use crate::terminal::waiting;

impl Description {
    pub fn json(&self) -> Value {
        json!({ "message": self.message, "metadata": BTreeMap::from_iter(self.meta.iter().cloned()) })
    }
}

impl NewCommit {
    fn json(&self, more: Value) -> Value {
        let mut body = Record(more);
        body.set("message", &self.description.message);
        body.set("metadata", &self.description.json()["metadata"]);
        body.set("allow_empty", self.allow_empty);
        body.0
    }

    fn replaying(&self, commit: &str, Parent { parent }: Parent) -> Value {
        self.json(json!({ "ref": commit, "parent_number": parent, "commit_overrides": self.description.json() }))
    }
}

pub fn landed(session: &Session, branch: &str, commit: Record) -> anyhow::Result<()> {
    let text = format!("[{} {}] {}", paint(BOLD, branch), short(commit.text("id")), plain(subject(&commit)));
    session.done(commit.0, text.trim_end().to_owned())
}

/// For an operation that answers with less than its commit. It has been made, so it must not look like a failure.
pub async fn landed_at(session: &Session, repository: &Repository, branch: &str, at: &str) -> anyhow::Result<()> {
    let commit = repository.get(&["commits", at], &[]).await.ok();
    landed(session, branch, commit.unwrap_or_else(|| Record(json!({ "id": (at != branch).then_some(at) }))))
}

/// Lists the paths of a conflict, and gives the way out of it.
pub async fn land(
    session: &Session,
    way_out: &str,
    change: impl Future<Output = anyhow::Result<Record>>,
) -> anyhow::Result<Record> {
    let error = match waiting("Waiting for the commit, and for any hooks", change).await {
        Err(error) => error,
        landed => return landed,
    };
    let Some(Refused { body, message, .. }) =
        error.downcast_ref().filter(|it: &&Refused| it.body.0["conflicts"].is_array())
    else {
        return Err(error);
    };
    let (paths, tables) = (body.texts("conflicts"), body.texts("tables"));
    let line = |what, name: &&str| format!("{}  {}", paint(MAGENTA, what), plain(name));
    let lines = paths.iter().map(|it| line("conflict", it)).chain(tables.iter().map(|it| line("table   ", it)));
    session.done(json!({ "conflicts": paths, "tables": tables }), Vec::from_iter(lines).join("\n"))?;
    let more = if message.contains("] and more") { ", and more" } else { "" };
    Err(Exit::Conflict.error(format_args!("both sides changed these paths{more}, so nothing was changed"), way_out))
}

pub async fn commit(session: &Session, Commit { on, paths, new }: Commit) -> anyhow::Result<()> {
    if new.description.message.as_deref().is_none_or(|message| message.trim().is_empty()) {
        return Err(Exit::Usage.error("a commit needs a message", "give one with -m"));
    }
    let (repository, branch) = (on.branch.repository(&session.server), on.branch.reference()?);
    let folders = Vec::from_iter(paths.iter().map(|path| format!("{}/", path.strip_suffix('/').unwrap_or(path))));
    let body = new.json(if paths.is_empty() { json!({}) } else { json!({ "paths": paths, "prefixes": folders }) });
    let route = ["branches", branch, "commits"];
    landed(session, branch, land(session, "", repository.change(Method::POST, &route, &body)).await?)
}

pub async fn merge(session: &Session, Merge { pair, strategy, squash, new }: Merge) -> anyhow::Result<()> {
    let (repository, source, branch) = pair.source.both(&pair.destination, &session.server)?;
    let (route, body) =
        (["refs", source, "merge", branch], new.json(json!({ "strategy": strategy, "squash_merge": squash })));
    let way_out = "--strategy source-wins or --strategy dest-wins takes one side's version of each";
    let merged = land(session, way_out, repository.change(Method::POST, &route, &body)).await?;
    landed_at(session, &repository, branch, merged.text("reference")).await
}

pub async fn cherry_pick(session: &Session, CherryPick { pair, parent, new }: CherryPick) -> anyhow::Result<()> {
    let (repository, commit, branch) = pair.source.both(&pair.destination, &session.server)?;
    let (route, body) = (["branches", branch, "cherry-pick"], new.replaying(commit, parent));
    let way_out = "`varve cp` takes the commit's version of an object";
    landed(session, branch, land(session, way_out, repository.change(Method::POST, &route, &body)).await?)
}

pub async fn revert(session: &Session, Revert { undo, parent }: Revert) -> anyhow::Result<()> {
    let (repository, branch) = (undo.on.branch.repository(&session.server), undo.on.branch.reference()?);
    let (route, body) = (["branches", branch, "revert"], undo.new.replaying(undo.commit.within(&repository)?, parent));
    let way_out = "later commits changed them again. Revert those first, or use `varve rollback`";
    land(session, way_out, repository.change(Method::POST, &route, &body)).await?;
    landed_at(session, &repository, branch, branch).await
}

pub async fn roll_back(session: &Session, Rollback { on, commit, new }: Rollback) -> anyhow::Result<()> {
    let (repository, branch) = (on.branch.repository(&session.server), on.branch.reference()?);
    let (route, body) = (["branches", branch, "rollback"], new.json(json!({ "ref": commit.within(&repository)? })));
    landed(session, branch, land(session, "", repository.change(Method::POST, &route, &body)).await?)
}
