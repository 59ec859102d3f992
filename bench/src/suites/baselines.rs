//! What the machine allows: a request that does nothing, and another Raft store's synced writes.

use anyhow::{Result, ensure};
use bytes::{BufMut, Bytes};
use http::Request;
use http_body_util::BodyExt;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use crate::client::{Connection, Payload};
use crate::lake::{noise, written};
use crate::measure::load::Numbers;
use crate::measure::{Meter, usage};
use crate::rig::Etcd;
use crate::sizes::CLIENTS;
use crate::trial::{Rows, Trial};

/// About as much as a staged entry.
const VALUE_BYTES: usize = 120;

pub async fn health(trial: &Trial<'_>) -> Result<Rows> {
    let connect = |_| Connection::new(&trial.server.addresses[0], trial.server.timeout);
    let mut clients: Vec<_> = (0..CLIENTS).map(connect).collect();
    let get = async |connection: &mut Connection, _| connection.get("/_health").await.map(drop);
    let run = trial.server.meter().rate(&mut clients, &Numbers::plenty(), trial.duration, get).await?;
    Ok(vec![("health".into(), run)])
}

/// Puts of new keys, by gRPC to the leader. The clients share a connection, as those of etcd's own library do.
pub async fn etcd_puts(trial: &Trial<'_>, etcd: &Etcd) -> Result<Rows> {
    let leader = etcd.leader().await?;
    let stream = TcpStream::connect(leader).await?;
    stream.set_nodelay(true)?;
    let (sender, driver) = handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    let (url, value) = (format!("http://{leader}/etcdserverpb.KV/Put"), noise(trial.draw, VALUE_BYTES));
    let put = async |sender: &mut SendRequest<Payload>, number| {
        let message = put_request(written("ingest/", trial.draw, number).path.as_bytes(), &value)?;
        let request = Request::post(&url).header("content-type", "application/grpc").header("te", "trailers");
        let call = async {
            let (head, body) = sender.send_request(request.body(message.into())?).await?.into_parts();
            let body = body.collect().await?;
            let outcome = body.trailers().unwrap_or(&head.headers);
            ensure!(outcome.get("grpc-status").is_some_and(|status| status == "0"), "etcd answered {outcome:?}");
            Ok(())
        };
        tokio::time::timeout(trial.server.timeout, call).await?
    };
    let processes = etcd.processes();
    let mut clients = vec![sender; CLIENTS];
    let mut run = Meter::new(&processes).rate(&mut clients, &Numbers::plenty(), trial.duration, put).await?;
    run.peak_mib = usage::take_peaks_mib(&processes)?;
    Ok(vec![("etcd-put".into(), run)])
}

/// A gRPC frame that holds a `PutRequest`, whose fields 1 and 2 are the key and the value.
fn put_request(key: &[u8], value: &[u8]) -> Result<Bytes> {
    let mut frame = vec![0];
    frame.put_u32(u32::try_from(key.len() + value.len() + 4)?);
    for (tag, field) in [(0x0a, key), (0x12, value)] {
        ensure!(field.len() < 128, "a field's length must fit one byte of a varint");
        frame.put_slice(&[tag, field.len() as u8]);
        frame.put_slice(field);
    }
    Ok(frame.into())
}
