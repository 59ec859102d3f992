//! What a branch or commit holds, as differences from some tree. From the empty tree, that is its listing.
//!
//! Staged changes come a window at a time, each with the branch's record from the same moment, and each
//! window is laid over its own `base`. So a walk never mixes two moments for one path, and a commit that
//! lands meanwhile does not disturb it.

use std::collections::VecDeque;

use futures::{Stream, TryStreamExt, stream};
use varve_model::{BranchName, Entry, KeyRange, TreeId};
use varve_proto as pb;
use varve_proto::query::Kind as Query;
use varve_ranges::{Change, Diff, Difference};

use crate::paging::RECORDS_AT_A_TIME;
use crate::repository::Repository;
use crate::resolve::{Branch, Pointed, Staged};
use crate::{Engine, Error, Result};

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
}

struct Window {
    left: TreeId,
    /// From `left` to the branch's base, as far as the staged changes are known.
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
        Ok(Self { left, diff, peeked: None, staged: staged.changes.into(), resume: staged.resume })
    }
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
        Ok(Self { engine, repository, since, source, range, window })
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
                    None => self.repository.trees.get(*left, &path).await?,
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
        Ok(())
    }
}

impl Engine {
    /// Fails with [`Error::Stale`] if anything has landed on the branch since it was read.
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
        let pages = stream::try_unfold(Some(KeyRange::all()), move |range| async move {
            let Some(range) = range else { return Ok::<_, Error>(None) };
            let page = self.read_sealed(repository, branch, &range).await?;
            let changes: Vec<_> = page
                .changes
                .into_iter()
                .map(|change| Ok(Change { path: change.path, entry: change.entry.map(Entry::from) }))
                .collect();
            Ok(Some((stream::iter(changes), page.resume.map(|start| KeyRange { start, end: range.end }))))
        });
        pages.try_flatten()
    }
}
