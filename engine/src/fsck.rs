//! Checking that everything which the replicated state points at is there, and whole.
//!
//! It changes nothing, and runs beside other work. Commits and tree files are never removed from a repository, and an
//! object that was found in one sweep epoch stays until the next. So a repository in which faults were found while a
//! sweep began is checked again.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use md5::{Digest, Md5};
use varve_blockstore::Namespace;
use varve_model::{COLLECTED_ADDRESS, Commit, CommitId, Entry, KeyRange, RepositoryName, TreeId};
use varve_proto as pb;
use varve_proto::list_refs::Kind;
use varve_proto::query::Kind as Query;
use varve_ranges::Check;

use crate::paging::RECORDS_AT_A_TIME;
use crate::repository::Repository;
use crate::resolve::Staged;
use crate::{Engine, Error, PageQuery, Result, etag};

/// More than this are only counted.
const LISTED_PROBLEMS: usize = 1000;
const OBJECTS_AT_ONCE: usize = 16;
const CHECKS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectCheck {
    None,
    /// It is there, with the right size.
    Size,
    /// And its content matches its ETag, unless it was imported or linked.
    Content,
}

#[derive(Debug, Clone, Default)]
pub struct FsckReport {
    pub repositories: u64,
    pub refs: u64,
    pub commits: u64,
    pub tree_files: u64,
    pub objects: u64,
    pub problem_count: u64,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone)]
pub struct Problem {
    pub repository: RepositoryName,
    /// The first ref, commit or path that was found to lead to it.
    pub subject: String,
    pub fault: String,
}

struct Walk<'a> {
    engine: &'a Engine,
    repository: Repository,
    objects: ObjectCheck,
    report: &'a mut FsckReport,
    trees: Check,
    /// Each commit's generation and tree.
    commits: HashMap<CommitId, (u64, TreeId)>,
    /// Hashes of addresses, which take less room.
    seen_objects: HashSet<[u8; 16]>,
    /// Their trees come last, and their objects may be gone.
    expired: Vec<(CommitId, TreeId)>,
}

impl Engine {
    /// Checks one repository, or all. The engine need not be started. An error means that it could not finish.
    pub async fn fsck(&self, only: Option<&RepositoryName>, objects: ObjectCheck) -> Result<FsckReport> {
        let installation = self.installation().await?;
        self.require_marker(&installation).await?;
        let (mut report, mut page) = (FsckReport::default(), PageQuery { limit: 100, ..PageQuery::default() });
        if let Some(name) = only {
            return self.check_repository(name, &installation.id, objects, &mut report).await.map(|()| report);
        }
        loop {
            let found = self.repositories(&page, |_| true).await?;
            for repository in &found.items {
                match self.check_repository(&repository.name, &installation.id, objects, &mut report).await {
                    Ok(()) | Err(Error::RepositoryNotFound) => page.after = repository.name.to_string(),
                    Err(error) => return Err(error),
                }
            }
            if !found.more {
                return Ok(report);
            }
        }
    }

    async fn check_repository(
        &self,
        name: &RepositoryName,
        installation: &str,
        objects: ObjectCheck,
        report: &mut FsckReport,
    ) -> Result<()> {
        let before = report.clone();
        for _ in 0..CHECKS {
            let record = self.repository_record(name).await?;
            self.check_once(self.open(&record)?, installation, objects, report).await?;
            let is_certain = objects == ObjectCheck::None || report.problem_count == before.problem_count;
            if is_certain || self.repository_record(name).await?.sweep_epoch == record.sweep_epoch {
                return Ok(());
            }
            *report = before.clone();
        }
        Err(Error::Unavailable(format!("garbage collection kept beginning in {name}: check it between two runs")))
    }

    async fn check_once(
        &self,
        repository: Repository,
        installation: &str,
        objects: ObjectCheck,
        report: &mut FsckReport,
    ) -> Result<()> {
        let (trees, (commits, seen_objects, expired)) = (Check::new(repository.trees.clone()), Default::default());
        let mut walk = Walk { engine: self, repository, objects, report, trees, commits, seen_objects, expired };
        walk.marker(installation).await?;
        let parents = walk.commits().await?;
        walk.parents(parents).await?;
        walk.refs(Kind::Tags).await?;
        walk.refs(Kind::Branches).await?;
        walk.expired_trees().await?;
        report.repositories += 1;
        Ok(())
    }
}

impl Walk<'_> {
    fn problem(&mut self, subject: &str, fault: impl ToString) {
        self.report.problem_count += 1;
        if self.report.problems.len() < LISTED_PROBLEMS {
            let repository = self.repository.info.name.clone();
            self.report.problems.push(Problem { repository, subject: subject.to_owned(), fault: fault.to_string() });
        }
    }

    async fn marker(&mut self, installation: &str) -> Result<()> {
        match self.repository.namespace.is_marked(installation).await {
            Ok(true) => {}
            Ok(false) => self.problem("the namespace", "its marker _varve/owner is missing"),
            Err(foreign @ varve_blockstore::Error::NotOurs(_)) => self.problem("the namespace", foreign),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Every commit and its tree, whether or not a ref leads to it. Returns each pair of a child and a parent.
    async fn commits(&mut self) -> Result<Vec<(CommitId, CommitId)>> {
        let (mut ids, mut parents) = (KeyRange::all(), Vec::new());
        loop {
            let (repository, limit) = (self.repository.id, RECORDS_AT_A_TIME);
            let query = pb::ListCommits { repository, ids: Some(ids.clone().into()), limit };
            let page: pb::Commits = self.engine.client.query(Query::ListCommits(query)).await?;
            for commit in page.commits.into_iter().filter_map(|record| self.commit(record)) {
                parents.extend(commit.content.parents.iter().map(|&parent| (commit.id, parent)));
            }
            self.read_trees().await?;
            let Some(resume) = page.resume else { return Ok(parents) };
            ids.advance(&resume);
        }
    }

    fn commit(&mut self, record: pb::Commit) -> Option<Commit> {
        self.report.commits += 1;
        let subject = format!("commit {}", hex::encode(&record.id));
        let pb::Commit { migrated, expired, .. } = record;
        let commit = Commit::try_from(record).inspect_err(|invalid| self.problem(&subject, invalid)).ok()?;
        if !migrated && commit.content.id() != commit.id {
            self.problem(&subject, "its content does not match its id");
        }
        self.commits.insert(commit.id, (commit.generation, commit.content.tree));
        if expired {
            self.expired.push((commit.id, commit.content.tree));
        } else {
            self.trees.add(commit.content.tree, &subject);
        }
        Some(commit)
    }

    async fn expired_trees(&mut self) -> Result<()> {
        self.objects = ObjectCheck::None;
        self.expired.drain(..).for_each(|(id, tree)| self.trees.add(tree, &format!("commit {id}")));
        self.read_trees().await
    }

    /// A commit that was not listed may have been made since.
    async fn find(&mut self, id: CommitId) -> Result<Option<(u64, TreeId)>> {
        if !self.commits.contains_key(&id) {
            self.engine.commit_record(&self.repository, id).await?.and_then(|record| self.commit(record));
        }
        Ok(self.commits.get(&id).copied())
    }

    async fn parents(&mut self, pairs: Vec<(CommitId, CommitId)>) -> Result<()> {
        for (child, parent) in pairs {
            let fault = match self.find(parent).await? {
                None => format!("its parent {parent} is missing"),
                Some((generation, _)) if generation >= self.commits[&child].0 => {
                    format!("its generation is not above that of its parent {parent}")
                }
                Some(_) => continue,
            };
            self.problem(&format!("commit {child}"), fault);
        }
        Ok(())
    }

    async fn refs(&mut self, kind: Kind) -> Result<()> {
        let (info, mut names) = (self.repository.info.clone(), KeyRange::all());
        let mut has_default = kind != Kind::Branches;
        loop {
            let page = self.engine.ref_records(&info.name, kind, &names, RECORDS_AT_A_TIME).await?;
            for found in page.refs {
                self.report.refs += 1;
                if kind == Kind::Tags {
                    self.target(&format!("tag {:?}", found.name), found.commit[..].try_into()?).await?;
                    continue;
                }
                has_default |= found.name == info.default_branch.as_str();
                match self.branch(&found.name).await {
                    Ok(()) | Err(Error::BranchNotFound(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            self.read_trees().await?;
            let Some(resume) = page.resume else { break };
            names.advance(&resume);
        }
        // A bare repository has neither commits nor branches.
        if !has_default && !self.commits.is_empty() {
            self.problem(&format!("branch {:?}", info.default_branch.as_str()), "the default branch is missing");
        }
        Ok(())
    }

    /// Returns the commit's tree, if there is such a commit.
    async fn target(&mut self, subject: &str, id: CommitId) -> Result<Option<TreeId>> {
        let found = self.find(id).await?;
        if found.is_none() {
            self.problem(subject, format!("its commit {id} is missing"));
        }
        Ok(found.map(|(_, tree)| tree))
    }

    /// Staged changes come a page at a time, each with the trees that lie under it at that moment.
    async fn branch(&mut self, name: &str) -> Result<()> {
        let (subject, name, mut paths) = (format!("branch {name:?}"), name.parse()?, KeyRange::all());
        let mut version = None;
        loop {
            let wanted = Staged::Range(paths.clone(), RECORDS_AT_A_TIME);
            let (branch, staged) = self.engine.reread_branch(&self.repository, &name, wanted).await?;
            if version.replace(branch.version) != Some(branch.version)
                && self.target(&subject, branch.head).await?.is_some_and(|tree| tree != branch.head_tree)
            {
                self.problem(&subject, "it names another tree than its head commit does");
            }
            self.trees.add(branch.base, &subject);
            let entries = staged.changes.into_iter().filter_map(|change| Some((change.path, change.entry?.into())));
            self.read_objects(&subject, entries.collect()).await?;
            let Some(resume) = staged.resume else { return Ok(()) };
            paths.advance(&resume);
        }
    }

    async fn read_trees(&mut self) -> Result<()> {
        while let Some(file) = self.trees.next().await? {
            self.report.tree_files += 1;
            match file.found {
                Ok(entries) => self.read_objects(&file.holder, entries).await?,
                Err(fault) => self.problem(&file.holder, fault),
            }
        }
        Ok(())
    }

    async fn read_objects(&mut self, holder: &str, mut entries: Vec<(String, Entry)>) -> Result<()> {
        let (namespace, depth) = (self.repository.namespace.clone(), self.objects);
        entries.retain(|(_, entry)| {
            depth != ObjectCheck::None
                && entry.address != COLLECTED_ADDRESS
                && self.seen_objects.insert(Md5::digest(&entry.address).into())
        });
        self.report.objects += entries.len() as u64;
        let checks = entries.iter().map(async |(path, entry)| (path, object_fault(&namespace, entry, depth).await));
        let mut checks = stream::iter(checks).buffered(OBJECTS_AT_ONCE);
        while let Some((path, fault)) = checks.next().await {
            if let Some(fault) = fault? {
                self.problem(&format!("{path:?} in {holder}"), fault);
            }
        }
        Ok(())
    }
}

async fn object_fault(namespace: &Namespace, entry: &Entry, depth: ObjectCheck) -> Result<Option<String>> {
    let Entry { address, size, .. } = entry;
    match namespace.size(address).await {
        Err(varve_blockstore::Error::NotFound(_)) => return Ok(Some(format!("its file {address} is missing"))),
        Err(varve_blockstore::Error::Invalid(cause)) => return Ok(Some(format!("its file cannot be read: {cause}"))),
        Ok(found) if found != *size => return Ok(Some(format!("its file {address} has {found} bytes, not {size}"))),
        other => other?,
    };
    if depth != ObjectCheck::Content || entry.unseen {
        return Ok(None);
    }
    let found = etag::of_content(namespace.download(address, 0..*size).await?, &entry.parts).await;
    let found = found.map_err(|error| Error::Unavailable(format!("cannot read {address}: {error}")))?;
    Ok((found != entry.etag).then(|| format!("the content of its file {address} does not match its ETag")))
}
