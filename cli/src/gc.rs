//! `varve gc`.

use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::args::{Force, GcCommand, GcRun, InRepository, SetRules};
use crate::output::{size, table};
use crate::remote::{self, Page, Repository, Server, unless, with_json};
use crate::terminal::Progress;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const LISTED_RUNS: &str = "50";
const RULES: [&str; 2] = ["settings", "gc_rules"];

#[derive(Serialize, Deserialize)]
struct Run {
    id: String,
    dry_run: bool,
    status: String,
    phase: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    start_time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    report_location: Option<String>,
    commits_kept: u64,
    commits_expired: u64,
    entries_marked: u64,
    files_listed: u64,
    files_deleted: u64,
    bytes_deleted: u64,
    uploads_aborted: u64,
    awaits_migration: bool,
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Rules {
    default_retention_days: u32,
    branches: Vec<BranchRule>,
}

#[derive(Serialize, Deserialize)]
struct BranchRule {
    branch_id: String,
    retention_days: u32,
}

impl Run {
    fn progress(&self) -> (&str, String) {
        let Self { commits_expired, entries_marked, files_listed, files_deleted, .. } = self;
        match self.phase.as_str() {
            "planning" => ("Planning", String::new()),
            "marking" => ("Marking", format!("{entries_marked} entries, with {commits_expired} commits to expire")),
            "sweeping" => ("Sweeping", format!("{files_listed} files, of which {files_deleted} are garbage")),
            _ => ("Waiting for a gateway", String::new()),
        }
    }

    fn text(&self) -> String {
        let verbs = if self.dry_run {
            ["Would expire", "Would delete", "Would abort"]
        } else {
            ["Expired", "Deleted", "Aborted"]
        };
        let mut lines = vec![
            format!("{} {} {}", if self.dry_run { "Dry run" } else { "Run" }, self.id, self.status),
            format!("{} commits: {} ({} are kept)", verbs[0], self.commits_expired, self.commits_kept),
            format!("{} files: {} ({})", verbs[1], self.files_deleted, size(self.bytes_deleted)),
            format!("{} multipart uploads: {}", verbs[2], self.uploads_aborted),
        ];
        lines.extend(self.awaits_migration.then(|| "No commit can expire until the migration is finished".to_owned()));
        lines.extend(self.report_location.iter().map(|location| format!("Report: {location}")));
        lines.join("\n")
    }
}

fn rules_text(rules: &Option<Rules>) -> String {
    let Some(rules) = rules else { return "There are no retention rules, so no commit expires.".to_owned() };
    let of_branches = rules.branches.iter().map(|rule| [rule.branch_id.clone(), rule.retention_days.to_string()]);
    table(["BRANCH", "DAYS"], of_branches.chain([["(default)".to_owned(), rules.default_retention_days.to_string()]]))
}

async fn open(place: &InRepository) -> anyhow::Result<Repository> {
    Ok(Repository::new(&Server::gateway(&place.client).await?, place.repository.as_str()))
}

/// A 404 for the rules may be about their repository.
async fn rules(repository: &Repository) -> anyhow::Result<Option<Rules>> {
    let rules = unless(StatusCode::NOT_FOUND, repository.get(&RULES, &[]).await)?;
    if rules.is_none() {
        repository.get::<Value>(&[], &[]).await?;
    }
    Ok(rules)
}

pub async fn run(command: GcCommand) -> anyhow::Result<()> {
    match command {
        GcCommand::Run(args) => collect(args).await,
        GcCommand::Runs(place) => {
            let runs: Page<Run> = open(&place).await?.get(&["gc", "runs"], &[("amount", LISTED_RUNS)]).await?;
            let row = |run: &Run| {
                let status = if run.dry_run { format!("{} (dry)", run.status) } else { run.status.clone() };
                let [commits, files] = [run.commits_expired, run.files_deleted].map(|count| count.to_string());
                [run.id.clone(), run.start_time.clone(), status, commits, files, size(run.bytes_deleted)]
            };
            let heads = ["RUN", "STARTED", "STATUS", "COMMITS", "FILES", "SIZE"];
            place.output.show(&runs.results, |runs| table(heads, runs.iter().map(row)))
        }
        GcCommand::Cancel { place, run } => {
            let repository = open(&place).await?;
            let cancel = repository.server.request(Method::DELETE, &repository.route(&["gc", "runs", &run]), &[]);
            remote::send(cancel).await.with_context(|| format!("cannot cancel the run {run:?}"))?;
            place.output.show(&repository.get::<Run>(&["gc", "runs", &run], &[]).await?, Run::text)
        }
        GcCommand::Report { place, run, file } => {
            let repository = open(&place).await?;
            let run: Run = repository.get(&["gc", "runs", &run], &[]).await?;
            let request = || repository.download(&["gc", "runs", &run.id, "report"], &[]);
            let name = format!("{}.parquet", run.id.replace('/', "-"));
            file.save(&repository.server, request, &name, &place.output).await
        }
        GcCommand::Rules(place) => place.output.show(&rules(&open(&place).await?).await?, rules_text),
        GcCommand::SetRules(SetRules { place, default_days, mut branch_days, force }) => {
            branch_days.sort_by(|a, b| a.0.as_str().cmp(b.0.as_str()));
            let rule = |(branch, days): (varve_model::BranchName, u32)| BranchRule {
                branch_id: branch.to_string(),
                retention_days: days,
            };
            let rules =
                Rules { default_retention_days: default_days, branches: branch_days.into_iter().map(rule).collect() };
            set_rules(&place, Some(rules), force).await
        }
        GcCommand::ClearRules { place, force } => set_rules(&place, None, force).await,
    }
}

async fn set_rules(place: &InRepository, rules: Option<Rules>, Force { force }: Force) -> anyhow::Result<()> {
    let repository = open(place).await?;
    let request =
        |method| repository.server.request(method, &repository.route(&RULES), &[("force", &force.to_string())]);
    let request = rules.as_ref().map_or(Ok(request(Method::DELETE)), |rules| with_json(request(Method::PUT), rules))?;
    repository.server.call::<()>(request).await?;
    place.output.show(&rules, rules_text)
}

async fn collect(GcRun { place, dry_run, min_age, consent, force }: GcRun) -> anyhow::Result<()> {
    let repository = open(&place).await?;
    let failed = || format!("cannot collect garbage in {}", repository.name);
    if !dry_run && !consent.yes {
        let rules = rules_text(&rules(&repository).await.with_context(failed)?);
        consent.ask(&format!("{rules}\nDelete for good the files of {} that nothing keeps?", repository.name))?;
    }
    let body =
        json!({ "dry_run": dry_run, "min_age_ms": min_age.map(|age| age.as_millis() as u64), "force": force.force });
    let start = with_json(repository.server.request(Method::POST, &repository.route(&["gc", "runs"]), &[]), &body)?;
    let (mut run, progress) = (repository.server.call::<Run>(start).await.with_context(failed)?, Progress::default());

    while run.status == "running" {
        let (stage, detail) = run.progress();
        progress.show(stage, || detail);
        tokio::time::sleep(POLL_INTERVAL).await;
        let lost = || format!("the run {} goes on, and `varve gc runs` will show how it ended", run.id);
        run = repository.get(&["gc", "runs", &run.id], &[]).await.with_context(lost)?;
    }
    progress.clear();
    place.output.show(&run, Run::text)?;
    match (run.status.as_str(), run.error) {
        ("completed", _) => Ok(()),
        (_, Some(error)) => bail!("the run failed: {error}"),
        _ => bail!("the run was cancelled"),
    }
}
