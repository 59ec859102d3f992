//! The commands that are about members.

use anyhow::bail;
use futures::future::join_all;
use serde::Serialize;
use tonic::{Response, Status};
use varve_proto::rpc::Address;
use varve_proto::{self as pb, AddLearnerRequest, MemberRequest, SnapshotRequest};

use super::connection::{Admin, Cluster};
use crate::args::{OneMember, Operator};
use crate::exit::Exit;
use crate::output::table;

#[derive(Serialize)]
pub struct Member {
    pub id: u64,
    pub address: String,
}

async fn change(
    operator: &Operator,
    now: &str,
    call: impl AsyncFn(&mut Admin) -> Result<Response<pb::Member>, Status>,
) -> anyhow::Result<()> {
    let cluster = Cluster::open(operator).await?;
    let pb::Member { id, address } = cluster.on_leader(async |mut leader, _| call(&mut leader).await).await?;
    let address = cluster.address_of(&address).to_string();
    operator.output.show(&Member { id, address }, |member| format!("{} (node {id}) {now}", member.address))
}

fn named(member: &str) -> MemberRequest {
    MemberRequest { member: member.trim().to_owned() }
}

pub async fn add_learner(address: &Address, operator: &Operator) -> anyhow::Result<()> {
    let request = || AddLearnerRequest { address: address.to_string() };
    change(operator, "is a member", async |leader| leader.add_learner(request()).await).await
}

pub async fn promote(OneMember { member, operator }: &OneMember) -> anyhow::Result<()> {
    change(operator, "is a voter", async |leader| leader.promote(named(member)).await).await
}

pub async fn remove(OneMember { member, operator }: &OneMember) -> anyhow::Result<()> {
    change(operator, "has been removed", async |leader| leader.remove(named(member)).await).await
}

pub async fn transfer_leader(member: Option<String>, operator: &Operator) -> anyhow::Result<()> {
    let member = member.unwrap_or_default();
    change(operator, "is the leader", async |leader| leader.transfer_leadership(named(&member)).await).await
}

#[derive(Serialize)]
struct Snapshots {
    members: Vec<Snapshot>,
}

#[derive(Serialize)]
struct Snapshot {
    #[serde(flatten)]
    member: Member,
    index: Option<u64>,
    error: Option<String>,
}

pub async fn snapshot(only: Option<String>, operator: &Operator) -> anyhow::Result<()> {
    let cluster = Cluster::open(operator).await?;
    let mut members = cluster.leader_status().await?.members;
    members.sort_by(|a, b| a.address.cmp(&b.address));
    if let Some(name) = only {
        members.retain(|member| varve_proto::names_member(&name, member.id, &member.address));
        if members.is_empty() {
            return Err(Exit::NotFound.error(format_args!("no member has the id or address {name:?}"), ""));
        }
    }
    let members = join_all(members.iter().map(async |member| {
        let address = cluster.address_of(&member.address);
        let done = cluster.admin(&address).snapshot(SnapshotRequest {}).await;
        Snapshot {
            member: Member { id: member.id, address: address.to_string() },
            index: done.as_ref().ok().map(|reply| reply.get_ref().index),
            error: done.err().map(|status| status.message().to_owned()),
        }
    }));
    let report = Snapshots { members: members.await };
    operator.output.show(&report, |report| {
        let rows = report.members.iter().map(|Snapshot { member, index, error }| {
            let result = index.map(|index| index.to_string()).or_else(|| Some(format!("none: {}", error.as_ref()?)));
            [member.address.clone(), member.id.to_string(), result.unwrap_or_default()]
        });
        table(["ADDRESS", "ID", "LOG DROPPED UP TO"], rows)
    })?;
    if report.members.iter().any(|member| member.error.is_some()) {
        bail!("not every member took a snapshot");
    }
    Ok(())
}
