//! Nothing can be made from a commit that has expired, even by an operation that began before.

use futures::FutureExt;
use futures::future::BoxFuture;
use varve_engine::{CommitContents, Error, NewCommit, Result};
use varve_proto::command::Kind;

use super::scene;
use crate::lake::{Gateway, actor, parse};
use crate::link::Call;

/// On `main`, `old` is the first of two versions of a file, and only the last is a head. `target` has neither.
type Use = for<'a> fn(&'a Gateway, &'a str) -> BoxFuture<'a, Result<()>>;

macro_rules! uses {
    ($($name:literal: |$user:ident, $engine:ident, $repository:ident, $old:ident| $body:expr,)+) => {
        [$(($name, (|$user, $old| async move {
            let ($engine, $repository) = (&$user.engine, &$user.repository);
            $body.await.map(drop)
        }.boxed()) as Use),)+]
    };
}

#[tokio::test(flavor = "multi_thread")]
async fn whatever_is_on_its_way_when_its_source_expires_is_refused() {
    let uses = uses! {
        "branch": |it, engine, name, old| engine.create_branch(&actor(), name, &parse("new"), &parse(old), false),
        "tag": |it, engine, name, old| engine.create_tag(&actor(), name, &parse("new"), &parse(old)),
        "reset": |it, engine, name, old| engine.hard_reset(&actor(), name, &parse("target"), &parse(old)),
        "rollback": |it, engine, name, old| engine.roll_back(&actor(), name, &parse("target"), &parse(old), Default::default()),
        "merge": |it, engine, name, old| engine.merge(&actor(), name, &parse(old), &parse("target"), Default::default()),
        "pick": |it, engine, name, old| engine.cherry_pick(&actor(), name, &parse("target"), &parse(old), Default::default()),
        "copy": |it, _engine, _name, old| it.copy(&format!("{old}/file"), "target/copy"),
        "tree": |it, engine, name, old| async {
            let contents = CommitContents::Tree(engine.get_commit(name, &parse(old)).await?.content.tree);
            engine.commit(&actor(), name, &parse("target"), NewCommit { contents, ..NewCommit::default() }).await
        },
        "revert-to-it": |it, engine, name, _old| engine.revert(&actor(), name, &parse("main"), &parse("main"), Default::default()),
        "revert-of-it": |it, engine, name, old| async {
            let replay = varve_engine::Replay { allow_empty: true, ..Default::default() };
            engine.revert(&actor(), name, &parse("target"), &parse(old), replay).await
        },
        "restore": |it, engine, name, _old| engine.restore_branch(&actor(), name, &parse("deleted")),
    };
    let (_lake, user, collector) = scene().await;
    let is_change = |call: Call<'_>| {
        use Kind::*;
        matches!(call, Call::Command(CreateBranch(_) | CreateTag(_) | RestoreBranch(_) | Land(_) | Stage(_)))
    };
    for (name, make) in uses {
        let repository = parse(&format!("for-{name}"));
        let [user, collector] =
            [&user, &collector].map(|it| Gateway { repository: Clone::clone(&repository), ..it.clone() });
        user.create().await.unwrap();
        user.retain_days(0).await;
        user.branch("target", "main").await;
        let old = user.version("file", 1).await;
        user.branch("deleted", "main").await;
        user.engine.delete_branch(&actor(), &repository, &parse("deleted")).await.unwrap();
        user.version("file", 2).await;

        let (made, run) = user.link.overtaken(is_change, make(&user, &old), collector.collect()).await;
        assert_eq!((run.totals.commits_expired, run.totals.files_deleted), (1, 1), "{name}");
        assert!(matches!(&made, Err(Error::Expired(id)) if *id == old), "{name}: {made:?}");
        assert!(user.files("target").await.is_empty(), "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_commit_can_be_listed_and_be_a_merge_base() {
    let (_lake, user, collector) = scene().await;
    user.put("main/shared", 9).await;
    let base = user.version("file", 1).await;
    user.branch("side", "main").await;
    user.put("side/file", 2).await;
    user.commit("side").await.unwrap();
    user.version("file", 2).await;
    assert_eq!(collector.collect().await.totals.commits_expired, 1);

    assert_eq!(user.files(&base).await, [("file".into(), 1), ("shared".into(), 9)].into());
    assert_eq!(user.read_key(&format!("{base}/shared")).await.unwrap(), 9);
    let gone = user.read_key(&format!("{base}/file")).await.unwrap_err().to_string();
    assert!(gone.contains("garbage collection has deleted it") && gone.contains(&base), "{gone}");
    user.engine.merge(&actor(), &user.repository, &parse("side"), &parse("main"), Default::default()).await.unwrap();
    assert_eq!(user.read_key("main/file").await.unwrap(), 2);
}
