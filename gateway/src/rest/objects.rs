//! Changing what a branch holds, without sending any bytes.

use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_engine::{Actor, Object, Place, Precondition, Rename, Target};
use varve_model::{Attributes, Entry, Invalid, ObjectPath, RefExpr};

use super::call::{Asking, Call, Payload, given};
use super::views::{ObjectStats, PathType, TextMap};
use super::{Failure, Result, Routes};
use crate::conditions;
use crate::headers::STORED_HEADERS;

const PATHS_IN_ONE_DELETE: usize = 1000;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(delete))
        .routes(routes!(delete_many))
        .routes(routes!(copy))
        .routes(routes!(rename))
        .routes(routes!(set_metadata))
}

impl Call {
    /// The path in the parameter `name`, on the request's branch.
    pub async fn target(&self, actor: &Actor, name: &str) -> Result<Target> {
        let place = Place::Path(RefExpr::from(&self.branch()?), self.required(name)?);
        Ok(self.engine.target(actor, &self.repository()?, &place).await?)
    }

    pub fn precondition(&self) -> Result<Precondition> {
        Ok(conditions::for_write(&self.headers)?)
    }

    /// Describes an object that was written at the path in the parameter `name`.
    pub fn written(&self, name: &str, Object { repository, entry, .. }: Object) -> Result<Json<ObjectStats>> {
        let url = self.engine.physical_address(&repository, &entry.address);
        Ok(Json(ObjectStats::object(url, self.required_text(name)?.to_owned(), entry)))
    }
}

/// Delete an object
#[utoipa::path(delete, path = "/repositories/{repository}/branches/{branch}/objects",
    operation_id = "deleteObject", tag = "objects",
    params(("path", Query), ("force", Query), ("no_tombstone", Query), ("If-Match", Header)),
    responses((status = 204)))]
async fn delete(call: Call) -> Result<StatusCode> {
    call.engine.delete(&call.target(&call.forcing_actor()?, "path").await?, &call.precondition()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
struct PathList {
    paths: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct ObjectErrorList {
    errors: Vec<ObjectError>,
}

#[derive(Serialize, ToSchema)]
struct ObjectError {
    status_code: u16,
    message: String,
    path: String,
}

/// Delete up to 1,000 objects at once
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/objects/delete",
    operation_id = "deleteObjects", tag = "objects", request_body = PathList,
    params(("force", Query), ("no_tombstone", Query)),
    responses((status = 200, body = ObjectErrorList)))]
async fn delete_many(asking: Asking, Payload(body): Payload<PathList>) -> Result<Json<ObjectErrorList>> {
    if body.paths.len() > PATHS_IN_ONE_DELETE {
        return Err(Failure::bad_request(format!(
            "request size exceeded: at most {PATHS_IN_ONE_DELETE} paths can be deleted at once"
        )));
    }
    let (mut paths, mut errors) = (Vec::new(), Vec::new());
    // An empty path is what a client sends for the branch's own folder.
    for path in body.paths.into_iter().filter(|path| !path.is_empty()) {
        match path.parse::<ObjectPath>() {
            Ok(path) => paths.push(path),
            Err(error) => errors.push(ObjectError { status_code: 400, message: error.to_string(), path }),
        }
    }
    let (repository, branch) = (asking.repository()?, asking.branch()?);
    if paths.is_empty() {
        asking.allow_somewhere(Action::DeleteObject).await?;
        return Ok(Json(ObjectErrorList { errors }));
    }
    if let Some(need) = asking.to_delete_for_good()? {
        asking.visit.allow(need).await?;
    }
    let needs = paths.iter().map(|path| Action::DeleteObject.on_object(&repository, path.as_str()).at(&branch));
    let (call, verdicts) = asking.allow_each(needs.collect()).await?;
    let mut allowed = Vec::new();
    for (path, verdict) in paths.into_iter().zip(verdicts) {
        let is_plain = |_| varve_engine::check_plain_write(&branch, &path).map_err(|error| (403, error.to_string()));
        match verdict.map_err(|message| (401, message)).and_then(is_plain) {
            Ok(()) => allowed.push(path),
            Err((status_code, message)) => errors.push(ObjectError { status_code, message, path: path.to_string() }),
        }
    }
    if !allowed.is_empty() {
        call.engine.delete_paths(&call.forcing_actor()?, &repository, &branch, &allowed).await?;
    }
    Ok(Json(ObjectErrorList { errors }))
}

/// A copy always shares its source's file, so lakeFS's `shallow` changes nothing.
#[derive(Deserialize, ToSchema)]
struct ObjectCopyCreation {
    src_path: String,
    /// The destination's branch, if not given.
    src_ref: Option<String>,
    force: Option<bool>,
}

/// Copy an object
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/objects/copy",
    operation_id = "copyObject", tag = "objects", request_body = ObjectCopyCreation,
    params(("dest_path", Query), ("If-Match", Header), ("If-None-Match", Header)),
    responses((status = 201, body = ObjectStats)))]
async fn copy(asking: Asking, Payload(body): Payload<ObjectCopyCreation>) -> Result<(StatusCode, Json<ObjectStats>)> {
    let (repository, path) = (asking.repository()?, body.src_path.parse::<ObjectPath>()?);
    let reference = match given(body.src_ref) {
        Some(reference) => reference.parse()?,
        None => RefExpr::from(&asking.branch()?),
    };
    let read = Action::ReadObject.on_object(&repository, path.as_str()).at(&reference);
    let needs = vec![read, asking.on_path(Action::WriteObject, "dest_path")?];
    let call = asking.allow(needs).await?;
    let target = call.target(&call.actor(body.force), "dest_path").await?;
    let source = call.engine.stat(&repository, &Place::Path(reference, path)).await?;
    let copy = call.engine.copy_whole(source, &target, &call.precondition()?).await?;
    Ok((StatusCode::CREATED, call.written("dest_path", copy)?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RenameCreation {
    r#type: PathType,
    /// A path, or the text that the paths to move start with.
    source: String,
    /// What takes its place.
    destination: String,
    /// Otherwise nothing moves if any new path holds an object.
    overwrite: Option<bool>,
    force: Option<bool>,
}

/// Move an object or a prefix, all at once, as an uncommitted change
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/objects/rename",
    operation_id = "renameObjects", tag = "objects", request_body = RenameCreation,
    responses((status = 204)))]
async fn rename(asking: Asking, Payload(body): Payload<RenameCreation>) -> Result<StatusCode> {
    let (is_prefix, overwrite) = (body.r#type == PathType::CommonPrefix, body.overwrite == Some(true));
    let (repository, branch) = (asking.repository()?, asking.branch()?);
    let on = |action: Action, path: &str| action.on_object(&repository, path).as_prefix(is_prefix).at(&branch);
    let (from, to) = (&body.source, &body.destination);
    let call = asking
        .allow(vec![on(Action::ReadObject, from), on(Action::DeleteObject, from), on(Action::WriteObject, to)])
        .await?;
    let rename = Rename { from: body.source, to: body.destination, is_prefix, overwrite };
    call.engine.rename(&call.actor(body.force), &repository, &branch, rename).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
struct UpdateObjectUserMetadata {
    set: TextMap,
    /// It stays, if not given.
    content_type: Option<String>,
    /// Those that it is served with, such as `content-encoding`, by lower-case name. They stay, if not given.
    headers: Option<TextMap>,
}

/// Replace an object's user metadata
#[utoipa::path(put, path = "/repositories/{repository}/branches/{branch}/objects/stat/user_metadata",
    operation_id = "updateObjectUserMetadata", tag = "objects", request_body = UpdateObjectUserMetadata,
    params(("path", Query)),
    responses((status = 201)))]
async fn set_metadata(call: Call, Payload(body): Payload<UpdateObjectUserMetadata>) -> Result<StatusCode> {
    let (content_type, headers) = (given(body.content_type), body.headers.map(|headers| headers.0));
    if let Some(other) = headers.iter().flat_map(|it| it.keys()).find(|name| !STORED_HEADERS.contains(&name.as_str())) {
        return Err(
            Invalid::value("header", other, format_args!("it must be one of {}", STORED_HEADERS.join(", "))).into()
        );
    }
    let change = |Entry { attributes: old, .. }: &Entry| {
        Ok(Attributes {
            content_type: content_type.as_ref().unwrap_or(&old.content_type).clone(),
            headers: headers.as_ref().unwrap_or(&old.headers).clone(),
            metadata: body.set.0.clone(),
        })
    };
    call.engine.update_attributes(call.target(&call.actor(None), "path").await?, change).await?;
    Ok(StatusCode::CREATED)
}
