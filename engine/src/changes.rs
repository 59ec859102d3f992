//! What a branch or commit holds, as differences from some tree. From the empty tree, that is its listing.
//!
//! Staged changes come a window at a time, each with the branch's record from the same moment, and each
//! window is laid over its own `base`. So a walk never mixes two moments for one path, and a commit that
//! lands meanwhile does not disturb it.

use std::collections::VecDeque;

use futures::future::maybe_done;
use futures::{FutureExt, Stream};
use varve_model::{BranchName, Entry, KeyRange, TreeId};
use varve_proto as pb;
use varve_proto::query::Kind as Query;
use varve_ranges::{Change, Diff, Difference, Finder, Intent};

use crate::paging::RECORDS_AT_A_TIME;
use crate::repository::Repository;
use crate::resolve::{Branch, Pointed, Staged};
use crate::{Engine, Result};

/// What to compare with.
#[derive(Clone, Copy)]
pub(crate) enum Since {
    Tree(TreeId),
    Head,
}

/// Where the next window comes from.
enum Source {
    Committed,
    Live(BranchName),
    Sealed(Branch),
}

pub(crate) struct Changes<'a> {
    engine: &'a Engine,
    repository: Repository,
    since: Since,
    source: Source,
    range: KeyRange,
    window: Window,
    intent: Option<Intent>,
}

struct Window {
    /// In the tree to compare with.
    left: Finder,
    /// From that tree to the branch's base, as far as the staged changes are known.
    diff: Diff,
    peeked: Option<Difference>,
    staged: VecDeque<pb::Change>,
    resume: Option<Vec<u8>>,
}

impl Window {
    async fn open(
        repository: &Repository,
        since: Since,
        [head, base]: [TreeId; 2],
        range: &KeyRange,
        staged: pb::Staged,
    ) -> Result<Self> {
        let left = if let Since::Tree(tree) = since { tree } else { head };
        let known = KeyRange { start: range.start.clone(), end: staged.resume.as_ref().unwrap_or(&range.end).clone() };
        let diff = repository.trees.diff(left, base, known).await?;
        Ok(Self {
            left: repository.trees.finder(left),
            diff,
            peeked: None,
            staged: staged.changes.into(),
            resume: staged.resume,
        })
    }
}

fn first_from<'a>(changes: &'a VecDeque<pb::Change>, key: &[u8]) -> Option<&'a [u8]> {
    changes.get(changes.partition_point(|change| change.path.as_bytes() < key)).map(|change| change.path.as_bytes())
}

impl<'a> Changes<'a> {
    /// A branch must have been read with its first staged changes in `range`.
    pub async fn open(
        engine: &'a Engine,
        repository: Repository,
        since: Since,
        pointed: Pointed,
        range: KeyRange,
    ) -> Result<Self> {
        let (trees, staged, source) = match pointed {
            Pointed::Commit(commit) => ([commit.content.tree; 2], pb::Staged::default(), Source::Committed),
            Pointed::Branch(branch, staged) => ([branch.head_tree, branch.base], staged, Source::Live(branch.name)),
        };
        let window = Window::open(&repository, since, trees, &range, staged).await?;
        Ok(Self { engine, repository, since, source, range, window, intent: None })
    }

    /// What is uncommitted in a branch's base and sealed generations.
    pub async fn sealed(engine: &'a Engine, repository: &Repository, branch: &Branch) -> Result<Self> {
        let (since, range) = (Since::Head, KeyRange::all());
        let staged = engine.read_sealed(repository, branch, &range).await?;
        let window = Window::open(repository, since, [branch.head_tree, branch.base], &range, staged).await?;
        Ok(Self {
            engine,
            repository: repository.clone(),
            since,
            source: Source::Sealed(branch.clone()),
            range,
            window,
            intent: None,
        })
    }

    pub async fn next(&mut self) -> Result<Option<Difference>> {
        loop {
            let Window { left, diff, peeked, staged, resume } = &mut self.window;
            if peeked.is_none() {
                *peeked = diff.next().await?;
            }
            let comes_first = |change: &mut pb::Change| peeked.as_ref().is_none_or(|below| change.path <= below.path);
            if let Some(pb::Change { path, entry }) = staged.pop_front_if(comes_first) {
                let left = match peeked.take_if(|below| below.path == path) {
                    Some(below) => below.left,
                    None => left.get(&path, |key| first_from(staged, key)).await?,
                };
                let right = entry.map(Entry::from);
                if !Entry::same(left.as_ref(), right.as_ref()) {
                    return Ok(Some(Difference { path, left, right }));
                }
            } else if peeked.is_some() {
                return Ok(peeked.take());
            } else if let Some(resume) = resume.take() {
                self.range.advance(&resume);
                self.next_window().await?;
            } else {
                return Ok(None);
            }
        }
    }

    /// See [`Diff::take_additions`].
    pub fn take_additions(&mut self, take: impl FnMut(String, Entry) -> bool) -> Result<()> {
        let Window { diff, peeked: None, staged, .. } = &mut self.window else { return Ok(()) };
        Ok(diff
            .take_additions(staged.front().map_or(self.range.end.as_slice(), |change| change.path.as_bytes()), take)?)
    }

    pub fn intend(&mut self, intent: Intent) {
        self.window.diff.intend(intent.clone());
        self.intent = Some(intent);
    }

    pub fn seek(&mut self, key: &[u8]) {
        let Window { diff, peeked, staged, .. } = &mut self.window;
        self.range.advance(key);
        diff.seek(key);
        peeked.take_if(|passed| passed.path.as_bytes() < key);
        staged.drain(..staged.partition_point(|passed| passed.path.as_bytes() < key));
    }

    async fn next_window(&mut self) -> Result<()> {
        let (engine, repository) = (self.engine, &self.repository);
        let (branch, staged) = match &self.source {
            Source::Committed => return Ok(()),
            Source::Live(name) => {
                engine.reread_branch(repository, name, Staged::Range(self.range.clone(), RECORDS_AT_A_TIME)).await?
            }
            Source::Sealed(branch) => (branch.clone(), engine.read_sealed(repository, branch, &self.range).await?),
        };
        self.window =
            Window::open(repository, self.since, [branch.head_tree, branch.base], &self.range, staged).await?;
        self.intent.iter().for_each(|intent| self.window.diff.intend(intent.clone()));
        Ok(())
    }
}

impl Engine {
    /// Fails with [`crate::Error::Stale`] if anything has landed on the branch since it was read.
    async fn read_sealed(&self, repository: &Repository, branch: &Branch, range: &KeyRange) -> Result<pb::Staged> {
        let Some(through) = branch.sealed else { return Ok(pb::Staged::default()) };
        let query = pb::ReadSealed {
            repository: repository.id,
            branch: branch.name.to_string(),
            version: branch.version,
            through,
            range: Some(range.clone().into()),
            limit: RECORDS_AT_A_TIME,
        };
        self.client.query(Query::ReadSealed(query)).await
    }

    /// Builds and stores the tree of the branch's base with its sealed generations folded in.
    pub(crate) async fn fold_sealed(&self, repository: &Repository, branch: &Branch) -> Result<TreeId> {
        repository.trees.apply(branch.base, self.sealed_changes(repository, branch)).await
    }

    fn sealed_changes(&self, repository: &Repository, branch: &Branch) -> impl Stream<Item = Result<Change>> + Send {
        let read = move |start| {
            let range = KeyRange { start, ..KeyRange::all() };
            let mut reading = Box::pin(maybe_done(async move { self.read_sealed(repository, branch, &range).await }));
            // This sends the query, so the nodes read the next page while this one goes into the tree.
            reading.as_mut().now_or_never();
            reading
        };
        async_stream::try_stream! {
            let mut next = Some(read(Vec::new()));
            while let Some(mut reading) = next {
                reading.as_mut().await;
                let page = reading.as_mut().take_output().expect("it is done")?;
                next = page.resume.map(read);
                for change in page.changes {
                    yield Change { path: change.path, entry: change.entry.map(Entry::from) };
                }
            }
        }
    }
}
