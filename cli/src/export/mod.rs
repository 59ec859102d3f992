//! `varve export`: a commit's objects as plain files, under their own paths.
//!
//! The destination's `state` says which commit it holds, so a later run copies only the diff. A run that was cut short
//! is finished first, from its checkpoint. If its commit's data has been collected meanwhile, it is abandoned instead,
//! and the diff from that commit is copied too.

mod destination;
mod state;

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::StatusCode;
use serde::Serialize;

use self::destination::{Destination, Outcome};
use self::state::{State, Unfinished};
use crate::args;
use crate::output::size;
use crate::remote::{Repository, Server, each, unless};
use crate::terminal::Progress;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);
const LEFT_OUT: usize = 1000;

#[derive(Default, Serialize)]
struct Summary {
    commit_id: String,
    copied: u64,
    bytes: u64,
    deleted: u64,
    /// Each path that the destination lacks, and why.
    left_out: BTreeMap<String, String>,
}

struct Export {
    repository: Repository,
    destination: Destination,
    state: State,
    parallel: usize,
    summary: Summary,
    progress: Progress,
}

pub async fn run(args: args::Export) -> anyhow::Result<()> {
    let (repository, commit, folder) = args.address.resolve(&Server::gateway(&args.client).await?).await?;
    let prefix = if folder.is_empty() || folder.ends_with('/') { folder.to_owned() } else { format!("{folder}/") };
    let destination = Destination::open(&args.destination, &prefix)?;
    let state = State::load(&destination, &repository.name, &prefix).await;
    let state = state.with_context(|| format!("cannot export to {}", args.destination))?;
    for held in state.commit.iter().chain(state.unfinished.iter().map(|it| &it.commit)) {
        if unless(StatusCode::NOT_FOUND, repository.commit(held).await)?.is_none() {
            bail!(
                "{} does not have the commit {held}, which is exported there: choose an empty place",
                repository.name
            );
        }
    }
    // A mistyped folder must not leave an export that is tied to it.
    if state.commit.is_none()
        && !prefix.is_empty()
        && repository.objects(&commit.id, &prefix, "").try_next().await?.is_none()
    {
        bail!("nothing is under {prefix:?} at that commit");
    }
    let (summary, progress, parallel) = (Summary::default(), Progress::default(), args.transfers.parallel.into());
    let mut export = Export { repository, destination, state, parallel, summary, progress };

    if let Some(unfinished) = export.state.unfinished.clone() {
        export.destination.remove_unfinished_files().await?;
        export.advance(unfinished, &commit.id).await?;
    }
    if export.state.commit.as_ref() != Some(&commit.id) || export.state.unfinished.is_some() {
        export.advance(Unfinished { commit: commit.id.clone(), after: String::new() }, &commit.id).await?;
    }
    export.try_left_out(&commit.id).await?;
    export.progress.clear();

    let summary = Summary { commit_id: commit.id, left_out: export.state.left_out, ..export.summary };
    args.output.show(&summary, |Summary { commit_id: commit, copied, bytes, deleted, left_out }| {
        let mut lines = Vec::from_iter(left_out.iter().map(|(path, cause)| format!("Left out {path:?}: {cause}")));
        lines.push(format!("Exported commit {commit}: {copied} objects copied ({}), {deleted} deleted", size(*bytes)));
        lines.join("\n")
    })?;
    ensure!(summary.left_out.is_empty(), "objects that could not be exported: {}", summary.left_out.len());
    Ok(())
}

impl Export {
    /// Each path that differs from a commit's, and whether it is removed.
    fn changes(&self, from: Option<&str>, to: &Unfinished) -> BoxStream<'static, anyhow::Result<(String, bool)>> {
        let (prefix, Unfinished { commit, after }) = (&self.state.prefix, to);
        let Some(from) = from else {
            return self.repository.objects(commit, prefix, after).map_ok(|it| (it.path, false)).boxed();
        };
        each(self.repository.diff(from, commit, prefix, after)).map_ok(|it| (it.path.clone(), it.is_removal())).boxed()
    }

    /// `wanted` is the commit that the run is to end with.
    async fn advance(&mut self, to: Unfinished, wanted: &str) -> anyhow::Result<()> {
        self.state.unfinished = Some(to.clone());
        loop {
            self.state.save(&self.destination).await?;
            let from = self.state.abandoned.last().or(self.state.commit.as_ref()).cloned();
            if !self.apply(from.as_deref(), to.clone(), to.commit != wanted).await? {
                self.state.abandoned.push(to.commit);
                return Ok(());
            }
            if self.state.abandoned.pop().is_none() {
                (self.state.commit, self.state.unfinished) = (Some(to.commit), None);
                return self.state.save(&self.destination).await;
            }
        }
    }

    /// Returns false if it has given up, as it may at an object that is gone.
    async fn apply(&mut self, from: Option<&str>, mut to: Unfinished, may_give_up: bool) -> anyhow::Result<bool> {
        let (repository, destination, commit) = (self.repository.clone(), self.destination.clone(), to.commit.clone());
        let (repository, destination, commit) = (&repository, &destination, &commit);
        let (left_out, has_given_up) = (&self.state.left_out.clone(), &AtomicBool::new(false));
        let apply = |(path, is_removed): (String, bool)| async move {
            let outcome = if is_removed {
                destination.remove(&path, left_out.contains_key(&path)).await
            } else {
                destination.copy(repository, commit, &path).await
            };
            Ok((outcome.with_context(|| format!("cannot export {path:?}"))?, path))
        };
        // What has begun is waited for, or it could land on top of the next commit's file.
        let changes = self.changes(from, &to).take_while(|_| ready(!has_given_up.load(Ordering::Relaxed)));
        let (mut outcomes, mut saved) = (changes.map_ok(apply).try_buffered(self.parallel), Instant::now());
        while let Some((outcome, path)) = outcomes.try_next().await? {
            if may_give_up && matches!(outcome, Outcome::Gone(_)) {
                has_given_up.store(true, Ordering::Relaxed);
                continue;
            }
            self.note(&path, outcome)?;
            to.after = path;
            let is_whole_so_far = self.state.abandoned.is_empty() && !has_given_up.load(Ordering::Relaxed);
            if is_whole_so_far && saved.elapsed() >= CHECKPOINT_INTERVAL {
                self.state.unfinished = Some(to.clone());
                self.state.save(destination).await?;
                saved = Instant::now();
            }
        }
        Ok(!has_given_up.load(Ordering::Relaxed))
    }

    /// In a directory, a file cannot take a folder's place until that has been emptied, nor a folder a file's.
    async fn try_left_out(&mut self, commit: &str) -> anyhow::Result<()> {
        if self.summary.deleted > 0 || !self.state.left_out.is_empty() {
            self.destination.files.remove_empty_folders("").await;
        }
        for path in Vec::from_iter(self.state.left_out.keys().cloned()) {
            let outcome = self.destination.copy(&self.repository, commit, &path).await;
            self.note(&path, outcome.with_context(|| format!("cannot export {path:?}"))?)?;
        }
        self.state.save(&self.destination).await
    }

    fn note(&mut self, path: &str, outcome: Outcome) -> anyhow::Result<()> {
        let Self { summary, state, progress, .. } = self;
        state.left_out.remove(path);
        match outcome {
            Outcome::Copied(bytes) => (summary.copied, summary.bytes) = (summary.copied + 1, summary.bytes + bytes),
            Outcome::Removed => summary.deleted += 1,
            Outcome::Nothing => {}
            Outcome::LeftOut(cause) | Outcome::Gone(cause) if state.left_out.len() == LEFT_OUT => {
                bail!("more than {LEFT_OUT} objects cannot be exported, such as {path:?}: {cause}")
            }
            Outcome::LeftOut(cause) | Outcome::Gone(cause) => drop(state.left_out.insert(path.to_owned(), cause)),
        }
        progress.show("Exporting", || {
            format!("{} copied ({}), {} deleted", summary.copied, size(summary.bytes), summary.deleted)
        });
        Ok(())
    }
}
