//! What a run marks, what it leaves alone, and what stops it.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use varve_engine::{BackupSchedule, Error, NewCommit, NewRepository, Options, Rename, list_backups};
use varve_model::new_address;
use varve_proto::command::Kind;

use super::{next_millisecond, scene, zeros};
use crate::lake::{Gateway, Lake, actor, eventually, parse};
use crate::link::Call;

/// The progress that records a part of the report, just before that part's files are deleted.
fn records_a_part(kind: &Kind) -> bool {
    let Kind::ReportProgress(report) = kind else { return false };
    report.progress.as_ref().and_then(|it| it.collected).is_some_and(|it| it.report_parts > 0)
}

fn write(lake: &Lake, user: &Gateway, address: &str) {
    let path = lake.namespace(user).join(address);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::File::create(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(100 * 86_400)).unwrap();
}

async fn make_garbage(user: &Gateway) {
    user.put("main/file", 1).await;
    user.put("main/file", 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_bases_and_staged_entries_are_kept_and_each_tree_file_is_read_once() {
    let (lake, user, collector) = scene().await;
    user.retain_days(1).await;
    for index in 0..40 {
        user.put(&format!("main/{index}"), 1).await;
    }
    for size in 1..4 {
        user.version("file", size).await;
    }
    user.branch("staged", "main").await;
    user.put("staged/new", 5).await;
    user.branch("folded", "main").await;
    for (path, size) in [("hidden", 6), ("new", 7)] {
        user.put(&format!("folded/{path}"), size).await;
    }
    let rename = Rename { from: "new".into(), to: "moved".into(), is_prefix: false, overwrite: false };
    user.engine.rename(&actor(), &user.repository, &parse("folded"), rename).await.unwrap();
    user.put("folded/hidden", 8).await;

    let totals = collector.collect().await.totals;
    assert_eq!((totals.files_deleted, totals.bytes_deleted, totals.commits_kept), (1, 6, 4));
    assert!(totals.tree_files_read as usize <= lake.stored(&user, "_varve/trees").len());
    for (key, size) in [("main~2/file", 1), ("staged/new", 5), ("folded/moved", 7), ("folded/hidden", 8)] {
        assert_eq!(user.read_key(key).await.unwrap(), size, "{key}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_what_this_repository_named_is_deleted() {
    let (lake, user, collector) = scene().await;
    user.version("earlier", 1).await;
    let trees = lake.stored(&user, "_varve/trees");
    user.engine.delete_repository(&actor(), &user.repository).await.unwrap();
    user.create().await.unwrap();
    next_millisecond().await;
    let own = new_address(0);
    for address in [format!("{own}.bak"), "data/notes.txt".into(), "data/ab/1-2".into(), "_varve/hooks/notes".into()] {
        write(&lake, &user, &address);
    }
    let before = lake.stored(&user, "data");
    let leftovers = ["_varve/uploads/0a/part", "_varve/hooks/00ff-0.log", "_varve/gc/gc-old/000000-1.parquet"];
    for address in [own.clone(), format!("{own}#1")].into_iter().chain(leftovers.map(String::from)) {
        write(&lake, &user, &address);
    }

    assert_eq!(collector.collect().await.totals.files_deleted, 5);
    assert_eq!((lake.stored(&user, "data"), lake.stored(&user, "_varve/hooks").len()), (before.clone(), 1));
    assert!(!lake.namespace(&user).join("_varve/uploads/0a").exists());
    user.put("main/own", 1).await;
    assert!(user.engine.purge_repository(&actor(), &user.repository).await.unwrap());
    assert_eq!((lake.stored(&user, "data"), lake.stored(&user, "_varve/trees")), (before, trees));
    user.create().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_is_abandoned_only_once_its_last_part_is_old() {
    let (lake, user, collector) = scene().await;
    let upload = user.engine.open_upload(&user.target("main/large").await.unwrap(), Default::default()).await.unwrap();
    user.engine.put_part(&upload, 1, zeros(3)).await.unwrap();
    let mut part = user.engine.store_part(&upload, 2, zeros(4)).await.unwrap();
    part.modified_ms += 3_600_000;
    user.engine.record_part(&upload, part).await.unwrap();
    let totals = collector.collect().await.totals;
    assert_eq!((totals.uploads_aborted, lake.stored(&user, "_varve/uploads").len()), (0, 2));

    user.engine.put_part(&upload, 2, zeros(4)).await.unwrap();
    let totals = collector.collect().await.totals;
    assert_eq!((totals.uploads_aborted, totals.bytes_deleted, lake.stored(&user, "_varve/uploads").len()), (1, 7, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_is_abandoned_though_the_nodes_clock_is_ahead() {
    let (_lake, user, collector) = scene().await;
    user.engine.open_upload(&user.target("main/large").await.unwrap(), Default::default()).await.unwrap();
    collector.link.nodes_are_ahead.store(true, SeqCst);
    assert_eq!(collector.collect().await.totals.uploads_aborted, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tree_that_cannot_be_read_stops_the_run_before_it_deletes() {
    let (lake, user, collector) = scene().await;
    user.version("committed", 1).await;
    make_garbage(&user).await;
    std::fs::remove_dir_all(lake.namespace(&user).join("_varve/trees")).unwrap();
    let run = collector.ended(&collector.begin_run(0).await.unwrap()).await;
    assert!(run.error.unwrap().contains("missing from the blockstore"));
    assert_eq!(lake.stored(&user, "data").len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_has_lost_its_snapshot_begins_another_sweep() {
    let (_lake, user, collector) = scene().await;
    user.put("main/kept", 3).await;
    make_garbage(&user).await;
    collector.link.snapshots_lost.store(2, SeqCst);
    assert_eq!(collector.collect().await.totals.files_deleted, 1);
    assert_eq!((collector.link.snapshots_lost.load(SeqCst), user.read_key("main/kept").await.unwrap()), (0, 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_comes_before_the_first_deletion_and_only_then() {
    let lake = Lake::start().await;
    let backups = Some(BackupSchedule { interval: Duration::from_secs(3600), keep: 9 });
    let user = lake.gateway_with(Options { backups, ..Options::default() }).await;
    let count = async || list_backups(user.engine.blockstore()).await.unwrap().len();
    user.create().await.unwrap();
    user.collect().await;
    assert_eq!(count().await, 0);
    make_garbage(&user).await;
    let is_about_to_delete = |call: Call<'_>| matches!(call, Call::Command(kind) if records_a_part(kind));
    let before_deleting = async { (count().await, lake.stored(&user, "data").len()) };
    assert_eq!(user.link.overtaken(is_about_to_delete, user.collect(), before_deleting).await.1, (1, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_that_has_been_replaced_during_the_run_deletes_nothing() {
    let (lake, user, collector) = scene().await;
    make_garbage(&user).await;
    let run = async { collector.ended(&collector.begin_run(0).await.unwrap()).await };
    let replace = async { user.engine.blockstore().root().take_over("restored").await.unwrap() };
    let is_about_to_delete = |call: Call<'_>| matches!(call, Call::Command(kind) if records_a_part(kind));
    let (run, _) = collector.link.overtaken(is_about_to_delete, run, replace).await;
    assert!(run.error.unwrap().contains("taken over"));
    assert_eq!(lake.stored(&user, "data").len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_gateway_finishes_a_run_and_a_purge() {
    let (lake, user, doomed) = scene().await;
    make_garbage(&user).await;
    let purged = Gateway { repository: parse("purged"), ..lake.gateway().await };
    purged.link.sees_no_jobs.store(true, SeqCst);
    purged.create().await.unwrap();
    purged.put("main/file", 1).await;

    *doomed.link.dies_before.lock() = records_a_part;
    let id = user.begin_run(0).await.unwrap();
    eventually("it died", async || doomed.link.dead.load(SeqCst)).await;
    assert!(matches!(user.begin_run(0).await, Err(Error::CollectionUnderWay(other)) if other == id));
    *purged.link.dies_before.lock() = |kind| matches!(kind, Kind::PurgeRepository(_));
    tokio::select! {
        _ = async { purged.engine.purge_repository(&actor(), &purged.repository).await } => panic!("it did not die"),
        () = eventually("it died", async || purged.link.dead.load(SeqCst)) => {}
    }

    user.link.sees_no_jobs.store(false, SeqCst);
    let totals = user.completed(&id).await.totals;
    assert_eq!((totals.files_deleted, totals.report_parts, lake.stored(&user, "_varve/gc").len()), (1, 1, 1));
    assert_eq!(lake.stored(&user, "data").len(), 1);
    assert!(!lake.namespace(&purged).exists());
    user.engine.create_repository(&actor(), NewRepository::named(purged.repository)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_head_that_a_reset_has_left_is_kept_however_old_it_is() {
    let (_lake, user, collector) = scene().await;
    let (engine, repository, mut ids) = (&user.engine, &user.repository, Vec::new());
    user.retain_days(1).await;
    for size in 1..=3 {
        user.put("main/file", size).await;
        let dated = NewCommit { time_ms: Some(size as i64), ..NewCommit::default() };
        ids.push(engine.commit(&actor(), repository, &parse("main"), dated).await.unwrap().id);
    }
    engine.hard_reset(&actor(), repository, &parse("main"), &ids[0].into()).await.unwrap();
    assert_eq!(collector.collect().await.totals.bytes_deleted, 2);
    engine.hard_reset(&actor(), repository, &parse("main"), &ids[2].into()).await.unwrap();
    assert_eq!(user.read_key("main/file").await.unwrap(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_namespace_that_names_another_tenant_is_left_alone_until_that_is_removed() {
    let (lake, user, collector) = scene().await;
    make_garbage(&user).await;
    let tenant = lake.namespace(&user).join("_varve/tenant");
    let own = std::fs::read_to_string(&tenant).unwrap();
    std::fs::write(&tenant, format!("{}\nfile:///the/original\n", own.trim())).unwrap();
    let run = collector.ended(&collector.begin_run(0).await.unwrap()).await;
    assert!(run.error.unwrap().contains("file:///the/original"));
    assert!(matches!(user.engine.purge_repository(&actor(), &user.repository).await, Err(Error::Invalid(_))));
    assert_eq!(lake.stored(&user, "data").len(), 2);

    std::fs::remove_file(&tenant).unwrap();
    assert_eq!(collector.collect().await.totals.files_deleted, 1);
    assert_eq!(std::fs::read_to_string(&tenant).unwrap(), own);
}
