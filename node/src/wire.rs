//! Raft's requests and replies as peer messages, and the headers that say whom a call is for.

use std::io;

use openraft::raft::{AppendEntriesRequest, StreamAppendError, StreamAppendResult, VoteRequest, VoteResponse};
use tonic::Request;
use varve_proto as pb;
use varve_proto::append_reply::Rejection;
use varve_proto::rpc::CLUSTER_HEADER;
use varve_raft_store::types::{self, Config, Vote, decode_log_id, decode_vote, encode_log_id, encode_vote};

const NODE_HEADER: &str = "varve-node";

pub fn addressed<T>(message: T, cluster: Option<&str>, node: Option<u64>) -> Request<T> {
    let mut request = Request::new(message);
    if let Some(cluster) = cluster.and_then(|cluster| cluster.parse().ok()) {
        request.metadata_mut().insert(CLUSTER_HEADER, cluster);
    }
    if let Some(node) = node {
        request.metadata_mut().insert(NODE_HEADER, node.into());
    }
    request
}

/// The cluster and the node that a call names.
pub fn addressee<T>(request: &Request<T>) -> (Option<&str>, Option<u64>) {
    let header = |name| request.metadata().get(name)?.to_str().ok();
    (header(CLUSTER_HEADER), header(NODE_HEADER).and_then(|node| node.parse().ok()))
}

pub fn vote(vote: Option<pb::Vote>) -> io::Result<Vote> {
    vote.map(decode_vote).ok_or_else(|| io::Error::other("a peer message has no vote"))
}

pub fn encode_append(request: AppendEntriesRequest<Config>) -> pb::AppendRequest {
    pb::AppendRequest {
        vote: Some(encode_vote(request.vote)),
        previous: request.prev_log_id.map(encode_log_id),
        entries: request.entries.into_iter().map(types::encode_entry).collect(),
        committed: request.leader_commit.map(encode_log_id),
    }
}

pub fn decode_append(request: pb::AppendRequest) -> io::Result<AppendEntriesRequest<Config>> {
    Ok(AppendEntriesRequest {
        vote: vote(request.vote)?,
        prev_log_id: request.previous.map(decode_log_id),
        entries: request.entries.into_iter().map(types::decode_entry).collect::<io::Result<_>>()?,
        leader_commit: request.committed.map(decode_log_id),
    })
}

pub fn encode_append_reply(result: StreamAppendResult<Config>) -> pb::AppendReply {
    let rejected = |rejection| pb::AppendReply { matched: None, rejection: Some(rejection) };
    match result {
        Ok(matched) => pb::AppendReply { matched: matched.map(encode_log_id), rejection: None },
        Err(StreamAppendError::Conflict(id)) => rejected(Rejection::Conflict(encode_log_id(id))),
        Err(StreamAppendError::HigherVote(vote)) => rejected(Rejection::HigherVote(encode_vote(vote))),
    }
}

pub fn decode_append_reply(reply: pb::AppendReply) -> StreamAppendResult<Config> {
    match reply.rejection {
        None => Ok(reply.matched.map(decode_log_id)),
        Some(Rejection::Conflict(id)) => Err(StreamAppendError::Conflict(decode_log_id(id))),
        Some(Rejection::HigherVote(vote)) => Err(StreamAppendError::HigherVote(decode_vote(vote))),
    }
}

pub fn encode_vote_request(request: VoteRequest<Config>, pre_vote: bool) -> pb::VoteRequest {
    pb::VoteRequest {
        vote: Some(encode_vote(request.vote)),
        last: request.last_log_id.map(encode_log_id),
        pre_vote,
        leadership_transfer: request.leadership_transfer,
    }
}

pub fn decode_vote_request(request: pb::VoteRequest) -> io::Result<VoteRequest<Config>> {
    Ok(VoteRequest {
        vote: vote(request.vote)?,
        last_log_id: request.last.map(decode_log_id),
        leadership_transfer: request.leadership_transfer,
    })
}

pub fn encode_vote_reply(reply: VoteResponse<Config>) -> pb::VoteReply {
    pb::VoteReply {
        vote: Some(encode_vote(reply.vote)),
        granted: reply.vote_granted,
        last: reply.last_log_id.map(encode_log_id),
    }
}

pub fn decode_vote_reply(reply: pb::VoteReply) -> io::Result<VoteResponse<Config>> {
    Ok(VoteResponse::new(vote(reply.vote)?, reply.last.map(decode_log_id), reply.granted))
}
