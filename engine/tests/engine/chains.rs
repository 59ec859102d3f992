//! Merges that wait together. On one thread they all join the first one's chain, in order.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures::future::join_all;
use varve_engine::{Error, Merge, NewPullRequest, PullRequestChange, PullRequestStatus, Result};
use varve_model::Commit;

use crate::lake::{Gateway, Lake, actor, eventually, parse};

/// With a few levels of files on `main`, and a branch for each write.
async fn with_branches(lake: &Lake, writes: &[(&str, u64)]) -> Gateway {
    let gateway = lake.gateway().await;
    gateway.create().await.unwrap();
    join_all((0..40).map(async |number| gateway.put(&format!("main/old/{number}"), 0).await)).await;
    gateway.commit("main").await.unwrap();
    for (key, size) in writes {
        let (branch, _) = key.split_once('/').unwrap();
        gateway.branch(branch, "main").await;
        gateway.put(key, *size).await;
        gateway.commit(branch).await.unwrap();
    }
    gateway
}

async fn merge_all(gateway: &Gateway, merges: impl IntoIterator<Item = (&str, Merge)>) -> Vec<Result<Arc<Commit>>> {
    let merge = async |(source, merge)| {
        gateway.engine.merge(&actor(), &gateway.repository, &parse(source), &parse("main"), merge).await
    };
    join_all(merges.into_iter().map(merge)).await
}

fn plain(source: &str) -> (&str, Merge) {
    (source, Merge::default())
}

/// Through a gateway that has cached nothing.
async fn new_files(lake: &Lake) -> Vec<String> {
    let files = lake.gateway().await.files("main@").await;
    assert_eq!(files.keys().filter(|path| path.starts_with("old/")).count(), 40);
    files.iter().filter(|(_, size)| **size > 0).map(|(path, size)| format!("{path}={size}")).collect()
}

#[tokio::test]
async fn each_ends_as_if_they_had_come_one_by_one() {
    let lake = Lake::start().await;
    let gateway = with_branches(&lake, &[("a/x", 1), ("rival/x", 2), ("b/y", 3)]).await;
    // Its merge base is `a`, which is behind `main` only through a commit of the same chain.
    gateway.branch("later", "a").await;
    gateway.put("later/x", 4).await;
    gateway.commit("later").await.unwrap();
    let before = gateway.log("main").await[0].id;

    let squash = ("b", Merge { squash: true, ..Merge::default() });
    let ended = merge_all(&gateway, [plain("a"), plain("rival"), plain("a"), squash, plain("later")]).await;
    let [Ok(a), Err(Error::Conflict { .. }), Err(Error::NoChanges), Ok(b), Ok(later)] = &ended[..] else {
        panic!("{ended:?}")
    };
    assert_eq!([a, b, later].map(|commit| commit.content.parents[0]), [before, a.id, b.id]);
    assert_eq!((gateway.log("main").await[0].id, gateway.link.chained.load(SeqCst)), (later.id, 3));
    assert_eq!(new_files(&lake).await, ["x=4", "y=3"]);
    assert_eq!(lake.gateway().await.files(&a.id.to_string()).await["x"], 1);
}

#[tokio::test]
async fn one_that_does_not_land_leaves_no_trace_in_those_behind_it() {
    let lake = Lake::start().await;
    let gateway = with_branches(&lake, &[("a/w", 1), ("closed/x", 2), ("rival/x", 3), ("b/y", 4)]).await;
    let Gateway { engine, repository, link } = &gateway;
    let (source, destination) = (parse("closed"), parse("main"));
    let new = NewPullRequest { title: "title".into(), description: String::new(), source, destination };
    let pull_request = engine.create_pull_request(&actor(), repository, new).await.unwrap();
    let close = PullRequestChange { title: None, description: None, status: Some(PullRequestStatus::Closed) };
    engine.update_pull_request(&actor(), repository, &pull_request, close).await.unwrap();

    let closed = ("closed", Merge { pull_request, ..Merge::default() });
    let ended = merge_all(&gateway, [plain("a"), closed, plain("rival"), plain("b")]).await;
    assert!(matches!(ended[..], [Ok(_), Err(Error::Invalid(_)), Ok(_), Ok(_)]), "{ended:?}");
    assert_eq!(link.chained.load(SeqCst), 3);
    assert_eq!(new_files(&lake).await, ["w=1", "x=3", "y=4"]);
}

#[tokio::test]
async fn none_lands_if_a_file_cannot_be_stored() {
    let lake = Lake::start().await;
    let gateway = with_branches(&lake, &[("a/x", 1), ("b/y", 2), ("c/z", 3)]).await;
    let [trees, aside] = ["store/lake/_varve/trees", "aside"].map(|path| lake.directory.path().join(path));
    std::fs::rename(&trees, &aside).unwrap();
    std::fs::write(&trees, "a file where the folder was").unwrap();
    let before = gateway.log("main").await.len();
    let ended = merge_all(&gateway, ["a", "b", "c"].map(plain)).await;
    assert!(ended.iter().all(|ended| matches!(ended, Err(Error::Unavailable(_)))), "{ended:?}");
    assert_eq!(gateway.log("main").await.len(), before);

    std::fs::remove_file(&trees).unwrap();
    std::fs::rename(aside, trees).unwrap();
    assert!(merge_all(&gateway, ["a", "b", "c"].map(plain)).await.iter().all(Result::is_ok));
    assert_eq!(new_files(&lake).await, ["x=1", "y=2", "z=3"]);
}

#[tokio::test]
async fn a_diff_decides_whether_the_branch_is_dirty() {
    let lake = Lake::start().await;
    let gateway = with_branches(&lake, &[("a/x", 1), ("b/y", 2)]).await;
    gateway.put("main/old/0", 9).await;
    for _compacted in [false, true] {
        let ended = merge_all(&gateway, ["a", "b"].map(plain)).await;
        assert!(ended.iter().all(|ended| matches!(ended, Err(Error::DirtyBranch(_)))), "{ended:?}");
        gateway.engine.compact(&gateway.repository, &parse("main")).await.unwrap();
    }
    gateway.put("main/old/0", 0).await;
    assert!(merge_all(&gateway, ["a", "b"].map(plain)).await.iter().all(Result::is_ok));
    assert_eq!(new_files(&lake).await, ["x=1", "y=2"]);
}

#[tokio::test]
async fn their_safety_does_not_rest_on_turns() {
    let (lake, keys) = (Lake::start().await, Vec::from_iter((0..24).map(|number| format!("job{number}/{number}"))));
    let first = with_branches(&lake, &Vec::from_iter(keys.iter().map(|key| (key.as_str(), 1)))).await;
    let gateways = [first, lake.gateway().await, lake.gateway().await];
    gateways[1].link.loses_answers.store(true, SeqCst);
    let merges = gateways.iter().zip(keys.chunks(8)).map(|(gateway, keys)| {
        gateway.link.ignores_turns.store(true, SeqCst);
        merge_all(gateway, keys.iter().map(|key| plain(key.split_once('/').unwrap().0)))
    });
    let mut made = Vec::from_iter(join_all(merges).await.into_iter().flatten().map(|ended| ended.unwrap().id));
    let log = gateways[0].log("main").await;
    let mut merged = Vec::from_iter(log.iter().filter(|commit| commit.content.parents.len() == 2).map(|one| one.id));
    made.sort();
    merged.sort();
    assert_eq!((merged, new_files(&lake).await.len()), (made, 24));
    assert!(gateways.iter().all(|gateway| gateway.link.chained.load(SeqCst) > 1));
}

#[tokio::test]
async fn more_than_a_chain_holds_make_two() {
    let (lake, keys) = (Lake::start().await, Vec::from_iter((0..70).map(|number| format!("job{number}/{number}"))));
    let gateway = with_branches(&lake, &Vec::from_iter(keys.iter().map(|key| (key.as_str(), 1)))).await;
    let ended = merge_all(&gateway, keys.iter().map(|key| plain(key.split_once('/').unwrap().0))).await;
    let made = Vec::from_iter(ended.into_iter().map(Result::unwrap));
    assert!(made[..64].windows(2).all(|pair| pair[1].content.parents[0] == pair[0].id));
    assert_eq!((gateway.link.chained.load(SeqCst), new_files(&lake).await.len()), (70, 70));
}

#[tokio::test]
async fn a_write_that_comes_first_refuses_them_all_and_is_kept() {
    let lake = Lake::start().await;
    let gateway = with_branches(&lake, &[("a/x", 1), ("b/y", 2)]).await;
    let writer = lake.gateway().await;
    let held = gateway.link.writes_wait.write().await;
    let write = async {
        eventually("the chain was sent", async || gateway.link.chained.load(SeqCst) > 0).await;
        writer.put("main/x", 9).await;
        drop(held);
    };
    let (ended, ()) = tokio::join!(merge_all(&gateway, ["a", "b"].map(plain)), write);
    assert!(ended.iter().all(|ended| matches!(ended, Err(Error::DirtyBranch(_)))), "{ended:?}");
    assert_eq!((new_files(&lake).await.len(), writer.files("main").await["x"]), (0, 9));
}

#[tokio::test]
async fn they_land_when_their_callers_have_gone() {
    let lake = Lake::start().await;
    let gateway = with_branches(&lake, &[("a/x", 1), ("b/y", 2)]).await;
    let held = gateway.link.writes_wait.write().await;
    tokio::select! {
        ended = merge_all(&gateway, ["a", "b"].map(plain)) => panic!("{ended:?}"),
        () = eventually("the chain was sent", async || gateway.link.chained.load(SeqCst) > 0) => drop(held),
    }
    eventually("both landed", async || gateway.files("main@").await.len() == 42).await;
}
