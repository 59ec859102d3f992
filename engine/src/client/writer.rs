//! Sends commands in numbered batches, one at a time, so that sending one again is harmless.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tonic::Request;
use varve_proto::{Batch, Command, Outcome};

use super::queue::{Batches, Callers};
use super::transport::{Failure, Transport};

const BATCH_COMMANDS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;
/// Half of the time after which the nodes may forget an idle session.
const SESSION_IDLE: Duration = Duration::from_secs(30 * 60);

struct Session {
    id: u64,
    sequence: u64,
    confirmed: Instant,
}

pub async fn run(transport: Arc<Transport>, mut batches: Batches<Command, Outcome>) {
    let mut session = None;
    while let Some((commands, callers)) = batches.next(BATCH_COMMANDS, BATCH_BYTES).await {
        let outcomes = send(&transport, &mut session, commands, &callers).await;
        transport.give_up_if_replaced(&outcomes);
        callers.answer(outcomes);
    }
}

async fn send(
    transport: &Transport,
    current: &mut Option<Session>,
    commands: Vec<Command>,
    callers: &Callers<Outcome>,
) -> Result<Vec<Outcome>, Failure> {
    let (mut batch, deadline) = (Batch { commands, ..Batch::default() }, callers.deadline);
    loop {
        let session = match current.take().filter(|session| session.confirmed.elapsed() < SESSION_IDLE) {
            Some(session) => current.insert(session),
            None => {
                let registered = transport.call(deadline, |node| node.write(Request::new(Batch::default()))).await?;
                current.insert(Session { id: registered.session, sequence: 0, confirmed: Instant::now() })
            }
        };
        session.sequence += 1;
        (batch.session, batch.sequence) = (session.id, session.sequence);
        let mut attempts = 0;
        let result = transport.call(deadline, |node| {
            attempts += 1;
            node.write(callers.request(batch.clone()))
        });
        let result = result.await?;
        if !result.expired {
            session.confirmed = Instant::now();
            return Ok(result.outcomes);
        }
        *current = None;
        // An earlier attempt may have been applied, and a new session would apply it again.
        if attempts > 1 {
            return Err(Failure::Late("the session expired".into()));
        }
    }
}
