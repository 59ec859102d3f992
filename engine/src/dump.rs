//! Dumping a repository's commits, branches and tags into its namespace, and restoring them into a bare
//! repository that has that namespace, or a copy of it.
//!
//! A dump is three trees, whose entries have no address: each holds one record, in hexadecimal, under its id or
//! name. No user can write such an entry, so a restore loads only what a dump wrote.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{TryStreamExt, stream};
use prost::Message;
use varve_model::{Attributes, Entry, Invalid, KeyRange, RepositoryName, TABLE_STORE, TreeId};
use varve_proto::command::Kind as Command;
use varve_proto::list_refs::Kind;
use varve_proto::{self as pb, activity};
use varve_ranges::{Change, Trees};

use crate::activities::Work;
use crate::resolve::Staged;
use crate::table_entries::store_commit;
use crate::{Actor, Engine, Error, Repository, Result};

const MANIFEST: &str = "_varve/refs_manifest.json";
const RECORD: &str = "record";
const COMMITS: &str = "commits";
const BRANCHES: &str = "branches";
const TAGS: &str = "tags";
/// Commits are dumped by id and loaded parents first. Each pass over them keeps the oldest that fit in this.
const PASS_BYTES: usize = 16 << 20;
const COMMAND_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RefsDump {
    pub commits: TreeId,
    pub branches: TreeId,
    pub tags: TreeId,
}

impl TryFrom<pb::RefsDump> for RefsDump {
    type Error = Error;

    fn try_from(pb::RefsDump { commits, branches, tags }: pb::RefsDump) -> Result<Self> {
        let tree = |id: Vec<u8>| id[..].try_into().map_err(Error::bad_answer);
        Ok(Self { commits: tree(commits)?, branches: tree(branches)?, tags: tree(tags)? })
    }
}

impl From<RefsDump> for pb::RefsDump {
    fn from(RefsDump { commits, branches, tags }: RefsDump) -> Self {
        Self { commits: commits.to_vec(), branches: branches.to_vec(), tags: tags.to_vec() }
    }
}

fn change(kind: &str, path: String, record: &impl Message) -> Change {
    let attributes = Attributes::new(Some(kind), [(RECORD.to_owned(), hex::encode(record.encode_to_vec()))].into());
    Change { path, entry: Some(Entry { attributes, ..Entry::default() }) }
}

fn record<M: Message + Default>(kind: &str, tree: TreeId, entry: &Entry) -> Result<M> {
    let is_dumped = entry.address.is_empty() && entry.attributes.content_type == kind;
    let bytes = entry.attributes.metadata.get(RECORD).filter(|_| is_dumped).and_then(|text| hex::decode(text).ok());
    Ok(bytes.and_then(|bytes| M::decode(&bytes[..]).ok()).ok_or_else(|| no_dump(kind, tree))?)
}

fn no_dump(kind: &str, tree: TreeId) -> Invalid {
    Invalid::value("metarange", &tree.to_string(), format_args!("the namespace has no such dump of {kind}"))
}

async fn first_entry(repository: &Repository, tree: TreeId) -> Result<Option<Entry>> {
    Ok(repository.trees.scan(tree, KeyRange::all()).await?.next().await?.map(|(_, entry)| entry))
}

impl Engine {
    /// Uncommitted changes, rules, metadata and pull requests are not dumped. Returns the activity's id.
    pub async fn begin_dump(&self, actor: &Actor, repository: &RepositoryName) -> Result<String> {
        let repository = self.open_repository(repository).await?;
        self.begin_activity(actor, &repository, activity::Kind::Dump(pb::Empty {}), Vec::new()).await
    }

    pub(crate) async fn dump(self: &Arc<Self>, work: &mut Work) -> Result<()> {
        let repository = &work.repository;
        // Refs come first, so that every commit that they lead to exists before the commits are listed.
        let refs = |kind, name| self.all_refs(repository, kind).map_ok(move |it| change(name, it.name.clone(), &it));
        let mut branches = repository.trees.apply(TreeId::EMPTY, refs(Kind::Branches, BRANCHES)).await?;
        let tags = repository.trees.apply(TreeId::EMPTY, refs(Kind::Tags, TAGS)).await?;
        let commits = self.commit_records(repository).map_ok(|it| change(COMMITS, hex::encode(&it.id), &it));
        let mut commits = repository.trees.apply(TreeId::EMPTY, commits).await?;
        if let Some(commit) = self.table_store_as_commit(repository).await? {
            let head = pb::refs::Ref { name: TABLE_STORE.into(), commit: commit.id.clone(), hidden: true };
            let add = |tree, change| repository.trees.apply::<Error>(tree, stream::iter([Ok(change)]));
            branches = add(branches, change(BRANCHES, head.name.clone(), &head)).await?;
            commits = add(commits, change(COMMITS, hex::encode(&commit.id), &commit)).await?;
        }
        let fields = [(COMMITS, commits), (TAGS, tags), (BRANCHES, branches)];
        let fields = fields.map(|(kind, tree)| format!("\"{kind}_meta_range_id\": \"{tree}\""));
        repository.namespace.write(MANIFEST, format!("{{{}}}\n", fields.join(", ")).into()).await?;
        work.progress.dumped = Some(RefsDump { commits, branches, tags }.into());
        Ok(())
    }

    /// The dumped commits need the store's files, which are never committed. This commit is only for the dump.
    async fn table_store_as_commit(self: &Arc<Self>, repository: &Repository) -> Result<Option<pb::Commit>> {
        let store = TABLE_STORE.parse()?;
        match self.compact(repository.name(), &store).await {
            Err(Error::BranchNotFound(_)) => return Ok(None),
            other => other?,
        }
        let (store, _) = self.reread_branch(repository, &store, Staged::None).await?;
        Ok(Some(store_commit(store.base)?.into()))
    }

    /// The repository must be bare. Returns the activity's id.
    pub async fn begin_restore(&self, actor: &Actor, repository: &RepositoryName, dump: RefsDump) -> Result<String> {
        let repository = self.open_repository(repository).await?;
        for (kind, tree) in [(COMMITS, dump.commits), (BRANCHES, dump.branches), (TAGS, dump.tags)] {
            if !repository.trees.holds(tree).await? {
                return Err(no_dump(kind, tree).into());
            }
            first_entry(&repository, tree).await?.map(|entry| record::<()>(kind, tree, &entry)).transpose()?;
        }
        let default = repository.info.default_branch.as_str();
        if repository.trees.get(dump.branches, default).await?.is_none() {
            return Err(Invalid::value("default branch", default, "the dump has no branch of that name").into());
        }
        self.begin_activity(actor, &repository, activity::Kind::Restore(dump.into()), Vec::new()).await
    }

    pub(crate) async fn restore(&self, work: &Work, dump: RefsDump) -> Result<()> {
        let mut loader = Loader { engine: self, work, pending: pb::LoadRefs::default(), bytes: 0 };
        let mut loaded = None;
        loop {
            let commits = oldest(&work.repository.trees, dump.commits, &loaded, PASS_BYTES).await?;
            if commits.is_empty() {
                break;
            }
            for (order, commit) in commits {
                loader.make_room(&commit).await?.commits.push(commit);
                loaded = Some(order);
            }
        }
        let mut default_branch = None;
        for (kind, tree) in [(TAGS, dump.tags), (BRANCHES, dump.branches)] {
            let mut refs = work.repository.trees.scan(tree, KeyRange::all()).await?;
            while let Some((_, entry)) = refs.next().await? {
                let pb::refs::Ref { name, commit, hidden } = record(kind, tree, &entry)?;
                let branch =
                    pb::CreateBranch { repository: work.repository.id, name, commit, hidden, needs_judging: false };
                let pending = loader.make_room(&branch).await?;
                if kind == TAGS {
                    pending.tags.push(pb::Tag { name: branch.name, commit: branch.commit, migrated: false });
                } else if branch.name == work.repository.info.default_branch.as_str() {
                    default_branch = Some(branch);
                } else {
                    pending.branches.push(branch);
                }
            }
        }
        // A repository is bare until it has this branch, so a restore that fails can be started again.
        loader.pending.branches.extend(default_branch);
        loader.pending.last = true;
        loader.flush().await
    }
}

/// A commit's generation and id.
type Order = (u64, Vec<u8>);

/// The oldest commits after `loaded` that fit in `room`, and at least one.
async fn oldest(
    trees: &Trees,
    tree: TreeId,
    loaded: &Option<Order>,
    room: usize,
) -> Result<BTreeMap<Order, pb::Commit>> {
    let (mut kept, mut bytes, mut dropped) = (BTreeMap::new(), 0, None);
    let mut commits = trees.scan(tree, KeyRange::all()).await?;
    while let Some((_, entry)) = commits.next().await? {
        let commit: pb::Commit = record(COMMITS, tree, &entry)?;
        let order = (commit.generation, commit.id.clone());
        // What is kept must have no gaps, so nothing newer than a commit that was dropped may stay.
        if loaded.as_ref().is_some_and(|loaded| order <= *loaded) || dropped.as_ref().is_some_and(|gap| order > *gap) {
            continue;
        }
        bytes += commit.encoded_len();
        kept.insert(order, commit);
        while bytes > room
            && kept.len() > 1
            && let Some((order, newest)) = kept.pop_last()
        {
            bytes -= newest.encoded_len();
            dropped = Some(order);
        }
    }
    Ok(kept)
}

/// Gathers records into commands of a bounded size.
struct Loader<'a> {
    engine: &'a Engine,
    work: &'a Work,
    pending: pb::LoadRefs,
    bytes: usize,
}

impl Loader<'_> {
    async fn make_room(&mut self, record: &impl Message) -> Result<&mut pb::LoadRefs> {
        if self.bytes >= COMMAND_BYTES {
            self.flush().await?;
        }
        self.bytes += record.encoded_len();
        Ok(&mut self.pending)
    }

    async fn flush(&mut self) -> Result<()> {
        let (repository, activity) = (self.work.repository.id, self.work.id.clone());
        let load = pb::LoadRefs { repository, activity, ..std::mem::take(&mut self.pending) };
        self.bytes = 0;
        self.engine.client.execute_as(&self.work.actor, Command::LoadRefs(load)).await
    }
}

#[cfg(test)]
mod tests {
    use varve_blockstore::Blockstore;

    use super::*;

    #[tokio::test]
    async fn passes_give_every_commit_once_and_oldest_first_whatever_their_sizes() {
        let directory = tempfile::tempdir().unwrap();
        let store = Blockstore::open(&format!("file://{}", directory.path().display()), &Default::default()).unwrap();
        let trees = Trees::new(store.root(), varve_ranges::Cache::new(1 << 20), Default::default());
        let commit = |id: u8| {
            let (generation, message) = (u64::from(id) * 37 % 50, "x".repeat(usize::from(id) * 53 % 300));
            pb::Commit { id: vec![id], generation, message, ..pb::Commit::default() }
        };
        let changes = (0..200).map(|id| Ok::<_, Error>(change(COMMITS, hex::encode([id]), &commit(id))));
        let tree = trees.apply(TreeId::EMPTY, futures::stream::iter(changes)).await.unwrap();
        let mut expected = Vec::from_iter((0..200).map(|id| (commit(id).generation, vec![id])));
        expected.sort();
        for room in [250, 2000] {
            let mut found = Vec::new();
            while found.len() < expected.len() {
                let pass = oldest(&trees, tree, &found.last().cloned(), room).await.unwrap();
                assert!(pass.len() == 1 || (1..=room).contains(&pass.values().map(Message::encoded_len).sum()));
                found.extend(pass.into_keys());
            }
            assert_eq!(found, expected);
        }
    }
}
