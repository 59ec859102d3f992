//! Reading objects, and what is known about them.

use axum::Json;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use http::header::{CONTENT_ENCODING, LOCATION};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_engine::{Error, Listed, Object, Page, Place, Repository};
use varve_model::Entry;

use super::call::Call;
use super::views::{self, Bytes, List, ObjectStats, PartRun, PathType, TextMap};
use super::{Result, Routes};
use crate::conditions::{self, Verdict};
use crate::download::Refusal;
use crate::{download, signed};

/// Credentials with no key ask their cloud for each signature.
const SIGNATURES_AT_ONCE: usize = 32;
const TOTALS_AT_ONCE: usize = 16;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get, head))
        .routes(routes!(stat))
        .routes(routes!(list))
        .routes(routes!(totals))
        .routes(routes!(inventory))
        .routes(routes!(underlying))
        .routes(routes!(symlinks))
}

async fn object(call: &Call) -> Result<Object> {
    Ok(call.engine.stat(&call.repository()?, &Place::Path(call.reference()?, call.required("path")?)).await?)
}

async fn presign(call: &Call, repository: &Repository, path: &str, entry: &Entry) -> Result<(String, u64)> {
    call.url(call.engine.presign_read(repository, (&call.holder()?, path), entry, &signed::attachment(path)).await?)
}

async fn respond(call: &Call, mut object: Object) -> Result<Response> {
    let mut response = loop {
        match download::respond(&object, &call.method, &call.headers).await {
            Err(Refusal::Engine(error)) => object = Box::pin(call.engine.find_again(&object, error)).await?,
            other => break other?,
        }
    };
    // lakeFS never sends this, so its clients would decode the bytes and return others than were stored.
    response.headers_mut().remove(CONTENT_ENCODING);
    Ok(response)
}

/// Read an object
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/objects",
    operation_id = "getObject", tag = "objects",
    params(("path", Query), ("presign", Query), ("Range", Header), ("If-None-Match", Header)),
    responses(
        (status = 200, body = Bytes, content_type = "*/*"),
        (status = 206, body = Bytes, content_type = "*/*"),
        (status = 302),
        (status = 304),
    ))]
async fn get(call: Call) -> Result<Response> {
    let object = object(&call).await?;
    if !call.flag("presign", false)? || conditions::judge_read(&call.headers, "", &object.entry) != Verdict::Proceed {
        return respond(&call, object).await;
    }
    let (url, _) = presign(&call, &object.repository, call.required_text("path")?, &object.entry).await?;
    Ok((StatusCode::FOUND, [(LOCATION, url)]).into_response())
}

/// Read an object's headers
#[utoipa::path(head, path = "/repositories/{repository}/refs/{ref}/objects",
    operation_id = "headObject", tag = "objects",
    params(("path", Query), ("Range", Header), ("If-None-Match", Header)),
    responses((status = 200), (status = 206), (status = 304)))]
async fn head(call: Call) -> Result<Response> {
    respond(&call, object(&call).await?).await
}

#[derive(Clone, Copy, Default)]
struct Detail {
    user_metadata: bool,
    md5_parts: bool,
    headers: bool,
    presign: bool,
}

impl Detail {
    fn of(call: &Call) -> Result<Self> {
        Ok(Self {
            user_metadata: call.flag("user_metadata", true)?,
            md5_parts: call.flag("md5_parts", false)?,
            headers: call.flag("headers", false)?,
            presign: call.flag("presign", false)?,
        })
    }

    fn view(self, url: String, path: String, mut entry: Entry) -> ObjectStats {
        if !self.user_metadata {
            entry.attributes.metadata.clear();
        }
        let run = |run: &varve_model::PartRun| PartRun { size_bytes: run.size, count: run.count };
        let md5_parts = (self.md5_parts && !entry.unseen).then(|| entry.parts.iter().map(run).collect());
        let headers = self.headers.then(|| TextMap(std::mem::take(&mut entry.attributes.headers)));
        let mut stats = ObjectStats::object(url, path, entry);
        (stats.md5_parts, stats.headers) = (md5_parts, headers);
        stats
    }

    fn plain(self, call: &Call, repository: &Repository, path: String, entry: Entry) -> ObjectStats {
        self.view(call.engine.physical_address(repository, &entry.address), path, entry)
    }

    async fn presigned(self, call: &Call, repository: &Repository, path: String, entry: Entry) -> Result<ObjectStats> {
        let (url, expiry) = Box::pin(presign(call, repository, &path, &entry)).await?;
        Ok(self.view(url, path, entry).expiring(expiry))
    }
}

/// Describe an object
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/objects/stat",
    operation_id = "statObject", tag = "objects",
    params(("path", Query), ("user_metadata", Query), ("presign", Query), ("md5_parts", Query),
        ("headers", Query)),
    responses((status = 200, body = ObjectStats)))]
async fn stat(call: Call) -> Result<Json<ObjectStats>> {
    let (detail, Object { repository, entry, .. }) = (Detail::of(&call)?, object(&call).await?);
    let path = call.required_text("path")?.to_owned();
    match detail.presign {
        true => detail.presigned(&call, &repository, path, entry).await.map(Json),
        false => Ok(Json(detail.plain(&call, &repository, path, entry))),
    }
}

/// One who may list an object and not read it learns no more than from S3's listing, and its content type.
fn withheld(path: String, entry: Entry) -> ObjectStats {
    Detail::default().view(String::new(), path, entry)
}

/// List objects
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/objects/ls",
    operation_id = "listObjects", tag = "objects",
    params(("prefix", Query), ("after", Query), ("amount", Query), ("delimiter", Query), ("user_metadata", Query),
        ("presign", Query), ("md5_parts", Query), ("headers", Query), ("totals", Query)),
    responses((status = 200, body = List<ObjectStats>)))]
async fn list(call: Call) -> Result<List<ObjectStats>> {
    let (with_totals, mut list) = (call.flag("totals", false)?, listed(&call).await?);
    if with_totals {
        Box::pin(add_totals(&call, list.results_mut())).await?;
    }
    Ok(list)
}

async fn add_totals(call: &Call, listed: &mut [ObjectStats]) -> Result<()> {
    let (repository, committed) = (call.repository()?, call.segment_text("ref").trim_end_matches('$').parse()?);
    let commit = call.engine.get_commit(&repository, &committed).await?.id.into();
    let folders = listed.iter_mut().filter(|stats| stats.path_type == PathType::CommonPrefix);
    let counts = Vec::from_iter(folders.map(async |stats| {
        stats.totals = Some(call.engine.totals(&repository, &commit, &stats.path).await?.1.into());
        Ok(())
    }));
    stream::iter(counts).buffer_unordered(TOTALS_AT_ONCE).try_collect().await
}

async fn listed(call: &Call) -> Result<List<ObjectStats>> {
    let detail = Detail::of(call)?;
    let (repository, page) = call.engine.list(&call.repository()?, &call.reference()?, &call.delimited_page()?).await?;
    let repository = &repository;
    let readable = call.visit.readable(repository.name(), call.text("prefix").unwrap_or_default()).await?;
    let readable = &readable;
    if !detail.presign {
        let view = |listed| match listed {
            Listed::Key(path, entry) if !readable(&path) => withheld(path, entry),
            Listed::Key(path, entry) => detail.plain(call, repository, path, entry),
            Listed::CommonPrefix(path) => ObjectStats::common_prefix(path),
        };
        return Ok(views::list(page, |listed| listed.key().to_owned(), view));
    }
    let described = stream::iter(page.items).map(|listed| async move {
        match listed {
            Listed::Key(path, entry) if !readable(&path) => Ok(withheld(path, entry)),
            Listed::Key(path, entry) => {
                call.visit.allow(Action::ReadObject.on_object(repository.name(), &path).at(call.reference()?)).await?;
                detail.presigned(call, repository, path, entry).await
            }
            Listed::CommonPrefix(path) => Ok(ObjectStats::common_prefix(path)),
        }
    });
    let items = described.buffered(SIGNATURES_AT_ONCE).try_collect().await?;
    Ok(views::list(Page { items, more: page.more }, |stats| stats.path.clone(), |stats| stats))
}

#[derive(Serialize, ToSchema)]
struct PrefixTotals {
    /// The commit that was counted. For a branch that is its head, without its uncommitted changes.
    commit_id: String,
    #[serde(flatten)]
    #[schema(inline)]
    totals: views::Totals,
}

/// Count the committed objects under a prefix, and their bytes
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/objects/totals",
    operation_id = "getPrefixTotals", tag = "objects",
    params(("prefix", Query)),
    responses((status = 200, body = PrefixTotals)))]
async fn totals(call: Call) -> Result<Json<PrefixTotals>> {
    let prefix = call.text("prefix").unwrap_or_default();
    let (commit, totals) = call.engine.totals(&call.repository()?, &call.reference()?, prefix).await?;
    Ok(Json(PrefixTotals { commit_id: commit.to_string(), totals: totals.into() }))
}

/// Get a commit's listing as one Parquet file. For a branch that is its head's
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/inventory",
    operation_id = "getInventory", tag = "objects",
    params(("prefix", Query)),
    responses((status = 200, body = Bytes, content_type = "application/vnd.apache.parquet")))]
async fn inventory(call: Call) -> Result<Response> {
    let (repository, prefix) = (call.repository()?, call.text("prefix").unwrap_or_default().to_owned());
    let mut inventory = call.engine.inventory(&repository, &call.reference()?, &prefix).await?;
    let (name, visit) = (format!("{}.parquet", inventory.commit), call.visit.clone());
    let file = async_stream::try_stream! {
        let readable = visit.readable(&repository, &prefix).await.map_err(|refusal| Error::Revoked(refusal.to_string()))?;
        while let Some(bytes) = inventory.next(&readable).await? {
            yield bytes;
        }
    };
    Ok(views::parquet(&name, file))
}

#[derive(Serialize, ToSchema)]
struct UnderlyingObjectProperties {
    storage_class: Option<String>,
}

/// Ask the blockstore about an object's file
#[utoipa::path(get, path = "/repositories/{repository}/refs/{ref}/objects/underlyingProperties",
    operation_id = "getUnderlyingProperties", tag = "objects",
    params(("path", Query)),
    responses((status = 200, body = UnderlyingObjectProperties)))]
async fn underlying(call: Call) -> Result<Json<UnderlyingObjectProperties>> {
    Ok(Json(UnderlyingObjectProperties { storage_class: object(&call).await?.storage_class().await? }))
}

#[derive(Serialize, ToSchema)]
struct StorageUri {
    location: String,
}

/// Write a file for each folder that lists its objects' physical addresses
#[utoipa::path(post, path = "/repositories/{repository}/refs/{ref}/symlink",
    operation_id = "createSymlinkFile", tag = "objects",
    params(("location", Query)),
    responses((status = 201, body = StorageUri)))]
async fn symlinks(call: Call) -> Result<(StatusCode, Json<StorageUri>)> {
    let prefix = call.text("location").unwrap_or_default();
    let location = call.engine.write_symlinks(&call.repository()?, &call.reference()?, prefix).await?;
    Ok((StatusCode::CREATED, Json(StorageUri { location })))
}
