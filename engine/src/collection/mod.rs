//! Garbage collection, while the repository is in use.
//!
//! A run is an activity. It expires the commits that the `retention` rules no longer keep (`plan`), begins a sweep,
//! `mark`s what that sweep's snapshot reaches, and then deletes the old files that are unmarked (`sweep`), and the
//! `leftovers` of uploads and hooks. Each batch is in the `report` before it is deleted. A gateway that takes a run over
//! starts again from the plan.
//!
//! Nothing here makes a deletion safe. The state machine does, by refusing whatever would bring an unmarked file back.

mod leftovers;
mod mark;
mod marks;
mod plan;
mod report;
mod retention;
mod runs;
mod sweep;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use varve_proto::collect::Step;
use varve_proto::collected::Phase;
use varve_proto::command::Kind as Command;
use varve_proto::{self as pb, Collected, outcome};

pub use self::report::Report;
pub use self::runs::{CollectionRun, CollectionSchedule, NewCollection};
use crate::activities::Work;
use crate::client::FromReply;
use crate::{Engine, Error, Result};

/// How often a plan is made, or a sweep begun, before the attempt fails.
const TRIES: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// One gateway's attempt at a run.
struct Collector<'a> {
    engine: &'a Arc<Engine>,
    work: &'a mut Work,
    run: pb::Collection,
    /// What earlier attempts have reported, and may not have got to delete.
    reported: HashSet<String>,
    is_backed_up: bool,
    progress_sent: Instant,
}

impl Engine {
    pub(crate) async fn collect(self: &Arc<Self>, work: &mut Work, run: pb::Collection) -> Result<()> {
        let (reported, progress_sent) = (HashSet::new(), Instant::now());
        Collector { engine: self, work, run, reported, is_backed_up: false, progress_sent }.collect().await
    }
}

impl Collector<'_> {
    async fn collect(&mut self) -> Result<()> {
        self.engine.require_namespace(&self.work.repository, !self.run.dry_run).await?;
        if self.run.dry_run {
            *self.totals() = Collected::default();
        } else {
            self.reported = report::resume(&self.work.repository, &self.work.id, self.parts()).await?;
        }

        self.enter(Phase::Planning).await?;
        let would_expire = self.expire().await?;
        self.abort_abandoned_uploads().await?;
        self.enter(Phase::Marking).await?;
        let (sweep, marks) = self.mark(&would_expire).await?;
        self.enter(Phase::Sweeping).await?;
        self.sweep(sweep.floor_ms, marks).await?;
        self.sweep_leftovers(sweep.floor_ms).await?;

        // Whoever reads the reports of all runs must find a file for each.
        if self.parts() == 0 && !self.run.dry_run { self.record(&[]).await } else { Ok(()) }
    }

    fn totals(&mut self) -> &mut Collected {
        self.work.progress.collected.get_or_insert_default()
    }

    fn parts(&self) -> u32 {
        self.work.progress.collected.map_or(0, |totals| totals.report_parts)
    }

    async fn enter(&mut self, phase: Phase) -> Result<()> {
        self.totals().set_phase(phase);
        self.send_progress().await
    }

    /// Fails once the run has been cancelled, or taken over.
    async fn send_progress(&mut self) -> Result<()> {
        self.progress_sent = Instant::now();
        self.engine.report(self.work, Vec::new()).await
    }

    async fn show_progress(&mut self) -> Result<()> {
        if self.progress_sent.elapsed() < PROGRESS_INTERVAL { Ok(()) } else { self.send_progress().await }
    }

    async fn step<T: FromReply<outcome::Kind>>(&self, step: Step) -> Result<T> {
        let Work { repository, id, claim, .. } = &*self.work;
        let collect = pb::Collect { repository: repository.id, activity: id.clone(), claim: *claim, step: Some(step) };
        self.engine.client.execute(Command::Collect(collect)).await
    }

    /// The chaos tests kill and pause gateways at these lines.
    fn reached(&self, step: &str) {
        tracing::debug!(step, operation = "collect", repository = self.work.repository.name().as_str());
    }
}

fn is_stale<T>(result: &Result<T>) -> bool {
    matches!(result, Err(Error::Stale))
}
