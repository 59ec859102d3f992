//! Reading YAML as lakeFS does, for action files and for scripts alike.

use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{NonFiniteFloatPolicy, UserMessageFormatter};

const NODE_BYTES: usize = 32;
/// The parser takes tens of kilobytes of stack for each level.
const DEPTH: usize = 32;

pub struct Fault {
    pub line: Option<u64>,
    pub cause: String,
}

/// Gives each document that is not empty.
///
/// `on`, `no` and the like are text. `room_bytes` roughly bounds the result, in which aliases may have multiplied.
pub fn parse<T: DeserializeOwned>(text: &str, room_bytes: usize) -> Result<Vec<T>, Fault> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        legacy_octal_numbers: true,
        strict_indentation: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: DEPTH,
            max_total_scalar_bytes: room_bytes,
            max_nodes: room_bytes / NODE_BYTES,
            max_events: 2 * room_bytes / NODE_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().map(|at| at.line()).filter(|&line| line > 0);
        let said = error.render_with_formatter(&UserMessageFormatter);
        let upto = line.unwrap_or(1) as usize;
        let mut rest = text.lines().zip(1..).skip(upto - 1);
        let (line, cause) = match said.split(" at line ").next().unwrap_or_default() {
            _ if matches!(error.budget_breach(), Some(BudgetBreach::Depth { .. })) => {
                return Fault { line, cause: format!("it is nested more than {DEPTH} deep") };
            }
            _ if error.budget_breach().is_some() => (line, "it is too large, with its aliases written out"),
            // The parser blames the value before it.
            cause
                if cause.contains("tab")
                    && let Some((_, at)) = rest.clone().find(|(it, _)| is_tabbed(it)) =>
            {
                (Some(at), "indent with spaces, and not with tabs")
            }
            "expected string scalar" if rest.next().is_some_and(|(it, _)| it.contains("{{")) => {
                (line, "text that starts with {{ needs quotes")
            }
            _ if let Some((_, at)) = text.lines().zip(1..).take(upto).find(|(it, _)| has_odd_space(it)) => {
                (Some(at), "there is a no-break space where a plain one belongs")
            }
            cause => (line, cause),
        };
        Fault { line, cause: cause.to_owned() }
    })
}

fn is_tabbed(line: &str) -> bool {
    line.trim_start_matches(' ').starts_with('\t')
}

/// Text that is copied from a web page has these.
fn has_odd_space(line: &str) -> bool {
    line.trim_start_matches(' ').starts_with('\u{A0}') || line.contains(":\u{A0}")
}
