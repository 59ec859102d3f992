//! A proxy in front of MinIO that spoils some requests. It relays bytes untouched, so signatures hold.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::StdRng;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const BUFFER_BYTES: usize = 32 << 10;
const SPOILED_SHARE: f64 = 0.4;
const DELAY_MS: std::ops::Range<u64> = 50..2000;

#[derive(Clone, Copy)]
pub enum Trouble {
    Errors,
    Delays,
}

#[derive(Clone, Copy)]
enum Fate {
    Pass,
    Answer(&'static str),
    ResetBefore,
    /// MinIO has acted, and the gateway cannot know.
    ResetAfter,
    DelayBefore(Duration),
    DelayAfter(Duration),
}

struct Spell {
    trouble: Trouble,
    rng: StdRng,
    spoiled: u64,
}

#[derive(Clone, Default)]
pub struct Proxy(Arc<Mutex<Option<Spell>>>);

impl Proxy {
    pub fn start(listener: TcpListener, upstream: &'static str) -> Self {
        let proxy = Self::default();
        let accepting = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                // A connection that fails is closed, which is all that a proxy can do about it.
                tokio::spawn(accepting.clone().relay(client, upstream));
            }
        });
        proxy
    }

    /// Makes trouble while `during` runs, and returns how many requests met it.
    pub async fn spoil(&self, trouble: Trouble, rng: StdRng, during: impl Future<Output = ()>) -> u64 {
        *self.0.lock() = Some(Spell { trouble, rng, spoiled: 0 });
        during.await;
        self.0.lock().take().map_or(0, |spell| spell.spoiled)
    }

    fn next_fate(&self) -> Fate {
        let mut spell = self.0.lock();
        let Some(Spell { trouble, rng, spoiled }) = spell.as_mut() else { return Fate::Pass };
        if !rng.random_bool(SPOILED_SHARE) {
            return Fate::Pass;
        }
        *spoiled += 1;
        let delay = Duration::from_millis(rng.random_range(DELAY_MS));
        match (trouble, rng.random_range(0..4)) {
            (Trouble::Errors, 0) => Fate::Answer("500 Internal Server Error"),
            (Trouble::Errors, 1) => Fate::Answer("503 Slow Down"),
            (Trouble::Errors, 2) => Fate::ResetBefore,
            (Trouble::Errors, _) => Fate::ResetAfter,
            (Trouble::Delays, 0 | 1) => Fate::DelayBefore(delay),
            (Trouble::Delays, _) => Fate::DelayAfter(delay),
        }
    }

    async fn relay(self, mut client: TcpStream, upstream: &str) -> Result<(), io::Error> {
        let mut server = TcpStream::connect(upstream).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut request, mut answer) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES]);
        // HTTP/1.1 clients take turns with the server, so the first bytes after an answer begin a request.
        let mut unanswered = None;
        loop {
            tokio::select! {
                bytes = client.read(&mut request) => {
                    let bytes @ 1.. = bytes? else { return Ok(()) };
                    if unanswered.is_none() {
                        match *unanswered.insert(self.next_fate()) {
                            Fate::Answer(status) => return refuse(client, status).await,
                            Fate::ResetBefore => return client.set_zero_linger(),
                            Fate::DelayBefore(delay) => tokio::time::sleep(delay).await,
                            Fate::Pass | Fate::ResetAfter | Fate::DelayAfter(_) => {}
                        }
                    }
                    server.write_all(&request[..bytes]).await?;
                }
                bytes = server.read(&mut answer) => {
                    let bytes @ 1.. = bytes? else { return Ok(()) };
                    match unanswered.take() {
                        Some(Fate::ResetAfter) => return client.set_zero_linger(),
                        Some(Fate::DelayAfter(delay)) => tokio::time::sleep(delay).await,
                        _ => {}
                    }
                    client.write_all(&answer[..bytes]).await?;
                }
            }
        }
    }
}

async fn refuse(mut client: TcpStream, status: &str) -> io::Result<()> {
    let answer = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    client.write_all(answer.as_bytes()).await?;
    // Closing with the request's body unread would reset the connection, and lose the answer.
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}
