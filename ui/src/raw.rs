//! The routes that give or take something other than a page.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::{self, HeaderName};
use http::request::Builder;
use http::{HeaderValue, Method, StatusCode};
use serde_json::json;

use crate::api::results;
use crate::browsing::Browsing;
use crate::failure::{Failure, Result, optional};
use crate::fields::encode;
use crate::pages::AUDIT_FILTERS;
use crate::preview;

const SUGGESTED_REFS: &str = "20";

pub enum File {
    Object,
    Refs,
    HookOutput,
    CollectionReport,
    AuditLog,
}

impl File {
    pub fn named(within: &str, name: &str) -> Option<Self> {
        match (within, name) {
            ("repository", "raw") => Some(Self::Object),
            ("repository", "refs") => Some(Self::Refs),
            ("repository", "hook-output") => Some(Self::HookOutput),
            ("repository", "gc-report") => Some(Self::CollectionReport),
            ("admin", "audit-csv") => Some(Self::AuditLog),
            _ => None,
        }
    }

    pub async fn answer(self, browsing: &Browsing, method: &Method, body: Body) -> Result<Response> {
        let (client, field) = (&browsing.client, |name| browsing.query.get(name));
        let pass_on =
            async |route: &[&str], query| client.send(client.request(Method::GET, route, query)?, Body::empty()).await;
        match (self, method) {
            (Self::Object, &Method::PUT) => upload(browsing, body).await,
            (_, method) if !method.is_safe() => {
                Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "it can only be read"))
            }
            (Self::Object, _) => download(browsing).await,
            (Self::Refs, _) => {
                let query = [("prefix", field("prefix")), ("amount", SUGGESTED_REFS)];
                let (branches, tags) =
                    futures::join!(browsing.get(&["branches"], &query), browsing.get(&["tags"], &query));
                let names = |page| Vec::from_iter(results(&page).iter().map(|found| found["id"].clone()));
                Ok(axum::Json(json!({ "branches": names(optional(branches)?), "tags": names(optional(tags)?) }))
                    .into_response())
            }
            (Self::HookOutput, _) => {
                pass_on(&browsing.route(&["actions", "runs", field("id"), "hooks", field("hook"), "output"]), &[]).await
            }
            (Self::CollectionReport, _) => pass_on(&browsing.route(&["gc", "runs", field("id"), "report"]), &[]).await,
            (Self::AuditLog, _) => {
                let filters = AUDIT_FILTERS.map(|name| (name, field(name).trim()));
                pass_on(&["audit"], &[&filters[..], &[("format", "csv")]].concat()).await
            }
        }
    }
}

fn with_headers(request: Builder, browsing: &Browsing, names: &[HeaderName]) -> Builder {
    let given = names.iter().filter_map(|name| Some((name, browsing.headers.get(name)?)));
    given.fold(request, |request, (name, value)| request.header(name, value))
}

/// The API has sandboxed it. It is also never opened as a page, and no shared cache may keep it.
async fn download(browsing: &Browsing) -> Result<Response> {
    let (path, route) = (browsing.query.get("path"), browsing.route(&["refs", browsing.query.get("ref"), "objects"]));
    let request = browsing.client.request(Method::GET, &route, &[("path", path)])?;
    let request = with_headers(request, browsing, &[header::RANGE, header::IF_RANGE, header::IF_NONE_MATCH]);
    let mut response = browsing.client.send(request, Body::empty()).await?;
    let (headers, name) = (response.headers_mut(), path.rsplit('/').next().unwrap_or_default());
    let attachment = format!("attachment; filename*=UTF-8''{}", encode(&name[..name.floor_char_boundary(255)]));
    headers.insert(header::CONTENT_DISPOSITION, attachment.try_into().map_err(Failure::invalid)?);
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    headers.remove(header::EXPIRES);
    if let Some(image) = preview::image_type(path) {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(image));
    }
    Ok(response)
}

async fn upload(browsing: &Browsing, body: Body) -> Result<Response> {
    let header = |name| browsing.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    browsing.require_csrf_token(header("x-csrf-token"))?;
    let route = browsing.route(&["branches", browsing.query.get("ref"), "objects"]);
    let request = browsing.client.request(Method::POST, &route, &[("path", browsing.query.get("path"))])?;
    let mut passed = vec![header::CONTENT_LENGTH, header::IF_NONE_MATCH];
    // The API would take a body of that type for a form.
    passed.extend(
        (!header("content-type").to_ascii_lowercase().starts_with("multipart/")).then_some(header::CONTENT_TYPE),
    );
    browsing.client.send(with_headers(request, browsing, &passed), body).await
}
