use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::{Action, Need};
use varve_engine::{ActivityKind, ImportSource, NewImport};
use varve_model::format_time;

use super::call::{Asking, Call, Payload};
use super::commits::CommitDescription;
use super::failure::ErrorBody;
use super::views::{Commit, PathType, TaskInfo};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(start, status, cancel))
}

#[derive(Deserialize, ToSchema)]
struct ImportCreation {
    paths: Vec<ImportLocation>,
    commit: CommitDescription,
    force: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct ImportLocation {
    r#type: PathType,
    /// The URL of an object, or of a prefix of objects.
    path: String,
    /// The object's path, or the folder that the prefix replaces.
    destination: String,
}

fn needs(asking: &Asking, import: &NewImport) -> Result<Vec<Need>> {
    let (repository, branch) = (asking.repository()?, asking.branch()?);
    let mut needs = vec![Action::CreateCommit.on_branch(&repository, &branch)];
    for &ImportSource { ref url, is_prefix, ref destination } in &import.sources {
        varve_blockstore::refuse_secrets("import source", url)?;
        // One who may not import it is not told what is wrong with it.
        let url = asking.blockstore().source(url).map_or_else(|_| url.clone(), |source| source.url(is_prefix));
        let there = |action: Action| action.on_object(&repository, destination).as_prefix(is_prefix).at(&branch);
        needs.extend([Action::ImportFromStorage.on_storage(&url).as_prefix(is_prefix), there(Action::WriteObject)]);
        // A prefix replaces all that its destination held.
        needs.extend(is_prefix.then(|| there(Action::DeleteObject).unless_denied()));
    }
    Ok(needs)
}

/// Start to import objects where they are, as one commit
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/import",
    operation_id = "importStart", tag = "import", request_body = ImportCreation,
    responses((status = 202, body = TaskInfo)))]
async fn start(asking: Asking, Payload(body): Payload<ImportCreation>) -> Result<(StatusCode, Json<TaskInfo>)> {
    let ImportCreation { paths, commit, force } = body;
    let sources = paths.into_iter().map(|ImportLocation { r#type, path, destination }| ImportSource {
        url: path,
        is_prefix: r#type == PathType::CommonPrefix,
        destination,
    });
    let (time_ms, metadata) = (commit.time_ms()?, commit.metadata.unwrap_or_default().0);
    let new = NewImport { sources: sources.collect(), message: commit.message, metadata, time_ms }.checked()?;
    let needs = needs(&asking, &new)?;
    let call = asking.allow(needs).await?;
    let actor = call.actor(force.max(commit.force));
    Ok(TaskInfo::accepted(call.engine.begin_import(&actor, &call.repository()?, &call.branch()?, new).await?))
}

#[derive(Serialize, ToSchema)]
struct ImportStatus {
    /// It has made its commit. One that has failed has an error instead.
    completed: bool,
    #[schema(format = DateTime)]
    update_time: String,
    ingested_objects: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    metarange_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<Commit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorBody>,
}

/// Ask how an import is going
#[utoipa::path(get, path = "/repositories/{repository}/branches/{branch}/import",
    operation_id = "importStatus", tag = "import",
    params(("id", Query)),
    responses((status = 200, body = ImportStatus)))]
async fn status(call: Call) -> Result<Json<ImportStatus>> {
    let status = call.engine.activity(&call.repository()?, ActivityKind::Import, call.required_text("id")?).await?;
    let commit = status.commit.as_deref().map(Commit::from);
    Ok(Json(ImportStatus {
        completed: commit.is_some(),
        update_time: format_time(status.updated_ms),
        ingested_objects: status.objects,
        metarange_id: commit.as_ref().map(|commit| commit.meta_range_id.clone()),
        commit,
        error: status.error.map(|message| ErrorBody { message, ..ErrorBody::default() }),
    }))
}

/// Cancel an import
#[utoipa::path(delete, path = "/repositories/{repository}/branches/{branch}/import",
    operation_id = "importCancel", tag = "import",
    params(("id", Query)),
    responses((status = 204)))]
async fn cancel(call: Call) -> Result<StatusCode> {
    call.engine
        .cancel_import(&call.actor(None), &call.repository()?, &call.branch()?, call.required_text("id")?)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
