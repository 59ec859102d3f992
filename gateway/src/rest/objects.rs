use axum::Json;
use axum::response::Response;
use http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use varve_engine::{Listed, Object, Place, Precondition, Target};
use varve_model::{Attributes, Metadata, ObjectPath, RefExpr};

use super::call::{Call, Payload};
use super::failure::refuse_if;
use super::views::{self, List, ObjectStats};
use super::{Failure, Result};
use crate::download;

const PATHS_IN_ONE_DELETE: usize = 1000;

impl Call {
    /// The path in the parameter `name`, on the request's branch.
    pub async fn target(&self, name: &str) -> Result<Target> {
        let place = Place::Path(RefExpr::from(&self.branch()?), self.required(name)?);
        Ok(self.engine.target(&self.repository()?, &place).await?)
    }

    async fn object(&self) -> Result<Object> {
        refuse_if(self.flag("presign", false)?, "presigned URLs in this API")?;
        Ok(self.engine.stat(&self.repository()?, &Place::Path(self.reference()?, self.required("path")?)).await?)
    }

    /// Describes the object at the path in the parameter `name`.
    pub fn stats(&self, name: &str, object: Object) -> Result<Json<ObjectStats>> {
        let (repository, path) = (object.repository().clone(), self.required::<ObjectPath>(name)?.to_string());
        Ok(Json(ObjectStats::object(&repository, path, object.entry, self.flag("user_metadata", true)?)))
    }
}

pub async fn get(call: Call, method: Method, headers: HeaderMap) -> Result<Response> {
    let mut response = download::respond(&call.object().await?, &method, &headers).await?;
    // lakeFS never sends this, so its clients would decode the bytes and return others than were stored.
    response.headers_mut().remove(http::header::CONTENT_ENCODING);
    Ok(response)
}

pub async fn stat(call: Call) -> Result<Json<ObjectStats>> {
    call.stats("path", call.object().await?)
}

pub async fn list(call: Call) -> Result<Json<List<ObjectStats>>> {
    refuse_if(call.flag("presign", false)?, "presigned URLs in this API")?;
    let with_metadata = call.flag("user_metadata", true)?;
    let (repository, page) = call.engine.list(&call.repository()?, &call.reference()?, &call.delimited_page()?).await?;
    let view = |listed| match listed {
        Listed::Key(path, entry) => ObjectStats::object(&repository, path, entry, with_metadata),
        Listed::CommonPrefix(path) => ObjectStats::common_prefix(path),
    };
    Ok(views::list(page, |listed| listed.key().to_owned(), view))
}

pub async fn delete(call: Call) -> Result<StatusCode> {
    call.engine.delete(&call.target("path").await?, &Precondition::None).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Paths {
    paths: Vec<String>,
}

pub async fn delete_many(call: Call, Payload(body): Payload<Paths>) -> Result<Json<Value>> {
    if body.paths.len() > PATHS_IN_ONE_DELETE {
        return Err(Failure::bad_request(format!(
            "request size exceeded: at most {PATHS_IN_ONE_DELETE} paths can be deleted at once"
        )));
    }
    let (mut paths, mut errors) = (Vec::new(), Vec::new());
    // An empty path is what a client sends for the branch's own folder.
    for path in body.paths.iter().filter(|path| !path.is_empty()) {
        match path.parse::<ObjectPath>() {
            Ok(path) => paths.push(path),
            Err(error) => errors.push(json!({ "status_code": 400, "message": error.to_string(), "path": path })),
        }
    }
    call.engine.delete_paths(&call.repository()?, &call.branch()?, &paths).await?;
    Ok(Json(json!({ "errors": errors })))
}

#[derive(Deserialize)]
pub struct CopyRequest {
    src_path: String,
    src_ref: Option<String>,
}

pub async fn copy(call: Call, Payload(body): Payload<CopyRequest>) -> Result<(StatusCode, Json<ObjectStats>)> {
    let target = call.target("dest_path").await?;
    let reference = match body.src_ref.filter(|reference| !reference.is_empty()) {
        Some(reference) => reference.parse()?,
        None => RefExpr::from(&call.branch()?),
    };
    let source = call.engine.stat(&call.repository()?, &Place::Path(reference, body.src_path.parse()?)).await?;
    let copy = call.engine.copy(&source, &target, source.entry.attributes.clone(), &Precondition::None).await?;
    Ok((StatusCode::CREATED, call.stats("dest_path", copy)?))
}

#[derive(Deserialize)]
pub struct MetadataRequest {
    set: Metadata,
}

pub async fn set_metadata(call: Call, Payload(body): Payload<MetadataRequest>) -> Result<StatusCode> {
    let change = |entry: &varve_model::Entry| Ok(Attributes { metadata: body.set.clone(), ..entry.attributes.clone() });
    call.engine.update_attributes(call.target("path").await?, change).await?;
    Ok(StatusCode::CREATED)
}
