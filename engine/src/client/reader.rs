//! Sends queries in batches. A batch leaves after its queries arrived, so they can share its ReadIndex.

use std::sync::Arc;

use tokio::sync::Semaphore;
use varve_proto::{Answer, Queries, Query, query, resolve};

use super::queue::Batches;
use super::transport::Transport;

/// More than one, so that a batch of listings does not hold up every lookup.
const BATCHES_IN_FLIGHT: usize = 2;
/// Together these keep the answers within a gRPC message, even if each is as large as it may be.
const BATCH_QUERIES: usize = 128;
const BATCH_ANSWER_BYTES: usize = 8 << 20;

/// Roughly how large the answer can be, if it is a page.
pub fn answer_bytes(query: &query::Kind) -> usize {
    use query::Kind as Q;
    match query {
        Q::Installation(_) | Q::Repository(_) | Q::RepositoryById(_) | Q::DueJobs(_) => 0,
        Q::Resolve(query) if !matches!(query.staged, Some(resolve::Staged::Range(_))) => 0,
        // Nearly all are tiny, and the largest is eight times a page.
        Q::Principal(_) => 2 << 20,
        _ => 1 << 20,
    }
}

pub async fn run(transport: Arc<Transport>, mut batches: Batches<Query, Answer>) {
    let slots = Arc::new(Semaphore::new(BATCHES_IN_FLIGHT));
    while let Ok(slot) = slots.clone().acquire_owned().await
        && let Some((queries, callers)) = batches.next(BATCH_QUERIES, BATCH_ANSWER_BYTES).await
    {
        let transport = transport.clone();
        tokio::spawn(async move {
            let queries = Queries { queries, level: 0 };
            let reply = transport.call(callers.deadline, |node| node.read(callers.request(queries.clone()))).await;
            transport.give_up_if_replaced(&reply);
            callers.answer(reply.map(|reply| reply.answers));
            drop(slot);
        });
    }
}
