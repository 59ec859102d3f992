//! The repository itself, its metadata, and its protection and retention rules.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Migration;
use super::refs::every_ref;
use crate::remote::{Repository, unless, with_json};

/// In the repository's metadata. It keeps a migration out of a repository that is not its own.
const ORIGIN: &str = ".varve.migrated.from";
const BYTES: &str = ".varve.migrated.bytes";
const FORCE: [(&str, &str); 1] = [("force", "true")];

const PROTECTION: RuleKind =
    RuleKind { route: "branch_protection", key: ".varve.migrated.protection", without_rules: Method::PUT };
const RETENTION: RuleKind =
    RuleKind { route: "gc_rules", key: ".varve.migrated.retention", without_rules: Method::DELETE };

type Metadata = BTreeMap<String, String>;

struct RuleKind {
    route: &'static str,
    /// Where the metadata has the fingerprint of the rules as they were last migrated.
    key: &'static str,
    /// What removes them, given an empty list.
    without_rules: Method,
}

/// The same for equal rules of either kind, in whatever order, and however it is said that there are none.
fn fingerprint(rules: &Value) -> String {
    let each = rules.as_array().or(rules["branches"].as_array()).into_iter().flatten();
    let each = each.map(|rule| json!([rule["pattern"], rule["branch_id"], rule["retention_days"]]).to_string());
    hex::encode(Sha256::digest(json!([rules["default_retention_days"], BTreeSet::from_iter(each)]).to_string()))
}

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
            _ if !every_ref(&self.target, "branches").await?.is_empty() => {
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
            ("its protection rules", self.migrate_rules(&PROTECTION).await),
            ("its retention rules", self.migrate_rules(&RETENTION).await),
        ];
        for (subject, result) in results {
            result.unwrap_or_else(|error| self.problem(format!("{subject}: {error:#}")));
        }
    }

    async fn migrate_metadata(&self) -> anyhow::Result<()> {
        let found = unless(StatusCode::NOT_FOUND, self.source.get::<Option<Metadata>>(&["metadata"], &[]).await)?;
        let mut metadata = found.flatten().unwrap_or_default();
        metadata.retain(|key, _| ![ORIGIN, BYTES, PROTECTION.key, RETENTION.key].contains(&key.as_str()));
        self.send(Method::POST, &["metadata"], &[], &json!({ "metadata": metadata })).await
    }

    async fn migrate_rules(&self, kind: &RuleKind) -> anyhow::Result<()> {
        let route = ["settings", kind.route];
        let read = async |side: &Repository| {
            anyhow::Ok(unless(StatusCode::NOT_FOUND, side.get::<Value>(&route, &[]).await)?.unwrap_or_default())
        };
        let (theirs, ours) = (read(&self.source).await?, fingerprint(&read(&self.target).await?));
        let metadata: Metadata = self.target.get(&["metadata"], &[]).await?;
        let migrated = metadata.get(kind.key).cloned().unwrap_or_else(|| fingerprint(&Value::Null));
        if ours != fingerprint(&theirs) {
            ensure!(
                ours == migrated || self.args.overwrite,
                "they have been changed in Varve, and stay unless --overwrite is given"
            );
            let (method, body) =
                if theirs.is_null() { (kind.without_rules.clone(), json!([])) } else { (Method::PUT, theirs.clone()) };
            self.send::<()>(method, &route, &FORCE, &body).await?;
        }
        self.send(Method::POST, &["metadata"], &[], &json!({ "metadata": { kind.key: fingerprint(&theirs) } })).await
    }
}
