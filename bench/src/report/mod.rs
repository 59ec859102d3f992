//! Results as Markdown and as a chart. A figure is the median of its runs.

mod chart;
mod comparison;
mod figures;
mod suites;
mod targets;

use std::collections::BTreeSet;

pub use chart::chart;
pub use figures::summary;

use crate::results::{Results, Series};

/// The series of one setup.
struct Setup<'a> {
    name: &'a str,
    series: Vec<&'a Series>,
}

impl<'a> Setup<'a> {
    fn all(results: &'a Results) -> Vec<Self> {
        let names: BTreeSet<_> = results.series.iter().map(|series| series.setup.as_str()).collect();
        let of = |name| Self { name, series: results.series.iter().filter(|series| series.setup == name).collect() };
        // `serve` before `cluster`, and a directory before MinIO.
        let mut setups: Vec<_> = names.into_iter().map(of).collect();
        setups.sort_by_key(|setup| !setup.name.starts_with("serve"));
        setups
    }

    fn find(&self, row: &str, side: &str) -> Option<&'a Series> {
        self.series.iter().copied().find(|series| series.row == row && series.side == side)
    }

    fn conditions(&self) -> String {
        let describe = |series: &&Series| {
            let c = &series.conditions;
            format!("{}; scale {}, seed {}, loops of {} s.", c.machine, c.scale, c.seed, c.duration_s)
        };
        let machines: BTreeSet<_> = self.series.iter().map(describe).collect();
        let versions: BTreeSet<_> =
            self.series.iter().map(|series| format!("{}: {}", series.side, series.version)).collect();
        machines.into_iter().chain(versions).map(|line| format!("- {line}\n")).collect()
    }
}

/// A titled table, or nothing if it has no rows.
fn table(title: &str, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: String = rows.into_iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    if rows.is_empty() {
        return rows;
    }
    format!("\n### {title}\n\n| {} |\n|{}\n{rows}", header.join(" | "), "---|".repeat(header.len()))
}

pub fn markdown(results: &Results) -> String {
    let sections = [
        comparison::against_peer,
        comparison::baselines,
        comparison::costs,
        suites::growth,
        suites::command_line,
        suites::slow_blockstore,
        suites::overload,
        suites::garbage_collection,
        suites::memory,
    ];
    let describe = |setup: &Setup| {
        format!("## {}\n\n{}{}", setup.name, setup.conditions(), sections.map(|section| section(setup)).concat())
    };
    Setup::all(results).iter().map(describe).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests;
