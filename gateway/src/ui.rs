//! Letting the web UI call the APIs in process. Each call is a visit of its own, judged and recorded like any other, under
//! the id of the page's request.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use futures::future::BoxFuture;
use varve_auth::{Action, Refusal, Visit};
use varve_ui::{Forgery, PageName, Reception, Rights, Viewer};

use crate::iceberg;
use crate::rest::Failure;
use crate::router::{Api, Gateway};

pub fn refusal(failure: Failure) -> Response {
    varve_ui::refusal(failure.status, &failure.body.message)
}

async fn viewer(visit: &Visit, token: &str) -> Result<Viewer, Refusal> {
    visit.prove_token(token).await?;
    let may = |action: Action| visit.may(&action.on_everything());
    let may = Rights {
        users: may(Action::ListUsers),
        groups: may(Action::ListGroups),
        policies: may(Action::ListPolicies),
        audit: visit.may(&Action::ReadAuditLog.on_audit_log()),
        cluster: may(Action::ReadClusterStatus),
    };
    Ok(Viewer { name: visit.caller()?.user.name.clone(), may })
}

/// It is part of a request that has been admitted, so it is never shed.
fn call(gateway: Arc<Gateway>, visit: Arc<Visit>, request: Request) -> BoxFuture<'static, Response> {
    let api = if request.uri().path().starts_with(iceberg::ROOT) { Api::Iceberg } else { Api::Rest };
    Box::pin(async move { gateway.carry_out(api, visit, request, None).await })
}

async fn serve(gateway: Arc<Gateway>, visit: Arc<Visit>, request: Request) -> Response {
    let origin = match gateway.shared.settings.origin(request.headers()) {
        Ok(origin) => origin.0,
        Err(invalid) => return refusal(invalid.into()),
    };
    let viewer = match varve_ui::session_token(request.headers()) {
        Some(token) => match viewer(&visit, token).await {
            Err(Refusal::Engine(error)) => return refusal(error.into()),
            proved => proved.ok(),
        },
        None => None,
    };
    let (has_provider, page) = (gateway.shared.auth.has_provider(), visit.clone());
    let api: varve_ui::Api = Arc::new(move |request| call(gateway.clone(), Arc::new(page.another()), request));
    let response = varve_ui::handle(Reception { api, viewer, origin, has_provider }, request).await;
    if let Some(Forgery(cause)) = response.extensions().get() {
        visit.refuse_anonymous(cause);
    }
    visit.name_operation(response.extensions().get().map_or("", |PageName(name)| name));
    response
}

pub fn handle(gateway: Arc<Gateway>, visit: Arc<Visit>, request: Request) -> BoxFuture<'static, Response> {
    Box::pin(serve(gateway, visit, request))
}
