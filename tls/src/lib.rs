//! TLS for the gateway's port ([`Acceptor`]) and between Varve's processes ([`Mutual`]), over rustls.
//!
//! Certificates come from PEM files, which are read again as connections are made. Open connections are left alone.
//! Files that cannot be used stop a process at its start, and later only leave the last good ones in use.

mod pem;
mod reloading;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::ServerName;
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::reloading::Reloading;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub type Accepted = server::TlsStream<TcpStream>;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

#[derive(Debug, Clone)]
pub struct Certificate {
    /// With any intermediate certificates after it.
    pub chain: PathBuf,
    pub key: PathBuf,
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn unusable(chain: &pem::File) -> impl Fn(rustls::Error) -> Error {
    move |error| match error {
        rustls::Error::InconsistentKeys(_) => {
            Error(format!("the key does not belong to the certificate {:?}", chain.path))
        }
        other => Error(format!("cannot use the certificate {:?} and its key: {other}", chain.path)),
    }
}

/// `files` are the chain, the key and, if clients must show a certificate, the authorities.
fn server_config(files: &[pem::File], protocol: &[u8]) -> Result<ServerConfig, Error> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let verifier = match files.get(2) {
        Some(authorities) => WebPkiClientVerifier::builder_with_provider(authorities.roots()?, provider()).build(),
        None => Ok(WebPkiClientVerifier::no_client_auth()),
    };
    let builder = builder.map_err(unusable(&files[0]))?;
    let builder = builder.with_client_cert_verifier(verifier.map_err(|error| Error(error.to_string()))?);
    let mut config =
        builder.with_single_cert(files[0].certificates()?, files[1].key()?).map_err(unusable(&files[0]))?;
    config.alpn_protocols = vec![protocol.to_vec()];
    Ok(config)
}

fn client_config(files: &[pem::File]) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(unusable(&files[0]))?.with_root_certificates(files[2].roots()?);
    let mut config =
        builder.with_client_auth_cert(files[0].certificates()?, files[1].key()?).map_err(unusable(&files[0]))?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

#[derive(Clone)]
pub struct Acceptor(Arc<Reloading<ServerConfig>>);

impl Acceptor {
    pub fn for_http(Certificate { chain, key }: Certificate) -> Result<Self, Error> {
        Reloading::new(vec![chain, key], |files| server_config(files, b"http/1.1")).map(Arc::new).map(Self)
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<Accepted> {
        tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(self.0.current()).accept(socket)).await?
    }
}

/// Each side shows a certificate, which one of the authorities must have signed.
pub struct Mutual {
    acceptor: Acceptor,
    client: Reloading<ClientConfig>,
    name: Option<ServerName<'static>>,
    warned: Mutex<Option<Instant>>,
}

fn server_name(name: &str) -> Result<ServerName<'static>, Error> {
    let name = name.trim_matches(['[', ']']);
    ServerName::try_from(name.to_owned())
        .map_err(|_| Error(format!("{name:?} is neither a host name nor an IP address")))
}

impl Mutual {
    /// With a `name`, a server's certificate must be for that, and not for the host that it was reached at.
    pub fn new(
        Certificate { chain, key }: Certificate,
        authorities: PathBuf,
        name: Option<&str>,
    ) -> Result<Self, Error> {
        let files = vec![chain, key, authorities];
        Ok(Self {
            acceptor: Acceptor(Arc::new(Reloading::new(files.clone(), |files| server_config(files, b"h2"))?)),
            client: Reloading::new(files, client_config)?,
            name: name.map(server_name).transpose()?,
            warned: Mutex::default(),
        })
    }

    /// Only this side can tell why it refused a peer, so it says so, though not for each of that peer's retries.
    pub async fn accept(&self, socket: TcpStream) -> Option<Accepted> {
        let peer = socket.peer_addr().ok()?;
        let warn = |error: &io::Error| {
            let mut warned = self.warned.lock();
            if error.kind() == io::ErrorKind::InvalidData && warned.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
                *warned = Some(Instant::now());
                tracing::warn!(%peer, "a TLS handshake failed: {error}");
            }
        };
        self.acceptor.accept(socket).await.inspect_err(warn).ok()
    }

    pub async fn connect(&self, host: &str, port: u16) -> io::Result<client::TlsStream<TcpStream>> {
        let name = self.name.clone().map_or_else(|| server_name(host), Ok).map_err(io::Error::other)?;
        let socket = TcpStream::connect((host.trim_matches(['[', ']']), port)).await?;
        socket.set_nodelay(true)?;
        let stream = TlsConnector::from(self.client.current()).connect(name, socket).await;
        stream.map_err(|error| io::Error::new(error.kind(), format!("the TLS handshake failed: {error}")))
    }
}
