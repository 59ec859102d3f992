//! A request's parameters and body, parsed as lakeFS's clients write them, and the step that allows it.

use std::ops::Deref;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use axum::extract::{FromRequest, FromRequestParts, MatchedPath, RawPathParams, Request};
use http::request::Parts;
use http::{HeaderMap, Method};
use serde::de::DeserializeOwned;
use varve_auth::{Action, Auth, Need, Permit, Visit};
use varve_blockstore::Blockstore;
use varve_engine::{Actor, Engine, Error, Holder, PageQuery, Presigned};
use varve_model::{BranchName, Invalid, ObjectPath, RefExpr, RepositoryName, TABLE_STORE};
use varve_tables::Differs;

use super::rules::{self, Rule};
use super::{Failure, Result, openapi};
use crate::query::Query;
use crate::router::Shared;
use crate::signed;

pub const PAGE_ITEMS: usize = 1000;
const DEFAULT_PAGE_ITEMS: usize = 100;
/// Room for a thousand paths of the greatest length.
pub const JSON_BYTES: usize = 8 << 20;

/// A request from a known user, that has not been allowed yet.
pub struct Asking {
    pub visit: Arc<Visit>,
    pub method: Method,
    pub headers: HeaderMap,
    shared: Arc<Shared>,
    route: Option<MatchedPath>,
    query: Query,
    segments: RawPathParams,
    /// Both its rule and its handler ask for it.
    reference: OnceLock<RefExpr>,
}

/// A request that has been allowed.
pub struct Call {
    pub engine: Arc<Engine>,
    asking: Asking,
}

impl Deref for Call {
    type Target = Asking;

    fn deref(&self) -> &Asking {
        &self.asking
    }
}

impl FromRequestParts<Arc<Shared>> for Call {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        let asking = Asking::from_request_parts(parts, shared).await?;
        match rules::of(openapi::operation_id(asking.route(), &asking.method), &asking)? {
            Rule::Needs(needs) => asking.allow(needs).await,
            Rule::AnyUser => Ok(asking.visit.allow_any_user().await.map(|()| asking.into_call())?),
            Rule::InHandler => {
                Err(Error::Internal("a handler leaves its permission to a rule that it has not".into()).into())
            }
        }
    }
}

impl FromRequestParts<Arc<Shared>> for Asking {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        let segments = RawPathParams::from_request_parts(parts, shared).await;
        Ok(Self {
            visit: parts
                .extensions
                .get()
                .cloned()
                .ok_or_else(|| Error::Internal("a request was not authenticated".into()))?,
            method: parts.method.clone(),
            headers: std::mem::take(&mut parts.headers),
            shared: shared.clone(),
            route: parts.extensions.remove(),
            query: Query::of(&parts.uri)?,
            segments: segments.map_err(|rejection| Failure::bad_request(rejection.body_text()))?,
            reference: OnceLock::new(),
        })
    }
}

impl Call {
    pub fn auth(&self) -> &Auth {
        &self.shared.auth
    }

    /// The caller. `force` lets it change a read-only repository.
    pub fn actor(&self, force: Option<bool>) -> Actor {
        self.visit.actor(force == Some(true))
    }

    /// The caller, for a signed URL.
    pub fn holder(&self) -> Result<Holder> {
        Ok(self.visit.caller()?.holder())
    }

    /// For an operation that takes `force` in its query.
    pub fn forcing_actor(&self) -> Result<Actor> {
        Ok(self.actor(Some(self.flag("force", false)?)))
    }

    /// A signed URL, and when it expires, in seconds.
    pub fn url(&self, signed: Presigned) -> Result<(String, u64)> {
        Ok((signed::url(signed.location, &self.shared.settings, &self.headers)?, signed.expires_ms / 1000))
    }
}

impl Asking {
    fn into_call(self) -> Call {
        Call { engine: self.shared.engine.clone(), asking: self }
    }

    pub async fn allow(self, needs: Vec<Need>) -> Result<Call> {
        self.visit.allow_all(needs).await?;
        Ok(self.into_call())
    }

    /// For a listing that shows only what the caller may see.
    pub async fn allow_somewhere(self, action: Action) -> Result<Call> {
        self.visit.allow_somewhere(action).await?;
        Ok(self.into_call())
    }

    /// For an operation that does those things that are allowed. It gets the refusal of each other, as text.
    pub async fn allow_each(self, needs: Vec<Need>) -> Result<(Call, Vec<std::result::Result<Permit, String>>)> {
        let mut verdicts = Vec::new();
        for need in needs {
            verdicts.push(match self.visit.allow(need).await {
                Err(denial @ varve_auth::Refusal::Denied(_)) => Err(denial.to_string()),
                other => Ok(other?),
            });
        }
        Ok((self.into_call(), verdicts))
    }

    /// The path in the parameter `name`, on the request's branch.
    pub fn on_path(&self, action: Action, name: &str) -> Result<Need> {
        Ok(action.on_object(&self.repository()?, self.required::<ObjectPath>(name)?.as_str()).at(self.branch()?))
    }

    /// For telling what a URL stands for.
    pub fn blockstore(&self) -> &Blockstore {
        self.shared.engine.blockstore()
    }

    pub fn differs(&self) -> &Differs {
        &self.shared.differs
    }

    /// What a delete needs besides its paths. With force, it takes a table's file from every branch and commit.
    pub fn to_delete_for_good(&self) -> Result<Option<Need>> {
        let is_for_good = self.branch()?.as_str() == TABLE_STORE && self.flag("force", false)?;
        Ok(is_for_good.then_some(Action::RunGarbageCollection.on_repository(&self.repository()?)))
    }

    fn route(&self) -> &str {
        self.route.as_ref().map_or("", MatchedPath::as_str)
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
        self.parsed_reference().cloned()
    }

    pub fn parsed_reference(&self) -> Result<&RefExpr> {
        match self.reference.get() {
            Some(reference) => Ok(reference),
            None => self.segment("ref").map(|parsed| self.reference.get_or_init(|| parsed)),
        }
    }

    /// Each value of a parameter in the query. Clients send an empty one for one that is not set.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        let route = self.route();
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
pub struct Payload<T, const BYTES: usize = JSON_BYTES>(pub T);

impl<T: DeserializeOwned, S: Sync, const BYTES: usize> FromRequest<S> for Payload<T, BYTES> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let actor = request.extensions().get::<Arc<Visit>>().map(|visit| visit.actor(false)).unwrap_or_default();
        parse_json(&read_body(&actor, request.into_body(), BYTES).await?).map(Self)
    }
}

pub async fn read_body(actor: &Actor, body: axum::body::Body, most_bytes: usize) -> Result<bytes::Bytes> {
    let bytes = axum::body::to_bytes(body, most_bytes).await;
    let bytes = bytes
        .map_err(|error| Failure::bad_request(format!("cannot read a body of up to {most_bytes} bytes: {error}")))?;
    // It may have been long in coming.
    actor.confirm().await?;
    Ok(bytes)
}

pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let json = if matches!(body.trim_ascii(), b"" | b"null") { b"{}" } else { body };
    serde_json::from_slice(json).map_err(|error| {
        let cause = match error.to_string().split_once("expected struct ") {
            // The rest is the name of a type in this program.
            Some((found, _)) => format!("{found}expected an object at line {} column {}", error.line(), error.column()),
            None => error.to_string(),
        };
        Failure::bad_request(format!("invalid JSON body: {cause}"))
    })
}
