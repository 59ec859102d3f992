//! The script's side of the pipes.

use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, sync_channel};

use mlua::{Error, Lua, Result};

use crate::protocol::{self, FromScript, Headers, Job, Lengths, Request, ToScript};

const PRINTED_AT_A_TIME: usize = 1 << 20;
const ERROR_BYTES: usize = 1 << 20;

pub struct Host {
    pub job: Job,
    frames: Receiver<(ToScript, Vec<u8>)>,
}

pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

fn read_frame(input: &mut impl Read) -> io::Result<(ToScript, Vec<u8>)> {
    let mut lengths = Lengths::default();
    input.read_exact(&mut lengths)?;
    let (head, body) = protocol::sizes(lengths)?;
    let (mut head, mut body) = (vec![0; head], vec![0; body]);
    input.read_exact(&mut head)?;
    input.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&head)?, body))
}

fn send(head: &FromScript, body: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&protocol::frame_start(head, body)?)?;
    output.write_all(body)?;
    output.flush()
}

impl Host {
    /// Returns the script's source too.
    pub fn connect() -> Option<(Self, Vec<u8>)> {
        let (sender, frames) = sync_channel(1);
        // If the gateway dies, this ends the process, whatever the script is doing.
        std::thread::spawn(move || {
            while read_frame(&mut io::stdin().lock()).is_ok_and(|frame| sender.send(frame).is_ok()) {}
            std::process::exit(1)
        });
        let Ok((ToScript::Start(job), source)) = frames.recv() else { return None };
        Some((Self { job, frames }, source))
    }

    pub fn of(lua: &Lua) -> Result<Rc<Self>> {
        lua.app_data_ref::<Rc<Self>>().map(|host| host.clone()).ok_or_else(|| Error::runtime("there is no gateway"))
    }

    pub fn print(&self, text: &[u8]) -> io::Result<()> {
        text.chunks(PRINTED_AT_A_TIME).try_for_each(|piece| send(&FromScript::Print, piece))
    }

    pub fn request(&self, request: Request, body: &[u8]) -> Result<Response> {
        send(&FromScript::Request(request), body)?;
        let mut response = Response { status: 0, headers: Vec::new(), body: Vec::new() };
        loop {
            match self.frames.recv().map_err(Error::runtime)? {
                (ToScript::Head { status, headers }, _) => (response.status, response.headers) = (status, headers),
                (ToScript::Chunk, chunk) => {
                    // Doubling would take most of the memory that the process has.
                    if response.body.spare_capacity_mut().len() < chunk.len() {
                        response.body.reserve_exact(chunk.len() + response.body.len() / 8);
                    }
                    response.body.extend(chunk);
                }
                (ToScript::End, _) => return Ok(response),
                (ToScript::Failed(cause), _) => return Err(Error::runtime(cause)),
                (ToScript::Start(_), _) => return Err(Error::runtime("the script has already started")),
            }
        }
    }

    pub fn finish(&self, error: Option<String>) -> ExitCode {
        let sent = match error {
            None => send(&FromScript::Passed, &[]),
            Some(text) => send(&FromScript::Failed, &text.as_bytes()[..text.len().min(ERROR_BYTES)]),
        };
        if sent.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
