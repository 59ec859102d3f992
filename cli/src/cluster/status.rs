//! `varve cluster status`.

use serde::Serialize;
use varve_proto::ClusterStatus;

use super::backups::BackupReport;
use super::connection::{Cluster, failure};
use super::verify::VerifyReport;
use crate::args::Operator;
use crate::exit::Exit;
use crate::output::{or_unknown, table};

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
    let (_, status) = cluster.best_status().await.map_err(|status| failure(&status))?;
    let report = report(&cluster, status);
    operator.output.show(&report, text)?;
    if report.leader.is_none() {
        return Err(Exit::Unavailable.error("the cluster has no leader", ""));
    }
    Ok(())
}

fn report(cluster: &Cluster, status: ClusterStatus) -> Report {
    let leader_id = status.leader_id.filter(|_| status.is_from_leader());
    let members = status.members.iter().map(|member| Member {
        id: member.id,
        role: status.role_of(member),
        address: cluster.address_of(&member.address).to_string(),
        version: member.version.clone(),
        matched_index: member.matched_index,
        applied_index: member.applied_index,
        lag: status.lag_of(member),
        reachable: member.is_reachable(),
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
