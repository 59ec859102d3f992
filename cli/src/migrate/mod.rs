//! `varve migrate lakefs`: reads another server through its API, and loads what a gateway lacks.
//!
//! It keeps no state of its own. What has been loaded is asked of the gateway, so a run that was cut short and a run
//! that picks up new commits are the same thing. For each repository it finds the missing `history`, `load`s each commit
//! from its `changes`, sets the `refs` and `settings`, and then `verify`s every ref.

mod address;
mod bytes;
mod changes;
mod history;
mod load;
mod refs;
mod settings;
mod table_store;
mod verify;

use std::sync::Mutex;

use anyhow::{Context, bail, ensure};
use futures::TryStreamExt;
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::bytes::Copies;
use self::settings::Described;
use crate::args::{self, MigrateCommand};
use crate::output::{size, table};
use crate::remote::{Query, Repository, Server, with_json};
use crate::terminal::Progress;

/// More than this of one repository's are only counted.
const LISTED_PROBLEMS: usize = 100;

#[derive(Default, Serialize)]
struct Summary {
    repository: String,
    /// Those that this run loaded.
    commits: u64,
    changes: u64,
    branches: u64,
    tags: u64,
    objects_copied: u64,
    bytes_copied: u64,
    /// Objects of old commits whose bytes the source no longer has.
    objects_gone: u64,
    refs_verified: u64,
    problem_count: u64,
    problems: Vec<String>,
}

/// Of one repository.
struct Migration<'a> {
    source: Repository,
    target: Repository,
    args: &'a args::Migrate,
    copies: Copies,
    summary: Mutex<Summary>,
    progress: &'a Progress,
}

fn source_key(args: &args::Migrate) -> anyhow::Result<(String, args::Secret)> {
    let of_lakectl = |name: &str| std::env::var(format!("LAKECTL_CREDENTIALS_{name}")).ok();
    let id = args.from_access_key_id.clone().or_else(|| of_lakectl("ACCESS_KEY_ID"));
    let secret = args.from_secret_access_key.clone().or_else(|| of_lakectl("SECRET_ACCESS_KEY")?.parse().ok());
    id.zip(secret).context("the source's key is missing: set VARVE_FROM_ACCESS_KEY_ID and VARVE_FROM_SECRET_ACCESS_KEY")
}

pub async fn run(MigrateCommand::Lakefs(args): MigrateCommand) -> anyhow::Result<()> {
    let (source, target) =
        (Server::other(args.from.clone(), source_key(&args)?, &args.client)?, Server::gateway(&args.client).await?);
    target.get::<serde_json::Value>(&["user"], &[]).await.with_context(|| format!("cannot use {}", target.name()))?;
    let mut repositories: Vec<Described> = Vec::new();
    for name in &args.repository {
        let found = source.get(&["repositories", name.as_str()], &[]).await;
        repositories.push(found.with_context(|| format!("cannot read {name} at {}", args.from))?);
    }
    if args.repository.is_empty() {
        let found = source.pages(&["repositories"], &[], "").try_concat().await;
        repositories = found.with_context(|| format!("cannot list the repositories of {}", args.from))?;
    }

    let (mut summaries, progress) = (Vec::new(), Progress::default());
    for described in &repositories {
        let (source, target) = (Repository::new(&source, &described.id), Repository::new(&target, &described.id));
        let summary = Mutex::new(Summary { repository: described.id.clone(), ..Summary::default() });
        let migration = Migration { source, target, args: &args, copies: Copies::new(), summary, progress: &progress };
        if let Err(error) = migration.run(described).await {
            migration.problem(format!("{error:#}"));
        }
        summaries.push(migration.tally(std::mem::take));
    }
    progress.clear();

    args.output.show(&serde_json::json!({ "repositories": summaries }), |_| text(&summaries))?;
    let unequal = summaries.iter().filter(|summary| summary.problem_count > 0).count();
    ensure!(unequal == 0, "repositories that are not yet the same on both sides: {unequal} of {}", summaries.len());
    Ok(())
}

fn text(summaries: &[Summary]) -> String {
    let row = |it: &Summary| {
        let [commits, branches, tags] = [it.commits, it.branches, it.tags].map(|count| count.to_string());
        let result =
            if it.problem_count == 0 { "verified".to_owned() } else { format!("problems: {}", it.problem_count) };
        [it.repository.clone(), commits, branches, tags, size(it.bytes_copied), result]
    };
    let mut lines =
        vec![table(["REPOSITORY", "NEW COMMITS", "BRANCHES", "TAGS", "COPIED", "RESULT"], summaries.iter().map(row))];
    for Summary { repository, objects_gone, problems, .. } in summaries {
        lines.extend(
            (*objects_gone > 0)
                .then(|| format!("{repository}: the source no longer has the bytes of {objects_gone} objects")),
        );
        lines.extend(problems.iter().map(|problem| format!("{repository}: {problem}")));
    }
    lines.join("\n")
}

impl Migration<'_> {
    async fn run(&self, described: &Described) -> anyhow::Result<()> {
        self.show("reading its history", String::new);
        self.create_repository(described).await?;
        let refs = self.migrate_refs(&described.default_branch).await?;
        self.migrate_settings().await;
        // Nothing else keeps the commits of a ref that is not set, and one that has expired cannot be loaded again.
        if refs.failed.is_empty() {
            self.send::<()>(Method::POST, &["migration", "finish"], &[], &()).await?;
        }
        self.verify(&refs).await
    }

    fn tally<T>(&self, change: impl FnOnce(&mut Summary) -> T) -> T {
        change(&mut self.summary.lock().unwrap_or_else(std::sync::PoisonError::into_inner))
    }

    /// The migration goes on with the rest, and fails at its end.
    fn problem(&self, problem: String) {
        self.tally(|summary| {
            summary.problem_count += 1;
            summary.problems.extend((summary.problems.len() < LISTED_PROBLEMS).then_some(problem));
        });
    }

    /// Only an outage, which would meet everything else too, is an error.
    fn or_problem<T>(&self, subject: &str, result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        match result {
            Err(error) if crate::remote::is_passing(&error) => bail!(error.context(subject.to_owned())),
            other => Ok(other.inspect_err(|error| self.problem(format!("{subject}: {error:#}"))).ok()),
        }
    }

    fn show(&self, stage: &str, detail: impl FnOnce() -> String) {
        self.progress.show(&format!("{}: {stage}", self.source.name), detail);
    }

    fn parallel(&self) -> usize {
        self.args.transfers.parallel.into()
    }

    /// Changes the gateway's repository.
    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        below: &[&str],
        query: Query<'_>,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        let Repository { server, .. } = &self.target;
        server.call(with_json(server.request(method, &self.target.route(below), query), body)?).await
    }
}
