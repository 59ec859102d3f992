//! Changing who the members are, without ever leaving the cluster unable to elect a leader.
//!
//! Voters change by joint consensus. Each change is decided on one membership, and is refused by Raft if that
//! has changed meanwhile, so two at once cannot add up to something that neither would have allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use openraft::impls::BasicNode;
use openraft::raft::Precondition;
use openraft::type_config::TypeConfigExt;
use openraft::{ChangeMembers, RaftMetrics};
use tonic::Status;
use varve_proto::{Member, PeerIdentity};
use varve_raft_store::types::{Config, LogId};

use crate::context::{Context, Roster, unreadable};
use crate::leadership;

const MEMBERS: usize = 15;
const ROLL_CALL_TIMEOUT: Duration = Duration::from_secs(1);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// A leader's view of a membership that is committed and applied, from which one change can be made.
pub struct Changing<'a> {
    context: &'a Context,
    pub roster: Roster,
    seen: Option<LogId>,
}

fn refused(reason: impl Into<String>) -> Status {
    Status::failed_precondition(reason)
}

pub fn is_joint(context: &Context) -> bool {
    context.metrics(|metrics| metrics.membership_config.membership().get_joint_config().len() > 1)
}

/// Completes a change of voters that its leader left half done.
pub async fn finish_joint(context: &Context) -> Result<(), Status> {
    let Ok(_no_other) = context.own_changes.try_write() else { return Ok(()) };
    let nothing_more = ChangeMembers::AddVoterIds(BTreeSet::new());
    context.with_quorum(context.raft.change_membership(nothing_more, false)).await.map(drop)
}

impl<'a> Changing<'a> {
    pub async fn begin(context: &'a Context) -> Result<Self, Status> {
        context.lead()?;
        let seen = context.metrics(|metrics| *metrics.membership_config.log_id());
        context.read_barrier().await?;
        let roster = context.roster();
        let settled = context.metrics(|now| *now.membership_config.log_id() == seen && now.last_applied >= seen);
        if !settled || is_joint(context) {
            return Err(Status::unavailable("another change of members is under way"));
        }
        Ok(Self { context, roster, seen })
    }

    async fn apply(&self, change: ChangeMembers<u64, BasicNode>) -> Result<(), Status> {
        let _under_way = self.context.own_changes.read().await;
        let unchanged = [Precondition::LastMembershipLogId { last_membership_log_id: self.seen }];
        self.context.with_quorum(self.context.raft.change_membership_if(change, false, unchanged)).await.map(drop)
    }

    /// By id or address.
    fn find(&self, name: &str) -> Result<Member, Status> {
        let mut found =
            self.roster.members().filter(|member| varve_proto::names_member(name, member.id, &member.address));
        match (found.next(), found.next()) {
            (Some(member), None) => Ok(member),
            (Some(one), Some(other)) => {
                Err(refused(format!("the members {} and {} are both at {name}: give an id", one.id, other.id)))
            }
            _ => Err(Status::not_found(format!("no member has the id or address {name:?}"))),
        }
    }

    /// The members that answer now. What was heard earlier could be from one that has just died.
    async fn roll_call(&self) -> BTreeSet<u64> {
        let (asked, raft) = (Config::now(), &self.context.raft);
        let present = |metrics: &RaftMetrics<Config>| -> BTreeSet<u64> {
            let heard = metrics.heartbeat.iter().flatten().filter(|(_, heard)| heard.is_some_and(|at| *at >= asked));
            heard.map(|(&id, _)| id).chain([metrics.id]).collect()
        };
        let _ = raft.trigger().heartbeat().await;
        let everyone = |metrics: &_| present(metrics).len() >= self.roster.addresses.len();
        let _ = raft.wait(Some(ROLL_CALL_TIMEOUT)).metrics(everyone, "roll call").await;
        self.context.metrics(present)
    }

    async fn require_quorum(&self, voters: &BTreeSet<u64>) -> Result<(), Status> {
        let present = self.roll_call().await;
        self.context.lead()?;
        let absent: Vec<_> = voters.difference(&present).map(|id| self.roster.addresses[id].as_str()).collect();
        if absent.len() * 2 < voters.len() {
            return Ok(());
        }
        Err(refused(format!(
            "that would lose the quorum: of the {} voters that there would be, there is no answer from {}",
            voters.len(),
            absent.join(" or ")
        )))
    }

    /// Waits a moment until the member holds all that the log holds now.
    async fn require_caught_up(&self, member: &Member) -> Result<(), Status> {
        if !self.roll_call().await.contains(&member.id) {
            self.context.lead()?;
            return Err(refused(format!("{} does not answer", member.address)));
        }
        let target = self.context.metrics(|metrics| metrics.last_log_index);
        let matched = |now: &RaftMetrics<Config>| Some(now.replication.as_ref()?.get(&member.id)?.as_ref()?.index);
        let wait = self.context.raft.wait(Some(CATCH_UP_TIMEOUT));
        let caught_up = wait.metrics(|metrics| matched(metrics) >= target, "catching up").await;
        caught_up.map(drop).map_err(|_| Status::unavailable(format!("{} is still catching up", member.address)))
    }

    pub async fn add_learner(&self, address: &str, node: &PeerIdentity) -> Result<Member, Status> {
        let id = node.node_id;
        if let Some(address) = self.roster.addresses.get(&id) {
            return Ok(Member { id, address: address.clone() });
        }
        if !node.cluster_id.is_empty() && Some(node.cluster_id.as_str()) != self.context.data.cluster_id() {
            return Err(refused(format!(
                "{address} belongs to another cluster: empty its data directory, and have a member of this one in its --peers"
            )));
        }
        if self.context.state.was_removed(id).map_err(unreadable)? {
            return Err(refused(format!("{address} was removed from this cluster: empty its data directory first")));
        }
        if self.roster.addresses.len() >= MEMBERS {
            return Err(refused(format!("a cluster may have at most {MEMBERS} members")));
        }
        self.apply(ChangeMembers::AddNodes(BTreeMap::from([(id, BasicNode::new(address))]))).await?;
        tracing::info!(node = id, address, "added a learner");
        Ok(Member { id, address: address.to_owned() })
    }

    /// Makes a learner a voter, in the same step as the voter that it replaces leaves.
    pub async fn promote(&self, name: &str, replacing: Option<u64>) -> Result<Member, Status> {
        let member = self.find(name)?;
        let mut voters = self.roster.voters.clone();
        if !voters.insert(member.id) {
            return Ok(member);
        }
        voters.retain(|&id| Some(id) != replacing);
        self.require_caught_up(&member).await?;
        self.require_quorum(&voters).await?;
        self.apply(ChangeMembers::ReplaceAllVoters(voters)).await?;
        tracing::info!(node = member.id, address = member.address, replacing, "promoted a learner");
        Ok(member)
    }

    pub async fn remove(&self, name: &str) -> Result<Member, Status> {
        let member = match self.find(name) {
            // The answer to an earlier call may have been lost.
            Err(status) if status.code() == tonic::Code::NotFound => {
                let removed = self.context.state.removed().map_err(unreadable)?;
                return removed
                    .into_iter()
                    .find(|member| varve_proto::names_member(name, member.id, &member.address))
                    .ok_or(status);
            }
            found => found?,
        };
        let mut voters = self.roster.voters.clone();
        let change = if !voters.remove(&member.id) {
            ChangeMembers::RemoveNodes(BTreeSet::from([member.id]))
        } else if voters.is_empty() {
            return Err(refused("that would lose the quorum: it is the only voter"));
        } else {
            self.require_quorum(&voters).await?;
            ChangeMembers::ReplaceAllVoters(voters)
        };
        if member.id == self.context.id() {
            leadership::transfer(self.context, leadership::successor(self.context)?).await?;
            return Err(self.context.not_leader());
        }
        self.apply(change).await?;
        tracing::info!(node = member.id, address = member.address, "removed a member");
        Ok(member)
    }

    pub async fn record_address(&self, Member { id, address }: Member) -> Result<(), Status> {
        self.apply(ChangeMembers::SetNodes(BTreeMap::from([(id, BasicNode::new(&address))]))).await?;
        tracing::info!(node = id, address, "recorded a member's new address");
        Ok(())
    }

    /// With no name, to the best other voter.
    pub async fn transfer_leadership(&self, name: &str) -> Result<Member, Status> {
        let name = if name.is_empty() { leadership::successor(self.context)?.to_string() } else { name.to_owned() };
        let member = self.find(&name)?;
        if member.id == self.context.id() {
            return Ok(member);
        }
        if !self.roster.voters.contains(&member.id) {
            return Err(refused(format!("{} is a learner: promote it first", member.address)));
        }
        let verification = self.context.state.overview().map_err(unreadable)?.verification;
        if verification.is_some_and(|latest| latest.diverged.contains(&member.id)) {
            return Err(refused(format!("{} differs from the other replicas", member.address)));
        }
        self.require_caught_up(&member).await?;
        match leadership::transfer(self.context, member.id).await? {
            leader if leader == member.id => Ok(member),
            _ => Err(self.context.not_leader()),
        }
    }
}
