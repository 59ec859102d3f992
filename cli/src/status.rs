//! `varve cluster status`.

use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::stream::{FuturesUnordered, StreamExt};
use serde::Serialize;
use varve_proto::admin_client::AdminClient;
use varve_proto::rpc::{Address, ClusterSecret};
use varve_proto::{ClusterStatus, Empty};

use crate::{args, process};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// A member that the leader has not heard from for this long is shown as unreachable.
const SILENT_MS: u64 = 2000;

#[derive(Serialize)]
struct Report {
    cluster_id: String,
    leader: Option<String>,
    term: u64,
    last_log_index: Option<u64>,
    purged_index: Option<u64>,
    members: Vec<Member>,
}

#[derive(Serialize)]
struct Member {
    id: u64,
    address: String,
    role: &'static str,
    matched_index: Option<u64>,
    lag: Option<u64>,
    reachable: bool,
}

pub async fn run(args: args::Status) -> anyhow::Result<()> {
    let secret = args.cluster.access.secret()?;
    let mut status = best_answer(&secret, &args.cluster.nodes).await?;
    // The leader need not be among the nodes that were named.
    let pointed_to = status.members.iter().find(|member| Some(member.id) == status.leader_id && !leads(&status));
    if let Some(leader) = pointed_to.and_then(|leader| leader.address.parse().ok()) {
        status = ask(&secret, &leader).await.unwrap_or(status);
    }
    let report = report(status);
    process::print(&if args.json { serde_json::to_string_pretty(&report)? } else { table(&report) });
    if report.leader.is_none() {
        bail!("the cluster has no leader");
    }
    Ok(())
}

fn leads(status: &ClusterStatus) -> bool {
    status.leader_id == Some(status.node_id)
}

async fn ask(secret: &ClusterSecret, node: &Address) -> anyhow::Result<ClusterStatus> {
    let mut client = AdminClient::new(secret.connect(node));
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, client.status(Empty {}))
        .await
        .map_err(|_| anyhow!("{node}: timed out"))?;
    Ok(answer.map_err(|status| anyhow!("{node}: {}", status.message()))?.into_inner())
}

/// The leader's, or else that of the node in the latest term.
async fn best_answer(secret: &ClusterSecret, nodes: &[Address]) -> anyhow::Result<ClusterStatus> {
    let mut asking: FuturesUnordered<_> = nodes.iter().map(|node| ask(secret, node)).collect();
    let (mut answers, mut failures) = (Vec::new(), Vec::new());
    while let Some(answer) = asking.next().await {
        match answer {
            Ok(status) if leads(&status) => return Ok(status),
            Ok(status) => answers.push(status),
            Err(failure) => failures.push(failure.to_string()),
        }
    }
    answers
        .into_iter()
        .max_by_key(|status| status.term)
        .ok_or_else(|| anyhow!("no node answered: {}", failures.join("; ")))
}

fn report(status: ClusterStatus) -> Report {
    // A follower remembers a leader that has died, so only the leader's own word counts.
    let leader_id = status.leader_id.filter(|_| leads(&status));
    let members = status.members.into_iter().map(|member| Member {
        id: member.id,
        role: match member.voter {
            _ if Some(member.id) == leader_id => "leader",
            true => "follower",
            false => "learner",
        },
        address: member.address,
        matched_index: member.matched_index,
        lag: status.last_log_index.zip(member.matched_index).map(|(last, matched)| last.saturating_sub(matched)),
        reachable: member.silent_ms.is_some_and(|silent| silent < SILENT_MS),
    });
    let mut members: Vec<_> = members.collect();
    members.sort_by(|a, b| a.address.cmp(&b.address));
    Report {
        cluster_id: status.cluster_id,
        leader: members.iter().find(|member| Some(member.id) == leader_id).map(|leader| leader.address.clone()),
        term: status.term,
        last_log_index: status.last_log_index,
        purged_index: status.purged_index,
        members,
    }
}

fn table(report: &Report) -> String {
    let width = report.members.iter().map(|member| member.address.len()).fold("ADDRESS".len(), usize::max);
    let row = |[address, role, id, lag, reachable]: [&str; 5]| {
        format!("{address:width$}  {role:8}  {id:>16}  {lag:>7}  {reachable}")
    };
    let leader = report.leader.as_deref().unwrap_or("none");
    let mut lines = vec![format!("Cluster {}, term {}, leader {leader}\n", report.cluster_id, report.term)];
    lines.push(row(["ADDRESS", "ROLE", "ID", "LAG", "REACHABLE"]));
    for member in &report.members {
        let lag = member.lag.map_or("?".to_owned(), |lag| lag.to_string());
        let reachable = if member.reachable {
            "yes"
        } else if report.leader.is_some() {
            "no"
        } else {
            "?"
        };
        lines.push(row([&member.address, member.role, &member.id.to_string(), &lag, reachable]));
    }
    lines.join("\n")
}
