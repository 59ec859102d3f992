//! What every gRPC connection between Varve's processes has in common: addresses, credentials and limits.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use hyper_util::rt::TokioIo;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint, Uri};
use tonic::{Request, Status};
use varve_model::Invalid;
use varve_tls::Mutual;

use crate::BackupPiece;
use crate::metadata_server::Metadata;

/// Above anything that the limits on batches, answers and replication allow.
pub const MESSAGE_BYTES: usize = 64 << 20;

/// Names the cluster that a call is meant for, or that an answer comes from.
pub const CLUSTER_HEADER: &str = "varve-cluster";

pub type BackupStream = BoxStream<'static, Result<BackupPiece, Status>>;
/// A node as a gateway sees it, in this process or across the network.
pub type AnyMetadata = dyn Metadata<BackupStream = BackupStream>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const LEADER_HEADER: &str = "varve-leader";

/// A node's `HOST:PORT`. A host name is resolved at each connect.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Address(Uri);

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let plain = |uri: &Uri| uri.port_u16().is_some() && uri.host().is_some_and(|host| !host.is_empty());
        let uri =
            format!("http://{text}").parse().ok().filter(|uri| plain(uri) && !text.contains(['/', '@', '?', '#']));
        uri.map(Self).ok_or_else(|| Invalid::value("address", text, "it must be HOST:PORT"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.authority().map_or("", |authority| authority.as_str()))
    }
}

/// The secret that authenticates every gRPC call, and the TLS that carries it, if any.
#[derive(Clone)]
pub struct ClusterCredentials {
    header: AsciiMetadataValue,
    /// During a rotation, that of the secret that is coming or going. It is accepted, and never sent.
    other_header: Option<String>,
    pub tls: Option<Arc<Mutual>>,
}

/// A connection that presents the cluster secret.
pub type Connection = InterceptedService<Channel, ClusterCredentials>;

impl ClusterCredentials {
    pub fn new(secret: &str) -> Self {
        let mut header: AsciiMetadataValue =
            token(secret.as_bytes()).parse().expect("hexadecimal digits are a valid header");
        header.set_sensitive(true);
        Self { header, other_header: None, tls: None }
    }

    pub fn also_accepting(self, secret: Option<&str>) -> Self {
        Self { other_header: secret.map(|secret| token(secret.as_bytes())), ..self }
    }

    /// Connects at the first call, and again whenever the connection breaks or stops answering pings.
    pub fn connect(&self, address: &Address) -> Connection {
        let endpoint = Endpoint::from(address.0.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT);
        let channel = match self.tls.clone() {
            None => endpoint.connect_lazy(),
            Some(tls) => endpoint.connect_with_connector_lazy(tower::service_fn(move |uri: Uri| {
                let tls = tls.clone();
                async move {
                    tls.connect(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(0)).await.map(TokioIo::new)
                }
            })),
        };
        InterceptedService::new(channel, self.clone())
    }

    /// The server's side: lets a call through only if it presents this secret, hashed or, as an operator's
    /// own client may, as it is.
    pub fn check(&self, request: Request<()>) -> Result<Request<()>, Status> {
        let given = request.metadata().get("authorization").map_or(&[][..], |given| given.as_bytes());
        let known = || [self.header.as_bytes()].into_iter().chain(self.other_header.as_deref().map(str::as_bytes));
        let matches = |token: &[u8]| known().any(|known| token.ct_eq(known).into());
        if matches(given) || given.strip_prefix(b"Bearer ").is_some_and(|plain| matches(token(plain).as_bytes())) {
            Ok(request)
        } else {
            Err(Status::unauthenticated("the cluster secret is wrong: check VARVE_CLUSTER_SECRET"))
        }
    }
}

/// Hashed, so that any text fits in a header.
fn token(secret: &[u8]) -> String {
    format!("Bearer {}", hex::encode(Sha256::digest(secret)))
}

impl Interceptor for ClusterCredentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.header.clone());
        Ok(request)
    }
}

/// The answer of a node that cannot act as the leader.
pub fn not_leader(leader: Option<&str>) -> Status {
    match leader.filter(|leader| !leader.is_empty()).and_then(|leader| Some((leader, leader.parse().ok()?))) {
        Some((leader, header)) => {
            let mut status = Status::unavailable(format!("this node is not the leader: {leader} is"));
            status.metadata_mut().insert(LEADER_HEADER, header);
            status
        }
        None => Status::unavailable("the cluster has no leader"),
    }
}

/// A leader's answer to a gateway that has been serving another cluster.
pub fn another_cluster() -> Status {
    Status::failed_precondition("the nodes now belong to another cluster")
}

/// The leader that a [`not_leader`] answer points to.
pub fn leader_hint(status: &Status) -> Option<Address> {
    status.metadata().get(LEADER_HEADER)?.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses() {
        for good in ["127.0.0.1:7000", "varve-0.varve:7000", "[::1]:7000"] {
            assert_eq!(good.parse::<Address>().unwrap().to_string(), good);
        }
        for bad in ["", "host", ":7000", "host:port", "host:70000", "http://host:1", "a@host:1", "a b:1"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }

    #[test]
    fn only_the_same_secret_passes() {
        let secret = ClusterCredentials::new("sécret\n");
        let signed_by = |mut secret: ClusterCredentials| secret.call(Request::new(())).unwrap();
        assert!(secret.check(signed_by(secret.clone())).is_ok());
        assert!(secret.check(signed_by(ClusterCredentials::new("other"))).is_err());
        assert!(secret.check(Request::new(())).is_err());
        let rotating = ClusterCredentials::new("other").also_accepting(Some("sécret\n"));
        assert!(rotating.check(signed_by(secret.clone())).is_ok() && secret.check(signed_by(rotating)).is_err());
        let presenting = |header: &'static str| {
            signed_by(ClusterCredentials { header: AsciiMetadataValue::from_static(header), ..secret.clone() })
        };
        let accepted = |header| ClusterCredentials::new("plain").check(presenting(header)).is_ok();
        assert_eq!(["Bearer plain", "plain", "Bearer ", "Bearer plain2"].map(accepted), [true, false, false, false]);
    }
}
