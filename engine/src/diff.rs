use varve_model::{BranchName, Modifier, RefExpr, RepositoryName};
use varve_ranges::{Comparison, Intent, ThreeWay};

use crate::changes::{Changes, Since};
use crate::commits::Ancestors;
use crate::paging::{Listed, Page, PageQuery, Walk};
use crate::resolve::{Pointed, Staged};
use crate::table_conflicts::Sides;
use crate::{Engine, Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiffKind {
    /// From the left commit to the right one or, for `branch$`, to that branch with its uncommitted changes.
    TwoDot,
    /// What merging the right into the left would bring, conflicts included.
    ThreeDot,
}

impl Walk for Changes<'_> {
    type Value = Comparison;

    async fn next(&mut self) -> Result<Option<(String, Comparison)>> {
        Ok(Changes::next(self).await?.map(|change| (change.path.clone(), Comparison { change, conflict: false })))
    }

    fn seek(&mut self, key: &[u8]) {
        Changes::seek(self, key);
    }

    fn intend(&mut self, intent: Intent) {
        Changes::intend(self, intent);
    }
}

impl Walk for ThreeWay {
    type Value = Comparison;

    async fn next(&mut self) -> Result<Option<(String, Comparison)>> {
        Ok(ThreeWay::next(self).await?.map(|comparison| (comparison.change.path.clone(), comparison)))
    }

    fn seek(&mut self, key: &[u8]) {
        ThreeWay::seek(self, key);
    }

    fn intend(&mut self, intent: Intent) {
        ThreeWay::intend(self, intent);
    }
}

impl Engine {
    pub async fn uncommitted(
        &self,
        repository: &RepositoryName,
        branch: &BranchName,
        query: &PageQuery,
    ) -> Result<Page<Listed<Comparison>>> {
        let staged = Staged::Range(query.range(), query.records_to_fetch());
        let (repository, branch, staged) = self.resolve_branch(repository, branch, staged).await?;
        let changes = Changes::open(self, repository, Since::Head, Pointed::Branch(branch, staged), query.range());
        self.read_page(query, changes.await?).await
    }

    pub async fn diff(
        &self,
        repository: &RepositoryName,
        left: &RefExpr,
        right: &RefExpr,
        kind: DiffKind,
        query: &PageQuery,
    ) -> Result<Page<Listed<Comparison>>> {
        let (repository, left) = self.resolve_commit(repository, left).await?;
        if kind == DiffKind::ThreeDot {
            let right = self.commit_in(&repository, right).await?;
            let base = Ancestors::new(self, &repository).common(&left, &right).await?;
            let [base, source, destination] = [base, right, left].map(|commit| commit.content.tree);
            let trees = &repository.trees;
            let mut page =
                self.read_page(query, trees.three_way(base, source, destination, query.range()).await?).await?;
            Sides { trees, base, source, destination }.mark(&mut page.items).await?;
            return Ok(page);
        }
        let right = if *right.modifier() == Modifier::Staged {
            let found = self
                .resolve(&repository.info.name, right, Staged::Range(query.range(), query.records_to_fetch()))
                .await?;
            Some(found.pointed).filter(|_| found.repository.id == repository.id).ok_or(Error::RepositoryNotFound)?
        } else {
            Pointed::Commit(self.commit_in(&repository, right).await?)
        };
        self.read_page(
            query,
            Changes::open(self, repository, Since::Tree(left.content.tree), right, query.range()).await?,
        )
        .await
    }
}
