//! What long or destructive commands say on standard error, beside their results.

use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::bail;

use crate::args::Consent;
use crate::exit::Exit;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub fn prompt(question: &str) -> io::Result<String> {
    write!(io::stderr(), "{question}")?;
    Ok(io::stdin().lock().lines().next().transpose()?.unwrap_or_default().trim().to_owned())
}

impl Consent {
    pub fn ask(&self, question: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Exit::Usage.error("this deletes data, and there is no terminal to ask at: give --yes", ""));
        }
        match prompt(&format!("{question} [y/N] "))?.to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => bail!("nothing was changed"),
        }
    }
}

/// Shows that something goes on, if it takes long and there is a terminal.
pub async fn waiting<T>(what: &str, work: impl Future<Output = T>) -> T {
    let progress = Progress::default();
    let count = async {
        for seconds in 1u64.. {
            tokio::time::sleep(Duration::from_secs(1)).await;
            progress.show(what, || format!("{seconds} s"));
        }
    };
    tokio::select! {
        result = work => result,
        () = count, if io::stderr().is_terminal() => unreachable!("it counts for ever"),
    }
}

/// One line that is drawn again and again. Without a terminal, it is a line for each stage, and one now and then.
#[derive(Default)]
pub struct Progress(Mutex<Option<(String, Instant)>>);

impl Progress {
    pub fn show(&self, stage: &str, detail: impl FnOnce() -> String) {
        let (Ok(mut shown), mut out) = (self.0.lock(), io::stderr()) else { return };
        let interval = if out.is_terminal() { REDRAW_INTERVAL } else { LOG_INTERVAL };
        if shown.as_ref().is_some_and(|(last, at)| last == stage && at.elapsed() < interval) {
            return;
        }
        *shown = Some((stage.to_owned(), Instant::now()));
        let line = [stage, &detail()].join(": ");
        let line = line.trim_end_matches(": ");
        // Without wrapping, or a long line could not be drawn over.
        let _ = if out.is_terminal() { write!(out, "\r\x1b[K\x1b[?7l{line}\x1b[?7h") } else { writeln!(out, "{line}") };
    }

    pub fn clear(&self) {
        if self.0.lock().is_ok_and(|mut shown| shown.take().is_some()) && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
