//! `varve status` and `varve diff`, and the list of changes that other commands print too.

use std::collections::BTreeSet;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use reqwest::StatusCode;
use varve_model::{BranchName, TableName, delta_table_of, format_number};

use super::{Session, patch, table_diff};
use crate::args::{Detail, Diff, ExitIfDifferent, Status};
use crate::exit::Quietly;
use crate::output::{BOLD, DIM, GREEN, MAGENTA, RED, YELLOW, emit, paint, plain, short, size};
use crate::remote::{Place, Record, Repository, each, if_allowed, unless};

/// More are only named.
const TABLES_DESCRIBED: usize = 20;
const PATCHES_AT_ONCE: usize = 8;
const KINDS: [(&str, anstyle::Style); 4] =
    [("added", GREEN), ("changed", YELLOW), ("removed", RED), ("conflict", MAGENTA)];

/// Two refs that stay what they are, unless one ends with `$`.
pub struct Comparison {
    /// Its path limits what is compared.
    pub before: Place,
    pub after: String,
    /// If `before` is a merge base: what `after` would be merged into, which tells the conflicts.
    pub destination: Option<String>,
}

async fn pinned(repository: &Repository, reference: &str) -> anyhow::Result<String> {
    Ok(if reference.ends_with('$') { reference.to_owned() } else { repository.commit(reference).await?.id })
}

impl Place {
    /// The changes to the paths that start with its own. Only a branch has any.
    pub fn uncommitted(&self, limit: Option<u32>) -> BoxStream<'static, anyhow::Result<Record>> {
        let branch = self.reference.as_str();
        if branch.parse::<BranchName>().is_err() {
            return stream::empty().boxed();
        }
        let pages = self.repository.list(&["branches", branch, "diff"], &[("prefix", &self.path)], limit);
        each(pages.map(|page| unless(StatusCode::NOT_FOUND, page).map(Option::unwrap_or_default)).boxed())
    }
}

impl Comparison {
    pub async fn between(left: Place, right: &str, from_merge_base: bool) -> anyhow::Result<Self> {
        let repository = &left.repository;
        let (before, after) = (pinned(repository, &left.reference).await?, pinned(repository, right).await?);
        if !from_merge_base {
            return Ok(Self { before: Place { reference: before, ..left }, after, destination: None });
        }
        let found: Record = repository.get(&["refs", &after, "merge", &before], &[]).await?;
        let base = Place { reference: found.text("base_commit_id").to_owned(), ..left };
        Ok(Self { before: base, after, destination: Some(before) })
    }

    async fn uncommitted(place: Place) -> anyhow::Result<Self> {
        let head: Record = place.repository.get(&["branches", &place.reference], &[]).await?;
        let before = Place { reference: head.text("commit_id").to_owned(), ..place };
        Ok(Self { before, after: format!("{}$", head.text("id")), destination: None })
    }

    pub fn changes(&self, detail: &Detail) -> impl futures::Stream<Item = anyhow::Result<Record>> {
        let Self { before, after, destination } = self;
        let (left, kind) = destination.as_ref().map_or((&before.reference, "two_dot"), |it| (it, "three_dot"));
        let query = [("type", kind), ("prefix", &before.path)];
        let all = each(before.repository.list(&["refs", left, "diff", after], &query, None));
        let wanted = all.try_filter(|change| std::future::ready(before.covers(change.text("path"))));
        let with_patch = async |mut change: Record| {
            if detail.patch {
                change.set("patch", patch::of(self, change.text("path")).await?);
            }
            Ok(change)
        };
        let limit = detail.limit.limit.map_or(usize::MAX, |limit| limit as usize);
        wanted.take(limit).map_ok(with_patch).try_buffered(PATCHES_AT_ONCE)
    }

    /// Returns how many there are. As text, a count and the tables among them follow.
    pub async fn print(&self, session: &Session, detail: &Detail) -> anyhow::Result<u64> {
        let (mut counts, mut tables) = ([0; KINDS.len()], BTreeSet::new());
        let mut line = |change: &Record| {
            let path = change.text("path");
            let kind = KINDS.iter().position(|(name, _)| *name == change.text("type")).unwrap_or(1);
            counts[kind] += 1;
            tables.extend(delta_table_of(path).map(|folder| ("delta", format!("/{folder}"))));
            tables.extend(TableName::at(path).map(|_| ("iceberg", path.to_owned())));
            let (name, bytes) =
                (paint(KINDS[kind].1, format!("{:8}", KINDS[kind].0)), size(change.number("size_bytes")));
            let patch = patch::coloured(change.text("patch"));
            format!("{name}  {}  {}\n{patch}", paint(DIM, format!("{bytes:>10}")), plain(path))
        };
        let pages = self.changes(detail).ready_chunks(crate::remote::PAGE_ITEMS).map(|page| page.into_iter().collect());
        let count = session.stream(pages, |page| page.iter().map(&mut line).collect()).await?;
        if session.output.json || count == 0 {
            return Ok(count);
        }
        let counted = KINDS.iter().zip(counts).filter(|(_, count)| *count > 0);
        let counted = Vec::from_iter(counted.map(|((name, _), count)| format!("{} {name}", format_number(count))));
        let so_far = if detail.limit.limit.is_some_and(|limit| count == u64::from(limit)) { " so far" } else { "" };
        emit(format!("\n{}{so_far}\n", counted.join(", ")))?;
        let mut described = stream::iter(&tables)
            .take(TABLES_DESCRIBED)
            .map(|(kind, table)| table_diff::summary(self, kind, table))
            .buffered(PATCHES_AT_ONCE);
        while let Some(text) = described.next().await {
            emit(format!("\n{text}"))?;
        }
        if tables.len() > TABLES_DESCRIBED {
            emit(format!("\nAnd {} more tables, which --table can show\n", tables.len() - TABLES_DESCRIBED))?;
        }
        Ok(count)
    }
}

impl ExitIfDifferent {
    fn judge(&self, differs: bool) -> anyhow::Result<()> {
        if self.exit_code && differs { Err(Quietly::Different.into()) } else { Ok(()) }
    }
}

pub async fn status(session: &Session, Status { address, exit, limit }: Status) -> anyhow::Result<()> {
    let place = address.locate(&session.server).await?;
    let (branch, comparison) = (place.reference.clone(), Comparison::uncommitted(place).await?);
    if !session.output.json {
        let Place { repository, reference: head, .. } = &comparison.before;
        let message = if_allowed(repository.commit(head).await)?.map(|commit| commit.message).unwrap_or_default();
        let subject = plain(message.lines().next().unwrap_or_default());
        emit(format!("On the branch {}, at {} {subject}\n\n", paint(BOLD, branch), short(head)))?;
    }
    let count = comparison.print(session, &Detail { patch: false, limit }).await?;
    if count == 0 && !session.output.json {
        emit("Nothing to commit\n")?;
    }
    exit.judge(count > 0)
}

pub async fn diff(session: &Session, args: Diff) -> anyhow::Result<()> {
    let left = args.left.locate(&session.server).await?;
    let comparison = match &args.right {
        Some(right) => Comparison::between(left.clone(), right.within(&left.repository)?, args.merge_base).await?,
        None => Comparison::uncommitted(left).await?,
    };
    let differs = match &args.table {
        Some(table) => {
            table_diff::print(session, &comparison, &args.table_type, table, args.detail.limit.limit).await?
        }
        None => comparison.print(session, &args.detail).await? > 0,
    };
    if !differs && args.table.is_none() {
        session.remark("No differences.");
    }
    args.exit.judge(differs)
}
