//! Transfers between two files, each made on a branch and merged into main.
//!
//! Both files carry the transfer's name, so two transfers from the same commit always conflict and one is refused.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use rand::RngExt;

use super::{Actor, FINAL_READS_AT_ONCE, Workloads, log_of_main};
use crate::checkers::bank::{ACCOUNTS, Account, Commit, OPENING, TOTAL};
use crate::client::Client;
use crate::history::{Call, Certainty, Condition, MAIN, Outcome, Repository};

const TELLER_PAUSE: Duration = Duration::from_millis(450);
const AUDITOR_PAUSE: Duration = Duration::from_millis(200);
const LARGEST_AMOUNT: i64 = 50;

/// Safe to repeat.
pub async fn open(client: &Client) -> Result<()> {
    let value = Account { balance: TOTAL / 2, transfer: OPENING }.to_string();
    let writes = ACCOUNTS.map(|path| put(MAIN, path, value.clone()));
    for call in writes.into_iter().chain([Call::Commit { branch: MAIN.into(), message: OPENING.into() }]) {
        let outcome = client.rest(call).await;
        outcome.ok().with_context(|| format!("cannot open the bank: {outcome:?}"))?;
    }
    Ok(())
}

pub fn start(workloads: &mut Workloads, repository: Repository) {
    workloads.on_each_gateway(repository, TELLER_PAUSE, async |mut actor| {
        while actor.rested().await {
            transfer(&mut actor).await;
        }
    });
    workloads.on_each_gateway(repository, AUDITOR_PAUSE, audit);
}

fn put(branch: &str, path: &str, value: String) -> Call {
    Call::Put { branch: branch.into(), path: path.into(), value, condition: Condition::Always }
}

/// Abandons its branch at the first step that does not succeed.
async fn transfer(actor: &mut Actor) -> Option<()> {
    let branch = actor.client.unique("t");
    let amount = actor.rng.random_range(1..=LARGEST_AMOUNT) * if actor.rng.random_bool(0.5) { 1 } else { -1 };
    actor.call(Call::CreateBranch { branch: branch.clone() }).await.ok()?;
    for (path, change) in ACCOUNTS.into_iter().zip([-amount, amount]) {
        let balance = Account::parse(actor.get(&branch, path).await.ok()?)?.balance + change;
        actor.call(put(&branch, path, Account { balance, transfer: &branch }.to_string())).await.ok()?;
    }
    actor.call(Call::Commit { branch: branch.clone(), message: format!("prepare-{branch}") }).await.ok()?;
    if actor.call(Call::Merge { branch: branch.clone() }).await.certainty() != Certainty::Unknown {
        actor.call(Call::DeleteBranch { branch }).await;
    }
    Some(())
}

async fn audit(mut actor: Actor) {
    while actor.rested().await {
        if let Outcome::Ok(head) = actor.call(Call::ReadHead).await {
            for path in ACCOUNTS {
                actor.get(&head, path).await;
            }
        }
    }
}

/// Every commit of main that has accounts, which the repository's first does not.
pub async fn read_final(client: &Client) -> Result<Vec<Commit>> {
    let commits = stream::iter(log_of_main(client).await?.into_iter().skip(1)).map(async |logged| {
        let read = async |path| client.look(&format!("/refs/{}/objects?path={path}", logged.id)).await;
        let files = [read(ACCOUNTS[0]).await?, read(ACCOUNTS[1]).await?];
        anyhow::Ok(Commit { logged, files })
    });
    commits.buffered(FINAL_READS_AT_ONCE).try_collect().await
}
