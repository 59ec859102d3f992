//! The actions in one file of a log. None of it is held in the gateway's memory but the line that is being read.

use std::io;
use std::pin::pin;

use futures::{StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::process::Command;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use super::actions::{Action, Line};
use super::checkpoint_reader::{self, Report};
use super::log::corrupt;
use crate::diff::folder::{File, Folder};
use crate::limits::{ACTION_BYTES, CHECKPOINT_BYTES, MESSAGE_VALUES};
use crate::{Error, Result, json};

/// Gives each action to `take`, until that returns false.
pub async fn read(folder: &Folder<'_>, file: &File, mut take: impl FnMut(Action) -> bool) -> Result<()> {
    let fault = |cause: String| corrupt(folder, format_args!("{}: {cause}", file.path));
    let content = folder.read(file, 0..file.size).await?;
    if file.path.ends_with(".json") {
        let parse = |line: &str| Ok(serde_json::from_str::<Line>(line)?.into_actions().all(&mut take));
        let lines = each_line(StreamReader::new(content.map_err(io::Error::other)), &fault, parse).await?;
        return if lines == 0 { Err(fault("it is empty".into())) } else { Ok(()) };
    }
    if file.size > CHECKPOINT_BYTES {
        let path = &file.path;
        return Err(Error::Unreadable(format!("{path:?} of {folder} has more than {CHECKPOINT_BYTES} bytes")));
    }
    let start = || Command::from(varve_confinement::command(checkpoint_reader::ARGUMENT)?).kill_on_drop(true).spawn();
    let pipes = start().and_then(|mut child| {
        child.stdin.take().zip(child.stdout.take()).zip(Some(child)).ok_or(io::ErrorKind::BrokenPipe.into())
    });
    let cannot_start = |error| varve_engine::Error::Unavailable(format!("cannot start a checkpoint's reader: {error}"));
    let ((mut input, output), _child) = pipes.map_err(cannot_start)?;
    // It reads everything before it writes anything. If it has died, its output says so.
    let (mut content, mut sent) = (pin!(content), input.write_all(&file.size.to_le_bytes()).await);
    while sent.is_ok()
        && let Some(chunk) = content.try_next().await?
    {
        sent = input.write_all(&chunk).await;
    }
    drop(input);
    let mut outcome = Err("reading it crashed, or took too much memory".to_owned());
    let report = |line: &str| {
        let (goes_on, error) = match serde_json::from_str(line)? {
            Report::Action(action) => (take(action), None),
            Report::End(error) => (false, error),
        };
        if !goes_on {
            outcome = error.map_or(Ok(()), Err);
        }
        Ok(goes_on)
    };
    each_line(output, &fault, report).await?;
    outcome.map_err(fault)
}

/// Returns how many it has read that are not blank.
async fn each_line(
    text: impl AsyncRead,
    fault: impl Fn(String) -> Error,
    mut take: impl FnMut(&str) -> serde_json::Result<bool>,
) -> Result<usize> {
    let (mut lines, mut count) = (
        pin!(FramedRead::new(text, LinesCodec::new_with_max_length(ACTION_BYTES)).zip(futures::stream::iter(1u64..))),
        0,
    );
    while let Some((line, number)) = lines.next().await {
        let line = line.map_err(|error| match error {
            LinesCodecError::MaxLineLengthExceeded => {
                fault(format!("line {number} has more than {ACTION_BYTES} bytes"))
            }
            LinesCodecError::Io(error) => {
                error.downcast().unwrap_or_else(|error| fault(format!("line {number}: {error}")))
            }
        })?;
        tokio::task::consume_budget().await;
        if line.trim_ascii().is_empty() {
            continue;
        }
        count += 1;
        json::check(line.as_bytes(), MESSAGE_VALUES).map_err(|cause| fault(format!("line {number}: {cause}")))?;
        if !take(&line).map_err(|error| fault(format!("line {number} is no action: {error}")))? {
            break;
        }
    }
    Ok(count)
}
