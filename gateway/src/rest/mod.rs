//! The REST API of lakeFS v1.84.0, and Varve's additions to it, one file for each family of operations.
//!
//! A handler's `utoipa::path` attribute gives both its route and its entry in the OpenAPI document, which `openapi`
//! completes. `login` finds out who is calling, and `rules` says what each operation needs: a handler gets the engine
//! only in a `Call`, which has been allowed.

mod audit;
mod auth;
mod branches;
mod call;
mod cluster;
mod collections;
mod commits;
mod config;
mod diffs;
mod dumps;
mod failure;
mod history;
mod imports;
mod links;
mod login;
mod merges;
mod migrations;
mod multipart;
mod objects;
mod openapi;
mod protection;
mod pulls;
mod reads;
mod reflog;
mod repositories;
mod rules;
mod runs;
mod setup;
pub(crate) mod slashes;
mod tables;
mod tags;
mod unsupported;
mod upload;
mod views;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{from_fn, map_request};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tower::ServiceExt;
use utoipa_axum::router::OpenApiRouter;

pub use self::call::{JSON_BYTES, parse_json, read_body};
pub use self::failure::Failure;
use crate::router::Shared;

pub const ROOT: &str = "/api/v1";

type Result<T> = std::result::Result<T, Failure>;
type Routes = OpenApiRouter<Arc<Shared>>;

pub struct Api(Router);

/// The operations that need no key.
fn public_routes() -> Routes {
    setup::routes().merge(login::routes()).merge(openapi::routes())
}

fn private_routes() -> Routes {
    let families = [
        config::routes(),
        repositories::routes(),
        protection::routes(),
        collections::routes(),
        dumps::routes(),
        migrations::routes(),
        tags::routes(),
        branches::routes(),
        reflog::routes(),
        commits::routes(),
        merges::routes(),
        history::routes(),
        diffs::routes(),
        tables::routes(),
        pulls::routes(),
        imports::routes(),
        runs::routes(),
        reads::routes(),
        objects::routes(),
        upload::routes(),
        links::routes(),
        multipart::routes(),
        auth::routes(),
        audit::routes(),
        cluster::routes(),
    ];
    families.into_iter().fold(Routes::new(), Routes::merge)
}

impl Api {
    pub fn new(shared: Arc<Shared>) -> Self {
        let no_such = |status| move || async move { Failure::new(status, "Varve has no such API operation") };
        let private = Router::from(private_routes())
            .merge(unsupported::routes())
            .fallback(no_such(StatusCode::NOT_FOUND))
            .layer(from_fn(login::authenticate));
        let public = Router::from(public_routes()).layer(map_request(login::name_operation));
        let routes = private.merge(public).method_not_allowed_fallback(no_such(StatusCode::METHOD_NOT_ALLOWED));
        Self(routes.with_state(shared))
    }

    pub async fn handle(&self, mut request: Request) -> Response {
        if let Err(failure) = slashes::to_route(request.uri_mut()) {
            return failure.into_response();
        }
        self.0.clone().oneshot(request).await.into_response()
    }
}
