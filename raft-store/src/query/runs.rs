use prost::Message;
use varve_proto::refusal::Reason;
use varve_proto::{ListRuns, ReadRun, Run, Runs};

use crate::keys::{self, Keys};
use crate::records::{Records, Result, View, refusal, required};

/// An index tells nothing of their size, which the text of an error can bring to some kilobytes.
const INDEXED_RUNS: u32 = 200;

/// From the runs, or from their orders.
pub fn read<M: Message + Default>(view: &View<'_>, table: fn(u64) -> Keys, query: ReadRun) -> Result<M> {
    let table = table(view.repository(query.repository)?.id);
    view.get(&table.key(&query.id))?.ok_or_else(|| refusal(Reason::RunNotFound, query.id))
}

pub fn list(view: &View<'_>, query: ListRuns) -> Result<Runs> {
    let (repository, ids) = (view.repository(query.repository)?.id, required(query.ids, "ids")?);
    let (table, brief) = (keys::runs(repository), |run| Run { hooks: Vec::new(), ..run });
    let index = match (query.branch.as_str(), query.commit_id.as_str()) {
        ("", "") => {
            let mut page = view.page(&table, table.range(&ids), query.limit)?;
            return Ok(Runs { resume: page.resume.take(), runs: page.values().into_iter().map(brief).collect() });
        }
        (branch, "") => keys::runs_of_branch(repository, branch),
        (_, commit) => keys::runs_of_commit(repository, commit),
    };
    let (mut page, mut runs) = (view.page::<String>(&index, index.range(&ids), query.limit.min(INDEXED_RUNS))?, vec![]);
    let resume = page.resume.take();
    for id in page.values() {
        let found = view.get::<Run>(&table.key(id))?;
        runs.extend(found.filter(|run| query.branch.is_empty() || run.branch == query.branch).map(brief));
    }
    Ok(Runs { runs, resume })
}
