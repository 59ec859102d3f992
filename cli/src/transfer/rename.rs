//! Moving inside one branch, which the server does by itself.

use reqwest::Method;
use serde_json::json;

use super::job::OVERWRITE;
use super::source::Source;
use super::tally::Counts;
use crate::args::Output;
use crate::exit::Exit;
use crate::remote::{Place, Refused};

async fn one(from: &Place, to: &Place, is_folder: bool, overwrite: bool) -> anyhow::Result<()> {
    let kind = if is_folder { "common_prefix" } else { "object" };
    let body = json!({ "type": kind, "source": from.path, "destination": to.path, "overwrite": overwrite });
    let renamed = to.repository.change(Method::POST, &["branches", &to.reference, "objects", "rename"], &body).await;
    renamed.map(drop).map_err(|error| match error.downcast_ref::<Refused>() {
        Some(refused) if refused.message.contains("already exists") => {
            error.context(Exit::Conflict.advice(format_args!("cannot move {from}"), OVERWRITE))
        }
        _ => error.context(format!("cannot move {from}")),
    })
}

/// Each source comes with its key in the folder. It stops at the first that is refused, and says which had moved.
pub async fn rename(
    sources: &[(Source, String)],
    folder: &Place,
    overwrite: bool,
    output: Output,
) -> anyhow::Result<()> {
    let (mut moved, mut result) = (Vec::new(), Ok(()));
    for (source, key) in sources {
        let (from, to) = (source.place().unwrap_or(folder), folder.at([&*folder.path, key].concat()));
        result = one(from, &to, source.is_folder(), overwrite).await;
        if result.is_err() {
            break;
        }
        moved.push((from, to));
    }
    if !moved.is_empty() {
        let renamed =
            Vec::from_iter(moved.iter().map(|(from, to)| json!({ "source": from.path, "destination": to.path })));
        let lines = Vec::from_iter(moved.iter().map(|(from, to)| format!("Moved {from} to {to}")));
        output.show(&Counts::of_renames(renamed), |_| lines.join("\n"))?;
    }
    result
}
