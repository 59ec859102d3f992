//! `varve rm` and `varve reset`.

use futures::TryStreamExt;
use reqwest::Method;
use serde_json::json;
use varve_model::format_count;

use super::Session;
use crate::args::{Reset, Rm};
use crate::exit::Exit;
use crate::output::{emit, plain, remark, short};
use crate::remote::{Place, Record, with_json};
use crate::terminal::Progress;

/// Deletes up to a page of paths from a branch. It names each that is refused, and returns how many were.
pub async fn delete_paths(branch: &Place, paths: &[&str]) -> anyhow::Result<u64> {
    let (server, route) = (&branch.repository.server, ["branches", &branch.reference, "objects", "delete"]);
    let request = server.request(Method::POST, &branch.repository.route(&route), &[]);
    let answer = server.once(with_json(request, &json!({ "paths": paths }))?).await?;
    let refused = server.parse::<Record>(&answer)?.records("errors");
    for it in &refused {
        remark(&format!("error: cannot delete {}: {}", branch.at(it.text("path")), plain(it.text("message"))));
    }
    Ok(refused.len() as u64)
}

pub async fn rm(session: &Session, Rm { address, recursive, dry_run, consent }: Rm) -> anyhow::Result<()> {
    let named = address.locate_on_branch(&session.server).await?;
    let place = if recursive { named.completed().await? } else { named };
    let is_one = !(recursive && place.is_folder());
    if is_one {
        crate::remote::if_allowed(place.object("-r deletes all that it holds").await)?;
    }
    if !dry_run {
        consent.ask(&format!("Delete {}{place}?", if is_one { "" } else { "everything in " }))?;
    }
    let (mut deleted, mut refused, progress) = (0, 0, Progress::default());
    let mut pages = place.listing(&[("user_metadata", "false")], None);
    let mut next = if is_one { Some(vec![Record(json!({ "path": place.path }))]) } else { pages.try_next().await? };
    while let Some(page) = next {
        let paths = Vec::from_iter(page.iter().map(|it| it.text("path")));
        if dry_run && !session.output.json {
            emit(paths.iter().map(|&path| format!("Would delete {}\n", place.at(path))).collect::<String>())?;
        } else if !dry_run && is_one {
            let route = place.repository.route(&["branches", &place.reference, "objects"]);
            session.server.once(session.server.request(Method::DELETE, &route, &[("path", &place.path)])).await?;
        } else if !dry_run && !paths.is_empty() {
            refused += delete_paths(&place, &paths).await?;
        }
        deleted += paths.len() as u64;
        next = if is_one { None } else { pages.try_next().await? };
        if next.is_some() && !dry_run {
            progress.show("Deleting", || format_count(deleted, "object"));
        }
    }
    progress.clear();
    if deleted == 0 && !place.path.is_empty() {
        return Err(place.nothing_there());
    }
    let text =
        format!("{} {}", if dry_run { "Would delete" } else { "Deleted" }, format_count(deleted - refused, "object"));
    session.done(json!({ "deleted": deleted - refused, "failed": refused, "dry_run": dry_run }), text)?;
    match refused {
        0 => Ok(()),
        _ => Err(Exit::Denied.error(format_args!("{} could not be deleted", format_count(refused, "object")), "")),
    }
}

pub async fn reset(session: &Session, Reset { address, to, consent }: Reset) -> anyhow::Result<()> {
    if let Some(to) = to {
        let (repository, branch) = (address.repository(&session.server), address.reference()?);
        let (from, to) = (repository.commit(branch).await?.id, repository.commit(to.within(&repository)?).await?.id);
        consent.ask(&format!(
            "Move {branch} from {} to {}, and leave the commits between?",
            short(&from),
            short(&to)
        ))?;
        let route = repository.route(&["branches", branch, "hard_reset"]);
        session.server.once(session.server.slow(Method::PUT, &route, &[("ref", &to)])).await?;
        let text = format!("{branch} is now at {}. It was at {}", short(&to), short(&from));
        return session.done(json!({ "id": branch, "commit_id": to, "previous_commit_id": from }), text);
    }
    let place = address.locate_on_branch(&session.server).await?;
    let is_object =
        place.uncommitted(Some(1)).try_next().await?.is_some_and(|change| change.text("path") == place.path);
    let place = if is_object { place } else { place.at(place.folder()) };
    let done = json!({ "branch": place.reference, "path": place.path });
    if place.uncommitted(Some(1)).try_next().await?.is_none() {
        return session.done(done, format!("{place} has no uncommitted changes"));
    }
    consent.ask(&format!("Discard the uncommitted changes in {place} for good?"))?;
    let body = json!({ "type": if place.is_folder() { "common_prefix" } else { "object" }, "path": place.path });
    place.repository.change(Method::PUT, &["branches", &place.reference], &body).await?;
    session.done(done, format!("{place} is as it was last committed"))
}
