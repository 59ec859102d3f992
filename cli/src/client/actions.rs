//! `varve actions`.

use std::path::PathBuf;

use anyhow::ensure;
use futures::TryStreamExt;
use serde_json::json;
use varve_actions::{FILE_BYTES, Remark};

use super::Session;
use crate::args::{Output, Run, RunsCommand};
use crate::exit::Exit;
use crate::input;
use crate::output::{BOLD, DIM, RED, fields, outcome, paint, passage, plain, short, table};
use crate::remote::{Record, Repository};

pub fn validate(files: &[PathBuf], output: Output) -> anyhow::Result<()> {
    let (mut reports, mut lines) = (Vec::new(), Vec::new());
    for path in files {
        let unreadable = |error| Remark { line: None, text: format!("cannot read it: {error}") };
        let checked = input::read(path, FILE_BYTES + 1).map_err(unreadable).and_then(|it| varve_actions::validate(&it));
        let (is_valid, mut found) = (checked.is_ok(), Vec::new());
        let kind = if is_valid { "warning" } else { "error" };
        for Remark { line, text } in checked.unwrap_or_else(|fault| vec![fault]) {
            // In the form that editors and CI services link to.
            let at = line.map(|line| format!(":{line}")).unwrap_or_default();
            lines.push(format!("{}{at}: {kind}: {}", path.display(), plain(&text)));
            found.push(json!({ "kind": kind, "line": line, "text": text }));
        }
        lines.extend(is_valid.then(|| format!("{}: valid", path.display())));
        reports.push(json!({ "file": path.to_string_lossy(), "valid": is_valid, "remarks": found }));
    }
    output.show(&reports, |_| lines.join("\n"))?;
    let invalid = reports.iter().filter(|report| report["valid"] == false).count();
    ensure!(invalid == 0, "invalid action files: {invalid} of {}", files.len());
    Ok(())
}

fn about(run: &Record) -> &str {
    if run.text("branch").is_empty() { run.text("tag") } else { run.text("branch") }
}

/// The run, and its hooks.
async fn find(repository: &Repository, id: Option<&str>) -> anyhow::Result<(Record, Vec<Record>)> {
    let run = match id {
        Some(id) => repository.get(&["actions", "runs", id], &[]).await?,
        None => {
            let latest = repository.list(&["actions", "runs"], &[], Some(1)).try_concat().await?.pop();
            latest.ok_or_else(|| Exit::NotFound.error(format_args!("no hook has run in {}", repository.name), ""))?
        }
    };
    let hooks = repository.list(&["actions", "runs", run.text("run_id"), "hooks"], &[("show_skipped", "true")], None);
    Ok((run, hooks.try_concat().await?))
}

pub async fn run(session: &Session, command: RunsCommand) -> anyhow::Result<()> {
    match command {
        RunsCommand::Runs { repo, branch, commit, limit } => {
            let repository = session.repository(&repo);
            let commit = match commit.as_ref().map(|it| it.within(&repository)).transpose()? {
                // One that a hook refused has an id, and never landed.
                Some(id) if id.parse::<varve_model::CommitId>().is_ok() => id.to_owned(),
                Some(reference) => repository.commit(reference).await?.id,
                None => String::new(),
            };
            let query = [("branch", branch.as_ref().map_or("", |branch| branch.as_str())), ("commit", &commit)];
            let row = |it: &Record| {
                let (id, event) = (paint(DIM, it.text("run_id")), plain(it.text("event_type")));
                [
                    id,
                    outcome(it.text("status")),
                    event,
                    plain(about(it)),
                    short(it.text("commit_id")),
                    plain(it.time("start_time")),
                ]
            };
            let heads = ["RUN", "STATUS", "EVENT", "REF", "COMMIT", "STARTED"];
            let none = "No runs. Action files under _lakefs_actions/ set up hooks.";
            session.table(repository.list(&["actions", "runs"], &query, limit.limit), (heads, none), row).await
        }
        RunsCommand::Show(Run { repo, run }) => {
            let (mut run, hooks) = find(&session.repository(&repo), run.as_deref()).await?;
            run.set("hooks", &hooks);
            session.output.show(&run, |it| {
                let described = fields([
                    ("Run", paint(BOLD, it.text("run_id"))),
                    ("Status", outcome(it.text("status"))),
                    ("Event", plain(format_args!("{} of {}", it.text("event_type"), about(it)))),
                    ("Commit", short(it.text("commit_id"))),
                    ("User", plain(it.text("user"))),
                    ("Started", plain(it.time("start_time"))),
                    ("Error", paint(RED, it.text("error"))),
                ]);
                let row =
                    |it: &Record| [plain(it.text("action")), plain(it.text("hook_id")), outcome(it.text("status"))];
                format!("{described}\n\n{}", table(["ACTION", "HOOK", "STATUS"], hooks.iter().map(row)))
            })
        }
        RunsCommand::Logs(Run { repo, run }) => {
            let repository = session.repository(&repo);
            let (run, mut hooks) = find(&repository, run.as_deref()).await?;
            hooks.retain(|hook| hook.text("status") != "skipped");
            let with_output = async |mut hook: Record| {
                let route = ["actions", "runs", run.text("run_id"), "hooks", hook.text("hook_run_id"), "output"];
                let output = session.server.bytes(repository.download(&route, &[])).await?;
                hook.set("output", String::from_utf8_lossy(&output));
                Ok(vec![hook])
            };
            let text = |it: &Record| {
                let name = paint(BOLD, format_args!("{} / {}", it.text("action"), it.text("hook_id")));
                format!(
                    "{name}: {}\n{}",
                    outcome(it.text("status")),
                    passage("    ", Default::default(), it.text("output"))
                )
            };
            let pages = futures::StreamExt::then(futures::stream::iter(hooks), with_output);
            if session.stream(pages, |page| page.iter().map(text).collect()).await? == 0 {
                session.remark(&format!("No hook ran. {}", plain(run.text("error"))));
            }
            Ok(())
        }
    }
}
