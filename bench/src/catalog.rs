//! Every workload by name, and the choice among them.

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;

use crate::options::Store;
use crate::rig::Varve;
use crate::suites::{baselines, cold, command_line, gc, growth, overload};
use crate::trial::{Rows, Trial};
use crate::workloads::{bulk, contention, reads, transfers, versioning, writes};

type Work = for<'a> fn(&'a Trial<'a>) -> LocalBoxFuture<'a, Result<Rows>>;
type RestartingWork = for<'a> fn(&'a Trial<'a>, &'a mut Varve) -> LocalBoxFuture<'a, Result<Rows>>;

/// Who runs it.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Varve and the peer.
    Compared(Work),
    /// Those two, and MinIO directly.
    Transfer(Work),
    Varve(Work),
    /// Varve, which must be on this blockstore, and which it restarts.
    Restarting(Store, RestartingWork),
    Etcd,
}

pub struct Workload {
    pub name: &'static str,
    pub group: &'static str,
    pub kind: Kind,
}

macro_rules! workload {
    ($group:literal, $name:literal, Restarting($store:ident, $work:path)) => {
        Workload {
            name: $name,
            group: $group,
            kind: Kind::Restarting(Store::$store, |trial, varve| Box::pin($work(trial, varve))),
        }
    };
    ($group:literal, $name:literal, $kind:ident($work:path)) => {
        Workload { name: $name, group: $group, kind: Kind::$kind(|trial| Box::pin($work(trial))) }
    };
}

pub const WORKLOADS: &[Workload] = &[
    workload!("metadata", "stat-branch", Compared(reads::stat_branch)),
    workload!("metadata", "stat-commit", Compared(reads::stat_commit)),
    workload!("metadata", "list", Compared(reads::list)),
    workload!("metadata", "list-delimited", Compared(reads::list_delimited)),
    workload!("metadata", "link", Compared(writes::link)),
    workload!("metadata", "create-branch", Compared(writes::create_branch)),
    workload!("metadata", "one-file", Compared(versioning::one_file)),
    workload!("metadata", "scattered", Compared(versioning::scattered)),
    workload!("metadata", "import", Compared(bulk::import)),
    workload!("metadata", "contended-merges", Compared(contention::merges)),
    workload!("metadata", "history", Compared(reads::history)),
    workload!("metadata", "list-after-deletes", Compared(reads::list_after_deletes)),
    workload!("metadata", "commit-staged", Compared(bulk::commit_staged)),
    workload!("s3", "get-small", Transfer(transfers::get_small)),
    workload!("s3", "put-small", Transfer(transfers::put_small)),
    workload!("s3", "large", Transfer(transfers::large)),
    workload!("baselines", "health", Varve(baselines::health)),
    Workload { name: "etcd", group: "baselines", kind: Kind::Etcd },
    workload!("growth", "growth-objects", Varve(growth::objects)),
    workload!("growth", "growth-branches", Varve(growth::branches)),
    workload!("growth", "growth-commits", Varve(growth::commits)),
    workload!("growth", "growth-folder", Varve(growth::folder)),
    workload!("cli", "cp", Varve(command_line::copy)),
    workload!("overload", "overload-reads", Varve(overload::reads)),
    workload!("overload", "overload-writes", Varve(overload::writes)),
    workload!("cold", "slow-blockstore", Restarting(Minio, cold::slow_blockstore)),
    workload!("cold", "disk-cache", Restarting(Minio, cold::disk_cache)),
    workload!("gc", "collect", Restarting(Directory, gc::collect)),
];

/// Those that `only` names, or all if it is empty, less those that `skip` names.
pub fn select(only: &[String], skip: &[String]) -> Result<Vec<&'static Workload>> {
    let is = |workload: &Workload, name: &String| workload.name == name || workload.group == name;
    for name in only.iter().chain(skip) {
        ensure!(
            WORKLOADS.iter().any(|workload| is(workload, name)),
            "no workload or group is named {name}: see --list"
        );
    }
    let among = |workload, names: &[String]| names.iter().any(|name| is(workload, name));
    Ok(WORKLOADS
        .iter()
        .filter(|workload| (only.is_empty() || among(workload, only)) && !among(workload, skip))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_groups_select_and_a_misspelling_is_refused() {
        let chosen = select(&["s3".into(), "link".into()], &["large".into()]).unwrap();
        assert_eq!(chosen.iter().map(|workload| workload.name).collect::<Vec<_>>(), ["link", "get-small", "put-small"]);
        assert!(select(&[], &["lnik".into()]).is_err());
    }
}
