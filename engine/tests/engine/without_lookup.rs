//! Links and new branches, which are first tried in the repository that the gateway has cached.

use std::sync::atomic::Ordering::SeqCst;

use varve_engine::{Claim, Error, Precondition, Result};
use varve_model::CommitId;

use crate::lake::{Gateway, Lake, actor, eventually, parse};

async fn issue(Gateway { engine, repository, .. }: &Gateway, branch: &str) -> String {
    let repository = engine.open_repository(repository).await.unwrap();
    engine.physical_address(&repository, &engine.issue_address(&repository, &parse(branch), &parse("file")))
}

async fn link(Gateway { engine, repository, .. }: &Gateway, branch: &str, url: String) -> Result<()> {
    let claim = Claim {
        may_be_foreign: false,
        url,
        size: 7,
        etag: "etag".into(),
        modified_ms: None,
        attributes: Default::default(),
    };
    engine.link(&actor(), repository, (&parse(branch), &parse("file")), &claim, &Precondition::None).await.map(drop)
}

async fn branch(Gateway { engine, repository, .. }: &Gateway, name: &str, from: &str) -> Result<CommitId> {
    engine.create_branch(&actor(), repository, &parse(name), &parse(from), false).await
}

#[tokio::test(flavor = "multi_thread")]
async fn they_read_no_ref() {
    let lake = Lake::start().await;
    let gateway = lake.gateway().await;
    gateway.create().await.unwrap();
    // The cache lapses whenever a poll is late, so it is enough that some of them skip the lookup.
    let mut lookups = Vec::new();
    for name in ["a", "b", "c", "d", "e"] {
        let (url, before) = (issue(&gateway, name).await, gateway.link.resolves.load(SeqCst));
        branch(&gateway, name, "main").await.unwrap();
        link(&gateway, name, url).await.unwrap();
        lookups.push(gateway.link.resolves.load(SeqCst) - before);
        assert_eq!(gateway.files(name).await["file"], 7);
    }
    assert!(lookups.contains(&0), "{lookups:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn they_reach_the_repository_that_has_the_name_now() {
    let lake = Lake::start().await;
    let [owner, brancher, linker] = [lake.gateway().await, lake.gateway().await, lake.gateway().await];
    owner.create().await.unwrap();
    let writes = || [&brancher, &linker].map(|gateway| gateway.link.writes.load(SeqCst));
    // A poll may empty a cache in between, so it is repeated until both have sent a command to the old repository.
    eventually("both caches were stale", async || {
        link(&linker, "main", issue(&linker, "main").await).await.unwrap();
        branch(&brancher, "old", "main~0").await.unwrap();
        let (old_url, before) = (issue(&linker, "main").await, writes());
        owner.engine.delete_repository(&actor(), &owner.repository).await.unwrap();
        owner.create().await.unwrap();
        owner.put("main/new", 1).await;
        let head = owner.commit("main").await.unwrap().id;

        assert_eq!(branch(&brancher, "dev", "main").await.unwrap(), head);
        assert!(matches!(link(&linker, "main", old_url).await, Err(Error::Invalid(_))));
        let after = writes();
        link(&linker, "dev", issue(&linker, "dev").await).await.unwrap();
        assert_eq!(Vec::from_iter(owner.files("dev").await.into_keys()), ["file", "new"]);
        after == [before[0] + 2, before[1] + 1]
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_means_what_it_does_elsewhere() {
    let lake = Lake::start().await;
    let gateway @ Gateway { engine, repository, .. } = &lake.gateway().await;
    gateway.create().await.unwrap();
    let first = gateway.log("main").await[0].id;
    engine.create_tag(&actor(), repository, &parse("v1"), &parse("main")).await.unwrap();
    gateway.put("main/a", 1).await;
    let second = gateway.commit("main").await.unwrap().id;
    gateway.put("main/uncommitted", 1).await;

    let (id, prefix) = (first.to_string(), first.to_string()[..12].to_owned());
    let sources =
        [("main", second), ("main@", second), ("main~1", first), ("v1", first), (&id, first), (&prefix, first)];
    for (number, (source, expected)) in sources.into_iter().enumerate() {
        assert_eq!(branch(gateway, &format!("b{number}"), source).await.unwrap(), expected, "{source}");
    }
    assert_eq!(gateway.files("b0").await.len(), 1);
    assert!(matches!(branch(gateway, "b0", "main").await, Err(Error::Exists { .. })));
    assert!(matches!(branch(gateway, "new", "absent").await, Err(Error::RefNotFound(_))));
    assert!(matches!(link(gateway, "v1", issue(gateway, "v1").await).await, Err(Error::BranchNotFound(_))));
}
