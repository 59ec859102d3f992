//! Where each record lives. Numbers are big-endian, so that keys sort as they do.
//!
//! Everything that belongs to a repository is under `r<id>`, and an id is never reused.

use std::ops::Range;

use prost::Message;
use varve_proto::identity_name::Kind;
use varve_proto::{IdentityName, KeyRange, Queue, Task, Upload};

/// `Applied`.
pub const APPLIED: &[u8] = b"c/applied";
/// Present once a gateway has attached to this cluster.
pub const ATTACHED: &[u8] = b"c/attached";
/// The attempt that is restoring a backup, while one is.
pub const RESTORING: &[u8] = b"c/restoring";
/// The latest `Verification`.
pub const VERIFICATION: &[u8] = b"c/verification";
/// The highest time proposed so far.
pub const CLOCK: &[u8] = b"m/clock";
/// The highest uptime proposed so far.
pub const UPTIME: &[u8] = b"m/uptime";
/// The last number given to a repository, a session, a claim or an identity.
pub const COUNTER: &[u8] = b"m/counter";
/// `Installation`.
pub const INSTALLATION: &[u8] = b"m/installation";
/// `AuditLog`.
pub const AUDIT_LOG: &[u8] = b"m/audit";
/// The ids of the latest appends to it, end to end.
pub const AUDIT_APPENDS: &[u8] = b"m/audit-appends";

/// A table: the keys that share a prefix.
pub struct Keys(Vec<u8>);

impl Keys {
    fn and(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.extend_from_slice(part.as_ref());
        self
    }

    pub fn key(&self, name: impl AsRef<[u8]>) -> Vec<u8> {
        [&self.0, name.as_ref()].concat()
    }

    pub fn suffix<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        &key[self.0.len()..]
    }

    /// No name starts with the byte 0xFF: names are text, or numbers far below 2^64.
    pub fn all(&self) -> Range<Vec<u8>> {
        self.starting_with("")
    }

    pub fn starting_with(&self, prefix: &str) -> Range<Vec<u8>> {
        self.range(&varve_model::KeyRange::prefix(prefix).into())
    }

    pub fn range(&self, range: &KeyRange) -> Range<Vec<u8>> {
        self.key(&range.start)..self.key(&range.end)
    }

    /// In a table whose names are [`newest_first`].
    pub fn numbered(&self, numbers: Range<u64>) -> Range<Vec<u8>> {
        let after = |number| [self.key(newest_first(number)), vec![0]].concat();
        after(numbers.end)..after(numbers.start)
    }
}

pub fn everything() -> Keys {
    Keys(Vec::new())
}

fn letter(kind: Kind) -> &'static str {
    match kind {
        Kind::User => "u",
        Kind::Group => "g",
        Kind::Policy => "p",
        Kind::Key => "k",
    }
}

/// Name → `Identity`.
pub fn identities(kind: Kind) -> Keys {
    everything().and("i").and(letter(kind))
}

pub fn identity(name: &IdentityName) -> Vec<u8> {
    identities(name.kind()).key(&name.name)
}

/// The name of each of this kind that is linked to `name` → `Link`.
pub fn links(name: &IdentityName, kind: Kind) -> Keys {
    everything().and("l").and(letter(name.kind())).and(&name.name).and("\0").and(letter(kind))
}

pub fn link(from: &IdentityName, to: &IdentityName) -> Vec<u8> {
    links(from, to.kind()).key(&to.name)
}

/// Its first record's number, [`newest_first`] → `AuditChunk`, until it is archived.
pub fn audit_chunks() -> Keys {
    everything().and("ac")
}

/// Its first record's number → `AuditSegment`, once it is closed.
pub fn audit_segments() -> Keys {
    everything().and("as")
}

/// The same for those that are archived, [`newest_first`].
pub fn audit_files() -> Keys {
    everything().and("af")
}

/// What is true only of this Raft group, and so is never taken from a backup.
pub fn of_cluster() -> Keys {
    everything().and("c/")
}

/// Session id → `Session`.
pub fn sessions() -> Keys {
    of_cluster().and("session/")
}

/// Node id → `Member`, for each that has left.
pub fn removed() -> Keys {
    of_cluster().and("removed/")
}

/// Name → repository id, while the repository is initial or active.
pub fn repository_names() -> Keys {
    everything().and("n")
}

/// Namespace and a slash → repository id, until the repository is gone and nobody can still be deleting its files.
pub fn namespaces() -> Keys {
    everything().and("o")
}

/// `Job`.
pub fn job(task: &Task) -> Vec<u8> {
    everything().and("j").key(task.encode_to_vec())
}

/// Due time and task → `Task`.
pub fn schedule(queue: Queue) -> Keys {
    everything().and(match queue {
        Queue::Upkeep => "d",
        Queue::Activities => "e",
        Queue::Hooks => "h",
        Queue::Collections => "g",
    })
}

pub fn scheduled(due_ms: u64, task: &Task) -> Vec<u8> {
    schedule(task.queue()).and(due_ms.to_be_bytes()).key(task.encode_to_vec())
}

pub fn of_repository(id: u64) -> Keys {
    everything().and("r").and(id.to_be_bytes())
}

/// `Repository`.
pub fn repository(id: u64) -> Vec<u8> {
    of_repository(id).key("")
}

/// The last number given to a branch version, a generation, a reflog entry or a set of protection rules.
pub fn repository_counter(id: u64) -> Vec<u8> {
    of_repository(id).key("#")
}

/// Name → `Branch`.
pub fn branches(repository: u64) -> Keys {
    of_repository(repository).and("b")
}

/// Branch name and a slash → whether it is hidden. This is the order of S3 keys, where `a-b/` precedes `a/`.
pub fn branch_folders(repository: u64) -> Keys {
    of_repository(repository).and("f")
}

/// Name → `Tag`.
pub fn tags(repository: u64) -> Keys {
    of_repository(repository).and("t")
}

/// Id in hexadecimal, so that any prefix of it is a range → `Commit`.
pub fn commits(repository: u64) -> Keys {
    of_repository(repository).and("c")
}

/// Path → `Change`, without its path.
pub fn staged(repository: u64, generation: u64) -> Keys {
    all_staged(repository).and(generation.to_be_bytes())
}

pub fn all_staged(repository: u64) -> Keys {
    of_repository(repository).and("s")
}

/// Upload id → `Upload`, while it is open.
pub fn uploads(repository: u64) -> Keys {
    of_repository(repository).and("u")
}

/// Part number → `Part`.
pub fn parts(repository: u64, upload: &str) -> Keys {
    of_repository(repository).and("p").and(upload).and("/")
}

/// S3 key, a zero byte and upload id → upload id, for each open upload.
pub fn uploads_by_key(repository: u64) -> Keys {
    of_repository(repository).and("v")
}

pub fn upload_by_key(repository: u64, upload: &Upload) -> Vec<u8> {
    uploads_by_key(repository).key(format!("{}\0{}", upload.key(), upload.id))
}

/// Upload id → `Upload`, for a while after its completion.
pub fn completed_uploads(repository: u64) -> Keys {
    of_repository(repository).and("w")
}

/// `RepositoryMetadata`.
pub fn repository_metadata(id: u64) -> Vec<u8> {
    of_repository(id).key("m")
}

/// [`moment`] → `ReflogEntry`.
pub fn reflog(repository: u64, branch: &str) -> Keys {
    of_repository(repository).and("l").and(branch).and("\0")
}

pub fn newest_first(number: u64) -> [u8; 8] {
    (u64::MAX >> 1).saturating_sub(number).to_be_bytes()
}

pub fn moment(time_ms: u64, number: u64) -> Vec<u8> {
    [time_ms, number].map(newest_first).concat()
}

/// Name, a zero byte and a number → the `ReflogEntry` of the deletion, until the name is used again.
pub fn deleted_branches(repository: u64) -> Keys {
    of_repository(repository).and("x")
}

/// Id → `PullRequest`.
pub fn pull_requests(repository: u64) -> Keys {
    of_repository(repository).and("q")
}

/// Id → `Activity`.
pub fn activities(repository: u64) -> Keys {
    of_repository(repository).and("a")
}

/// An uptime, and the start of the keys to delete after it → their end.
pub fn expiring(repository: u64) -> Keys {
    of_repository(repository).and("y")
}

/// The key in [`expiring`] that was last swept.
pub fn swept(repository: u64) -> Vec<u8> {
    of_repository(repository).key("z")
}

/// Id → the whole `Import`, until it is done. It is large, and its `Activity` changes often.
pub fn imports(repository: u64) -> Keys {
    of_repository(repository).and("i")
}

/// The id of the restore that is under way, if one is.
pub fn restore_under_way(repository: u64) -> Vec<u8> {
    of_repository(repository).key("e")
}

/// Attempt → `Commit`, while hooks judge it.
pub fn candidates(repository: u64, commit: &[u8]) -> Keys {
    all_candidates(repository).and(hex::encode(commit)).and("\0")
}

pub fn all_candidates(repository: u64) -> Keys {
    of_repository(repository).and("g")
}

/// Run id → `RunOrder`, until the run is recorded.
pub fn run_orders(repository: u64) -> Keys {
    of_repository(repository).and("h")
}

/// How many of those there are.
pub fn waiting_runs(repository: u64) -> Vec<u8> {
    of_repository(repository).key("k")
}

/// Id → `Run`.
pub fn runs(repository: u64) -> Keys {
    of_repository(repository).and("n")
}

/// Run id → run id.
pub fn runs_of_branch(repository: u64, branch: &str) -> Keys {
    of_repository(repository).and("o").and(branch).and("\0")
}

/// The same.
pub fn runs_of_commit(repository: u64, commit: &str) -> Keys {
    of_repository(repository).and("j").and(commit).and("\0")
}

/// `Retention`.
pub fn retention(repository: u64) -> Vec<u8> {
    of_repository(repository).key("R")
}

/// The id of the run of garbage collection that is under way, if one is.
pub fn collection_under_way(repository: u64) -> Vec<u8> {
    of_repository(repository).key("C")
}

/// Present while that run has a plan.
pub fn planning(repository: u64) -> Vec<u8> {
    of_repository(repository).key("P")
}

/// The id in hexadecimal of each commit that a ref has come to or left since that plan began.
pub fn pointed_at(repository: u64) -> Keys {
    of_repository(repository).and("T")
}

/// The uptime of a migration's latest page, until it has finished.
pub fn migrating(repository: u64) -> Vec<u8> {
    of_repository(repository).key("M")
}

/// Name → `Draft`.
pub fn drafts(repository: u64) -> Keys {
    of_repository(repository).and("D")
}
