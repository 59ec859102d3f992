//! Whatever branches do to a Delta table, no merge, revert or cherry-pick leaves it corrupt.
//!
//! A file's size stands for its content. A checkpoint has the size of the commit that it sums up.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;
use varve_engine::{Error, Merge, Replay, Strategy};
use varve_model::{DELTA_LOG, LogFile, ObjectPath};

use crate::lake::{Gateway, Lake, actor, parse};

const SEEDS: u64 = 6;
const TABLES: [&str; 2] = ["a/", "a-b/c/"];
const BRANCHES: [&str; 3] = ["main", "x", "y"];

type Files = BTreeMap<String, u64>;

/// A commit of a log.
#[derive(Clone, Default)]
struct Version {
    number: u64,
    /// The one that its writer had read.
    previous: Option<u64>,
    live: BTreeSet<String>,
}

struct World {
    gateway: Gateway,
    random: StdRng,
    /// By size.
    versions: Vec<Version>,
}

fn inside(files: &Files, table: &str) -> Files {
    files.iter().filter(|(path, _)| path.starts_with(table)).map(|(path, size)| (path.clone(), *size)).collect()
}

fn log<'a>(files: &'a Files, table: &str) -> impl Iterator<Item = (&'a String, LogFile, u64)> + use<'a> {
    let folder = [table, DELTA_LOG].concat();
    files.iter().filter_map(move |(path, size)| Some((path, LogFile::named(path.strip_prefix(&folder)?)?, *size)))
}

impl World {
    /// Reads the log as an engine does, and returns its last commit, if there is a table.
    fn open(&self, files: &Files, table: &str) -> Result<Option<u64>, String> {
        let is_checkpoint = |(_, file, _): &(_, LogFile, _)| matches!(file, LogFile::Checkpoint { .. });
        let mut last = log(files, table).filter(is_checkpoint).last().map(|(.., size)| size);
        let first = last.map_or(0, |size| self.versions[size as usize].number + 1);
        for (path, file, size) in log(files, table) {
            if matches!(file, LogFile::Commit(number) if number >= first)
                && self.versions[size as usize].previous != last.replace(size)
            {
                return Err(format!("{path} does not follow what is before it"));
            }
        }
        let held = BTreeSet::from_iter(log(files, table).map(|(.., size)| (self.versions[size as usize].number, size)));
        for (&(number, size), &(next_number, next)) in held.iter().zip(held.iter().skip(1)) {
            if next_number <= number + 1 && self.versions[next as usize].previous != Some(size) {
                return Err(format!("versions {number} and {next_number} are of different histories"));
            }
        }
        let mut live = last.iter().flat_map(|&size| &self.versions[size as usize].live);
        live.find(|path| !files.contains_key(*path)).map_or(Ok(last), |path| Err(format!("{path} is missing")))
    }

    async fn remove(&self, branch: &str, paths: impl Iterator<Item = &String>) {
        let Gateway { engine, repository, .. } = &self.gateway;
        let paths: Vec<ObjectPath> = paths.map(|path| parse(path)).collect();
        if !paths.is_empty() {
            engine.delete_paths(&actor(), repository, &parse(branch), &paths).await.unwrap();
        }
    }

    async fn write(&mut self, branch: &str, table: &str) {
        let files = inside(&self.gateway.files(branch).await, table);
        let last = self.open(&files, table).unwrap();
        let current = last.map(|size| self.versions[size as usize].clone());
        let data = files.keys().filter(|path| !path.contains(DELTA_LOG));
        let (size, mut live) = (self.versions.len() as u64, current.clone().unwrap_or_default().live);
        // On either side of the log, in the order of paths.
        let new_file = format!("{table}{}-{size}.parquet", ["part", "0", "Day=1/part"][size as usize % 3]);
        match (self.random.random_range(0..12), last.zip(current.as_ref())) {
            (0, _) => return self.remove(branch, files.keys()).await,
            (1 | 2, _) => return self.remove(branch, data.filter(|path| !live.contains(*path))).await,
            (3 | 4, Some((size, Version { number, .. }))) => {
                let cleans = self.random.random();
                let old = log(&files, table).filter(|(.., it)| cleans && self.versions[*it as usize].number < *number);
                self.remove(branch, Vec::from_iter(old.map(|(path, ..)| path)).into_iter()).await;
                return self
                    .gateway
                    .put(&format!("{branch}/{table}{DELTA_LOG}{number:020}.checkpoint.parquet"), size)
                    .await;
            }
            // A restore, which uses files that the table had dropped.
            (5 | 6, _) => live = data.cloned().collect(),
            (kind, _) => {
                live.retain(|_| kind > 8);
                self.gateway.put(&format!("{branch}/{new_file}"), 1).await;
                live.insert(new_file);
            }
        }
        let number = current.map_or(0, |current| current.number + 1);
        self.versions.push(Version { number, previous: last, live });
        self.gateway.put(&format!("{branch}/{table}{DELTA_LOG}{}", LogFile::commit_name(number)), size).await;
    }

    async fn combine(&mut self, from: &str, to: &str) -> &'static str {
        let Gateway { engine, repository, .. } = &self.gateway;
        let (source, destination) = (self.gateway.files(from).await, self.gateway.files(to).await);
        let picked =
            parse(&self.gateway.log(from).await[..].iter().take(4).choose(&mut self.random).unwrap().id.to_string());
        let replay = Replay { parent_number: Some(1), ..Replay::default() };
        let strategy =
            *[Strategy::Refuse, Strategy::SourceWins, Strategy::DestinationWins].choose(&mut self.random).unwrap();
        let result = match self.random.random_range(0..6) {
            0 => engine.revert(&actor(), repository, &parse(to), &picked, replay).await.map(drop),
            1 => engine.cherry_pick(&actor(), repository, &parse(to), &picked, replay).await.map(drop),
            _ => {
                let merge = async |strategy| {
                    let merge = Merge { strategy, ..Merge::default() };
                    engine.merge(&actor(), repository, &parse(from), &parse(to), merge).await.map(drop)
                };
                match merge(Strategy::Refuse).await {
                    Err(Error::Conflict { tables, .. }) if strategy != Strategy::Refuse => {
                        merge(strategy).await.unwrap();
                        let (merged, winner) = (
                            self.gateway.files(to).await,
                            if strategy == Strategy::SourceWins { source } else { destination },
                        );
                        for table in tables.iter().map(|table| format!("{table}/")) {
                            assert_eq!(inside(&merged, &table), inside(&winner, &table));
                        }
                        return "taken whole";
                    }
                    other => other,
                }
            }
        };
        match result {
            Ok(()) => "combined",
            Err(Error::Conflict { tables, paths, .. }) => {
                assert!(tables.iter().all(|table| paths.contains(&format!("{table}/"))), "{tables:?} {paths:?}");
                "conflict"
            }
            Err(Error::NoChanges | Error::Invalid(_)) => "nothing",
            Err(error) => panic!("{error}"),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_history_tears_a_table() {
    let (lake, mut outcomes) = (Lake::start().await, BTreeMap::<_, u64>::new());
    for seed in 0..SEEDS {
        let gateway = Gateway { repository: parse(&format!("lake-{seed}")), ..lake.gateway().await };
        gateway.create().await.unwrap();
        for branch in &BRANCHES[1..] {
            gateway.branch(branch, "main").await;
        }
        let mut world = World { gateway, random: StdRng::seed_from_u64(seed), versions: Vec::new() };
        for step in 0..100 {
            let [from, to] = BRANCHES.sample_array(&mut world.random).unwrap();
            if world.random.random() {
                *outcomes.entry(world.combine(from, to).await).or_default() += 1;
            } else {
                let table = TABLES.choose(&mut world.random).unwrap();
                world.write(to, table).await;
                assert!(matches!(world.gateway.commit(to).await, Ok(_) | Err(Error::NothingToCommit)));
            }
            let files = world.gateway.files(to).await;
            for table in TABLES {
                world
                    .open(&files, table)
                    .unwrap_or_else(|fault| panic!("seed {seed}, step {step}: {fault}: {files:#?}"));
            }
        }
        world.gateway.engine.stop().await;
    }
    assert!(["combined", "conflict", "taken whole"].iter().all(|kind| outcomes[kind] > 2 * SEEDS), "{outcomes:?}");
}
