//! A user's command, or a step of a run, is held back while the other goes on.

use varve_engine::{Chosen, Claim, CollectionPhase, Completion, Error, Precondition};
use varve_model::Attributes;
use varve_proto::collect::Step;
use varve_proto::command::Kind;
use varve_proto::{Collect, query};

use super::{next_millisecond, scene};
use crate::lake::{actor, parse};
use crate::link::Call;

fn is_stage(call: Call<'_>) -> bool {
    matches!(call, Call::Command(Kind::Stage(_)))
}

fn is_expire(call: Call<'_>) -> bool {
    matches!(call, Call::Command(Kind::Collect(Collect { step: Some(Step::Expire(_)), .. })))
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_that_a_sweep_has_overtaken_is_refused_even_after_a_gentler_run() {
    let (lake, user, collector) = scene().await;
    let (put, ()) = user
        .link
        .overtaken(is_stage, user.put_if("main/slow", 1, Precondition::None), async {
            assert_eq!(collector.collect().await.totals.files_deleted, 1);
            collector.completed(&collector.begin_run(3_600_000).await.unwrap()).await;
        })
        .await;
    assert!(matches!(put, Err(Error::Overtaken)), "{put:?}");
    assert!(user.files("main").await.is_empty() && lake.stored(&user, "data").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn so_is_a_link() {
    let (_lake, user, collector) = scene().await;
    let (repository, place) =
        (user.engine.open_repository(&user.repository).await.unwrap(), (&parse("main"), &parse("a")));
    let url = user.engine.physical_address(&repository, &user.engine.issue_address(&repository, place.0, place.1));
    let claim = Claim {
        url,
        may_be_foreign: false,
        size: 1,
        etag: "e".into(),
        modified_ms: None,
        attributes: Attributes::default(),
    };
    collector.collect().await;
    let linked = user.engine.link(&actor(), &user.repository, place, &claim, &Precondition::None).await.map(drop);
    assert!(matches!(&linked, Err(Error::Invalid(cause)) if cause.0.contains("minimum age")), "{linked:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_within_the_minimum_age_is_spared_whatever_an_earlier_run_used() {
    let (_lake, user, collector) = scene().await;
    collector.collect().await;
    let gentle = async { collector.completed(&collector.begin_run(3_600_000).await.unwrap()).await };
    let (put, run) = user.link.overtaken(is_stage, user.put_if("main/slow", 1, Precondition::None), gentle).await;
    put.unwrap();
    assert_eq!((run.totals.files_listed, user.read_key("main/slow").await.unwrap()), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn parts_that_were_joined_before_a_sweep_are_joined_again() {
    let (lake, user, collector) = scene().await;
    // The upload opens when the run is past aborting uploads, and is joined before the sweep begins.
    let is_about_to_mark = |call: Call<'_>| match call {
        Call::Command(Kind::ReportProgress(report)) => report
            .progress
            .as_ref()
            .and_then(|it| it.collected)
            .is_some_and(|it| it.phase() == CollectionPhase::Marking),
        _ => false,
    };
    let hold = collector.link.hold(is_about_to_mark).await;
    let id = collector.begin_run(0).await.unwrap();
    collector.link.until_held().await;
    let (completed, run) = user
        .link
        .overtaken(is_stage, user.put_in_parts("main/large", 7), async {
            next_millisecond().await;
            drop(hold);
            collector.completed(&id).await
        })
        .await;
    completed.unwrap();
    assert_eq!((run.totals.files_deleted, user.read_key("main/large").await.unwrap()), (1, 7));
    assert_eq!(lake.stored(&user, "data").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_whose_source_was_read_before_a_sweep_is_refused_and_reads_again() {
    let (_lake, user, collector) = scene().await;
    user.put("main/source", 1).await;
    let overwrite_and_collect = async {
        collector.put("main/source", 2).await;
        assert_eq!(collector.collect().await.totals.files_deleted, 1);
    };
    let (copied, ()) =
        user.link.overtaken(is_stage, user.copy("main/source", "main/copy"), overwrite_and_collect).await;
    copied.unwrap();
    assert_eq!(user.read_key("main/copy").await.unwrap(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_whose_source_was_read_after_the_sweep_began_is_marked_though_the_source_has_gone() {
    let (_lake, user, collector) = scene().await;
    user.put("main/source", 1).await;
    let is_marking = |call: Call<'_>| matches!(call, Call::Query(query::Kind::ReadRoots(_)));
    let (run, source) = collector
        .link
        .overtaken(is_marking, collector.collect(), async {
            let source = user.object("main/source").await.unwrap();
            user.put("main/source", 2).await;
            source
        })
        .await;
    user.copy_once(&source, "main/copy").await.unwrap();
    assert_eq!((run.totals.files_deleted, user.read_key("main/copy").await.unwrap()), (0, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_finds_its_file_gone_looks_again() {
    let (_lake, user, collector) = scene().await;
    for key in ["main/replaced", "main/removed"] {
        user.put(key, 1).await;
    }
    let (replaced, removed) = (user.object("main/replaced").await.unwrap(), user.object("main/removed").await.unwrap());
    user.put("main/replaced", 2).await;
    user.engine.delete(&user.target("main/removed").await.unwrap(), &Precondition::None).await.unwrap();
    assert_eq!(collector.collect().await.totals.files_deleted, 2);
    assert_eq!(user.read(replaced).await.unwrap(), 2);
    assert!(matches!(user.read(removed).await, Err(Error::ObjectNotFound(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_a_ref_has_come_to_since_the_plan_does_not_expire() {
    let (_lake, user, collector) = scene().await;
    let mut old = Vec::new();
    for size in 1..=5 {
        old.push(user.version("file", size).await);
    }
    user.branch("moved", "main").await;
    let (engine, repository) = (&user.engine, &user.repository);
    let (run, ()) = collector
        .link
        .overtaken(is_expire, collector.collect(), async {
            engine.create_tag(&actor(), repository, &parse("tag"), &parse(&old[0])).await.unwrap();
            user.branch("branch", &old[1]).await;
            engine.hard_reset(&actor(), repository, &parse("moved"), &parse(&old[2])).await.unwrap();
        })
        .await;
    assert_eq!((run.totals.commits_expired, run.totals.files_deleted), (1, 1));
    for (size, name) in (1..).zip(["tag", "branch", "moved"]) {
        assert_eq!(user.read_key(&format!("{name}/file")).await.unwrap(), size);
        user.branch(&format!("from-{name}"), name).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rules_that_are_lengthened_after_the_plan_count() {
    let (_lake, user, collector) = scene().await;
    user.version("file", 1).await;
    user.version("file", 2).await;
    let (run, ()) = collector.link.overtaken(is_expire, collector.collect(), user.retain_days(1)).await;
    assert_eq!((run.totals.commits_expired, user.read_key("main~1/file").await.unwrap()), (0, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_is_being_built_keeps_what_it_has_sealed() {
    let (_lake, user, collector) = scene().await;
    user.put("main/file", 1).await;
    // The run cannot compact the branch, whose turn is taken, and does not wait for it.
    let overwrite_and_collect = async {
        collector.put("main/file", 2).await;
        collector.collect().await
    };
    let is_land = |call: Call<'_>| matches!(call, Call::Command(Kind::Land(_)));
    let (commit, run) = user.link.overtaken(is_land, user.commit("main"), overwrite_and_collect).await;
    assert_eq!(
        (run.totals.files_deleted, user.read_key(&format!("{}/file", commit.unwrap().id)).await.unwrap()),
        (0, 1)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_that_is_half_aborted_is_no_upload() {
    let (_lake, user, collector) = scene().await;
    let upload = user.engine.open_upload(&user.target("main/a").await.unwrap(), Default::default()).await.unwrap();
    let etag = user.engine.put_part(&upload, 1, super::zeros(1)).await.unwrap();
    let Ok(Chosen::Parts(parts)) = user.engine.choose_parts(&upload, &[(1, etag)]).await else { panic!() };
    let complete =
        user.engine.clone().complete_upload(actor(), upload.clone(), Completion { parts, ..Default::default() });
    let is_abort = |call: Call<'_>| matches!(call, Call::Command(Kind::AbortUpload(_)));
    let (aborted, completed) =
        collector.link.overtaken(is_abort, collector.engine.abort_upload(&upload), complete).await;
    assert!(aborted.is_ok() && matches!(completed, Err(Error::UploadNotFound)), "{completed:?}");
}
