//! Moving objects to other paths on their branch, all at once, as an uncommitted change. No bytes move.

use std::sync::Arc;

use varve_model::{BranchName, Invalid, KeyRange, ObjectPath, RepositoryName, TABLES_FOLDER, TreeId};
use varve_proto::check_plain_write;
use varve_ranges::Change;

use crate::landing::{Context, Operation, Plan};
use crate::{Actor, Cause, Engine, Error, Result};

#[derive(Debug, Clone)]
pub struct Rename {
    pub from: String,
    pub to: String,
    /// Every path that starts with `from` moves, and not only the one that equals it.
    pub is_prefix: bool,
    /// Otherwise it is refused if a new path holds an object.
    pub overwrite: bool,
}

impl Rename {
    fn range(&self, path: &str) -> KeyRange {
        if self.is_prefix { KeyRange::prefix(path) } else { KeyRange::only(path) }
    }
}

impl Operation for Rename {
    const NAME: &str = "rename";

    async fn plan(&self, Context { engine, repository, branch, .. }: Context<'_>) -> Result<Plan> {
        let (trees, from, to) = (&repository.trees, self.range(&self.from), self.range(&self.to));
        let before = engine.fold_sealed(repository, branch).await?;
        // The catalog's entries stay where they are, even if everything else moves.
        let (catalog, covers_catalog) = ([KeyRange::prefix(TABLES_FOLDER)], from.contains(TABLES_FOLDER));
        let plain = if covers_catalog { trees.graft(before, TreeId::EMPTY, &catalog).await? } else { before };
        if trees.totals(plain, from.clone()).await?.objects == 0 {
            return Err(Error::ObjectNotFound(self.from.clone()));
        }
        let mut others = trees.graft(before, TreeId::EMPTY, std::slice::from_ref(&from)).await?;
        if covers_catalog {
            others = trees.graft(others, before, &catalog).await?;
        }
        let may_collide = !self.overwrite && trees.totals(others, to.clone()).await?.objects > 0;
        let (mut moving, mut staying) = (trees.scan(plain, from.clone()).await?, trees.finder(others));
        // Paths that share a prefix keep their order under another.
        let moved = async_stream::try_stream! {
            while let Some((old, entry)) = moving.next().await? {
                let path = format!("{}{}", self.to, &old[self.from.len()..]);
                path.parse::<ObjectPath>()?;
                check_plain_write(branch.name.as_str(), &path)?;
                if may_collide && staying.get(&path, |_| None).await?.is_some() {
                    Err(Error::WouldOverwrite(path.clone()))?;
                }
                yield Change { path, entry: Some(entry) };
            }
        };
        let base = trees.apply::<Error>(others, moved).await?;
        // A later write was judged against the old paths: it could hide a moved object, or fail to move.
        Ok(Plan { require_quiet: vec![from, to], ..Plan::rebase(base) })
    }
}

impl Engine {
    pub async fn rename(
        self: &Arc<Self>,
        actor: &Actor,
        repository: &RepositoryName,
        branch: &BranchName,
        rename: Rename,
    ) -> Result<()> {
        // A prefix may be empty, which is the whole branch.
        for path in [&rename.from, &rename.to].into_iter().filter(|path| !rename.is_prefix || !path.is_empty()) {
            path.parse::<ObjectPath>()?;
            check_plain_write(branch.as_str(), path)?;
        }
        if rename.from == rename.to {
            return Err(Invalid::value("destination", &rename.to, "it is the same as the source").into());
        }
        self.land(self.prepare_landing(actor, repository, branch, Cause::Rename).await?, rename).await.map(drop)
    }
}
