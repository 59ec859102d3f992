//! Replacing the state of an unused cluster with a backup's.

use std::io;

use varve_proto::RestoreStep;
use varve_proto::refusal::Reason;
use varve_proto::restore_step::Kind;

use crate::keys;
use crate::records::{Records, Result, decode, refusal, required};
use crate::transaction::Transaction;

/// These never go back, so the higher of the cluster's and the backup's is kept.
const RISING: [&[u8]; 3] = [keys::CLOCK, keys::UPTIME, keys::COUNTER];

pub fn step(txn: &mut Transaction<'_>, step: RestoreStep) -> Result<()> {
    let under_way = txn.get::<u64>(keys::RESTORING)?;
    match required(Kind::try_from(step.kind).ok(), "kind")? {
        // A gateway attaches before it does anything else, so until then there is nothing to lose.
        Kind::Begin if txn.has(keys::ATTACHED)? => {
            return Err(refusal(Reason::ClusterInUse, ""));
        }
        Kind::Begin => {
            empty(txn)?;
            txn.put(keys::RESTORING, &step.attempt);
        }
        _ if under_way != Some(step.attempt) => return Err(refusal(Reason::Stale, "")),
        Kind::Add => {
            let own = keys::of_cluster().all();
            for record in step.records.into_iter().filter(|record| !own.contains(&record.key)) {
                if RISING.contains(&record.key.as_slice()) {
                    txn.raise(&record.key, required(decode(&record.value).ok(), "a counter")?)?;
                } else {
                    txn.put_bytes(record.key, record.value);
                }
            }
        }
        Kind::Finish => txn.delete(keys::RESTORING.into()),
        Kind::Abandon => {
            empty(txn)?;
            txn.delete(keys::RESTORING.into());
        }
    }
    Ok(())
}

fn empty(txn: &mut Transaction<'_>) -> io::Result<()> {
    let rising = RISING.iter().map(|key| txn.raise(key, 0)).collect::<io::Result<Vec<_>>>()?;
    let (everything, own) = (keys::everything().all(), keys::of_cluster().all());
    for keys in [everything.start..own.start, own.end..everything.end, keys::sessions().all()] {
        txn.clear(keys)?;
    }
    RISING.iter().zip(rising).for_each(|(&key, number)| txn.put(key, &number));
    Ok(())
}
