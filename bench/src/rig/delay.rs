//! A proxy that makes MinIO as slow to answer as a cloud's store, and records every call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use http::header::TRANSFER_ENCODING;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::client::{Connection, Payload};

const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Call {
    pub started: Instant,
    /// When its answer was handed back.
    pub ended: Instant,
    pub reads_tree: bool,
}

/// The most calls of which each began after the one before had ended. No caller can have waited for more in a row.
pub fn longest_chain(calls: &[Call]) -> usize {
    let mut calls: Vec<_> = calls.iter().collect();
    calls.sort_by_key(|call| call.ended);
    let mut free_from = None;
    calls.retain(|call| {
        let follows = free_from.is_none_or(|ended| call.started >= ended);
        if follows {
            free_from = Some(call.ended);
        }
        follows
    });
    calls.len()
}

struct Shared {
    upstream: String,
    delay: Duration,
    idle: Mutex<Vec<Connection>>,
    calls: Mutex<Vec<Call>>,
}

pub struct DelayProxy {
    pub address: String,
    shared: Arc<Shared>,
    acceptor: JoinHandle<()>,
}

impl DelayProxy {
    pub async fn start(upstream: &str, delay: Duration) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        let shared =
            Arc::new(Shared { upstream: upstream.into(), delay, idle: Mutex::default(), calls: Mutex::default() });
        Ok(Self { address, acceptor: tokio::spawn(accept(listener, shared.clone())), shared })
    }

    /// Those that have ended since the last time.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.shared.calls.lock())
    }
}

impl Drop for DelayProxy {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        // It fails only for a connection that is already closed.
        let _ = stream.set_nodelay(true);
        let shared = shared.clone();
        let service = service_fn(move |request| forward(shared.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// Bodies are held whole, as only trees pass. `Host` is kept, because it is signed.
async fn forward(shared: Arc<Shared>, request: Request<Incoming>) -> Result<Response<Payload>> {
    let started = Instant::now();
    let (mut head, body) = request.into_parts();
    let reads_tree = head.method == Method::GET && head.uri.path().contains("/_varve/trees/");
    let body = body.collect().await?.to_bytes();
    head.headers.remove(TRANSFER_ENCODING);
    tokio::time::sleep(shared.delay).await;
    let idle = shared.idle.lock().pop();
    let mut connection = idle.unwrap_or_else(|| Connection::new(&shared.upstream, UPSTREAM_TIMEOUT));
    let mut answer = connection.send(Request::from_parts(head, body.into())).await?;
    answer.headers_mut().remove(TRANSFER_ENCODING);
    shared.idle.lock().push(connection);
    shared.calls.lock().push(Call { started, ended: Instant::now(), reads_tree });
    Ok(answer.map(Payload::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(spans: &[(u64, u64)]) -> usize {
        let zero = Instant::now();
        let at = |ms| zero + Duration::from_millis(ms);
        let calls =
            spans.iter().map(|&(started, ended)| Call { started: at(started), ended: at(ended), reads_tree: true });
        longest_chain(&calls.collect::<Vec<_>>())
    }

    #[test]
    fn calls_that_overlap_count_once() {
        assert_eq!(chain(&[]), 0);
        assert_eq!(chain(&[(0, 25), (25, 50), (51, 76)]), 3);
        assert_eq!(chain(&[(0, 25), (1, 26), (2, 27)]), 1);
        assert_eq!(chain(&[(30, 55), (0, 25), (31, 56), (60, 85), (29, 57)]), 3);
    }

    #[test]
    fn one_long_call_does_not_hide_a_chain_beside_it() {
        assert_eq!(chain(&[(0, 100), (1, 26), (27, 52), (53, 78)]), 3);
    }
}
