//! Garbage collections, back to back under load, and a last one when all is quiet.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use rand::RngExt;
use serde::Deserialize;
use serde_json::Value;

use super::garbage::{PATHS, put};
use super::{Actor, FINAL_READS_AT_ONCE, Workloads};
use crate::checkers::collections::{COMPLETED, Run};
use crate::checkers::garbage::{Final, Held};
use crate::client::Client;
use crate::history::{Call, Outcome, Repository};
use crate::rig::cluster::Cluster;
use crate::time::eventually;

const COLLECTOR_PAUSE: Duration = Duration::from_millis(800);
/// With none, every upload that is in flight is overtaken. With some, a few multipart uploads live through a sweep.
const MIN_AGES_MS: [u64; 4] = [0, 0, 50, 500];
/// Several leases, for a run whose gateway died in the last round.
const CATCHING_UP: Duration = Duration::from_secs(45);

pub(super) fn start(workloads: &mut Workloads, repository: Repository) {
    workloads.on_each_gateway(repository, COLLECTOR_PAUSE, collect);
}

async fn collect(mut actor: Actor) {
    while actor.rested().await {
        if actor.call(Call::ReadCollection).await == Outcome::Absent {
            let min_age_ms = MIN_AGES_MS[actor.rng.random_range(0..MIN_AGES_MS.len())];
            actor.call(Call::Collect { min_age_ms }).await;
        }
    }
}

/// Does a quiet run, and then reads all that the refs and the store hold.
pub async fn read_final(client: &Client, repository: Repository, cluster: &Cluster) -> Result<Final> {
    let runs = ended_runs(client).await?;
    let info: Value = serde_json::from_str(&client.look("").await?)?;
    let namespace = info["storage_namespace"].as_str().context("it has no namespace")?.trim_end_matches('/');
    // A request that had no answer may still take effect, and then the run was not quiet.
    let quiet_run = async || {
        restage(client).await?;
        let before = read_refs(client, namespace).await?;
        let started = client.rest(Call::Collect { min_age_ms: 0 }).await;
        let id = started.ok().with_context(|| format!("cannot start a quiet run: {started:?}"))?;
        let quiet = ended_runs(client).await?.into_iter().find(|run| run.id == id);
        ensure!(quiet.as_ref().is_some_and(|run| run.status == COMPLETED), "the quiet run is {quiet:?}");
        let files = cluster.data_files(repository.store, namespace).await?;
        let (refs, held) = read_refs(client, namespace).await?;
        let addresses = |held: &[Held]| Vec::from_iter(held.iter().map(|object| object.address.clone()));
        ensure!(refs == before.0 && addresses(&held) == addresses(&before.1), "the refs keep changing");
        Ok((refs, held, files))
    };
    let (refs, held, files) = eventually(CATCHING_UP, quiet_run).await?;
    Ok(Final { refs, held, files, runs })
}

async fn ended_runs(client: &Client) -> Result<Vec<Run>> {
    let has_ended = async || {
        let newest = client.rest(Call::ReadCollection).await;
        ensure!(newest == Outcome::Absent, "a collection has not ended: {newest:?}");
        Ok(())
    };
    eventually(CATCHING_UP, has_ended).await?;
    client.look_at_all("/gc/runs?").await
}

/// Whatever the clients did last, main gets an uncommitted object to keep. The file to delete is one that a rename has
/// folded into the branch's base, where that object hides it.
async fn restage(client: &Client) -> Result<()> {
    let rename = Call::Rename { from: PATHS[0].into(), to: PATHS[1].into() };
    for call in [put(PATHS[0], "hidden"), rename, put(PATHS[1], "uncommitted")] {
        let outcome = client.rest(call).await;
        outcome.ok().with_context(|| format!("cannot prepare for a quiet run: {outcome:?}"))?;
    }
    Ok(())
}

/// The names of the branches and tags, and the objects in them and in their commits.
async fn read_refs(client: &Client, namespace: &str) -> Result<(Vec<String>, Vec<Held>)> {
    #[derive(Deserialize)]
    struct Ref {
        id: String,
        commit_id: String,
    }
    let (branches, tags) = (client.look_at_all::<Ref>("/branches?").await?, client.look_at_all("/tags?").await?);
    let names: Vec<_> = branches.iter().chain(&tags).map(|named| named.id.clone()).collect();
    let references = names.iter().cloned().chain(branches.into_iter().map(|branch| branch.commit_id));
    let reads = stream::iter(references).map(|reference| read_objects(client, namespace, reference));
    let held = reads.buffered(FINAL_READS_AT_ONCE).try_concat().await?;
    Ok((names, held))
}

async fn read_objects(client: &Client, namespace: &str, reference: String) -> Result<Vec<Held>> {
    #[derive(Deserialize)]
    struct Listed {
        path: String,
        physical_address: String,
        checksum: String,
    }
    let mut held = Vec::new();
    for Listed { path, physical_address, checksum } in
        client.look_at_all(&format!("/refs/{reference}/objects/ls?")).await?
    {
        let address = physical_address.strip_prefix(&format!("{namespace}/"));
        let address = address.with_context(|| format!("{physical_address} is not in {namespace}"))?.into();
        let read = client.look_for(&format!("/refs/{reference}/objects?path={path}")).await?;
        held.push(Held { reference: reference.clone(), path, address, checksum, read });
    }
    Ok(held)
}
