//! Zero-copy import: entries that point at files where they already are.
//!
//! What is found goes into a tree of its own, a batch at a time, and each batch is a checkpoint. Only then does the
//! import take the branch's turn, to graft that tree onto the head, which is quick however large it is.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use varve_blockstore::{Found, Source};
use varve_model::{
    Attributes, BranchName, Entry, Invalid, KeyRange, Metadata, ObjectPath, RepositoryName, TABLES_FOLDER, TreeId,
};
use varve_proto::{self as pb, activity};
use varve_ranges::Change;

use crate::activities::Work;
use crate::landing::{Context, Description, Landing, Operation, Plan, Sealing};
use crate::{Actor, Cause, Engine, Error, PageQuery, Result};

pub use pb::import::Source as ImportSource;

const SOURCES: usize = 10_000;
/// Their URLs and destinations together.
const SOURCES_BYTES: usize = 2 << 20;
const BATCH_OBJECTS: usize = 10_000;
/// The longest that what has been found waits for its checkpoint.
const BATCH_WAIT: Duration = Duration::from_secs(1);
const LOOKUPS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Default)]
pub struct NewImport {
    /// Where two of them give the same path, the later wins.
    pub sources: Vec<ImportSource>,
    pub message: String,
    pub metadata: Metadata,
    pub time_ms: Option<i64>,
}

impl NewImport {
    /// The destination of each prefix then ends with a slash, unless it is the root.
    pub fn checked(mut self) -> Result<Self> {
        let bytes: usize = self.sources.iter().map(|source| source.url.len() + source.destination.len()).sum();
        if self.sources.len() > SOURCES || bytes > SOURCES_BYTES {
            return Err(
                Invalid(format!("an import may name {SOURCES} sources, in {SOURCES_BYTES} bytes, at most")).into()
            );
        }
        for ImportSource { is_prefix, destination, .. } in &mut self.sources {
            if *is_prefix && destination.is_empty() {
                continue;
            }
            if *is_prefix && !destination.ends_with('/') {
                destination.push('/');
            }
            destination.parse::<ObjectPath>()?;
        }
        Ok(self)
    }
}

/// The text that must overlap no namespace, if a source is to be read.
pub(crate) fn extent(source: &Source, is_prefix: bool) -> String {
    if is_prefix { source.stored() } else { source.stored() + "/" }
}

/// A source that cannot be read is the user's to mend, and trying again will not help.
fn unreadable(url: &str, error: varve_blockstore::Error) -> Error {
    use varve_blockstore::Error::{NotFound, Refused};
    match error {
        NotFound(_) => Invalid::value("import source", url, "nothing is there").into(),
        Refused(_) => Invalid::value("import source", url, error).into(),
        other => other.into(),
    }
}

/// Each object of a source with its path, from after the key `after`.
async fn objects(
    source: Source,
    ImportSource { url, is_prefix, destination }: ImportSource,
    after: Option<String>,
) -> BoxStream<'static, Result<(String, Found)>> {
    let found = match after {
        Some(_) if is_prefix => source.list(after),
        // A mistyped prefix would otherwise empty its destination.
        None if is_prefix => async_stream::try_stream! {
            let mut rest = source.list(None);
            yield rest.try_next().await?.ok_or_else(|| varve_blockstore::Error::NotFound(String::new()))?;
            while let Some(next) = rest.try_next().await? {
                yield next;
            }
        }
        .boxed(),
        Some(_) => stream::empty().boxed(),
        None => stream::iter([source.object().await]).boxed(),
    };
    let with_path = move |found: Found| (format!("{destination}{}", if is_prefix { &found.key } else { "" }), found);
    found.map_ok(with_path).map_err(move |error| unreadable(&url, error)).boxed()
}

fn entry(Found { address, size, etag, modified_ms, content_type, .. }: Found) -> Result<Entry> {
    let attributes = Attributes::new(content_type.as_deref(), Metadata::new());
    attributes.check()?;
    Ok(Entry { address, size, etag, modified_ms, attributes, unseen: true, ..Entry::default() })
}

struct Importing {
    id: String,
    tree: TreeId,
    destinations: Vec<KeyRange>,
    description: Description,
}

impl Operation for Importing {
    const NAME: &str = "import";
    const SEALING: Sealing = Sealing::IfStaged;

    async fn plan(&self, context: Context<'_>) -> Result<Plan> {
        context.require_clean().await?;
        let (trees, head) = (&context.repository.trees, context.branch.head_tree);
        let mut tree = trees.graft(head, self.tree, &self.destinations).await?;
        if self.destinations.iter().any(|replaced| replaced.contains(TABLES_FOLDER)) {
            tree = trees.graft(tree, head, &[KeyRange::prefix(TABLES_FOLDER)]).await?;
        }
        let plan = Plan::commit(self.description.commit(tree, &[&*context.head().await?])).on_clean_branch();
        Ok(Plan { activity: self.id.clone(), ..plan })
    }
}

impl Engine {
    /// Starts to replace each destination with its source, in one commit. Returns the activity's id.
    pub async fn begin_import(
        &self,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        import: NewImport,
    ) -> Result<String> {
        let NewImport { sources, message, mut metadata, time_ms } = import.checked()?;
        pb::check_ref_name(branch.as_str())?;
        sources.iter().try_for_each(|source| pb::check_plain_write(branch.as_str(), &source.destination))?;
        let extents = sources.iter().map(|source| Ok(extent(&self.blockstore.source(&source.url)?, source.is_prefix)));
        let extents = extents.collect::<Result<_>>()?;
        let message = if message.is_empty() { "Import objects".to_owned() } else { message };
        metadata.insert(".lakefs.merge.strategy".to_owned(), "source-wins".to_owned());
        varve_model::check_commit_text(&message, &metadata)?;
        let import = pb::Import { branch: branch.to_string(), sources, message, metadata, time_ms };
        self.begin_activity(actor, &self.open_repository(repository).await?, activity::Kind::Import(import), extents)
            .await
    }

    pub(crate) async fn import(self: &Arc<Self>, work: &mut Work, import: pb::Import) -> Result<()> {
        let branch: BranchName = import.branch.parse()?;
        // The landing would refuse too, but only after all the reading.
        if self.uncommitted(&work.repository.info.name, &branch, &PageQuery::default()).await?.more {
            return Err(Error::DirtyBranch(import.branch));
        }
        let tree = self.gather(work, &import.sources).await?;
        let destinations = import.sources.iter().map(|ImportSource { is_prefix, destination, .. }| {
            if *is_prefix { KeyRange::prefix(destination) } else { KeyRange::only(destination) }
        });
        let mut description = Description::new(&work.actor.user, import.message, import.metadata)?;
        description.time_ms = import.time_ms;
        let operation = Importing { id: work.id.clone(), tree, destinations: destinations.collect(), description };
        let landing = Landing::new(work.repository.clone(), &branch, &work.actor, Cause::Import);
        self.land_commit(landing, operation).await.map(drop)
    }

    /// Reads the sources from the last checkpoint on, and returns the tree of everything in them.
    async fn gather(&self, work: &mut Work, sources: &[ImportSource]) -> Result<TreeId> {
        let (first, mut after) = (work.progress.source as usize, work.progress.after.clone());
        let (mut extents, mut readers) = (Vec::new(), Vec::new());
        for (index, source) in sources.iter().enumerate() {
            let opened = self.blockstore.source(&source.url)?;
            extents.push(extent(&opened, source.is_prefix));
            if index >= first {
                let objects = objects(opened, source.clone(), after.take());
                readers.push(async move { objects.await.map_ok(move |found| (index, found)) });
            }
        }
        let found = stream::iter(readers).buffered(LOOKUPS_AT_ONCE).flatten().boxed();
        let mut batches = pin!(tokio_stream::StreamExt::chunks_timeout(found, BATCH_OBJECTS, BATCH_WAIT));
        let mut tree = work.progress.tree[..].try_into().unwrap_or(TreeId::EMPTY);
        while let Some(batch) = batches.next().await {
            let (mut progress, mut entries, mut read) = (work.progress.clone(), BTreeMap::new(), BTreeSet::new());
            for found in batch {
                let (index, (path, found)) = found?;
                (progress.source, progress.after) = (index as u32, Some(found.key.clone()));
                read.insert(index);
                // An exported branch has the catalog's entries, which only the catalog writes.
                if !path.starts_with(TABLES_FOLDER) {
                    progress.objects += 1;
                    entries.insert(path.parse::<ObjectPath>()?, entry(found)?);
                }
            }
            let changes =
                entries.into_iter().map(|(path, entry)| Change { path: path.to_string(), entry: Some(entry) });
            tree = work.repository.trees.apply::<Error>(tree, stream::iter(changes).map(Ok).boxed()).await?;
            work.progress = pb::Progress { tree: tree.to_vec(), failures: 0, ..progress };
            self.report(work, read.into_iter().map(|index| extents[index].clone()).collect()).await?;
        }
        Ok(tree)
    }
}
