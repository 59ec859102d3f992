//! The audit log, whose appends may be repeated and whose archivers may be two.

use insta::assert_snapshot;
use varve_proto as pb;
use varve_proto::change_audit::{Append, Kind as Change};
use varve_proto::command::Kind as C;
use varve_proto::query::Kind as Q;

use crate::script::{Script, branch};

impl Script {
    fn audit(&mut self, what: &str, change: Change) -> pb::AuditSegment {
        match self.run(what, C::ChangeAudit(pb::ChangeAudit { kind: Some(change) })) {
            pb::outcome::Kind::AuditSegment(segment) => segment,
            _ => pb::AuditSegment::default(),
        }
    }

    fn append(&mut self, id: u64, count: u64) {
        let chunk = pb::AuditChunk { span: Some(pb::AuditSpan { count, ..Default::default() }), ..Default::default() };
        self.audit(&format!("append {count} as {id}"), Change::Append(Append { id, chunk: Some(chunk) }));
    }

    fn show_audit(&mut self, below: u64) {
        self.note(Q::ReadAudit(pb::ReadAudit { from: 0, below, oldest: false }));
    }
}

#[test]
fn a_command_is_recorded_only_if_it_is_applied_and_an_append_only_once() {
    let (mut s, repository) = Script::with_repository();
    for _ in 0..2 {
        s.audit = Some(pb::AuditEvent { steps: vec![Default::default(); 2], ..Default::default() });
        s.run("create dev", branch(repository, "dev"));
    }
    [(7, 3), (8, 1), (7, 3)].into_iter().for_each(|(id, count)| s.append(id, count));
    [u64::MAX, 5, 3, 0].into_iter().for_each(|below| s.show_audit(below));
    assert_snapshot!(s.transcript, @r"
    create dev: ok
    create dev: BranchExists dev
    append 3 as 7: ok
    append 1 as 8: ok
    append 3 as 7: ok
      -> chunks [5..6, 2..5, 0..2], files []
      -> chunks [2..5, 0..2], files []
      -> chunks [2..5, 0..2], files []
      -> chunks [], files []
    ");
}

#[test]
fn a_segment_keeps_its_bounds_until_it_is_archived_and_is_not_forgotten_before() {
    let mut s = Script::new();
    s.append(1, 3);
    let first = s.audit("close", Change::NextSegment(true));
    s.append(2, 250_000);
    s.note(Q::DueJobs(pb::Queue::Upkeep.into()));
    s.append(3, 1);
    assert_eq!(s.audit("another archiver asks", Change::NextSegment(false)), first);
    for _ in 0..2 {
        s.audit("archived", Change::Archived(pb::AuditSegment { file: "one".into(), ..first.clone() }));
    }
    [u64::MAX, 3].into_iter().for_each(|below| s.show_audit(below));
    s.audit("forget all", Change::ForgetBelow(u64::MAX));
    [u64::MAX, 3].into_iter().for_each(|below| s.show_audit(below));
    assert_eq!(
        s.audit("next", Change::NextSegment(false)).span.map(|span| (span.first, span.count)),
        Some((3, 250_000))
    );
    assert_snapshot!(s.transcript, @r#"
    append 3 as 1: ok
    close: ok
    append 250000 as 2: ok
      -> due [ArchiveAudit(Empty)]
    append 1 as 3: ok
    another archiver asks: ok
    archived: ok
    archived: JobTaken
      -> chunks [250003..250004, 3..250003], files []
      -> chunks [], files [(0..3, "one")]
    forget all: ok
      -> chunks [250003..250004, 3..250003], files []
      -> chunks [], files []
    next: ok
    "#);
}
