//! Judging what `varve cluster verify` and `varve cluster status` say.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::rig::admin::{Status, Verification};
use crate::rig::cluster::VOTERS;
use crate::rig::network::Host;

/// Compares the hashes itself, and does not rely on `consistent`.
pub fn divergence(verification: &Verification) -> Option<String> {
    let hashes = verification.members.iter().filter_map(|member| Some((&member.address, member.hash.as_ref()?)));
    let differ = hashes.clone().map(|(_, hash)| hash).collect::<BTreeSet<_>>().len() > 1;
    differ.then(|| format!("the replicas differ at index {}: {:?}", verification.index, hashes.collect::<Vec<_>>()))
}

pub fn require_every_hash(verification: &Verification) -> Result<()> {
    for member in &verification.members {
        ensure!(member.hash.is_some(), "{} gave no hash: {:?}", member.address, member.error);
    }
    ensure!(verification.members.len() == VOTERS, "{} members were verified", verification.members.len());
    ensure!(verification.consistent, "verify does not call the replicas consistent");
    Ok(())
}

/// The members are exactly `hosts`, and each votes, answers and holds the log up to `index`.
pub fn require_whole(status: &Status, hosts: &[Host], index: u64) -> Result<()> {
    ensure!(status.alarms.is_empty(), "there are alarms: {:?}", status.alarms);
    ensure!(!status.changing, "the membership is changing");
    ensure!(status.members.len() == hosts.len(), "the members are {:?}", status.members);
    for &host in hosts {
        let is_well =
            status.at(host).any(|member| member.votes() && member.reachable && member.matched_index >= Some(index));
        ensure!(is_well, "{host} is not a voter that has index {index}: {:?}", status.at(host).next());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rig::admin::{Member, Replica};

    fn verification(hashes: &[Option<&str>]) -> Verification {
        let replica = |hash: &Option<&str>| Replica { address: "a".into(), hash: hash.map(Into::into), error: None };
        Verification { index: 1, consistent: true, members: hashes.iter().map(replica).collect() }
    }

    #[test]
    fn every_replica_must_give_the_same_hash() {
        let (x, y) = (Some("x"), Some("y"));
        assert!(
            divergence(&verification(&[x, x, x])).is_none() && require_every_hash(&verification(&[x, x, x])).is_ok()
        );
        assert!(divergence(&verification(&[x, None, y])).is_some());
        assert!(divergence(&verification(&[x, None, x])).is_none());
        assert!(require_every_hash(&verification(&[x, None, x])).is_err());
        assert!(require_every_hash(&verification(&[x, x])).is_err());
    }

    #[test]
    fn a_whole_cluster_has_only_voters_that_are_caught_up() {
        let hosts: Vec<_> = Host::nodes().take(VOTERS).collect();
        let is_whole = |change: fn(&mut Status)| {
            let member = |host: &Host| Member {
                id: 1.into(),
                address: host.address(),
                role: "follower".into(),
                matched_index: Some(5),
                reachable: true,
            };
            let members = hosts.iter().map(member).collect();
            let mut status =
                Status { leader: String::new(), last_log_index: 9, changing: false, alarms: vec![], members };
            change(&mut status);
            require_whole(&status, &hosts, 5).is_ok()
        };
        assert!(is_whole(|_| {}));
        assert!(!is_whole(|status| status.members[1].matched_index = Some(4)));
        assert!(!is_whole(|status| status.members[1].role = "learner".into()));
        assert!(!is_whole(|status| status.members[1].reachable = false));
        assert!(!is_whole(|status| status.members.push(status.members[0].clone())));
        assert!(!is_whole(|status| status.alarms.push("hashes differ".into())));
        assert!(!is_whole(|status| status.changing = true));
    }
}
