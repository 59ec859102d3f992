//! What `fsck` must see that takes a forged command or a race. Damaged files are in `compat-tests`.

use tonic::Request;
use varve_engine::{NewRepository, ObjectCheck};
use varve_proto::command::Kind;
use varve_proto::metadata_server::Metadata;
use varve_proto::{self as pb, answer, query};

use crate::lake::{Gateway, Lake, actor, parse};

async fn faults(gateway: &Gateway) -> Vec<String> {
    let report = gateway.engine.fsck(None, ObjectCheck::Content).await.unwrap();
    report.problems.into_iter().map(|problem| problem.fault).collect()
}

async fn forge(gateway: &Gateway, command: impl FnOnce(u64, pb::Branch) -> Kind) {
    let candidates = vec![pb::resolve::Candidate { name: "main".into(), ..Default::default() }];
    let resolve = pb::Resolve { repository: "lake".into(), candidates, ..Default::default() };
    let queries = vec![pb::Query { kind: Some(query::Kind::Resolve(resolve)) }];
    let found = gateway
        .link
        .read(Request::new(pb::Queries { queries, level: 0 }))
        .await
        .unwrap()
        .into_inner()
        .answers
        .remove(0);
    let Some(answer::Kind::Resolved(found)) = found.kind else { panic!() };
    let Some(pb::resolved::Target::Branch(branch)) = found.target else { panic!() };
    let session = gateway.link.write(Request::new(pb::Batch::default())).await.unwrap().into_inner().session;
    let commands =
        vec![pb::Command { kind: Some(command(found.repository.unwrap().id, branch)), ..Default::default() }];
    gateway.link.write(Request::new(pb::Batch { level: 0, session, sequence: 1, commands })).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_is_not_its_id_and_a_base_that_is_missing() {
    let lake = Lake::start().await;
    let gateway = lake.gateway().await;
    gateway.create().await.unwrap();
    forge(&gateway, |repository, main| {
        let commit = pb::Commit {
            id: vec![1; 32],
            generation: 2,
            tree: main.head_tree,
            parents: vec![main.head],
            ..Default::default()
        };
        let head = Some(pb::land::Head::NewCommit(commit));
        Kind::Land(pb::Land {
            repository,
            branch: main.name,
            version: main.version,
            base: vec![2; 32],
            head,
            ..Default::default()
        })
    })
    .await;
    let missing = format!("the tree file {} is corrupt: it is missing from the blockstore", "02".repeat(32));
    assert_eq!(faults(&gateway).await, ["its content does not match its id", &missing]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_only_in_the_cache_is_missing() {
    let lake = Lake::start().await;
    let gateway = lake.gateway().await;
    gateway.create().await.unwrap();
    gateway.put("main/a", 1).await;
    gateway.commit("main").await.unwrap();
    std::fs::remove_dir_all(lake.directory.path().join("store/lake/_varve/trees")).unwrap();
    assert_eq!((gateway.files("main").await.len(), faults(&gateway).await.len()), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn work_that_goes_on_meanwhile_is_no_fault() {
    let lake = Lake::start().await;
    let gateway @ Gateway { engine, repository, .. } = &lake.gateway().await;
    gateway.create().await.unwrap();
    let work = async {
        for round in 0..60 {
            let new = NewRepository::named(parse("brief"));
            engine.create_repository(&actor(), new).await.unwrap();
            gateway.branch("brief", "main").await;
            gateway.put(&format!("main/{round}"), round).await;
            gateway.commit("main").await.unwrap();
            engine.delete_branch(&actor(), repository, &parse("brief")).await.unwrap();
            engine.delete_repository(&actor(), &parse("brief")).await.unwrap();
        }
    };
    let check = async {
        loop {
            assert_eq!(faults(gateway).await, [""; 0]);
        }
    };
    tokio::select! {
        () = work => {}
        () = check => {}
    }
    let report = engine.fsck(None, ObjectCheck::Size).await.unwrap();
    assert_eq!((report.repositories, report.refs, report.commits, report.objects), (1, 1, 61, 60));
}
