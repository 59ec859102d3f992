//! One HTTP/1.1 connection, which is opened again after a failure.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::response::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, SizeHint};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

const QUOTED_BYTES: usize = 400;

/// A request that was not served, as opposed to one that was answered wrongly.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it answered {status}: {text}")]
    Refused { status: StatusCode, text: String },
    #[error("the connection failed: {0}")]
    Transport(String),
    #[error("no answer within {0:?}")]
    Timeout(Duration),
}

impl Failure {
    pub fn refused(status: StatusCode, body: &[u8]) -> Self {
        Self::Refused { status, text: String::from_utf8_lossy(&body[..body.len().min(QUOTED_BYTES)]).into_owned() }
    }

    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        match error.downcast_ref() {
            Some(Self::Refused { status, .. }) => Some(*status),
            _ => None,
        }
    }

    /// Whether load can explain the error. It cannot explain a 404 for an object that exists.
    pub fn is_from_load(error: &anyhow::Error) -> bool {
        match error.downcast_ref() {
            Some(Self::Refused { status, .. }) => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            Some(Self::Transport(_) | Self::Timeout(_)) => true,
            None => false,
        }
    }

    pub fn is_timeout(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(Self::Timeout(_)))
    }

    fn transport(error: impl Into<anyhow::Error>) -> Self {
        Self::Transport(format!("{:#}", error.into()))
    }
}

/// A body of known length. Its pieces may share memory, so a gibibyte needs none.
#[derive(Clone, Default)]
pub struct Payload(pub VecDeque<Bytes>);

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Self {
        Self(Some(bytes).into_iter().filter(|bytes| !bytes.is_empty()).collect())
    }
}

impl Payload {
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|piece| piece.len() as u64).sum()
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes())
    }
}

pub struct Connection {
    address: String,
    host: Option<HeaderValue>,
    timeout: Duration,
    /// Taken for the length of an exchange, so one that is abandoned closes the connection.
    sender: Option<SendRequest<Payload>>,
}

impl Connection {
    /// `address` is `HOST:PORT`, and `timeout` bounds each whole exchange.
    pub fn new(address: &str, timeout: Duration) -> Self {
        Self { address: address.into(), host: HeaderValue::from_str(address).ok(), timeout, sender: None }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The body of a successful answer to a plain GET.
    pub async fn get(&mut self, path: &str) -> anyhow::Result<Bytes> {
        Ok(self.succeed(Request::get(path).body(Payload::default())?).await?.into_body())
    }

    pub async fn succeed(&mut self, request: Request<Payload>) -> Result<Response<Bytes>, Failure> {
        let answer = self.send(request).await?;
        if answer.status().is_success() { Ok(answer) } else { Err(Failure::refused(answer.status(), answer.body())) }
    }

    pub async fn send(&mut self, request: Request<Payload>) -> Result<Response<Bytes>, Failure> {
        let mut pieces = Vec::new();
        let head = self.stream(request, |_, piece| pieces.push(piece)).await?;
        let body = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
        Ok(Response::from_parts(head, body))
    }

    /// Hands the answer's body over as it arrives.
    pub async fn stream(
        &mut self,
        mut request: Request<Payload>,
        mut receive: impl FnMut(StatusCode, Bytes),
    ) -> Result<Parts, Failure> {
        if let Some(host) = &self.host {
            request.headers_mut().entry(HOST).or_insert_with(|| host.clone());
        }
        let timeout = self.timeout;
        let exchange = async {
            let mut sender = self.ready().await?;
            let (head, mut body) = sender.send_request(request).await.map_err(Failure::transport)?.into_parts();
            while let Some(frame) = body.frame().await {
                if let Ok(piece) = frame.map_err(Failure::transport)?.into_data() {
                    receive(head.status, piece);
                }
            }
            self.sender = Some(sender);
            Ok(head)
        };
        tokio::time::timeout(timeout, exchange).await.map_err(|_| Failure::Timeout(timeout))?
    }

    async fn ready(&mut self) -> Result<SendRequest<Payload>, Failure> {
        if let Some(mut sender) = self.sender.take()
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let stream = TcpStream::connect(&self.address).await.map_err(Failure::transport)?;
        stream.set_nodelay(true).map_err(Failure::transport)?;
        let (sender, driver) = handshake(TokioIo::new(stream)).await.map_err(Failure::transport)?;
        tokio::spawn(driver);
        Ok(sender)
    }
}
