//! openraft's types for Varve, and their translation to the messages that are stored and sent.

use std::collections::BTreeMap;
use std::{fmt, io};

use openraft::EntryPayload;
use openraft::impls::BasicNode;
use openraft::impls::leader_id_adv::LeaderId;
use varve_proto as pb;
use varve_proto::log_entry::Payload;

openraft::declare_raft_types!(pub Config: D = Proposal, R = pb::BatchResult);

pub type Entry = <Config as openraft::RaftTypeConfig>::Entry;
pub type Vote = <Config as openraft::RaftTypeConfig>::Vote;
pub type LogId = openraft::LogId<LeaderId<u64, u64>>;
pub type Membership = openraft::Membership<u64, BasicNode>;
pub type StoredMembership = openraft::StoredMembership<LeaderId<u64, u64>, u64, BasicNode>;
pub type SnapshotMeta = openraft::storage::SnapshotMeta<LeaderId<u64, u64>, u64, BasicNode>;
pub type Snapshot = openraft::storage::Snapshot<LeaderId<u64, u64>, u64, BasicNode, crate::SnapshotData>;

#[derive(Debug, Clone)]
pub struct Proposal(pub pb::Proposal);

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.kind {
            Some(pb::proposal::Kind::Batch(batch)) => write!(f, "{} commands", batch.commands.len()),
            _ => f.write_str("an operator's request"),
        }
    }
}

pub fn encode_log_id(id: LogId) -> pb::LogId {
    pb::LogId { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
}

pub fn decode_log_id(id: pb::LogId) -> LogId {
    LogId::new(LeaderId { term: id.term, node_id: id.leader }, id.index)
}

pub fn encode_vote(vote: Vote) -> pb::Vote {
    pb::Vote { term: vote.leader_id.term, leader: vote.leader_id.node_id, committed: vote.committed }
}

pub fn decode_vote(vote: pb::Vote) -> Vote {
    Vote { leader_id: LeaderId { term: vote.term, node_id: vote.leader }, committed: vote.committed }
}

pub fn encode_entry(entry: Entry) -> pb::LogEntry {
    let payload = match entry.payload {
        EntryPayload::Blank => Payload::Blank(pb::Empty {}),
        EntryPayload::Normal(Proposal(proposal)) => Payload::Proposal(proposal),
        EntryPayload::Membership(membership) => Payload::Membership(encode_membership(&membership)),
    };
    pb::LogEntry { id: Some(encode_log_id(entry.log_id)), payload: Some(payload) }
}

pub fn decode_entry(entry: pb::LogEntry) -> io::Result<Entry> {
    let (Some(id), Some(payload)) = (entry.id, entry.payload) else {
        return Err(io::Error::other("a log entry is of a kind that this version does not know"));
    };
    let payload = match payload {
        Payload::Blank(_) => EntryPayload::Blank,
        Payload::Proposal(proposal) => EntryPayload::Normal(Proposal(proposal)),
        Payload::Membership(membership) => EntryPayload::Membership(decode_membership(membership)?),
    };
    Ok(Entry { log_id: decode_log_id(id), payload })
}

fn encode_membership(membership: &Membership) -> pb::Membership {
    let voters = |ids: &std::collections::BTreeSet<u64>| pb::membership::Voters { ids: ids.iter().copied().collect() };
    pb::Membership {
        configs: membership.get_joint_config().iter().map(voters).collect(),
        members: membership.nodes().map(|(&id, node)| pb::Member { id, address: node.addr.clone() }).collect(),
    }
}

fn decode_membership(membership: pb::Membership) -> io::Result<Membership> {
    let configs = membership.configs.into_iter().map(|voters| voters.ids.into_iter().collect()).collect();
    let nodes: BTreeMap<_, _> =
        membership.members.into_iter().map(|member| (member.id, BasicNode { addr: member.address })).collect();
    Membership::new(configs, nodes).map_err(io::Error::other)
}

pub(crate) fn decode_applied(applied: pb::Applied) -> io::Result<SnapshotMeta> {
    let membership = applied.membership.map(decode_membership).transpose()?.unwrap_or_default();
    Ok(SnapshotMeta {
        last_log_id: applied.last.map(decode_log_id),
        last_membership: StoredMembership::new(applied.membership_id.map(decode_log_id), membership),
    })
}
