//! `varve cluster set-members`: from the members that there are to those that are wanted, one safe step at a time.

use std::collections::BTreeSet;

use anyhow::bail;
use serde::Serialize;
use tonic::{Response, Status};
use varve_proto::cluster_status::Member as Known;
use varve_proto::{AddLearnerRequest, ClusterStatus, MemberRequest};

use super::connection::{Admin, Cluster, is_refusal};
use super::members::Member;
use crate::args::SetMembers;

#[derive(Debug, PartialEq)]
enum Step {
    Add(String),
    Promote(u64),
    Remove(u64),
}

#[derive(Default, Serialize)]
struct Changes {
    added: Vec<Member>,
    removed: Vec<Member>,
}

impl Changes {
    /// The steps could not tell: one whose answer was lost is found done, and is not taken again.
    fn between(before: &[Known], after: &[Known]) -> Self {
        let shown = |one: &Known| Member { id: one.id, address: one.address.clone() };
        let added = after.iter().filter(|now| now.voter && !before.iter().any(|was| was.voter && was.id == now.id));
        let removed = before.iter().filter(|was| !after.iter().any(|now| now.id == was.id));
        Self { added: added.map(shown).collect(), removed: removed.map(shown).collect() }
    }
}

/// The next step, or why none may be taken. Voters are added before any is removed.
fn plan(status: &ClusterStatus, wanted: &BTreeSet<String>, remove_only: bool) -> Result<Option<Step>, String> {
    let (kept, unwanted): (Vec<_>, Vec<_>) = status.members.iter().partition(|one| wanted.contains(&one.address));
    let answers = |member: &Known| member.version.is_some();
    let missing = wanted.iter().find(|&address| !kept.iter().any(|one| one.voter && one.address == *address));
    if let Some(address) = missing.filter(|_| !remove_only) {
        let learner = kept.iter().filter(|one| one.address == *address).max_by_key(|one| answers(one));
        return Ok(Some(learner.map_or_else(|| Step::Add(address.clone()), |learner| Step::Promote(learner.id))));
    }
    if unwanted.iter().any(|one| one.voter) {
        if let Some(address) = missing {
            return Err(format!("{address} is not a voter, and --remove-only would not make it one"));
        }
        let voters = kept.iter().filter(|one| one.voter);
        let silent = Vec::from_iter(voters.clone().filter(|one| !answers(one)).map(|one| one.address.as_str()));
        if silent.len() * 2 >= voters.clone().count() {
            let (count, silent) = (voters.count(), silent.join(" or "));
            return Err(format!(
                "that would lose the quorum: of the {count} voters that there would be, there is no answer from {silent}"
            ));
        }
    }
    // Without the silent ones, each later step has a quorum if the last has.
    let next = unwanted.into_iter().min_by_key(|one| (one.voter, answers(one), one.id == status.node_id));
    Ok(next.map(|member| Step::Remove(member.id)))
}

async fn take(step: &Step, leader: &mut Admin) -> Result<(), Status> {
    let named = |id: &u64| MemberRequest { member: id.to_string() };
    // A node that is to join may still be starting, or emptying its directory, so no refusal of it is final.
    let for_now = |status: Status| Status::unavailable(status.message());
    let member = match step {
        Step::Add(address) => leader.add_learner(AddLearnerRequest { address: address.clone() }).await.map_err(for_now),
        Step::Promote(id) => leader.promote(named(id)).await.map_err(for_now),
        Step::Remove(id) => leader.remove(named(id)).await,
    };
    match (step, member?.into_inner()) {
        (Step::Add(address), member) if member.address != *address => {
            Err(Status::failed_precondition(format!("{address} is the member {:?}: name it so", member.address)))
        }
        _ => Ok(()),
    }
}

pub async fn run(SetMembers { members, remove_only, operator }: &SetMembers) -> anyhow::Result<()> {
    let wanted = BTreeSet::from_iter(members.iter().map(ToString::to_string));
    if wanted.len() < members.len() {
        bail!("the list names a member twice");
    }
    let cluster = Cluster::open(operator).await?;
    // This runs before an upgrade, which may be the cure for a cluster that is down.
    let keeps_all = *remove_only && operator.nodes.iter().all(|node| members.contains(node));
    if keeps_all
        && cluster.best_status().await.map_or_else(|error| !is_refusal(&error), |(_, best)| !best.is_from_leader())
    {
        tracing::warn!("no leader answers, and the list has all of --nodes, so nobody is removed");
        return operator.output.show(&Changes::default(), |_| "Nothing has changed".to_owned());
    }
    // Gives the members once there is no step left.
    let next = async |mut leader: Admin, status: ClusterStatus| {
        if status.changing {
            return Err(Status::unavailable("another change of members is under way"));
        }
        match plan(&status, &wanted, *remove_only).map_err(Status::failed_precondition)? {
            Some(step) => take(&step, &mut leader).await.map(|()| Response::new(None)),
            None => Ok(Response::new(Some(status.members))),
        }
    };
    let before = cluster.leader_status().await?.members;
    let changes = loop {
        if let Some(after) = cluster.on_leader(next).await? {
            break Changes::between(&before, &after);
        }
    };
    operator.output.show(&changes, |Changes { added, removed }| {
        let line = |now| move |Member { id, address }: &Member| format!("{address} (node {id}) {now}\n");
        let lines = added.iter().map(line("is a voter")).chain(removed.iter().map(line("has been removed")));
        lines.collect::<String>() + if *remove_only { "No other member is left" } else { "The voters are as listed" }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each member is a letter, which is its address. `-` marks one that is silent and `?` a learner. The first leads.
    fn plan_for(members: &str, wanted: &str, remove_only: bool) -> Result<Option<Step>, String> {
        let member = |(id, text): (u64, &str)| Known {
            id,
            address: text[..1].to_owned(),
            voter: !text.contains('?'),
            version: (!text.contains('-')).then(String::new),
            ..Known::default()
        };
        let members = (1..).zip(members.split(' ')).map(member).collect();
        let status = ClusterStatus { node_id: 1, members, ..ClusterStatus::default() };
        plan(&status, &wanted.chars().map(String::from).collect(), remove_only)
    }

    #[test]
    fn voters_are_added_before_any_is_removed() {
        assert_eq!(plan_for("a b c", "abd", false), Ok(Some(Step::Add("d".into()))));
        assert_eq!(plan_for("a b c d?", "abd", false), Ok(Some(Step::Promote(4))));
        assert_eq!(plan_for("a b c d", "abd", false), Ok(Some(Step::Remove(3))));
        assert_eq!(plan_for("a b d", "abd", false), Ok(None));
    }

    #[test]
    fn the_silent_go_first_and_the_leader_last() {
        assert_eq!(plan_for("e a b c d-", "abc", true), Ok(Some(Step::Remove(5))));
        assert_eq!(plan_for("e a b c d", "abc", true), Ok(Some(Step::Remove(5))));
        assert_eq!(plan_for("e d- a b c", "abc", true), Ok(Some(Step::Remove(2))));
    }

    #[test]
    fn a_removal_that_cannot_end_well_is_not_begun() {
        assert!(plan_for("a b- c- d e", "abc", true).unwrap_err().ends_with("no answer from b or c"));
        assert!(plan_for("a b c", "axy", true).unwrap_err().starts_with("x is not a voter"));
        assert_eq!(plan_for("a b c", "abcde", true), Ok(None));
    }

    #[test]
    fn a_replacement_is_left_to_the_leader() {
        assert_eq!(plan_for("a b c- c?", "abc", false), Ok(None));
    }
}
