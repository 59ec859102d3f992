//! Iceberg's REST catalog. A warehouse is a ref of a repository, which `config` turns into the prefix of every other route.
//!
//! Each operation needs what it would need if a namespace or a table were the object that holds it. A handler gets the
//! catalog only by being allowed.

mod call;
mod config;
mod fault;
mod namespaces;
mod oauth;
mod tables;

use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use varve_auth::Visit;

use self::call::Call;
pub use self::fault::Fault;
use crate::proof::Proof;
use crate::rest::Failure;
use crate::router::Shared;

pub const ROOT: &str = "/iceberg/v1/";

type Result<T> = std::result::Result<T, Fault>;

macro_rules! operations {
    ($($method:literal $route:literal $name:literal => $handler:path,)+) => {
        /// The method, the route and the name of each, as the spec has them.
        const OPERATIONS: &[(&str, &str, &str)] = &[$(($method, $route, $name)),+];

        async fn dispatch(operation: &str, call: Call<'_>) -> Result<Response> {
            match operation {
                $($name => Box::pin($handler(call)).await,)+
                _ => Err(Failure::new(StatusCode::NOT_FOUND, "the catalog has no such operation").into()),
            }
        }
    };
}

operations! {
    "GET" "config" "getConfig" => config::get,
    "GET" "{prefix}/namespaces" "listNamespaces" => namespaces::list,
    "POST" "{prefix}/namespaces" "createNamespace" => namespaces::create,
    "GET" "{prefix}/namespaces/{namespace}" "loadNamespaceMetadata" => namespaces::load,
    "HEAD" "{prefix}/namespaces/{namespace}" "namespaceExists" => namespaces::exists,
    "DELETE" "{prefix}/namespaces/{namespace}" "dropNamespace" => namespaces::drop,
    "POST" "{prefix}/namespaces/{namespace}/properties" "updateProperties" => namespaces::update,
    "GET" "{prefix}/namespaces/{namespace}/tables" "listTables" => tables::list,
    "POST" "{prefix}/namespaces/{namespace}/tables" "createTable" => tables::create,
    "POST" "{prefix}/namespaces/{namespace}/register" "registerTable" => tables::register,
    "GET" "{prefix}/namespaces/{namespace}/tables/{table}" "loadTable" => tables::load,
    "HEAD" "{prefix}/namespaces/{namespace}/tables/{table}" "tableExists" => tables::exists,
    "POST" "{prefix}/namespaces/{namespace}/tables/{table}" "updateTable" => tables::update,
    "DELETE" "{prefix}/namespaces/{namespace}/tables/{table}" "dropTable" => tables::drop,
    "POST" "{prefix}/namespaces/{namespace}/tables/{table}/metrics" "reportMetrics" => tables::ignore_metrics,
    "POST" "{prefix}/tables/rename" "renameTable" => tables::rename,
    "POST" "{prefix}/transactions/commit" "commitTransaction" => tables::transaction,
}

/// Empty if there is none.
fn operation(request: &Request) -> &'static str {
    let path = &request.uri().path()[ROOT.len()..];
    let fits = |route: &str| {
        let fits = |(given, wanted): (&str, &str)| given == wanted || wanted.starts_with('{');
        path.split('/').count() == route.split('/').count() && path.split('/').zip(route.split('/')).all(fits)
    };
    let found = OPERATIONS.iter().find(|(method, route, _)| request.method() == *method && fits(route));
    found.map_or("", |(.., name)| name)
}

pub async fn handle(shared: &Shared, visit: Arc<Visit>, request: Request) -> Response {
    if request.method() == "POST" && request.uri().path()[ROOT.len()..] == *"oauth/tokens" {
        visit.name_operation("getToken");
        return oauth::get_token(&visit, request).await;
    }
    let serve = async {
        let operation = operation(&request);
        visit.name_operation(operation);
        match Proof::of(&visit, request.headers())? {
            Proof::Key { id, secret } => visit.prove_key(&id, &secret).await?,
            Proof::Token(token) => visit.prove_token_to_catalog(token).await?,
        }
        dispatch(operation, Call::new(shared, visit, request)?).await
    };
    serve.await.into_response()
}
