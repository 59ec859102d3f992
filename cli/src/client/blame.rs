//! `varve blame`.

use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use super::Session;
use super::history::subject;
use super::objects::is_folder;
use crate::args::Blame;
use crate::output::{DIM, GREEN, paint, plain, short};
use crate::remote::{PAGE_ITEMS, Place, Record, each, if_allowed};

const LOOKUPS_AT_ONCE: usize = 16;
/// The latest change to an object may be one that a merge left out.
const CANDIDATES: u32 = 20;

async fn last_commit(place: &Place, listed: &Record) -> anyhow::Result<Option<Record>> {
    let filter = [(if is_folder(listed) { "prefixes" } else { "objects" }, place.path.as_str()), ("limit", "true")];
    let log = |amount| place.repository.list(&["refs", &place.reference, "commits"], &filter, Some(amount));
    // Finding more takes a longer walk, so they are asked for only if the first is not it.
    for amount in [1, CANDIDATES] {
        for commit in log(amount).try_concat().await? {
            let then = async || if_allowed(place.repository.stat(commit.text("id"), &place.path).await);
            let is_it =
                |then: Option<crate::remote::Object>| then.is_some_and(|it| it.checksum == listed.text("checksum"));
            if is_folder(listed) || then().await?.is_none_or(is_it) {
                return Ok(Some(commit));
            }
        }
    }
    Ok(None)
}

pub async fn run(session: &Session, Blame { address, recursive, limit }: Blame) -> anyhow::Result<()> {
    let place = address.locate(&session.server).await?.completed().await?;
    if !place.is_folder() {
        place.object("").await?;
    }
    let limit = if place.is_folder() { limit.limit } else { Some(1) };
    let blame = async |listed: Record| {
        let one = place.at(listed.text("path"));
        let first_change = one.uncommitted(Some(1)).try_next().await?;
        let uncommitted = first_change.is_some_and(|change| is_folder(&listed) || change.text("path") == one.path);
        let commit = if uncommitted { None } else { last_commit(&one, &listed).await? };
        let (path, path_type) = (listed.text("path"), listed.text("path_type"));
        Ok(Record(json!({ "path": path, "path_type": path_type, "uncommitted": uncommitted, "commit": commit })))
    };
    let listed = each(place.listing(&[("delimiter", if recursive { "" } else { "/" })], limit));
    let pages = listed
        .map_ok(blame)
        .try_buffered(LOOKUPS_AT_ONCE)
        .chunks(PAGE_ITEMS / 10)
        .map(|page| page.into_iter().collect());
    let row = |it: &Record| {
        let commit = Record(it.0["commit"].clone());
        let id = if it.is("uncommitted") { paint(GREEN, "uncommitted") } else { short(commit.text("id")) };
        let (by, time) = (plain(commit.text("committer")), paint(DIM, commit.time("creation_date")));
        [place.name_of(it), id, by, time, plain(subject(&commit))]
    };
    session.table(pages, (["PATH", "COMMIT", "BY", "DATE", "MESSAGE"], "No objects."), row).await
}
