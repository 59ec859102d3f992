//! The repositories that workloads start from.
//!
//! Those that are slow to make are kept. Their names hold their size and seed, and a tag marks each as complete, so
//! the server's own data says what can be used again. No workload changes their `main`.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::check;
use crate::client::answers::{ChangeKind, Commit};
use crate::client::{Api, PAGE};
use crate::lake::{Change, Object, pick, written};
use crate::measure::load;
use crate::server::{Server, unique};
use crate::sizes::CLIENTS;
use crate::trial::Trial;

pub const MAIN: &str = "main";
const COMPLETE: &str = "complete";
/// Making a fixture is not measured, so `--timeout` does not apply.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(3600);
const ZONES_PER_IMPORT: usize = 5;
const FIRST_MESSAGE: &str = "first objects";

/// A repository whose `main` has the paths of the lake's first `objects`.
pub struct Fixture {
    pub name: String,
    pub head: String,
    pub objects: usize,
}

impl Fixture {
    /// A new branch at `main`.
    pub async fn branch(&self, api: &mut Api, stem: &str) -> Result<String> {
        let name = unique(stem);
        check::same("a new branch's commit", &api.create_branch(&name, MAIN).await?, &self.head)?;
        Ok(name)
    }
}

/// Stages an object at an address that the server issues for it.
pub async fn write(api: &mut Api, branch: &str, object: &Object) -> Result<()> {
    let address = api.issue_address(branch, &object.path).await?;
    check::stat(&api.link(branch, object, &address).await?, object)
}

pub async fn stage(server: &Server, repository: &str, branch: &str, changes: &[Change]) -> Result<()> {
    let apply = async |api: &mut Api, index: usize| match &changes[index] {
        Change { kind: ChangeKind::Removed, object } => {
            api.delete_objects(branch, std::slice::from_ref(&object.path)).await
        }
        Change { object, .. } => write(api, branch, object).await,
    };
    load::each(&mut server.apis(repository, CLIENTS), changes.len(), apply).await.map(drop)
}

async fn kept(
    trial: &Trial<'_>,
    stem: String,
    objects: usize,
    fill: impl AsyncFnOnce(&Server, &str) -> Result<()>,
) -> Result<Fixture> {
    let name = format!("{stem}-of-{objects}-seed-{}", trial.seed);
    if let Some(head) = trial.server.api(&name).tag(COMPLETE).await? {
        return Ok(Fixture { name, head, objects });
    }
    eprintln!("{}: making {name}", trial.server.side);
    let (server, started) = (Server { timeout: STEP_TIMEOUT, ..trial.server.clone() }, Instant::now());
    server.api(&name).delete_repository().await?;
    trial.settle().await?;
    server.create_repository(&name).await?;
    fill(&server, &name).await?;
    let mut api = server.api(&name);
    let head = api.head(MAIN).await?;
    api.create_tag(COMPLETE, &head).await?;
    eprintln!("{}: made {name} in {:.1?}", server.side, started.elapsed());
    trial.settle().await?;
    Ok(Fixture { name, head, objects })
}

pub async fn lake(trial: &Trial<'_>) -> Result<Fixture> {
    lake_of(trial, trial.sizes.lake_objects).await
}

pub async fn lake_of(trial: &Trial<'_>, objects: usize) -> Result<Fixture> {
    let zones = trial.lake.zones(objects);
    let fill = async |server: &Server, name: &str| {
        let source = trial.blockstore.source(trial.lake).await?;
        for zones in zones.chunks(ZONES_PER_IMPORT) {
            server.api(name).import(MAIN, &source, zones).await?;
        }
        Ok(())
    };
    kept(trial, format!("lake-{}", zones.len()), objects, fill).await
}

async fn commit_small_lake(trial: &Trial<'_>, server: &Server, name: &str) -> Result<Commit> {
    let add = |number| Change { kind: ChangeKind::Added, object: trial.lake.object(number) };
    stage(server, name, MAIN, &(0..trial.sizes.small_lake_objects).map(add).collect::<Vec<_>>()).await?;
    server.api(name).commit(MAIN, FIRST_MESSAGE).await
}

/// A small lake for one run, which deletes it.
pub async fn scratch(trial: &Trial<'_>) -> Result<Fixture> {
    let name = unique("scratch");
    trial.server.create_repository(&name).await?;
    let head = commit_small_lake(trial, trial.server, &name).await?.id;
    Ok(Fixture { name, head, objects: trial.sizes.small_lake_objects })
}

/// A small lake under a line of commits, each of which rewrites one of its objects.
pub async fn history(trial: &Trial<'_>) -> Result<Fixture> {
    let (objects, commits) = (trial.sizes.small_lake_objects, trial.sizes.history_commits);
    let fill = async |server: &Server, name: &str| {
        commit_small_lake(trial, server, name).await?;
        let mut api = server.api(name);
        for commit in 0..commits {
            write(&mut api, MAIN, &trial.lake.rewritten(pick(trial.seed, commit, objects), commit as u64)).await?;
            api.commit(MAIN, &format!("change {commit}")).await?;
        }
        Ok(())
    };
    kept(trial, format!("history-{commits}"), objects, fill).await
}

/// The messages of the commits of [`history`] that touch an object, newest first.
pub fn history_of(trial: &Trial<'_>, object: usize) -> Vec<String> {
    let touches = |commit: &usize| pick(trial.seed, *commit, trial.sizes.small_lake_objects) == object;
    let commits = (0..trial.sizes.history_commits).rev().filter(touches);
    commits.map(|commit| format!("change {commit}")).chain([FIRST_MESSAGE.into()]).collect()
}

pub fn in_one_folder(trial: &Trial<'_>, number: usize) -> Object {
    Object { path: format!("folder/part-{number:08}.parquet"), ..written("", trial.seed, number) }
}

pub async fn with_folder(trial: &Trial<'_>, objects: usize) -> Result<Fixture> {
    let fill = async |server: &Server, name: &str| {
        let add = async |api: &mut Api, number| write(api, MAIN, &in_one_folder(trial, number)).await;
        load::each(&mut server.apis(name, CLIENTS), objects, add).await?;
        server.api(name).commit(MAIN, FIRST_MESSAGE).await.map(drop)
    };
    kept(trial, "folder".into(), objects, fill).await
}

pub async fn with_branches(trial: &Trial<'_>, count: usize) -> Result<Fixture> {
    let fill = async |server: &Server, name: &str| {
        commit_small_lake(trial, server, name).await?;
        let create = async |api: &mut Api, number| api.create_branch(&format!("job-{number}"), MAIN).await.map(drop);
        load::each(&mut server.apis(name, CLIENTS), count, create).await.map(drop)
    };
    kept(trial, format!("branches-{count}"), trial.sizes.small_lake_objects, fill).await
}

/// The commits are in one line, and change nothing.
pub async fn with_commits(trial: &Trial<'_>, count: usize) -> Result<Fixture> {
    let fill = async |server: &Server, name: &str| {
        commit_small_lake(trial, server, name).await?;
        let mut api = server.api(name);
        for commit in 0..count {
            api.commit_nothing(MAIN, &format!("commit {commit}")).await?;
        }
        Ok(())
    };
    kept(trial, format!("commits-{count}"), trial.sizes.small_lake_objects, fill).await
}

/// A kept branch of the lake, on which the first objects are deleted and nothing is committed. Also returns whether
/// the last delete has only just been answered.
pub async fn with_deletes(trial: &Trial<'_>, lake: &Fixture) -> Result<(String, bool)> {
    let deletes = trial.sizes.deletes;
    let branch = format!("deletes-{deletes}");
    let (mut api, tag) = (trial.server.api(&lake.name), format!("{branch}-{COMPLETE}"));
    if api.tag(&tag).await?.is_some() {
        return Ok((branch, false));
    }
    eprintln!("{}: deleting {deletes} objects", trial.server.side);
    api.delete_branch(&branch).await?;
    api.create_branch(&branch, MAIN).await?;
    let delete = async |api: &mut Api, batch: usize| {
        let paths = (batch * PAGE..deletes).take(PAGE).map(|number| trial.lake.path(number));
        api.delete_objects(&branch, &paths.collect::<Vec<_>>()).await
    };
    load::each(&mut trial.server.apis(&lake.name, 8), deletes.div_ceil(PAGE), delete).await?;
    trial.server.api(&lake.name).create_tag(&tag, &lake.head).await?;
    Ok((branch, true))
}
