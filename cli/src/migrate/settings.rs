//! The repository itself, its metadata, and its protection and retention rules.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Migration;
use super::refs::HIDDEN_TOO;
use crate::remote::{unless, with_json};

/// In the repository's metadata. It keeps a migration out of a repository that is not its own.
const ORIGIN: &str = ".varve.migrated.from";
const BYTES: &str = ".varve.migrated.bytes";
const FORCE: [(&str, &str); 1] = [("force", "true")];

type Metadata = BTreeMap<String, String>;

#[derive(Deserialize)]
pub struct Described {
    pub id: String,
    pub default_branch: String,
    storage_namespace: String,
    read_only: Option<bool>,
}

impl Migration<'_> {
    pub(super) async fn create_repository(&self, source: &Described) -> anyhow::Result<()> {
        let server = &self.target.server;
        if unless(StatusCode::NOT_FOUND, self.target.get::<Value>(&[], &[]).await)?.is_none() {
            let body =
                json!({ "name": source.id, "default_branch": source.default_branch, "read_only": source.read_only });
            let create = with_json(server.request(Method::POST, &["repositories"], &[("bare", "true")]), &body)?;
            unless(StatusCode::CONFLICT, server.call::<Value>(create).await).context("cannot create it")?;
        }
        let bytes = if self.args.copy { "copied" } else { "in place" };
        let metadata: Metadata = self.target.get(&["metadata"], &[]).await?;
        match (metadata.get(ORIGIN), metadata.get(BYTES)) {
            (Some(origin), Some(earlier)) => {
                ensure!(*origin == source.storage_namespace, "Varve's repository of that name came from {origin:?}");
                let flag = if self.args.copy { "without" } else { "with" };
                ensure!(
                    earlier == bytes,
                    "it was migrated {flag} --copy: do the same again, or delete it in Varve first"
                );
                Ok(())
            }
            _ if !self.target.refs("branches", &HIDDEN_TOO).await?.is_empty() => {
                bail!("Varve has a repository of that name, which no migration made")
            }
            _ => {
                let metadata = json!({ "metadata": { ORIGIN: source.storage_namespace, BYTES: bytes } });
                self.send(Method::POST, &["metadata"], &[], &metadata).await
            }
        }
    }

    pub(super) async fn migrate_settings(&self) {
        let results = [
            ("its metadata", self.migrate_metadata().await),
            ("its protection rules", self.migrate_protection().await),
            ("its retention rules", self.migrate_retention().await),
        ];
        for (subject, result) in results {
            result.unwrap_or_else(|error| self.problem(format!("{subject}: {error:#}")));
        }
    }

    async fn migrate_metadata(&self) -> anyhow::Result<()> {
        let found = unless(StatusCode::NOT_FOUND, self.source.get::<Option<Metadata>>(&["metadata"], &[]).await)?;
        let mut metadata = found.flatten().unwrap_or_default();
        metadata.retain(|key, _| ![ORIGIN, BYTES].contains(&key.as_str()));
        self.send(Method::POST, &["metadata"], &[], &json!({ "metadata": metadata })).await
    }

    async fn migrate_protection(&self) -> anyhow::Result<()> {
        let route = ["settings", "branch_protection"];
        let rules: Option<Vec<Value>> = self.source.get(&route, &[]).await?;
        self.send(Method::PUT, &route, &FORCE, &rules.unwrap_or_default()).await
    }

    async fn migrate_retention(&self) -> anyhow::Result<()> {
        let route = ["settings", "gc_rules"];
        match unless(StatusCode::NOT_FOUND, self.source.get::<Value>(&route, &[]).await)? {
            Some(rules) => self.send(Method::PUT, &route, &FORCE, &rules).await,
            None => self.send(Method::DELETE, &route, &FORCE, &()).await,
        }
    }
}
