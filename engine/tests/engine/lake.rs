//! A node with gateways, and short ways to use them.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tempfile::TempDir;
use varve_blockstore::Blockstore;
use varve_engine::{
    Actor, Content, Engine, Listed, NewCommit, NewRepository, Nodes, Options, Page, PageQuery, Place, Precondition,
    Result, Shape,
};
use varve_model::{Attributes, Commit, RepositoryName};
use varve_node::{DataDir, Node};

use crate::link::Link;

pub fn parse<T: FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn actor() -> Actor {
    Actor::new("tester", false, None)
}

/// Two commits that are alike in all else, to the millisecond, would be one.
pub fn unique_commit() -> NewCommit {
    NewCommit { message: varve_model::random_name(), ..NewCommit::default() }
}

pub struct Lake {
    node: Node,
    pub directory: TempDir,
}

/// One engine, working in one repository.
#[derive(Clone)]
pub struct Gateway {
    pub engine: Arc<Engine>,
    pub link: Arc<Link>,
    pub repository: RepositoryName,
}

impl Lake {
    pub async fn start() -> Self {
        // Thousands of writes, none of which needs to survive: memory spares the fsyncs, where there is some.
        let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let data = Arc::new(DataDir::open(&directory.path().join("node")).unwrap());
        let options = varve_node::Options { raft_log_entries: 200, verify_interval: None };
        Self { node: Node::start_alone(data, options).await.unwrap(), directory }
    }

    pub async fn gateway(&self) -> Gateway {
        self.gateway_with(Options { shape: Shape { range_entries: 4, metarange_children: 4 }, ..Options::default() })
            .await
    }

    pub async fn gateway_with(&self, options: Options) -> Gateway {
        let link = Link::new(self.node.metadata());
        let blockstore =
            Blockstore::open(&format!("file://{}/store", self.directory.path().display()), &Default::default());
        let engine = Engine::new(Nodes::InProcess(link.clone()), blockstore.unwrap(), &options);
        engine.start().await.unwrap();
        Gateway { engine, link, repository: parse("lake") }
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("it never happened that {what}");
}

/// Reads every page.
pub async fn pages<T>(
    mut query: PageQuery,
    read: impl AsyncFn(&PageQuery) -> Result<Page<Listed<T>>>,
) -> Vec<Listed<T>> {
    let mut all = Vec::new();
    loop {
        let page = read(&query).await.unwrap();
        assert!(page.items.len() == query.limit || !page.more);
        query.after = page.items.last().map(|last| last.key().to_owned()).unwrap_or_default();
        all.extend(page.items);
        if !page.more {
            return all;
        }
    }
}

pub fn everything() -> PageQuery {
    PageQuery { limit: 1000, ..PageQuery::default() }
}

impl Gateway {
    /// In the namespace of the same name.
    pub async fn create(&self) -> Result<()> {
        let namespace_url = Some(format!("local://{}", self.repository));
        let new = NewRepository { namespace_url, ..NewRepository::named(self.repository.clone()) };
        self.engine.create_repository(&actor(), new).await.map(drop)
    }

    /// An object's size tells its contents apart.
    pub async fn put_if(&self, key: &str, size: u64, precondition: Precondition) -> Result<()> {
        let target = self.engine.target(&actor(), &self.repository, &Place::Key(key.into())).await?;
        let content = Content::new(stream::iter([Ok(vec![0; size as usize].into())]).boxed(), None);
        self.engine.put(&target, content, Attributes::default(), &precondition).await.map(drop)
    }

    pub async fn put(&self, key: &str, size: u64) {
        self.put_if(key, size, Precondition::None).await.unwrap();
    }

    pub async fn commit(&self, branch: &str) -> Result<Arc<Commit>> {
        self.engine.commit(&actor(), &self.repository, &parse(branch), unique_commit()).await
    }

    pub async fn branch(&self, name: &str, from: &str) {
        self.engine.create_branch(&actor(), &self.repository, &parse(name), &parse(from), false).await.unwrap();
    }

    pub async fn files(&self, reference: &str) -> BTreeMap<String, u64> {
        let list = async |query: &PageQuery| Ok(self.engine.list(&self.repository, &parse(reference), query).await?.1);
        let size = |listed| {
            if let Listed::Key(path, varve_model::Entry { size, .. }) = listed { (path, size) } else { panic!() }
        };
        pages(everything(), list).await.into_iter().map(size).collect()
    }

    pub async fn log(&self, reference: &str) -> Vec<Arc<Commit>> {
        self.engine.log(&self.repository, &parse(reference), &Default::default(), 10_000).await.unwrap().items
    }
}
