//! How a transfer is going, and how it went.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use varve_model::{format_count, format_number};

use super::Manner;
use super::source::Item;
use crate::args::Output;
use crate::exit::{self, Exit};
use crate::output::{emit, plain, remark, size};
use crate::remote;

const BAR: &str =
    "{wide_bar:.cyan/dim} {percent:>3}%  {msg}  {binary_bytes}/{binary_total_bytes}  {binary_bytes_per_sec}  {eta}";
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

pub enum Done {
    /// So many bytes.
    Moved(u64),
    Skipped,
}

#[derive(Default, Serialize)]
pub struct Counts {
    copied: u64,
    bytes: u64,
    unchanged: u64,
    deleted: u64,
    failed: u64,
    /// Downloads of linked or imported objects, whose ETags are no MD5 of their bytes.
    unverified: u64,
    /// What the server has moved by itself, whose objects are not counted.
    renamed: Vec<serde_json::Value>,
    dry_run: bool,
    #[serde(skip)]
    expected: u64,
    #[serde(skip)]
    first_failure: Option<(Exit, String)>,
}

impl Counts {
    pub fn of_renames(renamed: Vec<serde_json::Value>) -> Self {
        Self { renamed, ..Self::default() }
    }
}

pub struct Tally {
    counts: Mutex<Counts>,
    bar: ProgressBar,
    output: Output,
    manner: Manner,
}

impl Tally {
    pub fn new(output: Output, dry_run: bool, manner: Manner) -> Self {
        let bar = if io::stderr().is_terminal() && !dry_run { ProgressBar::new(0) } else { ProgressBar::hidden() };
        bar.set_style(ProgressStyle::with_template(BAR).expect("it is a constant").progress_chars("━━─"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(REDRAW_INTERVAL);
        }
        Self { counts: Mutex::new(Counts { dry_run, ..Counts::default() }), bar, output, manner }
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn draw(&self, it: &Counts) {
        if !self.bar.is_hidden() {
            let ended = format_number(it.copied + it.unchanged + it.failed);
            self.bar.set_message(format!("{ended}/{}", format_count(it.expected, "object")));
        }
    }

    pub fn expect(&self, bytes: u64) {
        let mut counts = self.counts();
        counts.expected += 1;
        self.bar.inc_length(bytes);
        self.draw(&counts);
    }

    pub fn advance(&self, bytes: u64) {
        self.bar.inc(bytes);
    }

    pub fn note_unverified(&self) {
        self.counts().unverified += 1;
    }

    pub fn has_failures(&self) -> bool {
        self.counts().failed > 0
    }

    fn foretell(&self, counts: &Counts, what: impl FnOnce() -> String) -> anyhow::Result<()> {
        if counts.dry_run && !self.output.json { emit(format!("Would {}\n", what())) } else { Ok(()) }
    }

    /// Gives back an error that every other job would meet too.
    pub fn ended(&self, item: &Item, to: impl FnOnce() -> String, result: anyhow::Result<Done>) -> anyhow::Result<()> {
        let (mut counts, verb) = (self.counts(), if self.manner.moves { "move" } else { "copy" });
        match result {
            Ok(Done::Moved(bytes)) => {
                (counts.copied, counts.bytes) = (counts.copied + 1, counts.bytes + bytes);
                self.foretell(&counts, || format!("{verb} {item} to {}", to()))?;
            }
            Ok(Done::Skipped) => {
                counts.unchanged += 1;
                self.bar.dec_length(item.size());
            }
            Err(error) => {
                let error = error.context(format!("cannot {verb} {item}"));
                let (exit, hint) = exit::judge(&error);
                let is_full =
                    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::StorageFull);
                let is_unknown = exit == Exit::Denied && !remote::is_denial(&error);
                // These are about the branch or the repository, and not about one path.
                let is_shut = matches!(exit, Exit::Guarded | Exit::NotFound) && !hint.is_empty();
                if is_full || is_unknown || is_shut || exit == Exit::Unavailable {
                    return Err(error);
                }
                counts.failed += 1;
                counts.first_failure.get_or_insert_with(|| (exit, hint.to_owned()));
                self.bar.suspend(|| remark(&format!("error: {}", plain(format_args!("{error:#}")))));
            }
        }
        self.draw(&counts);
        Ok(())
    }

    /// Of which some were refused, and have been named.
    pub fn deleted(&self, paths: impl IntoIterator<Item = impl Display>, refused: u64) -> anyhow::Result<()> {
        let mut counts = self.counts();
        for path in paths {
            counts.deleted += 1;
            self.foretell(&counts, || format!("delete {path}"))?;
        }
        (counts.deleted, counts.failed) = (counts.deleted.saturating_sub(refused), counts.failed + refused);
        Ok(())
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    /// `result` says whether it ran to its end.
    pub fn report(&self, result: anyhow::Result<()>) -> anyhow::Result<()> {
        let counts = self.counts();
        let Counts { copied, bytes, unchanged, deleted, failed, dry_run, expected, .. } = *counts;
        if copied + unchanged + deleted > 0 || (failed == 0 && result.is_ok()) || self.output.json {
            let verb = [["Copied", "Moved"], ["Would copy", "Would move"]][usize::from(dry_run)]
                [usize::from(self.manner.moves)];
            let mut said = vec![format!("{verb} {} ({})", format_count(copied, "object"), size(bytes))];
            let others = [
                (counts.unverified, "checked only by size"),
                (unchanged, "unchanged"),
                (deleted, if dry_run { "to delete" } else { "deleted" }),
                (failed, "failed"),
            ];
            said.extend(
                others
                    .iter()
                    .filter(|(count, _)| *count > 0)
                    .map(|(count, how)| format!("{} {how}", format_number(*count))),
            );
            self.output.show(&*counts, |_| said.join(", "))?;
        }
        result?;
        let (exit, hint) = counts.first_failure.clone().unwrap_or((Exit::Denied, String::new()));
        let kept = if self.manner.prunes && deleted == 0 { ", so nothing was deleted" } else { "" };
        match failed {
            0 => Ok(()),
            1 if expected == 1 && !self.manner.prunes => Err(exit::Quietly::Said(exit, hint).into()),
            _ => Err(exit.error(format_args!("{} failed{kept}", format_count(failed, "object")), hint)),
        }
    }
}
