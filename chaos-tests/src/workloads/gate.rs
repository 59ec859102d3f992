//! One file on main that is good or bad by turns, while every gateway commits it. A Lua pre-commit hook reads the
//! candidate and refuses a bad one, and a post-commit webhook announces each that lands.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use rand::RngExt;

use super::{Actor, FINAL_READS_AT_ONCE, Workloads, log_of_main};
use crate::checkers::gate::{self, Final, GOOD, OPENING, REFUSAL};
use crate::client::Client;
use crate::history::{Call, Condition, MAIN, Repository};
use crate::rig::witness::Witness;

const FILE: &str = "quality";
const WRITER_PAUSE: Duration = Duration::from_millis(300);
const COMMITTER_PAUSE: Duration = Duration::from_millis(900);
const GOOD_SHARE: f64 = 0.6;
/// Several leases, for the runs whose gateways died in the last round.
const CATCHING_UP: Duration = Duration::from_secs(45);
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

fn put(path: &str, value: String) -> Call {
    Call::Put { branch: MAIN.into(), path: path.into(), value, condition: Condition::Always }
}

/// Safe to repeat.
pub async fn open(client: &Client) -> Result<()> {
    let witness = Witness::address();
    let judge = format!(
        r#"
name: judge
on: {{ pre-commit: }}
hooks:
  - id: judge
    type: lua
    properties:
      script: |
        local status, text = require("lakefs").get_object(action.repository_id, action.source_ref, "{FILE}")
        assert(status == 200, text)
        local verdict = text:match("^%a+")
        require("net/http").request("http://{witness}/judged/" .. verdict .. "/" .. action.source_ref)
        assert(verdict == "{GOOD}", "{REFUSAL}")
"#
    );
    let announce = format!(
        r#"
name: announce
on: {{ post-commit: }}
hooks:
  - {{ id: dawdle, type: webhook, properties: {{ url: "http://{witness}/dawdle" }} }}
  - {{ id: announce, type: webhook, properties: {{ url: "http://{witness}/landed" }} }}
"#
    );
    let files =
        [("_lakefs_actions/judge.yaml", judge), ("_lakefs_actions/announce.yaml", announce), (FILE, GOOD.into())];
    let commit = Call::Commit { branch: MAIN.into(), message: OPENING.into() };
    for call in files.into_iter().map(|(path, text)| put(path, text)).chain([commit]) {
        let outcome = client.rest(call).await;
        outcome.ok().with_context(|| format!("cannot set up the gate: {outcome:?}"))?;
    }
    Ok(())
}

pub fn start(workloads: &mut Workloads, repository: Repository) {
    workloads.on_each_gateway(repository, WRITER_PAUSE, write);
    workloads.on_each_gateway(repository, COMMITTER_PAUSE, super::ledger::commit);
}

async fn write(mut actor: Actor) {
    while actor.rested().await {
        let value = actor.client.unique(if actor.rng.random_bool(GOOD_SHARE) { "good-" } else { "bad-" });
        actor.call(put(FILE, value)).await;
    }
}

/// Post-hooks get time to finish. The log comes last, so that it holds whatever a straggling commit has announced.
pub async fn read_final(client: &Client, repository: Repository, witness: &Witness) -> Result<Final> {
    let deadline = Instant::now() + CATCHING_UP;
    loop {
        let (runs, mut heard) = (client.look_at_all("/actions/runs?").await?, witness.heard());
        let log = log_of_main(client).await?.split_off(1);
        heard.announced.retain(|(name, _)| *name == repository.to_string());
        let mut end = Final { log, files: Vec::new(), runs, heard };
        if gate::without_post_hooks(&end).next().is_none() || Instant::now() >= deadline {
            let read = async |id: String| client.look(&format!("/refs/{id}/objects?path={FILE}")).await;
            let reads = stream::iter(Vec::from_iter(end.log.iter().map(|commit| commit.id.clone()))).map(read);
            end.files = reads.buffered(FINAL_READS_AT_ONCE).try_collect().await?;
            return Ok(end);
        }
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}
