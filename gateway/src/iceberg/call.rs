//! A request's names and body, as Iceberg's clients write them, and the step that allows it.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use http::HeaderMap;
use serde::de::DeserializeOwned;
use varve_auth::{Action, Need, Visit};
use varve_engine::Actor;
use varve_model::{Invalid, NamespaceName, ObjectPath, TableName};
use varve_tables::limits::MESSAGE_VALUES;
use varve_tables::{Catalog, Paging, json};

use super::config::Warehouse;
use super::{ROOT, Result};
use crate::query::{Query, form_decode};
use crate::rest::{JSON_BYTES, parse_json, read_body};
use crate::router::Shared;

/// Between the levels of a namespace, in a URL.
const LEVELS: char = '\u{1f}';
const DEFAULT_PAGE_NAMES: usize = 1000;

/// From a known user.
pub struct Call<'a> {
    pub shared: &'a Shared,
    pub visit: Arc<Visit>,
    pub headers: HeaderMap,
    pub query: Query,
    segments: Vec<String>,
    body: parking_lot::Mutex<Body>,
}

pub fn namespace(text: &str) -> Result<NamespaceName> {
    Ok(NamespaceName::new(text.split(LEVELS).map(String::from).collect())?)
}

impl<'a> Call<'a> {
    pub fn new(shared: &'a Shared, visit: Arc<Visit>, request: Request) -> Result<Self> {
        let (head, body) = request.into_parts();
        // Java's clients write a space as `+` even in a path, and every client escapes a real one.
        let segments =
            head.uri.path()[ROOT.len()..].split('/').map(form_decode).collect::<std::result::Result<_, _>>()?;
        Ok(Self { shared, visit, query: Query::of(&head.uri)?, headers: head.headers, segments, body: body.into() })
    }

    pub fn warehouse(&self) -> Result<Warehouse> {
        Ok(Warehouse::of_prefix(&self.segments[0])?)
    }

    /// In a route that has one.
    pub fn namespace(&self) -> Result<NamespaceName> {
        namespace(&self.segments[2])
    }

    pub fn table(&self) -> Result<TableName> {
        Ok(TableName::new(self.namespace()?, self.segments[4].clone())?)
    }

    pub fn paging(&self) -> Result<Paging> {
        let refuse = |text| Invalid::value("pageSize", text, "it must be a number above 0");
        let size = |text| str::parse(text).ok().filter(|&size| size > 0).ok_or_else(|| refuse(text));
        let (token, size) = (self.query.get("pageToken"), self.query.get("pageSize").map(size).transpose()?);
        let after = token.filter(|token| !token.is_empty()).map(String::from);
        Ok(Paging { after, size: size.or(token.map(|_| DEFAULT_PAGE_NAMES)) })
    }

    pub async fn body<T: DeserializeOwned>(&self) -> Result<T> {
        let body = std::mem::take(&mut *self.body.lock());
        let body = read_body(&self.actor(), body, JSON_BYTES).await?;
        json::check(&body, MESSAGE_VALUES).map_err(|cause| Invalid(format!("the body is too large: {cause}")))?;
        Ok(parse_json(&body)?)
    }

    pub fn actor(&self) -> Actor {
        self.visit.actor(false)
    }

    /// Each action is on the entry at its path.
    pub async fn allow(&self, needs: impl IntoIterator<Item = (Action, ObjectPath)>) -> Result<Catalog> {
        let warehouse = self.warehouse()?;
        let need = |(action, path): (Action, ObjectPath)| action.on_object(&warehouse.repository, path.as_str());
        let needs = needs.into_iter().map(need).collect();
        self.open(warehouse, needs).await
    }

    pub async fn allow_listing(&self) -> Result<Catalog> {
        let warehouse = self.warehouse()?;
        let needs = vec![Action::ListObjects.on_repository(&warehouse.repository)];
        self.open(warehouse, needs).await
    }

    async fn open(&self, Warehouse { repository, reference }: Warehouse, needs: Vec<Need>) -> Result<Catalog> {
        self.visit.allow_all(needs.into_iter().map(|need| need.at(&reference)).collect()).await?;
        Ok(Catalog::open(self.shared.engine.clone(), &repository, reference).await?)
    }
}
