//! A request's parameters and body, parsed as lakeFS's clients write them.

use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use http::request::Parts;
use serde::de::DeserializeOwned;
use varve_auth::User;
use varve_engine::{Engine, Error, PageQuery};
use varve_model::{BranchName, Invalid, RefExpr, RepositoryName};

use super::{Failure, Result};
use crate::query::Query;

pub const PAGE_ITEMS: usize = 1000;
const DEFAULT_PAGE_ITEMS: usize = 100;
/// Room for a thousand paths of the greatest length.
const JSON_BYTES: usize = 8 << 20;

pub struct Call {
    pub engine: Arc<Engine>,
    pub user: User,
    pub query: Query,
    segments: RawPathParams,
}

impl FromRequestParts<Arc<Engine>> for Call {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, engine: &Arc<Engine>) -> Result<Self> {
        let segments = RawPathParams::from_request_parts(parts, engine).await;
        Ok(Self {
            engine: engine.clone(),
            user: parts.extensions.remove().ok_or_else(|| Error::Internal("a request was not authenticated".into()))?,
            query: Query::of(&parts.uri)?,
            segments: segments.map_err(|rejection| Failure::bad_request(rejection.body_text()))?,
        })
    }
}

impl Call {
    /// A parameter in the URL's path.
    pub fn segment<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<T> {
        Ok(self.segments.iter().find(|(found, _)| *found == name).map_or("", |(_, value)| value).parse()?)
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

    /// A parameter in the query. Clients send an empty one for one that is not set.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.query.get(name).filter(|value| !value.is_empty())
    }

    pub fn optional<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.text(name).map(str::parse).transpose()?)
    }

    pub fn required<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Failure::bad_request(format!("the parameter {name:?} is required")))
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

    pub fn amount(&self) -> Result<usize> {
        let parse = |text: &str| text.parse::<i64>().map_err(|_| Invalid::value("amount", text, "it must be a number"));
        let amount = self.text("amount").map(parse).transpose()?.filter(|&amount| amount > 0);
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
