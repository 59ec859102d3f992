//! Runs a Lua script in a process of its own, and makes its calls for it.

use std::io;
use std::os::unix::process::ExitStatusExt;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Method, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use varve_lua::protocol::{self, FromScript, Job, Lengths, Request, ToScript};

use super::{Failure, Result};
use crate::Body;
use crate::file::{Script, Source};
use crate::outbound::{Call, cause, parse_url};
use crate::output::Output;
use crate::run::{Context, user};

const SCRIPT_BYTES: usize = 4 << 20;
const CHUNK_BYTES: usize = 1 << 20;
const TRACEBACK: &str = "\nstack traceback:";
/// Hangup, interrupt, kill and terminate, which come from outside: the machine is stopping, or short of memory.
const FROM_OUTSIDE: [i32; 4] = [1, 2, 9, 15];
const API_OUTAGE: Failure = Failure::Outage("Varve's API was unavailable to its script");

pub async fn run(context: Context<'_>, hook: &Script, output: &mut Output) -> Result {
    let (settings, mut args) = (&context.actions.settings, hook.args.clone());
    settings.secrets.expand_all(&mut args, output)?;
    let _slots = context.actions.slots.take(context.order, settings.timeout).await?;
    let (name, source) = match &hook.source {
        Source::Inline { text, .. } => (&context.hook.id, text.clone().into_bytes()),
        Source::Path(path) => (path, fetch(context, path).await?),
    };
    let job = Job {
        name: name.clone(),
        action: context.action_table(),
        args,
        username: user(context.order).to_owned(),
        memory_bytes: settings.memory_bytes,
        s3_endpoint: settings.s3_endpoint.clone(),
    };
    let mut process = Process::start(context).map_err(|error| {
        tracing::error!("cannot start a process for a script: {error}");
        Failure::Outage("its process could not be started")
    })?;
    let served = tokio::time::timeout(settings.timeout, process.serve(job, &source, output)).await;
    // It is gone, and its memory with it, before another takes its slot.
    let _ = process.child.start_kill();
    let status = process.child.wait().await;
    let late =
        || format!("the script ran for longer than --hook-timeout, {}", humantime::format_duration(settings.timeout));
    match (served, status.ok().and_then(|status| status.signal())) {
        (Ok(Ok(Ok(()))), _) => Ok(()),
        _ if process.met_outage => Err(API_OUTAGE),
        (Ok(Ok(failure)), _) => failure,
        (Err(_), _) => Err(late().into()),
        (Ok(Err(error)), _) if error.kind() == io::ErrorKind::Other => Err(error.to_string().into()),
        (_, Some(signal)) if FROM_OUTSIDE.contains(&signal) => Err(Failure::Outage("its process was killed")),
        _ => Err("the script's process crashed, most likely past --hook-memory-mib".into()),
    }
}

/// As the user, or `script_path` would show the start of any object in a syntax error.
async fn fetch(context: Context<'_>, path: &str) -> Result<Vec<u8>> {
    let [reference, escaped] = [&context.file.r#ref, path].map(varve_lua::escape);
    let url = format!("/repositories/{}/refs/{reference}/objects?path={escaped}", context.repository.name());
    let request = http::Request::get(url).body(Bytes::new()).map_err(|_| "its script_path is too long")?;
    let ((head, mut body), mut source) =
        (context.actions.api.call(context.order, request).await.into_parts(), Vec::new());
    while let Some(chunk) = body.try_next().await.map_err(|_| API_OUTAGE)? {
        source.extend(chunk);
        if source.len() > SCRIPT_BYTES {
            return Err(format!("the script {path:?} is larger than {} MiB", SCRIPT_BYTES >> 20).into());
        }
    }
    match head.status {
        StatusCode::OK => Ok(source),
        StatusCode::SERVICE_UNAVAILABLE => Err(API_OUTAGE),
        status => {
            let answer: serde_json::Value = serde_json::from_slice(&source).unwrap_or_default();
            let cause = answer["detail"].as_str().or(answer["message"].as_str()).unwrap_or_default();
            Err(format!("could not load script_path {path:?}: HTTP {}: {cause}", status.as_u16()).into())
        }
    }
}

struct Process<'a> {
    context: Context<'a>,
    child: Child,
    input: ChildStdin,
    frames: BufReader<ChildStdout>,
    /// If it then fails, that may not be its verdict.
    met_outage: bool,
}

impl<'a> Process<'a> {
    fn start(context: Context<'a>) -> io::Result<Self> {
        let mut child = Command::from(varve_confinement::command(varve_lua::ARGUMENT)?).kill_on_drop(true).spawn()?;
        let (input, frames) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { context, child, input, frames: BufReader::new(frames), met_outage: false })
    }

    async fn send(&mut self, head: &ToScript, body: &[u8]) -> io::Result<()> {
        self.input.write_all(&[&protocol::frame_start(head, body)?, body].concat()).await
    }

    async fn receive(&mut self) -> io::Result<(FromScript, Vec<u8>)> {
        let mut lengths = Lengths::default();
        self.frames.read_exact(&mut lengths).await?;
        let (head, body) = protocol::sizes(lengths)?;
        let (mut head, mut body) = (vec![0; head], vec![0; body]);
        self.frames.read_exact(&mut head).await?;
        self.frames.read_exact(&mut body).await?;
        Ok((serde_json::from_slice(&head)?, body))
    }

    /// An error is the pipes'.
    async fn serve(&mut self, job: Job, source: &[u8], output: &mut Output) -> io::Result<Result> {
        let room = self.context.actions.settings.output_bytes;
        self.send(&ToScript::Start(job), source).await?;
        loop {
            match self.receive().await? {
                (FromScript::Print, text) => {
                    output.write(&text);
                    if output.len() > room {
                        output.cut(room);
                        return Ok(Err(
                            format!("the script printed more than --hook-output-mib, {}", room >> 20).into()
                        ));
                    }
                }
                (FromScript::Request(request), body) => {
                    let end = self.answer(request, body).await?.map_or_else(ToScript::Failed, |()| ToScript::End);
                    self.send(&end, &[]).await?;
                }
                (FromScript::Passed, _) => return Ok(Ok(())),
                (FromScript::Failed, text) => {
                    let text = String::from_utf8_lossy(&text);
                    let (message, traceback) = text.split_at(text.find(TRACEBACK).unwrap_or(text.len()));
                    traceback.lines().skip(1).for_each(|line| output.line(line));
                    return Ok(Err(message.into()));
                }
            }
        }
    }

    /// The body goes to the script as it arrives, so the gateway never holds it. The inner error is for the script.
    async fn answer(&mut self, request: Request, body: Vec<u8>) -> io::Result<std::result::Result<(), String>> {
        let is_internal = request.is_internal;
        let (head, mut body) = match call(self.context, request, body).await {
            Ok(response) => response.into_parts(),
            Err(cause) => return Ok(Err(cause)),
        };
        self.met_outage |= is_internal && head.status == StatusCode::SERVICE_UNAVAILABLE;
        let headers =
            head.headers.iter().map(|(name, it)| (name.to_string(), String::from_utf8_lossy(it.as_bytes()).into()));
        self.send(&ToScript::Head { status: head.status.as_u16(), headers: headers.collect() }, &[]).await?;
        let mut room = self.context.actions.settings.memory_bytes;
        while let Some(chunk) = body.next().await {
            self.met_outage |= is_internal && chunk.is_err();
            let chunk = match chunk {
                Ok(chunk) if chunk.len() <= room => chunk,
                Ok(_) => return Ok(Err("the answer is larger than --hook-memory-mib".into())),
                Err(error) => return Ok(Err(format!("cannot read the answer: {error}"))),
            };
            room -= chunk.len();
            for piece in chunk.chunks(CHUNK_BYTES) {
                self.send(&ToScript::Chunk, piece).await?;
            }
        }
        Ok(Ok(()))
    }
}

async fn call(
    context: Context<'_>,
    request: Request,
    body: Vec<u8>,
) -> std::result::Result<http::Response<Body>, String> {
    let (Request { is_internal, method, url, headers }, actions) = (request, context.actions);
    let method: Method = method.parse().map_err(|_| format!("{method:?} is not a method"))?;
    if !is_internal {
        // The script's own time runs out first.
        let call = Call { method, url: parse_url(&url)?, headers, body, timeout: 2 * actions.settings.timeout };
        let response = actions.outbound.send(call).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut answer =
            http::Response::new(response.bytes_stream().map_err(|it| io::Error::other(cause(&it))).boxed());
        (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
        return Ok(answer);
    }
    // No library asks for more, and so no script gets at keys or users.
    if !url.starts_with("/repositories/") {
        return Err("a script can call only a repository's operations".into());
    }
    let request = headers.iter().fold(http::Request::builder(), |request, (name, value)| request.header(name, value));
    let request =
        request.method(method).uri(url).body(body.into()).map_err(|error| format!("invalid request: {error}"))?;
    Ok(actions.api.call(context.order, request).await)
}
