//! What `varve migrate` loads another server's history through.

use axum::Json;
use axum::body::Body;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::{Migrated, MigratedBranch, MigratedBytes, MigratedCommit, MigratedObject, MigratedPage};
use varve_model::{Attributes, CommitId, time_from_seconds};

use super::call::{Call, Payload};
use super::views::{Bytes, TextMap};
use super::{Result, Routes};
use crate::headers::unquoted;
use crate::request_body;

/// Room for a whole page of the longest paths and the largest metadata.
const PAGE_BYTES: usize = 32 << 20;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(commit_state, load_commit))
        .routes(routes!(load_branch, delete_branch))
        .routes(routes!(set_tag, delete_tag))
        .routes(routes!(store))
        .routes(routes!(finish))
}

#[derive(Deserialize, ToSchema)]
struct MigrationChange {
    path: String,
    /// Without it, the path is removed.
    object: Option<MigrationObject>,
}

#[derive(Deserialize, ToSchema)]
struct MigrationObject {
    checksum: String,
    size_bytes: u64,
    /// In seconds since 1970.
    mtime: i64,
    content_type: Option<String>,
    metadata: Option<TextMap>,
    bytes: MigrationBytes,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum MigrationBytes {
    /// The other server's file, which stays where it is.
    PhysicalAddress(String),
    /// What storing a copy gave.
    Receipt(String),
    /// An object of this repository, with the same size and checksum.
    SameAs { r#ref: String, path: String },
    /// The other server has collected them.
    Gone,
}

#[derive(Deserialize, ToSchema)]
struct MigrationPage {
    /// The commit that the changes are from. Without it they are from nothing.
    base: Option<String>,
    /// The last path of the page before. Without it this is the first.
    after: Option<String>,
    /// Up to 1,000, in the byte order of their paths.
    changes: Vec<MigrationChange>,
}

fn time_ms(what: &str, seconds: i64) -> Result<u64> {
    // Go's clients send the year 1 for a time that they do not know.
    Ok(time_from_seconds(what, seconds.max(0))?)
}

impl MigrationObject {
    fn parse(self) -> Result<MigratedObject> {
        Ok(MigratedObject {
            size: self.size_bytes,
            etag: unquoted(&self.checksum).to_owned(),
            modified_ms: time_ms("mtime", self.mtime)?,
            attributes: Attributes::new(self.content_type.as_deref(), self.metadata.unwrap_or_default().0),
            bytes: match self.bytes {
                MigrationBytes::PhysicalAddress(url) => MigratedBytes::Foreign(url),
                MigrationBytes::Receipt(receipt) => MigratedBytes::Stored(receipt),
                MigrationBytes::SameAs { r#ref, path } => MigratedBytes::SameAs(r#ref.parse()?, path.parse()?),
                MigrationBytes::Gone => MigratedBytes::Gone,
            },
        })
    }
}

impl MigrationPage {
    fn parse(self) -> Result<MigratedPage> {
        let change =
            |MigrationChange { path, object }| Ok((path.parse()?, object.map(MigrationObject::parse).transpose()?));
        let changes = self.changes.into_iter().map(change).collect::<Result<_>>()?;
        Ok(MigratedPage { base: self.base.map(|base| base.parse()).transpose()?, after: self.after, changes })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
enum MigrationCommitState {
    Absent,
    /// Its pages from this base have been loaded as far as this path.
    Partial {
        base: Option<String>,
        after: String,
    },
    Loaded,
    Expired,
}

/// Ask how far a commit has been migrated
#[utoipa::path(get, path = "/repositories/{repository}/migration/commits/{commit}",
    operation_id = "getMigratedCommit", tag = "internal",
    responses((status = 200, body = MigrationCommitState)))]
async fn commit_state(call: Call) -> Result<Json<MigrationCommitState>> {
    Ok(Json(match call.engine.migrated(&call.repository()?, call.segment("commit")?).await? {
        Migrated::Absent => MigrationCommitState::Absent,
        Migrated::Partial { base, after } => {
            MigrationCommitState::Partial { base: base.map(|id| id.to_string()), after }
        }
        Migrated::Loaded => MigrationCommitState::Loaded,
        Migrated::Expired => MigrationCommitState::Expired,
    }))
}

#[derive(Deserialize, ToSchema)]
struct MigrationCommit {
    parents: Vec<String>,
    committer: String,
    message: String,
    /// In seconds since 1970.
    creation_date: i64,
    /// The rest of its date, which orders the commits of one second.
    #[schema(maximum = 999)]
    creation_subsecond_ms: Option<u16>,
    metadata: Option<TextMap>,
}

#[derive(Deserialize, ToSchema)]
struct MigrationCommitPage {
    #[serde(flatten)]
    page: MigrationPage,
    /// With the last page.
    commit: Option<MigrationCommit>,
}

/// Load a page of a commit's changes, and with the last the commit, under its own id
#[utoipa::path(post, path = "/repositories/{repository}/migration/commits/{commit}",
    operation_id = "migrateCommit", tag = "internal", request_body = MigrationCommitPage,
    responses((status = 204)))]
async fn load_commit(call: Call, Payload(body): Payload<MigrationCommitPage, PAGE_BYTES>) -> Result<StatusCode> {
    let describe = |commit: MigrationCommit| {
        let time_ms =
            time_ms("date", commit.creation_date)? + u64::from(commit.creation_subsecond_ms.unwrap_or(0).min(999));
        Result::Ok(MigratedCommit {
            parents: commit.parents.iter().map(|id| Ok(id.parse::<CommitId>()?)).collect::<Result<_>>()?,
            committer: commit.committer,
            message: commit.message,
            time_ms: time_ms as i64,
            metadata: commit.metadata.unwrap_or_default().0,
        })
    };
    let (page, last) = (body.page.parse()?, body.commit.map(describe).transpose()?);
    call.engine.migrate_commit(&call.actor(None), &call.repository()?, call.segment("commit")?, page, last).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
struct MigrationBranch {
    hidden: Option<bool>,
    /// Even if it has been made or changed here.
    overwrite: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct MigrationBranchPage {
    #[serde(flatten)]
    page: MigrationPage,
    /// With the last page.
    branch: Option<MigrationBranch>,
}

/// Load a page of a branch's uncommitted changes, and with the last set the branch to them and their base
#[utoipa::path(post, path = "/repositories/{repository}/migration/branches/{branch}",
    operation_id = "migrateBranch", tag = "internal", request_body = MigrationBranchPage,
    responses((status = 204)))]
async fn load_branch(call: Call, Payload(body): Payload<MigrationBranchPage, PAGE_BYTES>) -> Result<StatusCode> {
    let last =
        body.branch.map(|it| MigratedBranch { hidden: it.hidden == Some(true), overwrite: it.overwrite == Some(true) });
    call.engine
        .migrate_branch(&call.actor(None), &call.repository()?, &call.branch()?, body.page.parse()?, last)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete a branch, if it is as a migration left it
#[utoipa::path(delete, path = "/repositories/{repository}/migration/branches/{branch}",
    operation_id = "deleteMigratedBranch", tag = "internal",
    responses((status = 204)))]
async fn delete_branch(call: Call) -> Result<StatusCode> {
    call.engine.delete_migrated_branch(&call.actor(None), &call.repository()?, &call.branch()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
struct MigrationTag {
    commit_id: String,
    /// Even if it has been made here.
    overwrite: Option<bool>,
}

/// Create a tag, or move one that a migration made
#[utoipa::path(put, path = "/repositories/{repository}/migration/tags/{tag}",
    operation_id = "migrateTag", tag = "internal", request_body = MigrationTag,
    responses((status = 204)))]
async fn set_tag(call: Call, Payload(body): Payload<MigrationTag>) -> Result<StatusCode> {
    let (tag, commit, overwrite) = (call.segment("tag")?, body.commit_id.parse()?, body.overwrite == Some(true));
    call.engine.migrate_tag(&call.actor(None), &call.repository()?, &tag, commit, overwrite).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete a tag, if a migration made it
#[utoipa::path(delete, path = "/repositories/{repository}/migration/tags/{tag}",
    operation_id = "deleteMigratedTag", tag = "internal",
    responses((status = 204)))]
async fn delete_tag(call: Call) -> Result<StatusCode> {
    call.engine.delete_migrated_tag(&call.actor(None), &call.repository()?, &call.segment("tag")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
struct MigrationFile {
    /// For a page of changes.
    receipt: String,
    size_bytes: u64,
    /// The MD5 of what arrived.
    checksum: String,
}

/// Store a copy of an object's bytes
#[utoipa::path(post, path = "/repositories/{repository}/migration/files",
    operation_id = "storeMigratedFile", tag = "internal",
    request_body(content = Bytes, content_type = "application/octet-stream"),
    responses((status = 201, body = MigrationFile)))]
async fn store(call: Call, body: Body) -> Result<(StatusCode, Json<MigrationFile>)> {
    let content = request_body::content(body, &call.headers)?.confirmed_for(call.actor(None));
    let stored = call.engine.store_migrated(&call.repository()?, content).await?;
    Ok((
        StatusCode::CREATED,
        Json(MigrationFile { receipt: stored.receipt, size_bytes: stored.size, checksum: stored.md5 }),
    ))
}

/// End a migration, so that commits can expire again
#[utoipa::path(post, path = "/repositories/{repository}/migration/finish",
    operation_id = "finishMigration", tag = "internal",
    responses((status = 204)))]
async fn finish(call: Call) -> Result<StatusCode> {
    call.engine.finish_migration(&call.actor(None), &call.repository()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
