//! Connections.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::Gateway;

const CONNECTIONS: u64 = 8192;
/// Kept for RocksDB, which stops the node of `varve serve` if it cannot open a file, and for background work.
const RESERVED_FILES: u64 = 768;
/// Its socket, and the files or sockets of the blockstore that its request has open.
const FILES_A_CONNECTION: u64 = 4;
/// For a request's headers, and so also for an idle connection. It is longer than load balancers keep theirs.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const BUFFER_BYTES: usize = 256 << 10;
/// Room for S3's 2 KiB of user metadata, in the smallest of pieces.
const HEADERS: usize = 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

impl Gateway {
    /// Serves until `stop`, and then until the requests in flight have been answered. Connections wait
    /// to be accepted rather than take the process past `open_files`.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, open_files: u64, stop: impl Future<Output = ()>) {
        let limit = (open_files.saturating_sub(RESERVED_FILES) / FILES_A_CONNECTION).clamp(16, CONNECTIONS);
        if limit < CONNECTIONS {
            tracing::info!("serving {limit} connections at a time: raise the hard limit on open files for more");
        }
        let (connections, slots) = (GracefulShutdown::new(), Arc::new(Semaphore::new(limit as usize)));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(BUFFER_BYTES)
            .max_headers(HEADERS);
        let accept = async {
            while let Ok(slot) = slots.clone().acquire_owned().await {
                let socket = match listener.accept().await {
                    Ok((socket, _)) => socket,
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                        continue;
                    }
                };
                let _ = socket.set_nodelay(true);
                let gateway = self.clone();
                let service = service_fn(move |request| {
                    let gateway = gateway.clone();
                    async move { Ok::<_, Infallible>(gateway.handle(request).await) }
                });
                let connection = connections.watch(http.serve_connection(TokioIo::new(socket), service));
                tokio::spawn(async move { drop((connection.await, slot)) });
            }
        };
        tokio::select! {
            () = accept => {}
            () = stop => {}
        }
        drop(listener);
        connections.shutdown().await;
    }
}
