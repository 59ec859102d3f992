//! `varve cluster status`.

use anyhow::{anyhow, bail};
use serde::Serialize;
use varve_proto::ClusterStatus;

use super::backups::BackupReport;
use super::connection::{Cluster, leads};
use super::verify::VerifyReport;
use crate::args::Operator;
use crate::output::{or_unknown, table};

/// A member that the leader has not heard from for this long is shown as unreachable.
const SILENT_MS: u64 = 2000;

#[derive(Serialize)]
struct Report {
    cluster_id: String,
    leader: Option<String>,
    term: u64,
    last_log_index: Option<u64>,
    purged_index: Option<u64>,
    changing: bool,
    members: Vec<Member>,
    alarms: Vec<String>,
    last_verification: Option<VerifyReport>,
    last_backup: Option<BackupReport>,
}

#[derive(Serialize)]
struct Member {
    id: u64,
    address: String,
    role: &'static str,
    version: Option<String>,
    matched_index: Option<u64>,
    applied_index: Option<u64>,
    lag: Option<u64>,
    reachable: bool,
}

pub async fn run(operator: &Operator) -> anyhow::Result<()> {
    let cluster = Cluster::open(operator).await?;
    let (_, status) = cluster.best_status().await.map_err(|status| anyhow!("{}", status.message()))?;
    let report = report(&cluster, status);
    operator.output.show(&report, text)?;
    if report.leader.is_none() {
        bail!("the cluster has no leader");
    }
    Ok(())
}

fn report(cluster: &Cluster, status: ClusterStatus) -> Report {
    // A follower remembers a leader that has just died, so only the leader's own word counts.
    let leader_id = status.leader_id.filter(|_| leads(&status));
    let members = status.members.into_iter().map(|member| Member {
        id: member.id,
        role: match member.voter {
            _ if Some(member.id) == leader_id => "leader",
            true => "follower",
            false => "learner",
        },
        address: cluster.address_of(&member.address).to_string(),
        version: member.version,
        matched_index: member.matched_index,
        applied_index: member.applied_index,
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
        changing: status.changing,
        members,
        alarms: status.alarms,
        last_verification: status.last_verification.map(|latest| VerifyReport::new(cluster, latest)),
        last_backup: status.last_backup.map(BackupReport::from),
    }
}

fn text(report: &Report) -> String {
    let rows = report.members.iter().map(|member| {
        let reachable = match member.reachable {
            true => "yes",
            false if report.leader.is_some() => "no",
            false => "?",
        };
        let (id, lag, version) = (member.id.to_string(), or_unknown(member.lag), or_unknown(member.version.as_ref()));
        [member.address.clone(), member.role.to_owned(), id, version, lag, reachable.to_owned()]
    });
    let (leader, last) = (report.leader.as_deref().unwrap_or("none"), or_unknown(report.last_log_index));
    let mut lines = vec![
        format!("Cluster {}, term {}, leader {leader}, last log index {last}\n", report.cluster_id, report.term),
        table(["ADDRESS", "ROLE", "ID", "VERSION", "LAG", "REACHABLE"], rows),
        format!("\nLast backup:       {}", report.last_backup.as_ref().map_or("none", |backup| &backup.time)),
        format!(
            "Last verification: {}",
            report.last_verification.as_ref().map_or("none".into(), VerifyReport::summary)
        ),
    ];
    lines.extend(report.changing.then(|| "The voters are being changed.".to_owned()));
    lines.extend(report.alarms.iter().map(|alarm| format!("ALARM: {alarm}")));
    lines.join("\n")
}
