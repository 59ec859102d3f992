//! Holding a branch's turn.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;
use tonic::Request;
use varve_proto::{TURN_LEASE_MS, TurnRequest};

use super::transport::{Failure, Transport};
use crate::{Error, Result};

const RENEW_INTERVAL: Duration = Duration::from_millis(TURN_LEASE_MS / 4);
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);

/// Dropping it passes the turn on.
pub struct Turn {
    _held: oneshot::Sender<()>,
}

pub async fn take(
    transport: Arc<Transport>,
    tasks: &TaskTracker,
    repository: u64,
    branch: &str,
    call_timeout: Duration,
) -> Result<Turn> {
    let request = TurnRequest { repository, branch: branch.to_owned(), ticket: rand::random(), release: false };
    let (grant, granted) = oneshot::channel();
    let (held, mut dropped) = oneshot::channel();
    // One task makes every call for the ticket, so that a renewal cannot overtake the release.
    tasks.spawn(async move {
        let mut first = Ok(false);
        while matches!(first, Ok(false)) && !grant.is_closed() {
            first = ask(&transport, &request, call_timeout).await;
        }
        let _ = grant.send(first);
        while timeout(RENEW_INTERVAL, &mut dropped).await.is_err() {
            // Losing the turn costs some wasted work at worst.
            let _ = ask(&transport, &request, RENEW_INTERVAL).await;
        }
        let _ = ask(&transport, &TurnRequest { release: true, ..request }, RENEW_INTERVAL).await;
    });
    timeout(LONGEST_WAIT, granted).await.ok().and_then(|grant| grant.ok()).ok_or(Error::Overloaded)??;
    Ok(Turn { _held: held })
}

async fn ask(transport: &Transport, request: &TurnRequest, timeout: Duration) -> std::result::Result<bool, Failure> {
    Ok(transport.call(Instant::now() + timeout, |node| node.turn(Request::new(request.clone()))).await?.granted)
}
