//! Deleting what the destination has and the source lacks.

use std::collections::HashSet;

use anyhow::Context;
use futures::TryStreamExt;

use super::job::{Target, Transfer};
use super::{misuse, source};
use crate::client::delete_paths;

/// `kept` is the source's keys.
pub async fn prune(Transfer { target, tally, dry_run, .. }: &Transfer, kept: &HashSet<String>) -> anyhow::Result<()> {
    // As a disk that is not mounted looks.
    let require_source = || match kept.is_empty() {
        true => Err(misuse("the source is empty, so nothing was deleted", "if all is to go, delete it with `rm -r`")),
        false => Ok(()),
    };
    match target {
        Target::Branch(place) => {
            let mut pages = place.listing(&[("user_metadata", "false")], None);
            while let Some(page) = pages.try_next().await? {
                let is_extra = |path: &&str| {
                    path.strip_prefix(&place.path).is_some_and(|key| !kept.contains(key))
                        && !source::is_catalog_entry(path)
                };
                let extra = Vec::from_iter(page.iter().map(|it| it.text("path")).filter(is_extra));
                if !extra.is_empty() {
                    require_source()?;
                    let refused = if *dry_run { 0 } else { delete_paths(place, &extra).await? };
                    tally.deleted(extra.iter().map(|&path| place.at(path)), refused)?;
                }
            }
        }
        Target::Folder(folder) => {
            for extra in folder.files_other_than(kept) {
                let extra = extra?;
                require_source()?;
                if !dry_run {
                    folder.remove(&extra, kept).with_context(|| format!("cannot delete {}", folder.show(&extra)))?;
                }
                tally.deleted([folder.show(&extra)], 0)?;
            }
        }
    }
    Ok(())
}
