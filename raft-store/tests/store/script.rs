//! Drives a state machine, and writes down what it says.

use std::fmt::Write;

use tempfile::TempDir;
use varve_model::KeyRange;
use varve_proto::command::Kind as C;
use varve_proto::{self as pb, answer, outcome, proposal, query};
use varve_raft_store::{DataDir, State};

pub const DAY_MS: u64 = 24 * 60 * 60 * 1000;

pub struct Script {
    pub state: State,
    pub directory: TempDir,
    pub time_ms: u64,
    /// Added to the time of day, and not to the uptime.
    pub clock_jump_ms: u64,
    pub session: u64,
    pub sequence: u64,
    pub actor: pb::Actor,
    /// These two go with the next command.
    pub audit: Option<pb::AuditEvent>,
    pub clearance: Option<Box<pb::Clearance>>,
    pub transcript: String,
    index: u64,
}

pub fn proposed(id: pb::LogId, time_ms: u64, uptime_ms: u64, kind: proposal::Kind) -> pb::LogEntry {
    let proposal = pb::Proposal { time_ms, uptime_ms, kind: Some(kind), level: 0 };
    pb::LogEntry { id: Some(id), payload: Some(pb::log_entry::Payload::Proposal(proposal)) }
}

pub fn entry(id: pb::LogId, time_ms: u64, batch: pb::Batch) -> pb::LogEntry {
    proposed(id, time_ms, time_ms, proposal::Kind::Batch(batch))
}

/// What the disk holds at this moment, while the databases in it are open.
pub fn copy_of(directory: &TempDir) -> TempDir {
    let (copy, mut cp) = (tempfile::tempdir().unwrap(), std::process::Command::new("cp"));
    assert!(cp.arg("-R").arg(directory.path().join(".")).arg(copy.path()).status().unwrap().success());
    copy
}

pub fn log_id(index: u64) -> pb::LogId {
    pb::LogId { term: 1, leader: 1, index }
}

pub fn membership(index: u64, ids: &[u64]) -> pb::LogEntry {
    let members = ids.iter().map(|&id| pb::Member { id, address: format!("node-{id}:1") }).collect();
    let membership = pb::Membership { configs: vec![pb::membership::Voters { ids: ids.to_vec() }], members };
    pb::LogEntry { id: Some(log_id(index)), payload: Some(pb::log_entry::Payload::Membership(membership)) }
}

pub fn command(kind: C) -> pb::Command {
    pb::Command { kind: Some(kind), ..Default::default() }
}

pub fn object(etag: &str) -> Option<pb::Entry> {
    (!etag.is_empty()).then(|| pb::Entry { etag: etag.into(), ..Default::default() })
}

/// An empty ETag is a delete.
pub fn stage(repository: u64, branch: &str, path: &str, etag: &str) -> pb::Stage {
    let changes = vec![pb::Change { path: path.into(), entry: object(etag) }];
    pb::Stage { repository, branch: branch.into(), changes, ..Default::default() }
}

pub fn put(repository: u64, branch: &str, path: &str, etag: &str) -> pb::Command {
    command(C::Stage(stage(repository, branch, path, etag)))
}

/// Commit `n` has the id `[n]`, the tree `[n]`, and the one before it for a parent.
pub fn commit(n: u8) -> pb::Commit {
    let parents = if n > 1 { vec![vec![n - 1]] } else { Vec::new() };
    pb::Commit { id: vec![n], tree: vec![n], generation: n.into(), parents, ..Default::default() }
}

/// Lands commit `n` on the branch as it was sealed.
pub fn land(repository: u64, sealed: &pb::Branch, n: u8) -> pb::Land {
    pb::Land {
        repository,
        branch: "main".into(),
        version: sealed.version,
        base: vec![n],
        consumed: sealed.sealed.last().map_or(0, |generation| generation.number),
        head: Some(pb::land::Head::NewCommit(commit(n))),
        ..Default::default()
    }
}

pub fn branch(repository: u64, name: &str) -> C {
    C::CreateBranch(pb::CreateBranch { repository, name: name.into(), commit: vec![1], ..Default::default() })
}

impl Script {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let (_, state) = DataDir::open(directory.path()).unwrap().stores().unwrap();
        let mut script = Self {
            state,
            directory,
            time_ms: 1000,
            clock_jump_ms: 0,
            session: 0,
            sequence: 0,
            actor: pb::Actor { user: "tester".into(), force: false },
            audit: None,
            clearance: None,
            transcript: String::new(),
            index: 0,
        };
        script.session = script.apply(pb::Batch::default()).session;
        script
    }

    /// With the active repository `lake`, whose id is returned.
    pub fn with_repository() -> (Self, u64) {
        let mut script = Self::new();
        let id = script.begin("lake", "lake").unwrap();
        script.run(
            "",
            C::ActivateRepository(pb::ActivateRepository {
                repository: id,
                first_commit: Some(commit(1)),
                ..Default::default()
            }),
        );
        script.transcript.clear();
        (script, id)
    }

    pub fn apply(&mut self, batch: pb::Batch) -> pb::BatchResult {
        self.propose(proposal::Kind::Batch(batch))
    }

    /// In a new session, since the old one may have lapsed.
    pub fn go_on_at(&mut self, time_ms: u64) {
        self.time_ms = time_ms;
        (self.session, self.sequence) = (self.apply(pb::Batch::default()).session, 0);
    }

    pub fn propose(&mut self, kind: proposal::Kind) -> pb::BatchResult {
        self.index += 1;
        let entry = proposed(log_id(self.index), self.time_ms + self.clock_jump_ms, self.time_ms, kind);
        self.state.apply(vec![entry]).unwrap().remove(0)
    }

    pub fn run(&mut self, what: &str, kind: C) -> outcome::Kind {
        self.sequence += 1;
        let commands = vec![pb::Command {
            actor: Some(self.actor.clone()),
            audit: self.audit.take(),
            kind: Some(kind),
            clearance: self.clearance.take(),
        }];
        let batch = pb::Batch { level: 0, session: self.session, sequence: self.sequence, commands };
        let outcome = self.apply(batch).outcomes.remove(0).kind.unwrap();
        let said = if let outcome::Kind::Refused(refusal) = &outcome { refused(refusal) } else { "ok".to_owned() };
        writeln!(self.transcript, "{what}: {said}").unwrap();
        outcome
    }

    pub fn begin(&mut self, name: &str, namespace: &str) -> Option<u64> {
        let [name, namespace, namespace_url, default_branch] = [name, namespace, namespace, "main"].map(String::from);
        let what = format!("begin {name} in {namespace}");
        let repository = Some(pb::Repository { name, namespace, namespace_url, default_branch, ..Default::default() });
        match self.run(&what, C::BeginRepository(pb::BeginRepository { repository })) {
            outcome::Kind::Repository(repository) => Some(repository.id),
            _ => None,
        }
    }

    pub fn put(&mut self, repository: u64, path: &str, etag: &str) {
        let what = if etag.is_empty() { format!("delete {path}") } else { format!("put {path}={etag}") };
        self.run(&what, C::Stage(stage(repository, "main", path, etag)));
    }

    pub fn seal(&mut self, repository: u64) -> pb::Branch {
        match self.run("seal", C::Seal(pb::Seal { repository, branch: "main".into() })) {
            outcome::Kind::Branch(branch) => branch,
            other => panic!("{other:?}"),
        }
    }

    pub fn ask(&self, kind: query::Kind) -> answer::Kind {
        self.state.answer(vec![pb::Query { kind: Some(kind) }], self.time_ms).unwrap().unwrap().remove(0).kind.unwrap()
    }

    /// Writes down what a reader of `main` sees.
    pub fn show(&mut self) {
        let resolve = pb::Resolve {
            repository: "lake".into(),
            candidates: vec![pb::resolve::Candidate { name: "main".into(), ..Default::default() }],
            staged: Some(pb::resolve::Staged::Range(KeyRange::all().into())),
            limit: 100,
            ..Default::default()
        };
        self.note(query::Kind::Resolve(resolve));
    }

    pub fn note(&mut self, kind: query::Kind) {
        let changes = |staged: pb::Staged| -> Vec<_> {
            let show =
                |change: pb::Change| format!("{}={}", change.path, change.entry.map_or("-".into(), |entry| entry.etag));
            staged.changes.into_iter().map(show).collect()
        };
        let said = match self.ask(kind) {
            answer::Kind::Refused(refusal) => refused(&refusal),
            answer::Kind::Staged(staged) => format!("sealed {:?}", changes(staged)),
            answer::Kind::Jobs(jobs) => {
                format!("due {:?}", jobs.tasks.into_iter().flat_map(|task| task.kind).collect::<Vec<_>>())
            }
            answer::Kind::Resolved(pb::Resolved {
                target: Some(pb::resolved::Target::Branch(branch)), staged, ..
            }) => {
                let (sealed, staged) = (branch.sealed.len(), changes(staged.unwrap_or_default()));
                format!(
                    "{} head {:?}, base {:?}, {sealed} sealed, staged {staged:?}",
                    branch.name, branch.head, branch.base
                )
            }
            answer::Kind::Resolved(pb::Resolved { target: Some(pb::resolved::Target::Commit(commit)), .. }) => {
                format!("commit {:?}", commit.id)
            }
            answer::Kind::Reflog(log) => {
                let show = |entry: pb::ReflogEntry| {
                    format!(
                        "{} {:?} {:?}→{:?} at {}",
                        entry.branch,
                        entry.cause(),
                        entry.before,
                        entry.after,
                        entry.time_ms
                    )
                };
                format!("[{}]", Vec::from_iter(log.entries.into_iter().map(show)).join(", "))
            }
            answer::Kind::PullRequests(page) => {
                format!(
                    "{:?}",
                    Vec::from_iter(page.pull_requests.iter().map(|pull| (pull.status(), &pull.merged_commit)))
                )
            }
            answer::Kind::Activity(activity) => {
                let pb::Progress { done, error, commit, .. } = activity.progress.unwrap();
                format!("done {done}, error {error:?}, commit {commit:?}")
            }
            answer::Kind::Principal(pb::Principal { user, groups, policies, .. }) => {
                let [groups, policies] =
                    [groups, policies].map(|all| Vec::from_iter(all.into_iter().map(|one| one.name)));
                format!("{} in {groups:?} with {policies:?}", user.unwrap().name)
            }
            answer::Kind::Audit(pb::AuditPieces { chunks, files }) => {
                let show = |span: Option<pb::AuditSpan>| span.map(|span| span.first..span.end()).unwrap();
                let chunks = Vec::from_iter(chunks.iter().map(|chunk| show(chunk.span)));
                format!(
                    "chunks {chunks:?}, files {:?}",
                    Vec::from_iter(files.iter().map(|one| (show(one.span), &one.file)))
                )
            }
            answer::Kind::Upload(found) => format!("completed {}", found.upload.unwrap().completed.is_some()),
            other => panic!("{other:?}"),
        };
        writeln!(self.transcript, "  -> {said}").unwrap();
    }
}

fn refused(refusal: &pb::Refusal) -> String {
    format!("{:?} {}", refusal.reason(), refusal.subject).trim_end().to_owned()
}
