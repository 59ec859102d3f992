//! A call with JSON to another server, as a hook's output shows it.

use std::time::Instant;

use http::StatusCode;

use crate::outbound::{Call, Outbound, cause};
use crate::output::Output;

/// The rest of an answer is not read.
const ANSWER_BYTES: usize = 1 << 20;
const SHOWN_BYTES: usize = 64 << 10;

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// The start of the body, without secrets.
    pub shown: String,
    head: String,
}

impl Answer {
    /// For a message.
    pub fn summary(&self) -> String {
        let separator = if self.shown.trim().is_empty() { "" } else { ": " };
        format!("(status code: {}){separator}{}", self.status.as_u16(), self.shown.trim())
    }
}

/// It writes nothing.
pub async fn quietly(outbound: &Outbound, mut call: Call, output: &Output) -> Result<Answer, String> {
    call.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("content-type"));
    call.headers.push(("content-type".into(), "application/json".into()));
    let (mut response, mut body) = (outbound.send(call).await?, Vec::new());
    let unreadable = |error| format!("cannot read the answer: {}", cause(&error));
    while body.len() < ANSWER_BYTES
        && let Some(chunk) = response.chunk().await.map_err(unreadable)?
    {
        body.extend(chunk);
    }
    let shown = body.get(..SHOWN_BYTES).map_or_else(|| output.redact(&body), |start| output.redact_cut(start));
    let line =
        |(name, value): (_, &http::HeaderValue)| format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
    let head = response.headers().iter().filter(|(name, _)| *name != http::header::SET_COOKIE).map(line).collect();
    Ok(Answer { status: response.status(), body, shown: String::from_utf8_lossy(&shown).into(), head })
}

pub async fn logged(outbound: &Outbound, call: Call, output: &mut Output) -> Result<Answer, String> {
    let (mut url, began) = (call.url.clone(), Instant::now());
    let _ = url.set_password(None);
    output.line(format_args!("Request:\n{} {url}", call.method));
    for (name, value) in &call.headers {
        output.line(format_args!(
            "{name}: {}",
            if name.eq_ignore_ascii_case("authorization") { "*******" } else { value }
        ));
    }
    output.line(format_args!("\n{}\n", String::from_utf8_lossy(&call.body)));
    let answer = quietly(outbound, call, output).await;
    output.line(format_args!("Request duration: {:.1?}", began.elapsed()));
    answer.inspect(|it| output.line(format_args!("\nResponse:\n{}\n{}\n{}", it.status, it.head, it.shown)))
}
