//! Connections.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use varve_tls::{Accepted, Acceptor};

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
/// The first byte of every TLS connection, and of no HTTP request.
const HANDSHAKE: u8 = 0x16;
const NOT_TLS: &[u8] = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: 37\r\n\r\nthis port speaks HTTPS: use https://\n";
const LINGER: Duration = Duration::from_secs(1);

fn connections_within(open_files: u64) -> u64 {
    (open_files.saturating_sub(RESERVED_FILES) / FILES_A_CONNECTION).clamp(16, CONNECTIONS)
}

async fn secure(tls: &Acceptor, mut socket: TcpStream) -> io::Result<Accepted> {
    let mut first = [0];
    timeout(HEADER_TIMEOUT, socket.peek(&mut first)).await??;
    if first == [HANDSHAKE] {
        return tls.accept(socket).await;
    }
    socket.write_all(NOT_TLS).await?;
    socket.shutdown().await?;
    // Closing with the request unread would reset the connection, and lose the answer.
    timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await??;
    Err(io::ErrorKind::InvalidData.into())
}

impl Gateway {
    /// Serves until `stop`, and then until the requests in flight have been answered. Connections wait
    /// to be accepted rather than take the process past `open_files`.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, open_files: u64, stop: impl Future<Output = ()>) {
        let limit = connections_within(open_files);
        if limit < CONNECTIONS {
            tracing::info!("serving {limit} connections at a time: raise the hard limit on open files for more");
        }
        let (connections, slots) = (GracefulShutdown::new(), Arc::new(Semaphore::new(limit as usize)));
        let stopping = CancellationToken::new();
        let accept = async {
            while let Ok(slot) = slots.clone().acquire_owned().await {
                let (socket, peer) = match listener.accept().await {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                        continue;
                    }
                };
                let _ = socket.set_nodelay(true);
                let (gateway, watcher, stopping) = (self.clone(), connections.watcher(), stopping.clone());
                tokio::spawn(async move {
                    let _slot = slot;
                    match gateway.shared.settings.tls.clone() {
                        None => gateway.converse(socket, peer.ip(), watcher).await,
                        Some(tls) => {
                            if let Some(Ok(stream)) = stopping.run_until_cancelled(secure(&tls, socket)).await {
                                gateway.converse(stream, peer.ip(), watcher).await;
                            }
                        }
                    }
                });
            }
        };
        tokio::select! {
            () = accept => {}
            () = stop => {}
        }
        drop(listener);
        stopping.cancel();
        connections.shutdown().await;
    }

    async fn converse(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: IpAddr,
        watcher: Watcher,
    ) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(BUFFER_BYTES)
            .max_headers(HEADERS);
        let service = service_fn(move |request| {
            let gateway = self.clone();
            async move { Ok::<_, Infallible>(gateway.handle(peer, request).await) }
        });
        let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_are_bounded_however_many_files_may_be_open() {
        assert_eq!([0, 1024, 33_535, 33_536, u64::MAX].map(connections_within), [16, 64, 8191, 8192, 8192]);
    }
}
