//! `varve repo delete`.

use anyhow::Context;
use reqwest::{Method, StatusCode};
use serde::Serialize;

use crate::args::RepoCommand;
use crate::remote::{self, Repository, Server};

#[derive(Serialize)]
struct Deleted {
    repository: String,
    storage_namespace: String,
    /// `kept`, `deleted` or `deleting`.
    files: &'static str,
}

pub async fn run(RepoCommand::Delete { place, purge, consent, force }: RepoCommand) -> anyhow::Result<()> {
    let repository = Repository::new(&Server::gateway(&place.client).await?, place.repository.as_str());
    let (name, failed) = (&repository.name, || format!("cannot delete {}", place.repository));
    let record: serde_json::Value = repository.get(&[], &[]).await.with_context(failed)?;
    let namespace = record["storage_namespace"].as_str().unwrap_or_default();
    let fate = if purge { "and its files in" } else { "but keep its files in" };
    consent.ask(&format!("Delete {name} with all its branches and history, {fate} {namespace}?"))?;

    // Only once: by a second try, the name may be another repository's.
    let query = [("purge", &*purge.to_string()), ("force", &force.force.to_string())];
    let request = repository.server.request(Method::DELETE, &repository.route(&[]), &query);
    let (files, said) = match remote::send(request).await.with_context(failed)?.status() {
        StatusCode::ACCEPTED => ("deleting", "The server goes on deleting its files in"),
        _ if purge => ("deleted", "Its files are gone from"),
        _ => ("kept", "Its files stay in"),
    };
    let deleted = Deleted { repository: name.clone(), storage_namespace: namespace.to_owned(), files };
    place.output.show(&deleted, |_| format!("Deleted {name}. {said} {namespace}"))
}
