//! What the records mean, where nodes and gateways must agree. The state machine uses these, so changing one
//! changes how the log is applied.

use crate::{Branch, Condition, Empty, Entry, Generation, Refusal, Task, condition, refusal, task};

/// How long a claim on a job lasts unless it is renewed.
pub const JOB_LEASE_MS: u64 = 10_000;
/// How long a ticket keeps its place in a branch's queue unless it is renewed.
pub const TURN_LEASE_MS: u64 = 3_000;

/// A branch is compacted when it reaches any of these: listings step over deletes, and merge generations.
const COMPACT_AT_DELETES: u64 = 5_000;
const COMPACT_AT_WRITES: u64 = 100_000;
const COMPACT_AT_SEALED: usize = 8;

impl Refusal {
    pub fn new(reason: refusal::Reason, subject: impl Into<String>) -> Self {
        Self { reason: reason.into(), subject: subject.into() }
    }
}

impl Branch {
    /// The generations of staged changes, newest first.
    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        self.open.iter().chain(self.sealed.iter().rev())
    }

    pub fn needs_compaction(&self) -> bool {
        self.sealed.len() >= COMPACT_AT_SEALED
            || self.generations().map(|generation| generation.deletes).sum::<u64>() >= COMPACT_AT_DELETES
            || self.generations().map(|generation| generation.writes).sum::<u64>() >= COMPACT_AT_WRITES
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

    pub fn expire_upload(repository: u64, upload: &str) -> Self {
        Self { repository, kind: Some(task::Kind::ExpireUpload(upload.to_owned())) }
    }
}
