//! Users do everything at once while one run follows another with no minimum age, and collecting gateways die.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::future::{join, join_all};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use varve_engine::{Error, Listed, Merge, ObjectCheck, Precondition, Rename, Result, Strategy};
use varve_model::KeyRange;
use varve_proto::command::Kind;

use crate::lake::{Gateway, Lake, actor, eventually, everything, parse};

const SEEDS: u64 = 3;
const USERS: u64 = 3;
const STEPS: usize = 60;
/// Users go on until there have been this many, and their steps are done.
const RUNS: usize = 6;
const BRANCHES: [&str; 3] = ["main", "one", "two"];
const TAGS: [&str; 2] = ["v1", "v2"];
const PATHS: [&str; 4] = ["a", "b", "c", "d"];

/// One seed's repository.
struct World {
    seed: u64,
    user: Gateway,
    commits: Mutex<Vec<String>>,
    has_collected: AtomicBool,
}

impl World {
    async fn step(&self, random: &mut StdRng) -> Result<()> {
        let user @ Gateway { engine, repository: name, .. } = &self.user;
        let mut pick = |names: &[&'static str]| *names.choose(random).unwrap();
        let (branch, other, tag, path, to) =
            (pick(&BRANCHES), pick(&BRANCHES), pick(&TAGS), pick(&PATHS), pick(&PATHS));
        // Mostly a recent one, which may or may not have expired yet.
        let old = self.commits.lock().iter().rev().take(6).collect::<Vec<_>>().choose(random).unwrap().to_string();
        let (key, size, on, actor) =
            (format!("{branch}/{path}"), random.random_range(1..1000), &parse(branch), &actor());
        let note = |commit: std::sync::Arc<varve_model::Commit>| self.commits.lock().push(commit.id.to_string());
        let clean = async || engine.reset(actor, name, on, KeyRange::all()).await;
        match random.random_range(0..20) {
            0..4 => user.put_if(&key, size, Precondition::None).await?,
            4 => user.put_in_parts(&key, size).await?,
            5 | 6 => user.copy(&format!("{other}/{to}"), &key).await?,
            7 => user.copy(&format!("{old}/{to}"), &key).await?,
            8 => engine.delete(&user.target(&key).await?, &Precondition::None).await?,
            9 => {
                let rename = Rename { from: path.into(), to: format!("{to}2"), is_prefix: false, overwrite: true };
                engine.rename(actor, name, on, rename).await?;
            }
            10..13 => note(user.commit(branch).await?),
            13 => note(engine.revert(actor, name, on, &parse(branch), Default::default()).await?),
            14 => {
                let merge = Merge { strategy: Strategy::SourceWins, ..Merge::default() };
                clean().await?;
                note(engine.merge(actor, name, &parse(&old), on, merge).await?);
            }
            15 => note(engine.cherry_pick(actor, name, on, &parse(&old), Default::default()).await?),
            16 => {
                clean().await?;
                engine.hard_reset(actor, name, on, &parse(&old)).await?;
            }
            17 => {
                let _ = engine.delete_tag(actor, name, &parse(tag)).await;
                engine.create_tag(actor, name, &parse(tag), &parse(&old)).await?;
            }
            _ => {
                let _ = engine.delete_branch(actor, name, &parse("old")).await;
                engine.create_branch(actor, name, &parse("old"), &parse(&old), false).await?;
            }
        }
        Ok(())
    }

    /// Reads all that a ref has, and returns the addresses.
    async fn read(&self, reference: &str) -> BTreeSet<String> {
        let Gateway { engine, repository, .. } = &self.user;
        let listed = engine.list(repository, &parse(reference), &everything()).await;
        let mut addresses = BTreeSet::new();
        for listed in listed.map(|(_, page)| page.items).unwrap_or_default() {
            let Listed::Key(path, entry) = listed else { panic!() };
            match self.user.read_key(&format!("{reference}/{path}")).await {
                Ok(_) | Err(Error::ObjectNotFound(_) | Error::RefNotFound(_)) => addresses.insert(entry.address),
                Err(error) => panic!("seed {}: {reference}/{path}: {error}", self.seed),
            };
        }
        addresses
    }

    fn refs() -> Vec<String> {
        let branches = BRANCHES.into_iter().chain(["old"]).flat_map(|name| [name.to_owned(), format!("{name}@")]);
        branches.chain(TAGS.map(String::from)).collect()
    }

    async fn work(&self, user: u64) {
        let (mut random, mut steps) = (StdRng::seed_from_u64(self.seed * USERS + user), 0..STEPS);
        while steps.next().is_some() || !self.has_collected.load(SeqCst) {
            match self.step(&mut random).await {
                Err(error @ (Error::Internal(_) | Error::DataGone(_))) => panic!("seed {}: {error}", self.seed),
                _ => drop(self.read(Self::refs().choose(&mut random).unwrap()).await),
            }
        }
    }

    /// Returns how many commits expired, and how many files went.
    async fn churn(&self) -> (u64, u64) {
        let (mut totals, mut runs, is_working) = ((0, 0), 0, AtomicBool::new(true));
        let work = async {
            join_all((0..USERS).map(|user| self.work(user))).await;
            is_working.store(false, SeqCst);
        };
        let collect = async {
            while is_working.load(SeqCst) {
                let run = self.user.collect().await.totals;
                (totals, runs) = ((totals.0 + run.commits_expired, totals.1 + run.files_deleted), runs + 1);
                self.has_collected.store(runs >= RUNS, SeqCst);
            }
        };
        join(work, collect).await;
        totals
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_that_is_reachable_goes_and_a_quiet_run_leaves_nothing_else() {
    let lake = Lake::start().await;
    let (user, mut worlds) = (lake.gateway().await, Vec::new());
    for seed in 0..SEEDS {
        let user = Gateway { repository: parse(&format!("seed-{seed}")), ..user.clone() };
        user.create().await.unwrap();
        user.retain_days(0).await;
        let commits = Mutex::new(vec![user.version("a", 1).await]);
        join_all(BRANCHES[1..].iter().map(|name| user.branch(name, "main"))).await;
        worlds.push(World { seed, user, commits, has_collected: false.into() });
    }

    // Each takes a run, and dies at another step of it. The users' gateway then has all the jobs.
    user.link.sees_no_jobs.store(true, SeqCst);
    let deaths: [fn(&Kind) -> bool; 2] = [
        |kind| matches!(kind, Kind::ReportProgress(it) if it.progress.as_ref().is_some_and(|it| it.collected.is_some_and(|it| it.files_deleted > 0))),
        |kind| matches!(kind, Kind::Collect(it) if matches!(it.step, Some(varve_proto::collect::Step::BeginSweepMs(_)))),
    ];
    let kill = async {
        for death in deaths {
            let doomed = lake.gateway().await;
            *doomed.link.dies_before.lock() = death;
            eventually("it died", async || doomed.link.dead.load(SeqCst)).await;
        }
        user.link.sees_no_jobs.store(false, SeqCst);
    };
    let (totals, ()) = join(join_all(worlds.iter().map(World::churn)), kill).await;
    assert!(totals.iter().all(|&(expired, deleted)| expired > 0 && deleted > 0), "{totals:?}");

    for world in &worlds {
        world.user.collect().await;
        let reachable = join_all(World::refs().iter().map(|reference| world.read(reference))).await;
        let reachable = BTreeSet::from_iter(reachable.into_iter().flatten());
        assert_eq!(lake.stored(&world.user, "data"), reachable, "seed {}", world.seed);
        assert_eq!(lake.stored(&world.user, "_varve/uploads"), BTreeSet::new(), "seed {}", world.seed);
    }
    assert_eq!(user.engine.fsck(None, ObjectCheck::Content).await.unwrap().problem_count, 0);
}
