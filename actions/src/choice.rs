//! Which actions a change runs, under which event, and what they are told.
//!
//! A commit or a merge is judged by the files that it would leave on the branch. Any other move of a head is judged by
//! those that the branch has, so that undoing a gate does not get past it. On a protected branch those always run.

use varve_engine::{Cause, Change, Due, Occasion, Result, RunOrder};

use crate::Actions;
use crate::event::{Event, Subject};
use crate::shelf::{Loaded, check_count};

pub async fn choose(actions: &Actions, occasion: &Occasion<'_>) -> Result<Due> {
    let (Occasion { repository, facts, standing, .. }, shelf) = (occasion, &actions.shelf);
    let subject = match occasion.change {
        Change::MoveHead(cause) => return for_head(actions, occasion, cause).await,
        Change::Prepare => {
            // An invalid file is refused later, and only if it is in the commit.
            let valid = Vec::from_iter(shelf.each(repository, standing).await?.into_iter().flatten());
            check_count(&valid)?;
            return Ok(Due { before: Vec::from_iter(order(Event::PrepareCommit, facts, &valid)), after: None });
        }
        Change::CreateBranch => Subject::CreateBranch,
        Change::DeleteBranch => Subject::DeleteBranch,
        Change::CreateTag => Subject::CreateTag,
        Change::DeleteTag => Subject::DeleteTag,
    };
    let all = shelf.all(repository, standing).await?;
    Ok(Due {
        before: Vec::from_iter(order(Event::Pre(subject), facts, &all)),
        after: order(Event::Post(subject), facts, &all),
    })
}

/// For those of the actions that are for the event, if any is.
fn order(event: Event, facts: &RunOrder, actions: &[Loaded]) -> Option<RunOrder> {
    let chosen = actions.iter().filter(|loaded| loaded.action.is_for(event, &facts.branch));
    let files = Vec::from_iter(chosen.map(|loaded| loaded.file.clone()));
    (!files.is_empty()).then(|| RunOrder { event: event.to_string(), files, ..facts.clone() })
}

async fn for_head(actions: &Actions, occasion: &Occasion<'_>, cause: Cause) -> Result<Due> {
    let Occasion { repository, facts, is_protected, .. } = occasion;
    // Where no action is for a change's own event, those for the next stand in.
    let subjects: &[Subject] = match cause {
        Cause::Merge => &[Subject::Merge],
        Cause::Revert => &[Subject::Revert, Subject::Commit],
        Cause::CherryPick => &[Subject::CherryPick, Subject::Commit],
        _ => &[Subject::Commit],
    };
    let brings_its_own = matches!(cause, Cause::Commit | Cause::Merge);
    let mut arriving = actions.shelf.all(repository, &occasion.arriving).await?;
    let standing = if brings_its_own && !is_protected { &[][..] } else { &occasion.standing };
    let mut standing = actions.shelf.all(repository, standing).await?;

    let pre = |subject, chosen: &[Loaded]| {
        order(Event::Pre(subject), &pre_facts(facts, subject, actions.settings.branch_as_source_ref), chosen)
    };
    let mut before = Vec::new();
    if brings_its_own {
        let mut gates = standing;
        for loaded in &arriving {
            if !is_among(loaded, &gates, occasion).await? {
                gates.push(loaded.clone());
            }
        }
        before.extend(pre(subjects[0], &gates));
    } else {
        // What the change removes still hears of it.
        let is_removed = |old: &&Loaded| occasion.arriving.iter().all(|new| new.path != old.file.path);
        arriving.extend(standing.iter().filter(is_removed).cloned());
        if *is_protected {
            // Every gate has its say, once. A protected branch's are mostly for merges.
            for &subject in subjects.iter().chain([&Subject::Merge]) {
                before.extend(pre(subject, &standing));
                standing.retain(|loaded| !loaded.action.is_for(Event::Pre(subject), &facts.branch));
            }
        } else {
            before.extend(subjects.iter().find_map(|&subject| pre(subject, &standing)));
        }
    }
    let landed = RunOrder { source_ref: facts.commit_id.clone(), ..facts.clone() };
    Ok(Due { before, after: subjects.iter().find_map(|&subject| order(Event::Post(subject), &landed, &arriving)) })
}

/// Whether an arriving action is one that the branch already has, with the same scripts.
async fn is_among(arriving: &Loaded, gates: &[Loaded], occasion: &Occasion<'_>) -> Result<bool> {
    if gates.iter().all(|gate| gate.file.version() != arriving.file.version()) {
        return Ok(false);
    }
    for path in arriving.action.script_paths() {
        if occasion.replaces(path).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Scripts compare `branch_id` with `source_ref`, which must therefore hold what is to land.
fn pre_facts(facts: &RunOrder, subject: Subject, branch_as_source_ref: bool) -> RunOrder {
    let (id, mut facts) =
        (facts.commit_id.clone(), RunOrder { candidate_id: facts.commit_id.clone(), ..facts.clone() });
    if subject != Subject::Merge {
        facts.source_ref = if branch_as_source_ref { facts.branch.clone() } else { id };
        facts.commit_id.clear();
    } else if facts.merge_source.is_empty() {
        (facts.source_ref, facts.merge_source) = (id.clone(), id);
    }
    facts
}
