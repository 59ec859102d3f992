//! The REST API of lakeFS v1.84.0, one file for each family of operations.

mod branches;
mod call;
mod commits;
mod config;
mod diffs;
mod failure;
mod objects;
mod repositories;
mod slashes;
mod tags;
mod upload;
mod views;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::{HeaderMap, StatusCode};
use tower::ServiceExt;
use varve_auth::{Auth, User};
use varve_engine::Engine;

pub use self::failure::Failure;
use crate::headers::text;

type Result<T> = std::result::Result<T, Failure>;

pub struct Api {
    auth: Arc<Auth>,
    routes: Router,
}

fn routes() -> Router<Arc<Engine>> {
    let repository = |path: &str| format!("/api/v1/repositories/{{repository}}{path}");
    let branch = |path: &str| repository(&format!("/branches/{{branch}}{path}"));
    let reference = |path: &str| repository(&format!("/refs/{{ref}}{path}"));
    Router::new()
        .route("/api/v1/config", get(config::all))
        .route("/api/v1/config/version", get(config::version))
        .route("/api/v1/config/storage", get(config::storage))
        .route("/api/v1/user", get(config::user))
        .route("/api/v1/statistics", post(async || StatusCode::NO_CONTENT))
        .route("/api/v1/repositories", get(repositories::list).post(repositories::create))
        .route(&repository(""), get(repositories::get).delete(repositories::delete))
        .route(&repository("/tags"), get(tags::list).post(tags::create))
        .route(&repository("/tags/{tag}"), get(tags::get).delete(tags::delete))
        .route(&repository("/commits/{ref}"), get(commits::get))
        .route(&repository("/branches"), get(branches::list).post(branches::create))
        .route(&branch(""), get(branches::get).delete(branches::delete).put(branches::reset))
        .route(&branch("/hard_reset"), put(branches::hard_reset))
        .route(&branch("/commits"), post(commits::commit))
        .route(&branch("/revert"), post(commits::revert))
        .route(&branch("/cherry-pick"), post(commits::cherry_pick))
        .route(&branch("/diff"), get(diffs::uncommitted))
        .route(&branch("/objects"), post(upload::upload).delete(objects::delete))
        .route(&branch("/objects/stage_allowed"), get(upload::preflight))
        .route(&branch("/objects/delete"), post(objects::delete_many))
        .route(&branch("/objects/copy"), post(objects::copy))
        .route(&branch("/objects/stat/user_metadata"), put(objects::set_metadata))
        .route(&reference("/commits"), get(commits::log))
        .route(&reference("/diff/{right}"), get(diffs::between))
        .route(&reference("/merge/{branch}"), get(commits::merge_base).post(commits::merge))
        .route(&reference("/objects"), get(objects::get))
        .route(&reference("/objects/stat"), get(objects::stat))
        .route(&reference("/objects/ls"), get(objects::list))
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "Varve has no such API operation"))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "Varve has no such API operation")
        })
}

impl Api {
    pub fn new(engine: Arc<Engine>, auth: Arc<Auth>) -> Self {
        Self { auth, routes: routes().with_state(engine) }
    }

    /// The only way to the routes, so none of them can be reached without a key.
    pub async fn handle(&self, mut request: Request) -> Response {
        match self.authenticate(request.headers()).await {
            Ok(user) => request.extensions_mut().insert(user),
            Err(failure) => return failure.into_response(),
        };
        slashes::encode_in_refs(request.uri_mut());
        self.routes.clone().oneshot(request).await.into_response()
    }

    async fn authenticate(&self, headers: &HeaderMap) -> Result<User> {
        let basic = || {
            let (_, encoded) = text(headers, "authorization")?
                .split_once(' ')
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
            String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()
        };
        let refuse = |cause| Failure::new(StatusCode::UNAUTHORIZED, format!("error authenticating request: {cause}"));
        let pair = basic().unwrap_or_default();
        let (id, secret) =
            pair.split_once(':').ok_or_else(|| refuse("send an access key with Basic authentication"))?;
        self.auth.authenticate(id, secret).await?.ok_or_else(|| refuse("the access key id or its secret is wrong"))
    }
}
