//! lakeFS's operations that Varve does not have. Each answers 501, with the reason, and none is in the OpenAPI
//! document.

use std::sync::Arc;

use axum::Router;
use axum::routing::any;
use http::StatusCode;

use super::Failure;
use crate::router::Shared;

const OWN_FILES: &str = "it is about lakeFS's own range and metarange files, and Varve's have another format";
const PRINCIPALS: &str = "users log in with an access key or by OpenID Connect, and not as AWS principals";
const GC: &str = "it collects no garbage";

const REASONS: &[(&str, &str)] = &[
    ("/repositories/{repository}/metadata/object/{type}/{id}", OWN_FILES),
    ("/repositories/{repository}/metadata/meta_range/{id}", OWN_FILES),
    ("/repositories/{repository}/metadata/range/{id}", OWN_FILES),
    ("/repositories/{repository}/commits", "it copies a commit record that points at one of lakeFS's own metaranges"),
    ("/usage-report/summary", "it counts calls for lakeFS's billing, and Varve keeps no such count"),
    ("/auth/external/{*rest}", PRINCIPALS),
    ("/auth/users/{user}/external/{*rest}", PRINCIPALS),
    ("/repositories/{repository}/settings/gc_rules", GC),
    ("/repositories/{repository}/gc/{*rest}", GC),
    ("/config/garbage-collection", GC),
];

pub fn routes() -> Router<Arc<Shared>> {
    REASONS.iter().fold(Router::new(), |routes, (path, reason)| {
        let refuse = move || async move {
            Failure::new(StatusCode::NOT_IMPLEMENTED, format!("Varve does not implement this operation: {reason}"))
        };
        routes.route(path, any(refuse))
    })
}
