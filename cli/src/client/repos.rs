//! `varve repo`.

use anyhow::Context;
use reqwest::{Method, StatusCode};
use serde_json::json;

use super::Session;
use crate::args::{Consent, Force, RepoCommand};
use crate::exit::Exit;
use crate::output::{BOLD, DIM, fields, paint, plain};
use crate::remote::{self, Record, Repository};

pub async fn run(session: &Session, command: RepoCommand) -> anyhow::Result<()> {
    match command {
        RepoCommand::Create { repo, storage_namespace, default_branch, sample_data } => {
            let (name, branch) = (repo.repository.as_str(), default_branch.as_str());
            let body = json!({
                "name": name, "storage_namespace": storage_namespace, "default_branch": branch, "sample_data": sample_data,
            });
            let created = remote::unless(
                StatusCode::CONFLICT,
                session.server.change(Method::POST, &["repositories"], &body).await,
            )?;
            let created = created
                .ok_or_else(|| Exit::Conflict.error(format_args!("the repository {name} already exists"), ""))?;
            let namespace = plain(created.text("storage_namespace"));
            session.done(created.0, format!("Created varve://{name}/{branch}, with its files in {namespace}"))
        }
        RepoCommand::List(names) => list(session, &names.prefix, names.limit.limit).await,
        RepoCommand::Show(repo) => {
            session.output.show(&session.repository(&repo).get(&[], &[]).await?, |it: &Record| {
                fields([
                    ("Repository", paint(BOLD, it.text("id"))),
                    ("Default branch", plain(it.text("default_branch"))),
                    ("Storage", plain(it.text("storage_namespace"))),
                    ("Created", plain(it.time("creation_date"))),
                    ("Read-only", plain(if it.is("read_only") { "yes" } else { "" })),
                ])
            })
        }
        RepoCommand::Delete { repo, purge, consent, force } => {
            delete(session, &session.repository(&repo), purge, consent, force).await
        }
    }
}

pub async fn list(session: &Session, prefix: &str, limit: Option<u32>) -> anyhow::Result<()> {
    let heads = ["REPOSITORY", "DEFAULT BRANCH", "CREATED", "STORAGE"];
    let row = |it: &Record| {
        let (name, storage) = (paint(BOLD, it.text("id")), paint(DIM, it.text("storage_namespace")));
        [name, plain(it.text("default_branch")), plain(it.time("creation_date")), storage]
    };
    let pages = session.server.list(&["repositories"], &[("prefix", prefix)], limit);
    session.table(pages, (heads, "No repositories. `varve repo create NAME` makes one."), row).await
}

async fn delete(
    session: &Session,
    repository: &Repository,
    purge: bool,
    consent: Consent,
    force: Force,
) -> anyhow::Result<()> {
    let name = &repository.name;
    let failed = || format!("cannot delete {name}");
    let record: Record = repository.get(&[], &[]).await.with_context(failed)?;
    let namespace = record.text("storage_namespace");
    let fate = if purge { "and its files in" } else { "but keep its files in" };
    consent.ask(&format!("Delete {name} with all its branches and history, {fate} {}?", plain(namespace)))?;

    // Only once: by a second try, the name may be another repository's.
    let query = [("purge", &*purge.to_string()), ("force", &force.force.to_string())];
    let request = repository.server.request(Method::DELETE, &repository.route(&[]), &query);
    let (files, said) = match remote::send(request).await.with_context(failed)?.status() {
        StatusCode::ACCEPTED => ("deleting", "The server goes on deleting its files in"),
        _ if purge => ("deleted", "Its files are gone from"),
        _ => ("kept", "Its files stay in"),
    };
    let deleted = json!({ "repository": name, "storage_namespace": namespace, "files": files });
    session.done(deleted, format!("Deleted {name}. {said} {}", plain(namespace)))
}
