//! `varve export`: a commit's objects as plain files, under their own paths.
//!
//! The destination's `state` says which commit it holds, so a later run copies only the diff. A run that was cut short
//! is finished first, from its checkpoint, so the destination never holds more than two commits' files.

mod destination;
mod state;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde::Serialize;

use self::destination::{Destination, Outcome};
use self::state::{State, Unfinished};
use crate::args;
use crate::output::size;
use crate::remote::{Repository, Server};
use crate::terminal::Progress;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);
const LEFT_OUT: usize = 1000;

#[derive(Default, Serialize)]
struct Summary {
    commit: String,
    copied: u64,
    bytes: u64,
    removed: u64,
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
        export.advance(unfinished).await?;
    }
    if export.state.commit.as_ref() != Some(&commit.id) {
        export.advance(Unfinished { commit: commit.id.clone(), after: String::new() }).await?;
    }
    export.try_left_out(&commit.id).await?;
    export.progress.clear();

    let summary = Summary { commit: commit.id, left_out: export.state.left_out, ..export.summary };
    args.output.show(&summary, |Summary { commit, copied, bytes, removed, left_out }| {
        let mut lines = Vec::from_iter(left_out.iter().map(|(path, cause)| format!("Left out {path:?}: {cause}")));
        lines.push(format!("Exported commit {commit}: {copied} objects copied ({}), {removed} removed", size(*bytes)));
        lines.join("\n")
    })?;
    ensure!(summary.left_out.is_empty(), "objects that could not be exported: {}", summary.left_out.len());
    Ok(())
}

impl Export {
    /// Each path that differs from the exported commit's, and whether it is removed.
    fn changes(&self, Unfinished { commit, after }: &Unfinished) -> BoxStream<'static, anyhow::Result<(String, bool)>> {
        let Some(exported) = &self.state.commit else {
            return self.repository.objects(commit, &self.state.prefix, after).map_ok(|it| (it.path, false)).boxed();
        };
        let pages = self.repository.diff(exported, commit, &self.state.prefix, after);
        let each = pages.map_ok(|page| stream::iter(page).map(|it| Ok((it.path.clone(), it.is_removal()))));
        each.try_flatten().boxed()
    }

    async fn advance(&mut self, mut to: Unfinished) -> anyhow::Result<()> {
        self.state.unfinished = Some(to.clone());
        self.state.save(&self.destination).await?;
        let (repository, destination, commit) = (self.repository.clone(), self.destination.clone(), to.commit.clone());
        let (repository, destination, commit) = (&repository, &destination, &commit);
        let apply = |(path, is_removed): (String, bool)| async move {
            let outcome = if is_removed {
                destination.remove(&path).await
            } else {
                destination.copy(repository, commit, &path).await
            };
            Ok((outcome.with_context(|| format!("cannot export {path:?}"))?, path))
        };
        let (mut outcomes, mut saved) = (self.changes(&to).map_ok(apply).try_buffered(self.parallel), Instant::now());
        while let Some((outcome, path)) = outcomes.try_next().await? {
            self.note(&path, outcome)?;
            to.after = path;
            if saved.elapsed() >= CHECKPOINT_INTERVAL {
                self.state.unfinished = Some(to.clone());
                self.state.save(destination).await?;
                saved = Instant::now();
            }
        }
        (self.state.commit, self.state.unfinished) = (Some(to.commit), None);
        self.state.save(destination).await
    }

    /// In a directory, a file cannot take a folder's place until that has been emptied, nor a folder a file's.
    async fn try_left_out(&mut self, commit: &str) -> anyhow::Result<()> {
        if self.summary.removed > 0 || !self.state.left_out.is_empty() {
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
            Outcome::Removed => summary.removed += 1,
            Outcome::Nothing => {}
            Outcome::LeftOut(cause) if state.left_out.len() == LEFT_OUT => {
                bail!("more than {LEFT_OUT} objects cannot be exported, such as {path:?}: {cause}")
            }
            Outcome::LeftOut(cause) => drop(state.left_out.insert(path.to_owned(), cause)),
        }
        progress.show("Exporting", || {
            format!("{} copied ({}), {} removed", summary.copied, size(summary.bytes), summary.removed)
        });
        Ok(())
    }
}
