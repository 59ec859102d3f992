//! `varve cluster verify`.

use anyhow::bail;
use serde::Serialize;
use varve_proto::{Verification, VerifyRequest};

use super::connection::Cluster;
use crate::args::Operator;
use crate::output::{self, table};

#[derive(Serialize)]
pub struct VerifyReport {
    index: u64,
    time: String,
    /// No two of the members that answered differ.
    consistent: bool,
    /// Every member answered.
    complete: bool,
    members: Vec<Member>,
}

#[derive(Serialize)]
struct Member {
    id: u64,
    address: String,
    hash: Option<String>,
    error: Option<String>,
    diverged: bool,
}

impl VerifyReport {
    pub fn new(cluster: &Cluster, verification: Verification) -> Self {
        let members = verification.replicas.into_iter().map(|replica| {
            let (member, answered) = (replica.member.unwrap_or_default(), !replica.hash.is_empty());
            Member {
                id: member.id,
                address: cluster.address_of(&member.address).to_string(),
                hash: answered.then(|| hex::encode(replica.hash)),
                error: (!answered).then_some(replica.error),
                diverged: verification.diverged.contains(&member.id),
            }
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by(|a, b| a.address.cmp(&b.address));
        let hashes: Vec<_> = members.iter().filter_map(|member| member.hash.as_ref()).collect();
        let (consistent, complete) = (hashes.windows(2).all(|pair| pair[0] == pair[1]), hashes.len() == members.len());
        Self { index: verification.index, time: output::time(verification.time_ms), consistent, complete, members }
    }

    fn verdict(&self) -> &'static str {
        match (self.consistent, self.complete) {
            (false, _) => "the replicas differ",
            (true, false) => "not every replica answered",
            (true, true) => "all replicas are equal",
        }
    }

    pub fn summary(&self) -> String {
        format!("{}, at log index {}: {}", self.time, self.index, self.verdict())
    }
}

pub async fn run(operator: &Operator) -> anyhow::Result<()> {
    let cluster = Cluster::open(operator).await?;
    let verification = cluster.on_leader(async |mut leader, _| leader.verify(VerifyRequest {}).await).await?;
    let report = VerifyReport::new(&cluster, verification);
    operator.output.show(&report, |report| {
        let rows = report.members.iter().map(|member| {
            let found = member.hash.clone().or_else(|| Some(format!("none: {}", member.error.as_ref()?)));
            let mark = if member.diverged { "  DIFFERS" } else { "" };
            [member.address.clone(), member.id.to_string(), found.unwrap_or_default() + mark]
        });
        format!("{}\n\n{}", table(["ADDRESS", "ID", "HASH"], rows), report.summary())
    })?;
    if !(report.consistent && report.complete) {
        bail!(report.verdict());
    }
    Ok(())
}
