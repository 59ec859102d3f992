//! A server under test, as a workload sees it.

use std::time::Duration;

use anyhow::Result;

use crate::client::{Api, Keys, S3};
use crate::measure::Meter;
use crate::measure::usage::Watched;

#[derive(Clone)]
pub struct Server {
    pub side: &'static str,
    pub version: String,
    /// Each `HOST:PORT`. Only contended merges use more than the first.
    pub addresses: Vec<String>,
    pub keys: Keys,
    /// What a repository's storage namespace starts with.
    pub namespaces: String,
    pub processes: Vec<Watched>,
    pub timeout: Duration,
}

impl Server {
    pub fn api(&self, repository: &str) -> Api {
        Api::new(&self.addresses[0], &self.keys, repository, self.timeout)
    }

    pub fn apis(&self, repository: &str, count: usize) -> Vec<Api> {
        (0..count).map(|_| self.api(repository)).collect()
    }

    pub fn apis_across_gateways(&self, repository: &str, count: usize) -> Vec<Api> {
        let addresses = self.addresses.iter().cycle().take(count);
        addresses.map(|address| Api::new(address, &self.keys, repository, self.timeout)).collect()
    }

    pub fn s3(&self) -> S3 {
        S3::new(&self.addresses[0], &self.keys, self.timeout)
    }

    pub fn s3s(&self, count: usize) -> Vec<S3> {
        (0..count).map(|_| self.s3()).collect()
    }

    pub fn meter(&self) -> Meter<'_> {
        Meter::new(&self.processes)
    }

    /// In a namespace that has never been used, so that no tree is found already stored.
    pub async fn create_repository(&self, name: &str) -> Result<Api> {
        let mut api = self.api(name);
        api.create_repository(&format!("{}{}", self.namespaces, unique("repository"))).await?;
        Ok(api)
    }
}

/// A name that no earlier run has used.
pub fn unique(stem: &str) -> String {
    format!("{stem}-{:x}", chrono::Utc::now().timestamp_micros())
}
