//! Changing the catalog's entries: several at once, and each only if it is still as it was read.

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use varve_model::{Attributes, BranchName, Commit, Entry, Metadata, ObjectPath, TreeId, now_ms};
use varve_proto::command::Kind as Command;
use varve_proto::condition::Expect;
use varve_proto::{self as pb, change_tables};

use crate::landing::Description;
use crate::resolve::{Branch, Pointed, Resolved, Staged};
use crate::{Actor, Content, Engine, Error, Repository, Result};

pub struct TableEdit {
    pub path: ObjectPath,
    /// What the path held when it was read.
    pub found: Option<Entry>,
    pub outcome: Outcome,
}

#[derive(Clone)]
pub enum Outcome {
    Unchanged,
    Removed,
    Written {
        content: Bytes,
        attributes: Attributes,
        /// A path in the table store that gets the same bytes. It must have a random name.
        file: Option<ObjectPath>,
    },
}

/// The table store has no history, and so no time or author.
pub(crate) fn store_commit(tree: TreeId) -> Result<Commit> {
    let mut description = Description::new("", "The files of tables".to_owned(), Metadata::new())?;
    description.time_ms = Some(0);
    Ok(description.commit(tree, &[]))
}

impl Engine {
    /// Applies every edit or none, and makes sure that the table store exists. Fails with
    /// [`Error::PreconditionFailed`] if a path has changed since it was read.
    pub async fn change_tables(
        &self,
        actor: &Actor,
        repository: &Repository,
        branch: &BranchName,
        edits: &[TableEdit],
    ) -> Result<()> {
        let branch = match self.resolve(repository.name(), &branch.into(), Staged::None).await? {
            found if found.repository.id != repository.id => return Err(Error::RepositoryNotFound),
            Resolved { pointed: Pointed::Branch(branch, _), .. } => branch,
            _ => return Err(Error::NotABranch(branch.to_string())),
        };
        branch.check_change(repository, actor, None)?;
        let entries = try_join_all(edits.iter().map(|edit| self.store_outcome(repository, &edit.outcome))).await?;
        let send = async |branch: &Branch| {
            let command = command(repository, branch, edits, &entries).await?;
            self.client.execute_as::<()>(actor, Command::ChangeTables(command)).await
        };
        let mut result = send(&branch).await;
        if matches!(result, Err(Error::Stale)) {
            let again = || async { send(&self.reread_branch(repository, &branch.name, Staged::None).await?.0).await };
            result = self.in_turn(repository, &branch.name, again).await;
        }
        if result.as_ref().is_err_and(|error| !error.outcome_is_unknown()) {
            // If this fails, they are only garbage.
            let _ = repository.namespace.delete_all(entries.iter().flatten().map(|entry| entry.address.as_str())).await;
        }
        result
    }

    async fn store_outcome(&self, repository: &Repository, outcome: &Outcome) -> Result<Option<Entry>> {
        let Outcome::Written { content, attributes, .. } = outcome else { return Ok(None) };
        attributes.check()?;
        let content = Content::new(stream::iter([Ok(content.clone())]).boxed(), Some(content.len() as u64));
        let (address, size, md5) = self.store_new(repository, content).await?;
        let (etag, attributes) = (hex::encode(md5), attributes.clone());
        Ok(Some(Entry { address, size, etag, modified_ms: now_ms(), attributes, ..Entry::default() }))
    }
}

async fn command(
    repository: &Repository,
    branch: &Branch,
    edits: &[TableEdit],
    entries: &[Option<Entry>],
) -> Result<pb::ChangeTables> {
    let mut command = pb::ChangeTables {
        repository: repository.id,
        branch: branch.name.to_string(),
        store_commit: Some(store_commit(TreeId::EMPTY)?.into()),
        ..pb::ChangeTables::default()
    };
    for (TableEdit { path, found, outcome }, entry) in edits.iter().zip(entries) {
        let change = |path: &ObjectPath| pb::Change { path: path.to_string(), entry: entry.clone().map(Into::into) };
        let expect = found.clone().map_or(Expect::Absent(pb::Empty {}), |entry| Expect::Entry(entry.into()));
        let found_in_base = repository.trees.get(branch.base, path.as_str()).await?.map(Into::into);
        command.edits.push(change_tables::Edit {
            change: Some(change(path)),
            condition: Some(pb::Condition { expect: Some(expect), base: branch.base.to_vec(), found_in_base }),
            only_checks: matches!(outcome, Outcome::Unchanged),
        });
        if let Outcome::Written { file: Some(file), .. } = outcome {
            command.files.push(change(file));
        }
    }
    Ok(command)
}
