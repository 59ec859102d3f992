//! What the records mean, where nodes and gateways must agree. The state machine uses these, so changing one
//! changes how the log is applied.

use varve_model::{BranchPattern, TABLE_STORE, TABLES_FOLDER};

use crate::{ActionFile, Activity, DueJobs, activity};
use crate::{Actor, Branch, Cause, Condition, Empty, Entry, Generation, Protection, Refusal, Repository, Task, Upload};
use crate::{
    AuditEvent, AuditSpan, Commit, Grant, Land, PullRequest, Queue, condition, grant, land, pull_request, refusal, task,
};

/// How long a claim on a job lasts unless it is renewed.
pub const JOB_LEASE_MS: u64 = 10_000;
/// How long a ticket keeps its place in a branch's queue unless it is renewed.
pub const TURN_LEASE_MS: u64 = 3_000;
/// The runs of post-hooks that one repository may have waiting. A change that would add another is refused.
pub const WAITING_RUNS: u64 = 10_000;
/// How long a run of garbage collection, and its report, can be asked for.
pub const COLLECTION_RETENTION_MS: u64 = 90 * 24 * 60 * 60 * 1000;
/// The error of an activity that was cancelled. lakeFS's clients look for this text.
pub const CANCELED: &str = "Canceled";

/// A branch is compacted when it reaches any of these: listings step over deletes, and merge generations.
const COMPACT_AT_DELETES: u64 = 5_000;
const COMPACT_AT_WRITES: u64 = 100_000;
const COMPACT_AT_SEALED: usize = 8;

impl Refusal {
    pub fn new(reason: refusal::Reason, subject: impl Into<String>) -> Self {
        Self { reason: reason.into(), subject: subject.into() }
    }
}

impl Protection {
    pub fn covers(&self, branch: &str) -> bool {
        let matches = |pattern: &String| pattern.parse::<BranchPattern>().is_ok_and(|pattern| pattern.matches(branch));
        branch != TABLE_STORE && self.patterns.iter().any(matches)
    }
}

impl Repository {
    pub fn protects(&self, branch: &str) -> bool {
        self.protection.as_ref().is_some_and(|rules| rules.covers(branch))
    }
}

impl Actor {
    pub fn check_read_only(&self, read_only: bool) -> Result<(), Refusal> {
        if read_only && !self.force { Err(Refusal::new(refusal::Reason::ReadOnly, "")) } else { Ok(()) }
    }

    /// Judges a change to a branch: a write, if it has no cause. As in lakeFS, a protected branch takes only what
    /// brings whole commits, and force does not override that.
    pub fn check_change(&self, cause: Option<Cause>, protected: bool, read_only: bool) -> Result<(), Refusal> {
        match cause {
            Some(Cause::Compaction) => Ok(()),
            Some(Cause::Commit) if protected => Err(Refusal::new(refusal::Reason::CommitToProtected, "")),
            None | Some(Cause::Reset | Cause::HardReset | Cause::Rename) if protected => {
                Err(Refusal::new(refusal::Reason::WriteToProtected, ""))
            }
            _ => self.check_read_only(read_only),
        }
    }
}

/// Refuses to create, move or delete a ref that is the table store, or would be in its way.
pub fn check_ref_name(name: &str) -> Result<(), Refusal> {
    if name.split('/').next() != Some(TABLE_STORE) {
        return Ok(());
    }
    let cause = format!("the ref {TABLE_STORE:?} is reserved: it holds the files of tables, and can only be added to");
    Err(Refusal::new(refusal::Reason::Reserved, cause))
}

/// The table store is only ever compacted.
pub fn check_landing(branch: &str, cause: Cause) -> Result<(), Refusal> {
    if cause == Cause::Compaction { Ok(()) } else { check_ref_name(branch) }
}

/// Judges a write that is not the catalog's. The table store takes such writes just where no other branch does.
pub fn check_plain_write(branch: &str, path: &str) -> Result<(), Refusal> {
    let cause = match (branch == TABLE_STORE, path.starts_with(TABLES_FOLDER)) {
        (false, true) => format!("{path:?} is reserved: only the catalog changes what is under {TABLES_FOLDER}"),
        (true, false) => format!("the ref {TABLE_STORE:?} is reserved for the files of tables, under {TABLES_FOLDER}"),
        _ => return Ok(()),
    };
    Err(Refusal::new(refusal::Reason::Reserved, cause))
}

/// Whether an operator's `name` is this member's id or its address.
pub fn names_member(name: &str, id: u64, address: &str) -> bool {
    address == name || name.parse() == Ok(id)
}

impl PullRequest {
    pub fn require_open(&self) -> Result<(), Refusal> {
        match self.status() {
            pull_request::Status::Open => Ok(()),
            other => Err(Refusal::new(refusal::Reason::PullRequestNotOpen, other.as_str_name().to_lowercase())),
        }
    }
}

impl Upload {
    /// Its S3 key.
    pub fn key(&self) -> String {
        format!("{}/{}", self.branch, self.path)
    }
}

impl Grant {
    pub fn only_reads(&self) -> bool {
        matches!(self.kind, Some(grant::Kind::Read(_)))
    }
}

impl Branch {
    /// The generations of staged changes, newest first.
    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        self.open.iter().chain(self.sealed.iter().rev())
    }

    pub fn is_as_migrated(&self) -> bool {
        self.version == self.migrated_version && self.generations().all(|generation| generation.writes == 0)
    }

    pub fn needs_compaction(&self) -> bool {
        self.sealed.len() >= COMPACT_AT_SEALED
            || self.generations().map(|generation| generation.deletes).sum::<u64>() >= COMPACT_AT_DELETES
            || self.generations().map(|generation| generation.writes).sum::<u64>() >= COMPACT_AT_WRITES
    }
}

impl Activity {
    pub fn task(&self, repository: u64) -> Task {
        match self.kind {
            Some(activity::Kind::Collection(_)) => {
                Task { repository, kind: Some(task::Kind::Collect(self.id.clone())) }
            }
            _ => Task::activity(repository, &self.id),
        }
    }
}

impl Land {
    pub fn new_commit(&self) -> Option<&Commit> {
        if let Some(land::Head::NewCommit(commit)) = &self.head { Some(commit) } else { None }
    }
}

impl Condition {
    /// Judges the condition against what the path holds.
    pub fn check(&self, path: &str, current: Option<&Entry>) -> Result<(), Refusal> {
        use condition::Expect;
        let holds = match (&self.expect, current) {
            (None, _) | (Some(Expect::Absent(_)), None) | (Some(Expect::Present(_)), Some(_)) => true,
            (Some(_), None) => return Err(Refusal::new(refusal::Reason::ConditionFailedAbsent, path)),
            (Some(Expect::Absent(_)), Some(_)) => false,
            (Some(Expect::Etag(etag)), Some(current)) => current.etag == *etag,
            (Some(Expect::Entry(entry)), Some(current)) => current == entry,
        };
        if holds { Ok(()) } else { Err(Refusal::new(refusal::Reason::ConditionFailed, path)) }
    }
}

impl AuditSpan {
    /// It is not numbered yet.
    pub fn of(events: &[AuditEvent]) -> Self {
        let mut span = Self::default();
        for &AuditEvent { time_ms, ref steps, .. } in events {
            span.extend(&Self { first: 0, count: steps.len() as u64, earliest_ms: time_ms, latest_ms: time_ms });
        }
        span
    }

    pub fn end(&self) -> u64 {
        self.first + self.count
    }

    pub fn extend(&mut self, next: &Self) {
        self.earliest_ms = if self.count == 0 { next.earliest_ms } else { self.earliest_ms.min(next.earliest_ms) };
        self.latest_ms = self.latest_ms.max(next.latest_ms);
        self.count += next.count;
    }
}

impl ActionFile {
    /// Equal for two files only if their bytes are, wherever they are listed.
    pub fn version(&self) -> (&str, u64, &str) {
        (&self.address, self.size, &self.etag)
    }
}

impl From<Queue> for DueJobs {
    fn from(queue: Queue) -> Self {
        Self { queue: queue.into(), except: Vec::new() }
    }
}

impl Queue {
    pub const ALL: [Self; 4] = [Self::Upkeep, Self::Activities, Self::Hooks, Self::Collections];
}

impl Task {
    pub fn remove_repository(repository: u64) -> Self {
        Self { repository, kind: Some(task::Kind::RemoveRepository(Empty {})) }
    }

    pub fn compact_branch(repository: u64, branch: &str) -> Self {
        Self { repository, kind: Some(task::Kind::CompactBranch(branch.to_owned())) }
    }

    pub fn back_up() -> Self {
        Self { repository: 0, kind: Some(task::Kind::BackUp(Empty {})) }
    }

    pub fn archive_audit() -> Self {
        Self { repository: 0, kind: Some(task::Kind::ArchiveAudit(Empty {})) }
    }

    pub fn begin_collections() -> Self {
        Self { repository: 0, kind: Some(task::Kind::BeginCollections(Empty {})) }
    }

    pub fn activity(repository: u64, id: &str) -> Self {
        Self { repository, kind: Some(task::Kind::Activity(id.to_owned())) }
    }

    pub fn run_hooks(repository: u64, run: &str) -> Self {
        Self { repository, kind: Some(task::Kind::RunHooks(run.to_owned())) }
    }

    pub fn forget_run(repository: u64, run: &str) -> Self {
        Self { repository, kind: Some(task::Kind::ForgetRun(run.to_owned())) }
    }

    pub fn queue(&self) -> Queue {
        match self.kind {
            Some(task::Kind::Activity(_)) => Queue::Activities,
            Some(task::Kind::RunHooks(_)) => Queue::Hooks,
            Some(task::Kind::Collect(_)) => Queue::Collections,
            _ => Queue::Upkeep,
        }
    }

    pub fn expire_upload(repository: u64, upload: &str) -> Self {
        Self { repository, kind: Some(task::Kind::ExpireUpload(upload.to_owned())) }
    }
}
