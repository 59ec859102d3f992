//! A Parquet file's schema and first rows. The decoder is a child process, which asks for each range that it needs.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::Stored;
use super::grid::ROWS;
use super::parquet_reader::{ARGUMENT, Report};
use crate::failure::{Failure, Result};

const READ_BYTES: u64 = 128 << 20;
const READS: usize = 600;
const REPORT_BYTES: u64 = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(20);

static DECODERS: Semaphore = Semaphore::const_new(2);

fn undecodable(why: impl std::fmt::Display) -> Failure {
    Failure::new(StatusCode::UNPROCESSABLE_ENTITY, why)
}

/// Fills in as much as can be had.
async fn decode(stored: Stored<'_>, outline: &mut Value, rows: &mut Vec<Vec<Option<String>>>) -> Result<()> {
    let _turn = DECODERS.acquire().await;
    let start = || Command::from(varve_confinement::command(ARGUMENT)?).kill_on_drop(true).spawn();
    let mut child = start().map_err(|error| undecodable(format_args!("its decoder cannot start: {error}")))?;
    let stopped = || undecodable("it is damaged, or needs too much memory to decode");
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or_else(stopped)?;
    let mut reports = BufReader::new(output.take(REPORT_BYTES)).lines();
    input.write_u64(stored.size()).await.map_err(|_| stopped())?;
    let (mut reads, mut bytes) = (0, 0u64);
    loop {
        let line = reports.next_line().await.ok().flatten().ok_or_else(stopped)?;
        match serde_json::from_str(&line).map_err(|_| stopped())? {
            Report::Need(range) if range.is_empty() || range.end > stored.size() => return Err(stopped()),
            Report::Need(range) => {
                (reads, bytes) = (reads + 1, bytes.saturating_add(range.end - range.start));
                if reads > READS || bytes > READ_BYTES {
                    return Err(undecodable("its first rows take too much reading"));
                }
                input.write_all(&stored.read(range).await?).await.map_err(|_| stopped())?;
            }
            Report::Outline(found) => *outline = json!(found),
            Report::Row(row)
                if rows.len() < ROWS && outline["columns"].as_array().is_some_and(|it| it.len() == row.len()) =>
            {
                rows.push(row);
            }
            Report::Row(_) => return Err(stopped()),
            Report::End(error) => return error.map_or(Ok(()), |error| Err(undecodable(error))),
        }
    }
}

pub async fn preview(stored: Stored<'_>) -> Result<Value> {
    let (mut grid, mut rows) = (Value::Null, Vec::new());
    let ended = tokio::time::timeout(PATIENCE, decode(stored, &mut grid, &mut rows)).await;
    match ended.unwrap_or_else(|_| Err(undecodable("it takes too long to decode"))) {
        Err(failure) if grid.is_null() || failure.needs_login() => return Err(failure),
        Ok(()) if grid.is_null() => return Err(undecodable("it has no schema")),
        ended => grid["failure"] = ended.err().map(|failure| failure.message).into(),
    }
    grid["kind"] = "grid".into();
    grid["is_cut"] = (grid["total_rows"].as_u64() > Some(rows.len() as u64)).into();
    grid["rows"] = json!(rows);
    Ok(grid)
}
