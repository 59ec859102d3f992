//! `varve import`.

use std::time::Duration;

use anyhow::Context;
use reqwest::Method;
use serde_json::json;
use varve_model::format_count;

use super::Session;
use super::commits::landed;
use crate::args::Import;
use crate::exit::Exit;
use crate::process;
use crate::remote::{Record, Refused};
use crate::terminal::Progress;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub async fn run(session: &Session, Import { source, destination, object, description }: Import) -> anyhow::Result<()> {
    let place = destination.locate_on_branch(&session.server).await?;
    let (kind, path) = match object {
        true if place.is_folder() => ("object", [&place.path, source.rsplit('/').next().unwrap_or_default()].concat()),
        true => ("object", place.path.clone()),
        false => ("common_prefix", place.folder()),
    };
    let mut commit = Record(description.json());
    commit.set("message", description.message.unwrap_or_else(|| format!("Import {source}")));
    let body = json!({ "paths": [{ "type": kind, "path": source, "destination": path }], "commit": commit });
    let (repository, route) = (&place.repository, ["branches", &place.reference, "import"]);
    let interruption = process::interruption()?;
    let started = repository.change(Method::POST, &route, &body).await?;
    let (query, progress) = ([("id", started.text("id"))], Progress::default());
    let follow = async {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let status: Record = repository.get(&route, &query).await.context("the import goes on, unwatched")?;
            if status.is("completed") || status.0["error"].is_object() {
                return anyhow::Ok(status);
            }
            progress.show("Importing", || format_count(status.number("ingested_objects"), "object"));
        }
    };
    let status = tokio::select! {
        status = follow => status?,
        () = interruption => {
            let cancel = session.server.request(Method::DELETE, &repository.route(&route), &query);
            session.server.bytes(cancel).await.context("cannot cancel the import")?;
            return Err(Exit::Interrupted.error("the import was cancelled", ""));
        }
    };
    progress.clear();
    if let Some(cause) = status.0["error"]["message"].as_str() {
        return Err(anyhow::Error::new(Refused::afterwards(cause)).context("the import failed"));
    }
    session.remark(&format!("Imported {}", format_count(status.number("ingested_objects"), "object")));
    let mut commit = Record(status.0["commit"].clone());
    commit.set("ingested_objects", status.number("ingested_objects"));
    landed(session, &place.reference, commit)
}
