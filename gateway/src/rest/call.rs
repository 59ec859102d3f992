//! A request's parameters and body, parsed as lakeFS's clients write them.

use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, MatchedPath, RawPathParams, Request};
use http::request::Parts;
use http::{HeaderMap, Method};
use serde::de::DeserializeOwned;
use varve_auth::User;
use varve_engine::{Actor, Engine, Error, PageQuery, Presigned};
use varve_model::{BranchName, Invalid, RefExpr, RepositoryName};

use super::{Failure, Result, openapi};
use crate::query::Query;
use crate::router::Shared;
use crate::signed;

pub const PAGE_ITEMS: usize = 1000;
const DEFAULT_PAGE_ITEMS: usize = 100;
/// Room for a thousand paths of the greatest length.
const JSON_BYTES: usize = 8 << 20;

pub struct Call {
    pub engine: Arc<Engine>,
    pub user: User,
    pub method: Method,
    pub headers: HeaderMap,
    shared: Arc<Shared>,
    route: Option<MatchedPath>,
    query: Query,
    segments: RawPathParams,
}

impl FromRequestParts<Arc<Shared>> for Call {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        let segments = RawPathParams::from_request_parts(parts, shared).await;
        Ok(Self {
            engine: shared.engine.clone(),
            user: parts.extensions.remove().ok_or_else(|| Error::Internal("a request was not authenticated".into()))?,
            method: parts.method.clone(),
            headers: std::mem::take(&mut parts.headers),
            shared: shared.clone(),
            route: parts.extensions.remove(),
            query: Query::of(&parts.uri)?,
            segments: segments.map_err(|rejection| Failure::bad_request(rejection.body_text()))?,
        })
    }
}

impl Call {
    /// The caller. `force` lets it change a read-only repository.
    pub fn actor(&self, force: Option<bool>) -> Actor {
        self.user.actor(force == Some(true))
    }

    /// For an operation that takes `force` in its query.
    pub fn forcing_actor(&self) -> Result<Actor> {
        Ok(self.actor(Some(self.flag("force", false)?)))
    }

    /// A signed URL, and when it expires, in seconds.
    pub fn url(&self, signed: Presigned) -> Result<(String, u64)> {
        Ok((signed::url(signed.location, &self.shared.settings, &self.headers)?, signed.expires_ms / 1000))
    }

    /// A parameter in the URL's path.
    pub fn segment_text(&self, name: &str) -> &str {
        self.segments.iter().find(|(found, _)| *found == name).map_or("", |(_, value)| value)
    }

    pub fn segment<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<T> {
        Ok(self.segment_text(name).parse()?)
    }

    pub fn repository(&self) -> Result<RepositoryName> {
        self.segment("repository")
    }

    pub fn branch(&self) -> Result<BranchName> {
        self.segment("branch")
    }

    pub fn reference(&self) -> Result<RefExpr> {
        self.segment("ref")
    }

    /// Each value of a parameter in the query. Clients send an empty one for one that is not set.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        let route = self.route.as_ref().map_or("", MatchedPath::as_str);
        debug_assert!(openapi::declares(route, &self.method, name), "{route} reads {name}, and does not declare it");
        self.query.all(name).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.texts(name).next()
    }

    pub fn required_text(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| Failure::bad_request(format!("the parameter {name:?} is required")))
    }

    pub fn optional<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.text(name).map(str::parse).transpose()?)
    }

    pub fn required<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<T> {
        Ok(self.required_text(name)?.parse()?)
    }

    /// Python writes `True` and `False`.
    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        match self.text(name).map(str::to_ascii_lowercase).as_deref() {
            None => Ok(default),
            Some("true" | "t" | "1") => Ok(true),
            Some("false" | "f" | "0") => Ok(false),
            Some(other) => Err(Invalid::value(name, other, "it must be true or false").into()),
        }
    }

    pub fn number(&self, name: &str) -> Result<Option<i64>> {
        let parse = |text: &str| text.parse().map_err(|_| Invalid::value(name, text, "it must be a number"));
        Ok(self.text(name).map(parse).transpose()?)
    }

    pub fn amount(&self) -> Result<usize> {
        let amount = self.number("amount")?.filter(|&amount| amount > 0);
        Ok(amount.map_or(DEFAULT_PAGE_ITEMS, |amount| PAGE_ITEMS.min(amount as usize)))
    }

    /// A page of names.
    pub fn page(&self) -> Result<PageQuery> {
        let text = |name| self.text(name).unwrap_or_default().to_owned();
        Ok(PageQuery { prefix: text("prefix"), after: text("after"), delimiter: String::new(), limit: self.amount()? })
    }

    /// A page of paths.
    pub fn delimited_page(&self) -> Result<PageQuery> {
        Ok(PageQuery { delimiter: self.text("delimiter").unwrap_or_default().to_owned(), ..self.page()? })
    }
}

/// Clients send an empty string for a field that is not set.
pub fn given(field: Option<String>) -> Option<String> {
    field.filter(|text| !text.is_empty())
}

/// A JSON body, whatever its content type. No body at all is an object with no fields.
pub struct Payload<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Payload<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = axum::body::to_bytes(request.into_body(), JSON_BYTES).await;
        let bytes = bytes.map_err(|error| {
            Failure::bad_request(format!("cannot read a body of up to {JSON_BYTES} bytes: {error}"))
        })?;
        let json = if matches!(bytes.trim_ascii(), b"" | b"null") { b"{}" } else { &bytes[..] };
        serde_json::from_slice(json)
            .map(Self)
            .map_err(|error| Failure::bad_request(format!("invalid JSON body: {error}")))
    }
}
