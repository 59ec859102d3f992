//! `varve pr`.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::Session;
use super::changes::Comparison;
use super::commits::{land, landed_at};
use crate::args::{Detail, Limit, PrCommand, Pull};
use crate::output::{BOLD, Cell, DIM, emit, fields, outcome, paint, passage, plain, short};
use crate::remote::{Place, Record, unless};

const CHANGES_SHOWN: u32 = 100;

fn branches(pull: &Record) -> Cell {
    plain(format_args!("{} → {}", pull.text("source_branch"), pull.text("destination_branch")))
}

impl Pull {
    async fn get(&self, session: &Session) -> anyhow::Result<Record> {
        session.repository(&self.repo).get(&["pulls", &self.id], &[]).await
    }

    async fn update(&self, session: &Session, did: &str, change: Value) -> anyhow::Result<()> {
        session.repository(&self.repo).change(Method::PATCH, &["pulls", &self.id], &change).await?;
        said(session, did, self.get(session).await?)
    }
}

fn said(session: &Session, did: &str, pull: Record) -> anyhow::Result<()> {
    let (id, title) = (paint(BOLD, pull.text("id")), plain(pull.text("title")));
    session.done(pull.0, format!("{did} the pull request {id}: {title}"))
}

pub async fn run(session: &Session, command: PrCommand) -> anyhow::Result<()> {
    match command {
        PrCommand::Create { pair, title, description } => {
            let (repository, source, destination) = pair.source.both(&pair.destination, &session.server)?;
            let body = json!({
                "title": title, "description": description, "source_branch": source, "destination_branch": destination,
            });
            let mut pull = Record(body.clone());
            pull.set("id", repository.change(Method::POST, &["pulls"], &body).await?.text("id"));
            said(session, "Opened", repository.get(&["pulls", pull.text("id")], &[]).await.unwrap_or(pull))
        }
        PrCommand::List { repo, status, limit } => {
            let pages = session.repository(&repo).list(&["pulls"], &[("status", &status)], limit.limit);
            let row = |it: &Record| {
                let (id, title) = (paint(DIM, it.text("id")), plain(it.text("title")));
                [id, outcome(it.text("status")), branches(it), plain(it.text("author")), title]
            };
            let none = "No such pull requests. `varve pr create` opens one.";
            session.table(pages, (["ID", "STATUS", "BRANCHES", "BY", "TITLE"], none), row).await
        }
        PrCommand::Show(pull) => show(session, &pull).await,
        PrCommand::Edit { pull, title, description } => {
            pull.update(session, "Edited", json!({ "title": title, "description": description })).await
        }
        PrCommand::Close(pull) => pull.update(session, "Closed", json!({ "status": "closed" })).await,
        PrCommand::Reopen(pull) => pull.update(session, "Reopened", json!({ "status": "open" })).await,
        PrCommand::Merge(pull) => {
            let (repository, found) = (session.repository(&pull.repo), pull.get(session).await?);
            let (route, body) = (["pulls", &pull.id, "merge"], json!({}));
            let way_out = "merge the destination into the source first, with a --strategy";
            let merged = land(session, way_out, repository.change(Method::PUT, &route, &body)).await?;
            landed_at(session, &repository, found.text("destination_branch"), merged.text("reference")).await
        }
    }
}

async fn show(session: &Session, pull: &Pull) -> anyhow::Result<()> {
    let it = pull.get(session).await?;
    session.output.show(&it, |it| {
        let described = fields([
            ("Title", paint(BOLD, it.text("title"))),
            ("Status", outcome(it.text("status"))),
            ("Branches", branches(it)),
            ("Author", plain(it.text("author"))),
            ("Opened", plain(it.time("creation_date"))),
            ("Closed", plain(it.time("closed_date"))),
            ("Commit", short(it.text("merged_commit_id"))),
        ]);
        format!("{described}\n\n{}", passage("    ", Default::default(), it.text("description"))).trim_end().to_owned()
    })?;
    if session.output.json || it.text("status") != "open" {
        return Ok(());
    }
    let (repository, reference) = (session.repository(&pull.repo), it.text("destination_branch").to_owned());
    let comparison =
        Comparison::between(Place { repository, reference, path: String::new() }, it.text("source_branch"), true);
    let Some(comparison) = unless(StatusCode::NOT_FOUND, comparison.await)? else {
        return emit("\nOne of its branches has been deleted\n");
    };
    emit("\n")?;
    match comparison.print(session, &Detail { patch: false, limit: Limit { limit: Some(CHANGES_SHOWN) } }).await? {
        0 => emit("It would change nothing\n"),
        _ => Ok(()),
    }
}
