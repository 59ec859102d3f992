//! `varve fsck`.

use anyhow::{Context, bail};
use serde::Serialize;
use varve_blockstore::Options;
use varve_engine::{FsckReport, ObjectCheck};

use crate::args::{self, Objects};
use crate::cluster::Cluster;
use crate::exit::Exit;

#[derive(Serialize)]
struct Report {
    repositories: u64,
    refs: u64,
    commits: u64,
    tree_files: u64,
    objects: u64,
    problem_count: u64,
    problems: Vec<Problem>,
}

#[derive(Serialize)]
struct Problem {
    repository: String,
    subject: String,
    fault: String,
}

pub async fn run(args: args::Fsck) -> anyhow::Result<()> {
    let options = Options { allowed_locations: args.locations.allowed_locations.clone(), ..Options::default() };
    let blockstore = args.store.open(&args.operator, options)?;
    let cluster = Cluster::open(&args.operator).await?;
    let depth = match args.objects {
        None => ObjectCheck::None,
        Some(Objects::Size) => ObjectCheck::Size,
        Some(Objects::Content) => ObjectCheck::Content,
    };
    let found = cluster.engine(blockstore).await?.fsck(args.repository.as_ref(), depth).await;
    let found = found.map_err(|error| match error {
        varve_engine::Error::RepositoryNotFound => Exit::NotFound.error(error, ""),
        varve_engine::Error::Unavailable(_) => Exit::Unavailable.error(error, ""),
        other => other.into(),
    });
    let FsckReport { repositories, refs, commits, tree_files, objects, problem_count, problems } =
        found.with_context(|| match &args.repository {
            Some(name) => format!("cannot check {name}"),
            None => "the check could not be finished".to_owned(),
        })?;
    let problems = problems.into_iter().map(|varve_engine::Problem { repository, subject, fault }| Problem {
        repository: repository.to_string(),
        subject,
        fault,
    });
    let problems = problems.collect();
    let report = Report { repositories, refs, commits, tree_files, objects, problem_count, problems };
    args.operator.output.show(&report, |report| text(report, depth))?;
    if problem_count > 0 {
        bail!("problems found: {problem_count}");
    }
    Ok(())
}

fn text(report: &Report, depth: ObjectCheck) -> String {
    let Report { repositories, refs, commits, tree_files, objects, problem_count, problems } = report;
    let line = |Problem { repository, subject, fault }: &Problem| format!("{repository}: {subject}: {fault}");
    let mut lines: Vec<_> = problems.iter().map(line).collect();
    let unlisted = problem_count - problems.len() as u64;
    lines.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
    let objects = if depth == ObjectCheck::None { "not checked (see --objects)".into() } else { objects.to_string() };
    lines.push(format!(
        "Repositories: {repositories}, refs: {refs}, commits: {commits}, tree files: {tree_files}, objects: {objects}"
    ));
    lines.extend((*problem_count == 0).then(|| "No problems found.".to_owned()));
    lines.join("\n")
}
