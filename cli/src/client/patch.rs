//! The lines that changed in a text file.

use std::time::Duration;

use similar::TextDiff;

use super::changes::Comparison;
use crate::output::{CYAN, DIM, GREEN, RED, passage};
use crate::remote::{Repository, if_allowed};

const TEXT_BYTES: u64 = 1 << 20;
/// After this, the patch is still right, and may be longer than it need be.
const PATIENCE: Duration = Duration::from_secs(2);

/// Empty if there is no such object. The inner error says why it has no text.
async fn text(repository: &Repository, reference: &str, path: &str) -> anyhow::Result<Result<String, &'static str>> {
    Ok(match if_allowed(repository.stat(reference, path).await)? {
        None => Err("you may not read it"),
        Some(None) => Ok(String::new()),
        Some(Some(object)) if object.size_bytes > TEXT_BYTES => Err("it is larger than 1 MiB"),
        Some(Some(_)) => {
            let text = String::from_utf8(repository.server.bytes(repository.read(reference, path)).await?.into());
            text.ok().filter(|text| !text.contains('\0')).ok_or("it is not UTF-8 text")
        }
    })
}

/// In the unified format.
pub async fn of(Comparison { before, after, .. }: &Comparison, path: &str) -> anyhow::Result<String> {
    let read = |reference| text(&before.repository, reference, path);
    Ok(match futures::try_join!(read(&before.reference), read(after))? {
        (Ok(old), Ok(new)) => TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new).unified_diff().to_string(),
        (Err(why), _) | (_, Err(why)) => format!("\\ No lines are shown: {why}\n"),
    })
}

pub fn coloured(patch: &str) -> String {
    let style = |line: &str| match line.as_bytes() {
        [b'+', ..] => GREEN,
        [b'-', ..] => RED,
        [b'@', ..] => CYAN,
        [b'\\', ..] => DIM,
        _ => anstyle::Style::new(),
    };
    patch.lines().map(|line| passage("", style(line), line)).collect()
}
