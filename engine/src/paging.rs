//! Pages of anything that is sorted by key, with keys rolled up at a delimiter.

use std::hash::{BuildHasher, RandomState};

use futures::Stream;
use quick_cache::sync::Cache;
use varve_model::KeyRange;
use varve_ranges::Intent;

use crate::{Engine, Result};

/// How many records to ask the nodes for, when it is not known how many will be needed.
pub(crate) const RECORDS_AT_A_TIME: u32 = 2000;
/// The fewest to ask for, when a filter may drop most of them.
const FILTERED_AT_A_TIME: u32 = 200;
const REMEMBERED_PAGES: usize = 4096;
/// The most pages that are read ahead for a client that takes one after another.
const PAGES_AHEAD: u8 = 16;

#[derive(Debug, Clone, Default)]
pub struct PageQuery {
    pub prefix: String,
    /// The last key or common prefix of the previous page.
    pub after: String,
    /// Empty for none.
    pub delimiter: String,
    pub limit: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub more: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Listed<T> {
    Key(String, T),
    CommonPrefix(String),
}

impl<T> Page<T> {
    pub fn cut(mut items: Vec<T>, limit: usize) -> Self {
        let more = items.len() > limit;
        items.truncate(limit);
        Self { items, more }
    }
}

impl<T> Listed<T> {
    pub fn key(&self) -> &str {
        match self {
            Self::Key(key, _) | Self::CommonPrefix(key) => key,
        }
    }
}

/// Every record of a table. `fetch` is given a range and a limit, and returns a page and where to go on from.
pub(crate) fn records<T, F>(fetch: impl Fn(varve_proto::KeyRange, u32) -> F) -> impl Stream<Item = Result<T>>
where
    F: Future<Output = Result<(Vec<T>, Option<Vec<u8>>)>>,
{
    async_stream::try_stream! {
        let mut names = KeyRange::all();
        loop {
            let (page, resume) = fetch(names.clone().into(), RECORDS_AT_A_TIME).await?;
            for record in page {
                yield record;
            }
            let Some(resume) = resume else { break };
            names.advance(&resume);
        }
    }
}

/// Keys and values in order, which can be skipped cheaply.
pub(crate) trait Walk {
    type Value;

    fn next(&mut self) -> impl Future<Output = Result<Option<(String, Self::Value)>>> + Send;

    /// Passes everything below `key`.
    fn seek(&mut self, key: &[u8]);

    /// For one that can give what it has at hand more cheaply than through `next`. It stops when `take` returns false.
    fn take_at_hand(&mut self, _take: impl FnMut(String, Self::Value) -> bool) -> Result<()> {
        Ok(())
    }

    /// For one that can read ahead.
    fn intend(&mut self, _: Intent) {}
}

/// For the pages that would follow those that were lately given, how many came before in a row. A client that jumps
/// about costs no reads beyond its page, and one that goes on finds its next pages fetched.
pub(crate) struct Streaks {
    pages: Cache<u64, u8>,
    hasher: RandomState,
}

impl Streaks {
    pub fn new() -> Self {
        Self { pages: Cache::new(REMEMBERED_PAGES), hasher: RandomState::new() }
    }

    fn key(&self, query: &PageQuery, after: &str) -> u64 {
        self.hasher.hash_one((&query.prefix, &query.delimiter, after))
    }
}

impl Engine {
    /// Reads one page from a walk over trees.
    pub(crate) async fn read_page<W: Walk>(&self, query: &PageQuery, mut walk: W) -> Result<Page<Listed<W::Value>>> {
        let streak = self.streaks.pages.remove(&self.streaks.key(query, &query.after)).map_or(0, |(_, streak)| streak);
        let items = (query.limit as u64).saturating_add(1).saturating_mul(u64::from(streak) + 1);
        walk.intend(Intent { items, prefix: query.prefix.clone(), delimiter: query.delimiter.clone() });
        let page = query.read(walk).await?;
        if let Some(last) = page.items.last().filter(|_| page.more) {
            self.streaks.pages.insert(self.streaks.key(query, last.key()), (2 * streak + 1).min(PAGES_AHEAD));
        }
        Ok(page)
    }
}

impl PageQuery {
    /// The keys that can be on this page or a later one.
    pub(crate) fn range(&self) -> KeyRange {
        let mut range = KeyRange::prefix(&self.prefix);
        match self.common_prefix(&self.after) {
            Some(listed) => range.advance(&KeyRange::past_prefix(listed)),
            None if self.after.is_empty() => {}
            None => range.advance(&KeyRange::past_key(&self.after)),
        }
        range
    }

    /// One more than the page, to see whether there is another.
    pub(crate) fn records_to_fetch(&self) -> u32 {
        self.limit.saturating_add(1).min(RECORDS_AT_A_TIME as usize) as u32
    }

    /// What `key` rolls up into, if anything.
    pub(crate) fn common_prefix<'a>(&self, key: &'a str) -> Option<&'a str> {
        let rest = key.strip_prefix(&self.prefix).filter(|_| !self.delimiter.is_empty())?;
        Some(&key[..self.prefix.len() + rest.find(&self.delimiter)? + self.delimiter.len()])
    }

    /// Reads one page of records that `fetch` may filter. It is given a range and a limit, and returns what it
    /// kept and where to go on from.
    pub(crate) async fn collect<T, F>(&self, fetch: impl Fn(varve_proto::KeyRange, u32) -> F) -> Result<Page<T>>
    where
        F: Future<Output = Result<(Vec<T>, Option<Vec<u8>>)>>,
    {
        let (mut names, mut found) = (self.range(), Vec::new());
        while found.len() <= self.limit {
            let (kept, resume) = fetch(names.clone().into(), self.records_to_fetch().max(FILTERED_AT_A_TIME)).await?;
            found.extend(kept);
            let Some(resume) = resume else { break };
            names.advance(&resume);
        }
        Ok(Page::cut(found, self.limit))
    }

    /// Reads one page from a walk over [`Self::range`], seeking past each common prefix.
    pub(crate) async fn read<W: Walk>(&self, mut walk: W) -> Result<Page<Listed<W::Value>>> {
        let mut items = Vec::with_capacity(self.records_to_fetch() as usize);
        // Returns whether the walk may go straight on.
        let add = |items: &mut Vec<_>, mut key: String, value| match self.common_prefix(&key).map(str::len) {
            Some(length) => {
                key.truncate(length);
                items.push(Listed::CommonPrefix(key));
                false
            }
            None => {
                items.push(Listed::Key(key, value));
                items.len() <= self.limit
            }
        };
        while items.len() <= self.limit
            && let Some((key, value)) = walk.next().await?
        {
            if add(&mut items, key, value) {
                walk.take_at_hand(|key, value| add(&mut items, key, value))?;
            }
            if let Some(Listed::CommonPrefix(prefix)) = items.last() {
                walk.seek(&KeyRange::past_prefix(prefix));
            }
        }
        Ok(Page::cut(items, self.limit))
    }
}
