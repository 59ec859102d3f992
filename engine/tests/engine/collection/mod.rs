//! Garbage collection: each race that a guard is there for, and then all of them at random.

mod expiry;
mod races;
mod random;
mod runs;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use varve_engine::{CollectionRun, Content, NewCollection, Object, Place, Precondition, Result, Retention, Target};
use varve_model::Attributes;

use crate::lake::{Gateway, Lake, actor, eventually};

/// A repository in which only heads and tags are kept, a gateway for its users, and one that does all the jobs.
async fn scene() -> (Lake, Gateway, Gateway) {
    let lake = Lake::start().await;
    let (user, collector) = (lake.gateway().await, lake.gateway().await);
    user.link.sees_no_jobs.store(true, SeqCst);
    user.create().await.unwrap();
    user.retain_days(0).await;
    (lake, user, collector)
}

/// So that what was named just now is older than whatever comes next.
async fn next_millisecond() {
    tokio::time::sleep(Duration::from_millis(2)).await;
}

fn zeros(size: u64) -> Content {
    Content::new(stream::iter([Ok(vec![0; size as usize].into())]).boxed(), Some(size))
}

impl Lake {
    fn namespace(&self, gateway: &Gateway) -> PathBuf {
        self.directory.path().join("store").join(gateway.repository.as_str())
    }

    /// The addresses of the files under a folder of the namespace.
    fn stored(&self, gateway: &Gateway, folder: &str) -> BTreeSet<String> {
        let entries =
            std::fs::read_dir(self.namespace(gateway).join(folder)).into_iter().flatten().map(|it| it.unwrap());
        let below = |entry: std::fs::DirEntry| {
            let address = format!("{folder}/{}", entry.file_name().to_str().unwrap());
            if entry.path().is_dir() { self.stored(gateway, &address) } else { [address].into() }
        };
        entries.flat_map(below).collect()
    }
}

impl Gateway {
    async fn retain_days(&self, default_days: u32) {
        let rules = Retention { default_days, ..Retention::default() };
        self.engine.set_retention(&actor(), &self.repository, Some(rules)).await.unwrap();
    }

    /// Returns the run's id.
    async fn begin_run(&self, min_age_ms: u64) -> Result<String> {
        next_millisecond().await;
        let new = NewCollection { dry_run: false, min_age_ms: Some(min_age_ms) };
        self.engine.begin_collection(&actor(), &self.repository, new).await
    }

    async fn ended(&self, id: &str) -> CollectionRun {
        let run = async || self.engine.collection(&self.repository, id).await.unwrap();
        eventually("the run ended", async || run().await.done).await;
        run().await
    }

    async fn completed(&self, id: &str) -> CollectionRun {
        let run = self.ended(id).await;
        assert_eq!((&run.error, run.is_cancelled), (&None, false));
        run
    }

    /// With no minimum age.
    async fn collect(&self) -> CollectionRun {
        self.completed(&self.begin_run(0).await.unwrap()).await
    }

    async fn object(&self, key: &str) -> Result<Object> {
        self.engine.stat(&self.repository, &Place::Key(key.into())).await
    }

    async fn target(&self, key: &str) -> Result<Target> {
        self.engine.target(&actor(), &self.repository, &Place::Key(key.into())).await
    }

    /// How many bytes come, as a gateway reads them.
    async fn read(&self, mut object: Object) -> Result<u64> {
        loop {
            match object.read(0..object.entry.size).await {
                Ok(body) => return Ok(body.try_collect::<Vec<_>>().await.unwrap().concat().len() as u64),
                Err(error) => object = self.engine.find_again(&object, error).await?,
            }
        }
    }

    async fn read_key(&self, key: &str) -> Result<u64> {
        self.read(self.object(key).await?).await
    }

    async fn copy_once(&self, source: &Object, key: &str) -> Result<()> {
        self.engine.copy(source, &self.target(key).await?, Attributes::default(), &Precondition::None).await.map(drop)
    }

    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.engine.copy_whole(self.object(from).await?, &self.target(to).await?, &Precondition::None).await.map(drop)
    }

    async fn put_in_parts(&self, key: &str, size: u64) -> Result<()> {
        let upload = self.engine.open_upload(&self.target(key).await?, Default::default()).await?;
        let etag = self.engine.put_part(&upload, 1, zeros(size)).await?;
        let varve_engine::Chosen::Parts(parts) = self.engine.choose_parts(&upload, &[(1, etag)]).await? else {
            panic!()
        };
        let completion = varve_engine::Completion { parts, ..Default::default() };
        self.engine.clone().complete_upload(actor(), upload, completion).await.map(drop)
    }

    /// Writes `path` on `main`, and returns the commit's id.
    async fn version(&self, path: &str, size: u64) -> String {
        self.put(&format!("main/{path}"), size).await;
        self.commit("main").await.unwrap().id.to_string()
    }
}
