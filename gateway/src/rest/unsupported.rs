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
const GC: &str = "it prepares files for lakeFS's Spark job, and Varve collects garbage itself: see `varve gc run`";

const REASONS: &[(&str, &str)] = &[
    ("/repositories/{repository}/metadata/object/{type}/{id}", OWN_FILES),
    ("/repositories/{repository}/metadata/meta_range/{id}", OWN_FILES),
    ("/repositories/{repository}/metadata/range/{id}", OWN_FILES),
    ("/repositories/{repository}/commits", "it copies a commit record that points at one of lakeFS's own metaranges"),
    ("/usage-report/summary", "it counts calls for lakeFS's billing, and Varve keeps no such count"),
    ("/auth/external/{*rest}", PRINCIPALS),
    ("/auth/users/{user}/external/{*rest}", PRINCIPALS),
    ("/repositories/{repository}/gc/prepare_commits", GC),
    ("/repositories/{repository}/gc/prepare_commits/{*rest}", GC),
    ("/repositories/{repository}/gc/prepare_uncommited", GC),
];

pub fn routes() -> Router<Arc<Shared>> {
    REASONS.iter().fold(Router::new(), |routes, (path, reason)| {
        let refuse = move || async move {
            Failure::new(StatusCode::NOT_IMPLEMENTED, format!("Varve does not implement this operation: {reason}"))
        };
        routes.route(path, any(refuse))
    })
}
