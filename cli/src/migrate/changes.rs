//! What differs between two refs, with all that must be known of each object.

use std::cmp::Ordering;

use anyhow::Context;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::address::may_lack_bytes;
use crate::remote::{Difference, Object, PAGE_ITEMS, Repository};

/// A page of a listing costs about as much as this many single lookups.
const WORTH_A_LISTING: usize = 16;

/// With no object, the path is removed.
pub type Change = (String, Option<Object>);
/// In order, at most [`PAGE_ITEMS`] at a time.
pub type Pages = BoxStream<'static, anyhow::Result<Vec<Change>>>;
type Listing = BoxStream<'static, anyhow::Result<Object>>;

/// A diff does not say where objects are, so those on its right are looked up at `reference`.
pub fn of_diff(
    source: &Repository,
    reference: &str,
    diff: BoxStream<'static, anyhow::Result<Vec<Difference>>>,
    parallel: usize,
) -> Pages {
    let (source, reference) = (source.clone(), reference.to_owned());
    let describe = move |page| {
        let (source, reference) = (source.clone(), reference.clone());
        async move { describe(&source, &reference, page, parallel).await }
    };
    at_source(diff.and_then(describe).boxed())
}

/// Both servers refuse in the same words.
fn at_source<T: 'static>(items: BoxStream<'static, anyhow::Result<T>>) -> BoxStream<'static, anyhow::Result<T>> {
    items.map_err(|error| error.context("cannot read the source")).boxed()
}

async fn describe(
    source: &Repository,
    reference: &str,
    page: Vec<Difference>,
    parallel: usize,
) -> anyhow::Result<Vec<Change>> {
    let wanted = Vec::from_iter(page.iter().filter(|it| !it.is_removal()).map(|it| it.path.clone()));
    let look_up = |path: String| async move {
        source.stat(reference, &path).await?.with_context(|| format!("{path:?} went while it was being read"))
    };
    // Changes mostly lie together. A listing is used for as long as enough of it is wanted.
    let mut found: Vec<Object> = Vec::new();
    while wanted.len() - found.len() > WORTH_A_LISTING {
        let first = look_up(wanted[found.len()].clone()).await?;
        let listed = source.objects_after(reference, &first.path, wanted.len() - found.len() - 1).await?;
        found.push(first);
        let before = found.len();
        for object in listed {
            found.extend((wanted.get(found.len()) == Some(&object.path)).then_some(object));
        }
        if found.len() - before < WORTH_A_LISTING {
            break;
        }
    }
    let rest: Vec<_> =
        stream::iter(wanted[found.len()..].to_vec()).map(look_up).buffered(parallel).try_collect().await?;
    let mut found = found.into_iter().chain(rest);
    Ok(page.into_iter().map(|it| if it.is_removal() { (it.path, None) } else { (it.path, found.next()) }).collect())
}

/// Each path that either listing has, with what the source and the gateway have there.
pub fn side_by_side(
    source: Listing,
    mut target: Listing,
) -> BoxStream<'static, anyhow::Result<(Option<Object>, Option<Object>)>> {
    let mut source = at_source(source);
    Box::pin(async_stream::try_stream! {
        let (mut theirs, mut ours) = futures::try_join!(source.try_next(), target.try_next())?;
        loop {
            let order = match (&theirs, &ours) {
                (None, None) => break,
                (Some(theirs), Some(ours)) => theirs.path.cmp(&ours.path),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let left = if order.is_le() { std::mem::replace(&mut theirs, source.try_next().await?) } else { None };
            let right = if order.is_ge() { std::mem::replace(&mut ours, target.try_next().await?) } else { None };
            yield (left, right);
        }
    })
}

/// What makes the gateway's listing the source's. Unlike a diff, it sees the same bytes in another file.
pub fn of_listings(source: Listing, target: Listing, is_copy: bool) -> Pages {
    let changes = side_by_side(source, target).try_filter_map(move |sides| {
        std::future::ready(Ok(match sides {
            (Some(theirs), Some(ours)) if theirs.is_same(&ours) && !may_lack_bytes(&theirs, &ours, is_copy) => None,
            (Some(theirs), _) => Some((theirs.path.clone(), Some(theirs))),
            (None, ours) => ours.map(|ours| (ours.path, None)),
        }))
    });
    changes.try_chunks(PAGE_ITEMS).map_err(|failed| failed.1).boxed()
}

/// The same pages, of which the next is read while the last is used, from now on.
pub fn read_ahead(mut pages: Pages) -> Pages {
    let (send, mut received) = mpsc::channel(1);
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(page) = pages.next().await
            && send.send(page).await.is_ok()
        {}
    }));
    Box::pin(async_stream::try_stream! {
        while let Some(page) = received.recv().await {
            yield page?;
        }
        // A reader that has panicked must not pass for one that has reached the end.
        reader.await?;
    })
}
