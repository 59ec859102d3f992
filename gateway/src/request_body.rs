//! A request's body, which may not stall for ever, and which is read out if its handler refuses it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures::StreamExt;
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Sleep, sleep, timeout};
use varve_engine::Content;
use varve_model::Invalid;

use crate::headers::{content_md5, text};

const SILENCE: Duration = Duration::from_secs(60);
/// Closing on unread data resets the connection, and the client would see that in place of our error.
const LINGER: Duration = Duration::from_secs(5);

pub struct RequestBody {
    /// Taken on drop.
    incoming: Option<Incoming>,
    /// The first read would invite a body that the client is holding back.
    withheld: bool,
    silence: Option<Pin<Box<Sleep>>>,
    arrival: Arrival,
}

/// Tells whether a handler is waiting for its client to send more.
#[derive(Clone, Default)]
pub struct Arrival(Option<Arc<AtomicBool>>);

impl Arrival {
    pub fn is_awaited(&self) -> bool {
        self.0.as_ref().is_some_and(|awaited| awaited.load(Relaxed))
    }
}

impl RequestBody {
    pub fn wrap(incoming: Incoming, awaits_continue: bool) -> (Body, Arrival) {
        if incoming.is_end_stream() {
            return (Body::empty(), Arrival::default());
        }
        let arrival = Arrival(Some(Arc::default()));
        let body =
            Self { incoming: Some(incoming), withheld: awaits_continue, silence: None, arrival: arrival.clone() };
        (Body::new(body), arrival)
    }
}

pub fn into_stream(body: Body) -> varve_blockstore::Body {
    body.into_data_stream().map(|chunk| chunk.map_err(io::Error::other)).boxed()
}

/// A body that is an object's bytes, with what the headers promise of them.
pub fn content(body: Body, headers: &HeaderMap) -> Result<Content, Invalid> {
    let length = text(headers, "content-length").and_then(|length| length.parse().ok());
    Ok(Content { md5: content_md5(headers)?, ..Content::new(into_stream(body), length) })
}

impl http_body::Body for RequestBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.withheld = false;
        let Some(incoming) = &mut self.incoming else { return Poll::Ready(None) };
        let polled = Pin::new(incoming).poll_frame(context);
        self.arrival.0.iter().for_each(|awaited| awaited.store(polled.is_pending(), Relaxed));
        if let Poll::Ready(frame) = polled {
            self.silence = None;
            if frame.is_none() {
                self.incoming = None;
            }
            return Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)));
        }
        ready!(self.silence.get_or_insert_with(|| Box::pin(sleep(SILENCE))).as_mut().poll(context));
        Poll::Ready(Some(Err(io::Error::new(io::ErrorKind::TimedOut, format!("nothing arrived for {SILENCE:?}")))))
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.as_ref().map_or_else(|| SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if let Some(mut incoming) = self.incoming.take().filter(|incoming| !self.withheld && !incoming.is_end_stream())
        {
            tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = incoming.frame().await {} }));
        }
    }
}
