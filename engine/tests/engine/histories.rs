//! Seeded random histories, through two gateways, checked against the model after every step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use varve_engine::{
    CommitContents, Comparison, DiffKind, Error, Listed, LogFilter, Merge, NewCommit, PageQuery, Place, Precondition,
    Rename, Replay, Result, Strategy,
};
use varve_model::{Commit, CommitId, KeyRange, format_time};

use crate::lake::{Gateway, Lake, actor, pages, parse, unique_commit};
use crate::model::{self, Change, Files, Model};

/// Their order as names is not their order as S3 folders.
const BRANCHES: [&str; 4] = ["main", "main-2", "f/a", "f/a.b"];
const SEEDS: u64 = 12;
const STEPS: usize = 250;

/// What an operation that makes a commit must do.
enum Expected {
    Commit(Files, Vec<CommitId>),
    Dirty,
    NoChanges,
    Conflict(Vec<String>),
}

struct History<'a> {
    gateways: [Gateway; 2],
    model: Model,
    random: StdRng,
    /// How often each kind of result has come up.
    seen: &'a mut BTreeMap<String, usize>,
}

fn shown<T, V>(listed: Vec<Listed<T>>, value: impl Fn(T) -> V) -> Vec<(String, Option<V>)> {
    let show = |listed| match listed {
        Listed::Key(key, found) => (key, Some(value(found))),
        Listed::CommonPrefix(prefix) => (prefix, None),
    };
    listed.into_iter().map(show).collect()
}

impl History<'_> {
    fn gateway(&mut self) -> Gateway {
        self.gateways.choose(&mut self.random).unwrap().clone()
    }

    fn branch(&mut self) -> String {
        self.model.branches.keys().choose(&mut self.random).unwrap().clone()
    }

    fn commit(&mut self) -> CommitId {
        // By generation and then by files, as ids differ from run to run.
        let mut ids: Vec<_> = self.model.commits.keys().copied().collect();
        ids.sort_by_cached_key(|&id| (self.model.ancestors(id).len(), self.model.commits[&id].files.clone()));
        *ids[ids.len().saturating_sub(12)..].choose(&mut self.random).unwrap()
    }

    fn prefix(&mut self) -> String {
        ["", "a", "a/", "a/b/", "a-b/", "é/"].choose(&mut self.random).unwrap().to_string()
    }

    fn path(&mut self) -> String {
        format!("{}{}", self.prefix(), self.random.random_range(0..5))
    }

    fn query(&mut self) -> PageQuery {
        let after = if self.random.random_bool(0.3) { self.path() } else { String::new() };
        let delimiter = ["", "/", "/", "b/"].choose(&mut self.random).unwrap().to_string();
        PageQuery { prefix: self.prefix(), after, delimiter, limit: self.random.random_range(1..12) }
    }

    fn note(&mut self, what: String) {
        *self.seen.entry(what).or_default() += 1;
    }

    async fn step(&mut self) {
        let (gateway, branch) = (self.gateway(), self.branch());
        let (Gateway { engine, repository, .. }, name) = (&gateway, &parse(&branch));
        match self.random.random_range(0..115) {
            0..30 => {
                for _ in 0..self.random.random_range(1..5) {
                    self.write(&gateway, &branch).await;
                }
                if self.random.random_bool(0.5) {
                    self.make_commit(&gateway, &branch).await;
                }
            }
            30..50 => self.make_commit(&gateway, &branch).await,
            50..72 => self.merge(&gateway, &branch).await,
            72..82 => self.replay(&gateway, &branch).await,
            82..89 => engine.compact(repository, name).await.unwrap(),
            89..94 => {
                let paths =
                    if self.random.random() { KeyRange::prefix(&self.prefix()) } else { KeyRange::only(&self.path()) };
                engine.reset(&actor(), repository, name, paths.clone()).await.unwrap();
                let branch = self.model.branches.get_mut(&branch).unwrap();
                branch.files = model::graft(&branch.files, &self.model.commits[&branch.head].files, &[paths]);
            }
            94..96 => {
                let to = self.commit();
                match engine.hard_reset(&actor(), repository, name, &to.into()).await {
                    Err(Error::DirtyBranch(_)) if self.model.is_dirty(&branch) => {}
                    Ok(()) if !self.model.is_dirty(&branch) => self.model.point(&branch, to),
                    other => panic!("{other:?}"),
                }
            }
            100..105 => self.commit_chosen(&gateway, &branch).await,
            105..111 => self.rename(&gateway, &branch).await,
            111.. => self.roll_back(&gateway, &branch).await,
            _ if branch == "main" => {
                assert!(matches!(engine.delete_branch(&actor(), repository, name).await, Err(Error::DefaultBranch(_))))
            }
            _ => {
                let from = self.commit();
                engine.delete_branch(&actor(), repository, name).await.unwrap();
                if self.random.random() {
                    gateway.branch(&branch, &from.to_string()[..20]).await;
                    self.model.point(&branch, from);
                } else {
                    engine.restore_branch(&actor(), repository, name).await.unwrap();
                    self.model.point(&branch, self.model.branches[&branch].head);
                }
            }
        }
        self.check(&branch).await;
    }

    async fn write(&mut self, gateway: &Gateway, branch: &str) {
        let Gateway { engine, repository, .. } = gateway;
        let (path, size, kind) = (self.path(), self.random.random_range(1..4), self.random.random_range(0..10));
        let (key, source, source_path) = (format!("{branch}/{path}"), self.branch(), self.path());
        let current = self.model.branches[branch].files.get(&path).copied();
        let target = engine.target(&actor(), repository, &Place::Key(key.clone())).await.unwrap();
        let now = match kind {
            0..2 => engine.delete(&target, &Precondition::None).await.map(|()| None).unwrap(),
            2 => match engine.stat(repository, &Place::Key(format!("{source}/{source_path}"))).await {
                Ok(found) => {
                    engine.copy(&found, &target, Default::default(), &Precondition::None).await.unwrap();
                    Some(self.model.branches[&source].files[&source_path])
                }
                Err(Error::ObjectNotFound(_)) if !self.model.branches[&source].files.contains_key(&source_path) => {
                    current
                }
                Err(other) => panic!("{other:?}"),
            },
            _ => {
                let one_zero = || Precondition::Etag("93b885adfe0da089cdf634904fd59f71".into());
                let (precondition, holds) = match kind {
                    3 | 4 => (Precondition::Absent, current.is_none()),
                    5 => (one_zero(), current == Some(1)),
                    _ => (Precondition::None, true),
                };
                match gateway.put_if(&key, size, precondition).await {
                    Ok(()) if holds => Some(size),
                    Err(Error::PreconditionFailed { exists, .. }) if !holds && exists == current.is_some() => current,
                    other => panic!("{other:?}"),
                }
            }
        };
        let files = &mut self.model.branches.get_mut(branch).unwrap().files;
        files.remove(&path);
        files.extend(now.map(|size| (path, size)));
    }

    async fn make_commit(&mut self, gateway: &Gateway, branch: &str) {
        let model::Branch { head, files } = self.model.branches[branch].clone();
        let expected =
            if self.model.is_dirty(branch) { Expected::Commit(files, vec![head]) } else { Expected::NoChanges };
        self.settle("commit", branch, gateway.commit(branch).await, expected);
    }

    async fn commit_chosen(&mut self, Gateway { engine, repository, .. }: &Gateway, branch: &str) {
        let paths = vec![KeyRange::prefix(&self.prefix()), KeyRange::only(&self.path())];
        let model::Branch { head, files } = self.model.branches[branch].clone();
        let committed = &self.model.commits[&head].files;
        let expected = match model::graft(committed, &files, &paths) {
            chosen if chosen == *committed => Expected::NoChanges,
            chosen => Expected::Commit(chosen, vec![head]),
        };
        let new = NewCommit { contents: CommitContents::Paths(paths), ..unique_commit() };
        self.settle("chosen", branch, engine.commit(&actor(), repository, &parse(branch), new).await, expected);
        self.model.branches.get_mut(branch).unwrap().files = files;
    }

    async fn rename(&mut self, Gateway { engine, repository, .. }: &Gateway, branch: &str) {
        let is_prefix = self.random.random_bool(0.7);
        let [from, to] = [(); 2].map(|()| if is_prefix { self.prefix() } else { self.path() });
        let rename = Rename { from, to, is_prefix, overwrite: self.random.random() };
        let files = &mut self.model.branches.get_mut(branch).unwrap().files;
        let (moved, collides) = model::rename(files, &rename);
        let outcome = match engine.rename(&actor(), repository, &parse(branch), rename.clone()).await {
            Err(Error::Invalid(_)) if rename.from == rename.to => return,
            Err(Error::ObjectNotFound(_)) if moved.is_none() => "empty",
            Err(Error::WouldOverwrite(_)) if collides && !rename.overwrite => "conflict",
            Ok(()) if !collides || rename.overwrite => {
                *files = moved.unwrap();
                "landed"
            }
            other => panic!("{rename:?}: {other:?}"),
        };
        self.note(format!("rename {outcome}"));
    }

    async fn roll_back(&mut self, Gateway { engine, repository, .. }: &Gateway, branch: &str) {
        let (to, head) = (self.commit(), self.model.branches[branch].head);
        let expected = match self.model.commits[&to].files.clone() {
            _ if self.model.is_dirty(branch) => Expected::Dirty,
            files if files == self.model.commits[&head].files => Expected::NoChanges,
            files => Expected::Commit(files, vec![head]),
        };
        let result = engine.roll_back(&actor(), repository, &parse(branch), &to.into(), Default::default()).await;
        self.settle("rollback", branch, result, expected);
    }

    async fn merge_base(&mut self, a: CommitId, b: CommitId) -> Files {
        let Gateway { engine, repository, .. } = self.gateway();
        let base = engine.merge_base(&repository, &a.into(), &b.into()).await.unwrap().base.id;
        let best = self.model.merge_bases(a, b);
        assert!(best.contains(&base));
        self.note(format!("{} merge base", if best.len() > 1 { "ambiguous" } else { "single" }));
        self.model.commits[&base].files.clone()
    }

    async fn merge(&mut self, gateway: &Gateway, branch: &str) {
        let (other, head) = (self.branch(), self.model.branches[branch].head);
        let source = if self.random.random() { self.model.branches[&other].head } else { self.commit() };
        let strategy =
            *[Strategy::Refuse, Strategy::SourceWins, Strategy::DestinationWins].choose(&mut self.random).unwrap();
        let (squash, allow_empty) = (self.random.random_bool(0.15), self.random.random_bool(0.1));
        let (base, files) = (self.merge_base(source, head).await, &self.model.commits[&source].files);
        let is_root = |id: &CommitId| self.model.commits[id].parents.is_empty();
        let is_emptied = self.model.merge_bases(source, head).iter().all(is_root) && !is_root(&source);
        let expected = match model::merge(&base, files, &self.model.commits[&head].files, strategy) {
            _ if self.model.is_dirty(branch) => Expected::Dirty,
            _ if base == *files && !allow_empty && !is_emptied => Expected::NoChanges,
            Ok(files) => {
                Expected::Commit(files, if squash || source == head { vec![head] } else { vec![head, source] })
            }
            Err(paths) => Expected::Conflict(paths),
        };
        let merge = Merge { strategy, squash, allow_empty, ..Merge::default() };
        self.settle(
            "merge",
            branch,
            gateway.engine.merge(&actor(), &gateway.repository, &source.into(), &parse(branch), merge).await,
            expected,
        );
    }

    async fn replay(&mut self, Gateway { engine, repository, .. }: &Gateway, branch: &str) {
        let (id, head, revert) = (self.commit(), self.model.branches[branch].head, self.random.random());
        let (commit, current) = (&self.model.commits[&id], &self.model.commits[&head].files);
        let number = (1..=commit.parents.len()).choose(&mut self.random);
        let parent =
            number.map(|number| self.model.commits[&commit.parents[number - 1]].files.clone()).unwrap_or_default();
        let (from, to) = if revert { (&commit.files, &parent) } else { (&parent, &commit.files) };
        let expected = match model::merge(from, to, current, Strategy::Refuse) {
            _ if !revert && from == to => Expected::NoChanges,
            _ if self.model.is_dirty(branch) => Expected::Dirty,
            Ok(files) if revert && files == *current => Expected::NoChanges,
            Ok(files) => Expected::Commit(files, vec![head]),
            Err(paths) => Expected::Conflict(paths),
        };
        let replay = Replay { parent_number: number.map(|number| number as u32), ..Replay::default() };
        if revert {
            self.settle(
                "revert",
                branch,
                engine.revert(&actor(), repository, &parse(branch), &id.into(), replay).await,
                expected,
            );
        } else {
            self.settle(
                "cherry-pick",
                branch,
                engine.cherry_pick(&actor(), repository, &parse(branch), &id.into(), replay).await,
                expected,
            );
        }
    }

    fn settle(&mut self, operation: &str, branch: &str, result: Result<Arc<Commit>>, expected: Expected) {
        let outcome = match (result, expected) {
            (Ok(commit), Expected::Commit(files, parents)) => {
                assert_eq!(commit.content.parents, parents);
                self.model.commits.insert(commit.id, model::Commit { files, parents });
                self.model.point(branch, commit.id);
                "landed"
            }
            (Err(Error::DirtyBranch(_)), Expected::Dirty) => "dirty",
            (Err(Error::NoChanges | Error::NothingToCommit), Expected::NoChanges) => "empty",
            (Err(Error::Conflict { paths, more: false, .. }), Expected::Conflict(expected)) if paths == expected => {
                "conflict"
            }
            (other, _) => panic!("{operation} on {branch}: {other:?}"),
        };
        self.note(format!("{operation} {outcome}"));
    }

    async fn check(&mut self, branch: &str) {
        let (gateway, query, old) = (self.gateway(), self.query(), self.commit());
        let (Gateway { engine, repository, .. }, model::Branch { head, files }) =
            (&gateway, self.model.branches[branch].clone());
        let [committed, old_files] = [head, old].map(|id| self.model.commits[&id].files.clone());
        assert_eq!(gateway.files(branch).await, files);
        assert_eq!(gateway.files(&format!("{branch}@")).await, committed);
        assert_eq!(gateway.files(&old.to_string()).await, old_files);
        let listed =
            pages(query.clone(), async |query| Ok(engine.list(repository, &parse(branch), query).await?.1)).await;
        assert_eq!(shown(listed, |entry| entry.size), model::rolled_up(files.clone(), &query));

        let sizes = |Comparison { change, conflict }| {
            (change.left.map(|entry| entry.size), change.right.map(|entry| entry.size), conflict)
        };
        let expect = |changes: Vec<(Change, bool)>| {
            model::rolled_up(
                changes.into_iter().map(|((path, left, right), conflict)| (path, (left, right, conflict))),
                &query,
            )
        };
        let plain = |left, right| expect(model::diff(left, right).into_iter().map(|change| (change, false)).collect());
        let found =
            pages(query.clone(), async |query| engine.uncommitted(repository, &parse(branch), query).await).await;
        assert_eq!(shown(found, sizes), plain(&committed, &files));
        let (suffix, kind, expected) = match self.random.random_range(0..3) {
            0 => ("", DiffKind::TwoDot, plain(&old_files, &committed)),
            1 => ("$", DiffKind::TwoDot, plain(&old_files, &files)),
            _ => (
                "",
                DiffKind::ThreeDot,
                expect(model::three_way(&self.merge_base(old, head).await, &committed, &old_files)),
            ),
        };
        let right = parse(&format!("{branch}{suffix}"));
        let found =
            pages(query.clone(), async |query| engine.diff(repository, &old.into(), &right, kind, query).await).await;
        assert_eq!(shown(found, sizes), expected);

        if self.random.random_bool(0.15) {
            self.check_keys(&gateway, query).await;
            self.check_log(&gateway, head).await;
            self.check_reflog(&gateway, branch).await;
            let (prefix, (_, totals)) = (self.prefix(), engine.totals(repository, &parse(branch), "").await.unwrap());
            assert_eq!(totals.objects, committed.len() as u64);
            let bytes =
                committed.iter().filter(|(path, _)| path.starts_with(&prefix)).map(|(_, size)| size).sum::<u64>();
            assert_eq!(engine.totals(repository, &parse(branch), &prefix).await.unwrap().1.bytes, bytes);
        }
    }

    async fn check_reflog(&mut self, Gateway { engine, repository, .. }: &Gateway, branch: &str) {
        let mut log = Vec::new();
        loop {
            let page = engine.reflog(repository, &parse(branch), log.last().map(Into::into), 17).await.unwrap();
            log.extend(page.items);
            if !page.more {
                break;
            }
        }
        let heads = log.iter().rev().filter_map(|entry| CommitId::try_from(&entry.after[..]).ok());
        assert_eq!(Vec::from_iter(heads), self.model.heads[branch]);
        assert!(log.windows(2).all(|pair| pair[0].before == pair[1].after));
        let time_ms = log.choose(&mut self.random).unwrap().time_ms;
        let then = engine.get_commit(repository, &parse(&format!("{branch}@{}", format_time(time_ms)))).await;
        let expected = &log.iter().find(|entry| entry.time_ms == time_ms).unwrap().after;
        assert_eq!(then.map(|commit| commit.id.to_vec()).unwrap_or_default(), *expected);
    }

    async fn check_keys(&mut self, Gateway { engine, repository, .. }: &Gateway, query: PageQuery) {
        let prefix =
            ["", "ma", "main", "main/", "f/", "f/a", "f/a/a", "nothing/"].choose(&mut self.random).unwrap().to_string();
        let after = if query.after.is_empty() { query.after } else { format!("{}/{}", self.branch(), query.after) };
        let query = PageQuery { prefix, after, ..query };
        // Each branch is a folder, even an empty one, but no key.
        let keys = self.model.branches.iter().flat_map(|(name, branch)| {
            branch
                .files
                .iter()
                .map(move |(path, &size)| (format!("{name}/{path}"), size))
                .chain([(format!("{name}/"), 0)])
        });
        let mut expected = model::rolled_up(keys, &query);
        expected.retain(|(_, size)| *size != Some(0));
        let found = pages(query.clone(), async |query| engine.list_keys(repository, query).await).await;
        assert_eq!(shown(found, |entry| entry.size), expected, "{query:?}");
    }

    async fn check_log(&mut self, Gateway { engine, repository, .. }: &Gateway, head: CommitId) {
        let paths = if self.random.random() { vec![KeyRange::prefix(&self.prefix())] } else { Vec::new() };
        let (mut filter, mut log) = (LogFilter { paths, ..LogFilter::default() }, Vec::new());
        loop {
            let page = engine.log(repository, &head.into(), &filter, 7).await.unwrap();
            log.extend(page.items.iter().map(|commit| commit.id));
            filter.after = log.last().map(|&id| id.into());
            if !page.more {
                break;
            }
        }
        let wanted = |id: &CommitId| match (&filter.paths[..], &self.model.commits[id]) {
            ([paths], model::Commit { files, parents }) if parents.len() == 1 => {
                model::diff(&self.model.commits[&parents[0]].files, files).iter().any(|(path, ..)| paths.contains(path))
            }
            (paths, _) => paths.is_empty(),
        };
        let expected: BTreeSet<_> = self.model.ancestors(head).into_iter().filter(wanted).collect();
        assert_eq!((log.len(), BTreeSet::from_iter(log.clone())), (expected.len(), expected));
        for (at, id) in log.iter().enumerate() {
            assert!(
                self.model.commits[id].parents.iter().all(|parent| !log[..at].contains(parent)),
                "a parent came first"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_histories_match_the_model() {
    let (lake, mut seen) = (Lake::start().await, BTreeMap::new());
    let gateways = [lake.gateway().await, lake.gateway().await];
    gateways[1].link.loses_answers.store(true, SeqCst);
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let gateways =
            gateways.clone().map(|gateway| Gateway { repository: parse(&format!("seed-{seed}")), ..gateway });
        gateways[0].create().await.unwrap();
        let (root, mut model) = (gateways[0].log("main").await[0].id, Model::default());
        model.commits.insert(root, model::Commit { files: Files::new(), parents: Vec::new() });
        for branch in BRANCHES {
            if branch != "main" {
                gateways[1].branch(branch, "main").await;
            }
            model.point(branch, root);
        }
        let mut history = History { gateways, model, random: StdRng::seed_from_u64(seed), seen: &mut seen };
        for _ in 0..STEPS {
            history.step().await;
        }
    }
    println!("{seen:#?}");
    // Two results each of whole and chosen commits, three each of rename and rollback, four each of merge, revert
    // and cherry-pick, and two kinds of merge base.
    assert_eq!(seen.len(), 24, "the histories missed a case: {seen:#?}");
}
