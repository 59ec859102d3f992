//! The REST API of lakeFS v1.84.0, and Varve's additions to it, one file for each family of operations.
//!
//! A handler's `utoipa::path` attribute gives both its route and its entry in the OpenAPI document, which `openapi`
//! completes.

mod branches;
mod call;
mod commits;
mod config;
mod diffs;
mod dumps;
mod failure;
mod history;
mod imports;
mod links;
mod merges;
mod multipart;
mod objects;
mod openapi;
mod protection;
mod pulls;
mod reads;
mod reflog;
mod repositories;
mod setup;
mod slashes;
mod tags;
mod unsupported;
mod upload;
mod views;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::StatusCode;
use tower::ServiceExt;
use utoipa_axum::router::OpenApiRouter;

pub use self::failure::Failure;
use crate::headers::text;
use crate::router::Shared;

const ROOT: &str = "/api/v1";

type Result<T> = std::result::Result<T, Failure>;
type Routes = OpenApiRouter<Arc<Shared>>;

pub struct Api(Router);

/// The operations that need no key.
fn public_routes() -> Routes {
    setup::routes().merge(openapi::routes())
}

fn private_routes() -> Routes {
    let families = [
        config::routes(),
        repositories::routes(),
        protection::routes(),
        dumps::routes(),
        tags::routes(),
        branches::routes(),
        reflog::routes(),
        commits::routes(),
        merges::routes(),
        history::routes(),
        diffs::routes(),
        pulls::routes(),
        imports::routes(),
        reads::routes(),
        objects::routes(),
        upload::routes(),
        links::routes(),
        multipart::routes(),
    ];
    families.into_iter().fold(Routes::new(), Routes::merge)
}

impl Api {
    pub fn new(shared: Arc<Shared>) -> Self {
        let no_such = |status| move || async move { Failure::new(status, "Varve has no such API operation") };
        let private = Router::from(private_routes())
            .merge(unsupported::routes())
            .fallback(no_such(StatusCode::NOT_FOUND))
            .layer(from_fn_with_state(shared.clone(), authenticate));
        let routes =
            private.merge(public_routes()).method_not_allowed_fallback(no_such(StatusCode::METHOD_NOT_ALLOWED));
        Self(routes.with_state(shared))
    }

    pub async fn handle(&self, mut request: Request) -> Response {
        if let Err(failure) = slashes::to_route(request.uri_mut()) {
            return failure.into_response();
        }
        self.0.clone().oneshot(request).await.into_response()
    }
}

/// It lies around all of the private routes, and only it gives a handler the user that its `Call` needs.
async fn authenticate(State(shared): State<Arc<Shared>>, mut request: Request, next: Next) -> Result<Response> {
    let basic = |header: &str| {
        let (_, encoded) = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()
    };
    let refuse = |cause| Failure::new(StatusCode::UNAUTHORIZED, "error authenticating request").because(cause);
    let pair = text(request.headers(), "authorization").and_then(basic).unwrap_or_default();
    let (id, secret) = pair.split_once(':').ok_or_else(|| refuse("send an access key with Basic authentication"))?;
    let user = shared.auth.authenticate(id, secret).await?;
    request.extensions_mut().insert(user.ok_or_else(|| refuse("the access key id or its secret is wrong"))?);
    Ok(next.run(request).await)
}
