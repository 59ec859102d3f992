//! A history in which little succeeded satisfies every other checker, so it fails this one.

use crate::history::{Call, Condition, Derivation, MAIN, Outcome, Protocol, Record, Workload};

/// A kind of operation, and how many of it must succeed in a minute. The figures are a small part of what a debug
/// build reaches on a busy machine.
struct Quota {
    name: &'static str,
    per_minute: f64,
    counts: fn(&Record) -> bool,
}

const fn quota(name: &'static str, per_minute: f64, counts: fn(&Record) -> bool) -> Quota {
    Quota { name, per_minute, counts }
}

fn is_put(record: &Record, such: fn(&Condition) -> bool) -> bool {
    matches!(&record.call, Call::Put { condition, .. } if such(condition))
}

const READS: Quota = quota("reads", 30.0, |record| matches!(record.call, Call::Get { .. }));
const COMMITS: Quota = quota("commits", 2.0, |record| matches!(record.call, Call::Commit { .. }));
const S3_WRITES: Quota = quota("S3 writes", 15.0, |record| record.protocol == Protocol::S3 && is_put(record, |_| true));
const REST_WRITES: Quota =
    quota("REST writes", 15.0, |record| record.protocol == Protocol::Rest && is_put(record, |_| true));

const REGISTERS: &[Quota] = &[
    READS,
    S3_WRITES,
    REST_WRITES,
    COMMITS,
    quota("writes with If-Match", 4.0, |record| is_put(record, |condition| matches!(condition, Condition::IfValue(_)))),
    quota("writes with If-None-Match", 2.0, |record| is_put(record, |condition| *condition == Condition::IfAbsent)),
    quota("deletes", 4.0, |record| matches!(record.call, Call::Delete { .. })),
    quota("resets", 2.0, |record| matches!(record.call, Call::Reset { .. })),
];
const LEDGER: &[Quota] = &[READS, S3_WRITES, REST_WRITES, COMMITS];
const BANK: &[Quota] = &[READS, quota("merges", 2.0, |record| matches!(record.call, Call::Merge { .. }))];
const GARBAGE: &[Quota] = &[
    READS,
    Quota { per_minute: 5.0, ..S3_WRITES },
    Quota { per_minute: 5.0, ..REST_WRITES },
    COMMITS,
    quota("multipart uploads", 2.0, |record| matches!(record.call, Call::CompleteUpload { .. })),
    quota("copies from main", 2.0, |record| matches!(&record.call, Call::Copy { source, .. } if source == MAIN)),
    quota("copies from commits", 2.0, |record| matches!(&record.call, Call::Copy { source, .. } if source != MAIN)),
    quota("renames", 1.0, |record| matches!(record.call, Call::Rename { .. })),
    quota("resets", 1.0, |record| matches!(record.call, Call::Reset { .. })),
    quota("branches from commits", 1.0, |record| derives(record, Derivation::Branch)),
    quota("tags", 1.0, |record| derives(record, Derivation::Tag)),
    quota("reverts", 0.5, |record| derives(record, Derivation::Revert)),
];

fn derives(record: &Record, such: Derivation) -> bool {
    matches!(&record.call, Call::Derive { how, commit, .. } if *how == such && commit != MAIN)
}

pub fn check(workload: Workload, records: &[&Record], duration_s: f64) -> Vec<String> {
    let quotas = match workload {
        Workload::Registers => REGISTERS,
        Workload::Ledger => LEDGER,
        Workload::Bank => BANK,
        Workload::Gate => &[COMMITS],
        Workload::Garbage => GARBAGE,
    };
    let shortfall = |Quota { name, per_minute, counts }: &Quota| {
        let count = records.iter().filter(|record| matches!(record.outcome, Outcome::Ok(_)) && counts(record)).count();
        let needed = (per_minute * duration_s / 60.0).ceil() as usize;
        (count < needed).then(|| format!("only {count} {name} succeeded, of the {needed} needed"))
    };
    let never = |outcome| records.iter().all(|record| record.outcome != outcome);
    let unmet = match workload {
        Workload::Gate if never(Outcome::Refused) => Some("no commit was refused".into()),
        Workload::Garbage if never(Outcome::Expired) => Some("no call met an expired commit".into()),
        _ => None,
    };
    quotas.iter().filter_map(shortfall).chain(unmet).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::script::*;

    #[test]
    fn only_successes_count_and_each_kind_by_itself() {
        let minute_with = |merges: Outcome| {
            let (read, merge) =
                (at(0..1, get("t", "a"), ok("1")), at(0..1, Call::Merge { branch: "t".into() }, merges));
            check(Workload::Bank, &[vec![&read; 1000], vec![&merge; 2]].concat(), 60.0)
        };
        assert_accepts(minute_with(ok("T")));
        assert_rejects(minute_with(Outcome::Refused), "only 0 merges");
        assert_rejects(minute_with(unknown()), "only 0 merges");
    }
}
