//! Keys that are each written once to main, while every gateway commits it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use rand::RngExt;

use super::{Actor, FINAL_READS_AT_ONCE, Workloads, log_of_main};
use crate::checkers::ledger::{Commit, Final};
use crate::client::Client;
use crate::history::{Call, Condition, MAIN, Repository};

const WRITER_PAUSE: Duration = Duration::from_millis(45);
const READER_PAUSE: Duration = Duration::from_millis(45);
const COMMITTER_PAUSE: Duration = Duration::from_millis(600);
/// Half of the reads go to this many of the newest keys, which are the likeliest to be lost.
const RECENT_KEYS: usize = 20;

type Acknowledged = Arc<Mutex<Vec<String>>>;

pub fn start(workloads: &mut Workloads, repository: Repository) {
    let acknowledged = Acknowledged::default();
    workloads.on_each_gateway(repository, WRITER_PAUSE, |actor| write(actor, acknowledged.clone()));
    workloads.on_each_gateway(repository, READER_PAUSE, |actor| read(actor, acknowledged.clone()));
    workloads.on_each_gateway(repository, COMMITTER_PAUSE, commit);
}

/// The write of a new key. Its condition can fail only if the write itself has been applied before.
pub fn entry(path: &str) -> Call {
    Call::Put { branch: MAIN.into(), path: path.into(), value: format!("value-{path}"), condition: Condition::IfAbsent }
}

async fn write(mut actor: Actor, acknowledged: Acknowledged) {
    while actor.rested().await {
        let path = actor.client.unique("k");
        if actor.call(entry(&path)).await.ok().is_some() {
            acknowledged.lock().push(path);
        }
    }
}

async fn read(mut actor: Actor, acknowledged: Acknowledged) {
    while actor.rested().await {
        let count @ 1.. = acknowledged.lock().len() else { continue };
        let oldest = if actor.rng.random_bool(0.5) { count.saturating_sub(RECENT_KEYS) } else { 0 };
        let path = acknowledged.lock()[actor.rng.random_range(oldest..count)].clone();
        actor.get(MAIN, &path).await;
    }
}

pub(super) async fn commit(mut actor: Actor) {
    while actor.rested().await {
        let message = actor.client.unique("c");
        actor.call(Call::Commit { branch: MAIN.into(), message }).await;
    }
}

/// The listing comes last, so that it holds whatever a straggling commit in the log does.
pub async fn read_final(client: &Client) -> Result<Final> {
    let log = log_of_main(client).await?;
    let commits = stream::iter(log.iter().zip(log.iter().skip(1))).map(async |(parent, commit)| {
        let changes = client.look_at_all(&format!("/refs/{}/diff/{}?type=two_dot&", parent.id, commit.id)).await?;
        anyhow::Ok(Commit { logged: commit.clone(), changes })
    });
    let commits = commits.buffered(FINAL_READS_AT_ONCE).try_collect().await?;
    let objects = client.look_at_all(&format!("/refs/{MAIN}/objects/ls?user_metadata=false&")).await?;
    Ok(Final { commits, objects })
}
