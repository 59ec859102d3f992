//! What can be asked without a key: whether the server is there, and creating its first admin.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::KeyPair;

use super::auth::CredentialsWithSecret;
use super::call::Payload;
use super::login::PROVIDER_LOGIN;
use super::{Failure, Result, Routes};
use crate::router::Shared;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(state, set_up)).routes(routes!(preferences))
}

/// Check that the gateway is alive
#[utoipa::path(get, path = "/healthcheck",
    operation_id = "healthCheck", tag = "config",
    responses((status = 204)))]
async fn health() -> StatusCode {
    StatusCode::NO_CONTENT
}

#[derive(Serialize, ToSchema)]
struct SetupState {
    /// `initialized` or `not_initialized`.
    state: &'static str,
    comm_prefs_missing: bool,
    login_config: LoginConfig,
}

#[derive(Serialize, ToSchema)]
struct LoginConfig {
    #[serde(rename = "RBAC")]
    rbac: &'static str,
    login_url: &'static str,
    logout_url: &'static str,
    login_cookie_names: Vec<String>,
}

/// Ask whether there is an admin
#[utoipa::path(get, path = "/setup_lakefs",
    operation_id = "getSetupState", tag = "config",
    responses((status = 200, body = SetupState)))]
async fn state(State(shared): State<Arc<Shared>>) -> Result<Json<SetupState>> {
    let login_url = if shared.auth.has_provider() { PROVIDER_LOGIN } else { "" };
    Ok(Json(SetupState {
        state: if shared.auth.has_admin().await? { "initialized" } else { "not_initialized" },
        comm_prefs_missing: false,
        login_config: LoginConfig { rbac: "internal", login_url, logout_url: "", login_cookie_names: Vec::new() },
    }))
}

#[derive(Deserialize, ToSchema)]
struct Setup {
    username: String,
    /// Generated, if not given.
    key: Option<AccessKey>,
}

#[derive(Deserialize, ToSchema)]
struct AccessKey {
    access_key_id: String,
    secret_access_key: String,
}

/// Create the first admin, if there has never been one
#[utoipa::path(post, path = "/setup_lakefs",
    operation_id = "setup", tag = "config", request_body = Setup,
    responses((status = 200, body = CredentialsWithSecret)))]
async fn set_up(State(shared): State<Arc<Shared>>, request: Request) -> Result<Json<CredentialsWithSecret>> {
    let too_late = || Failure::new(StatusCode::CONFLICT, "already initialized");
    // Once there is an admin, a caller with no key cannot make the gateway hold a body, or write to the log.
    if shared.auth.has_admin().await? {
        return Err(too_late());
    }
    let Payload(Setup { username, key }) = Payload::<_>::from_request(request, &()).await?;
    let keys =
        key.map_or_else(|| Ok(KeyPair::generate()), |key| KeyPair::new(key.access_key_id, key.secret_access_key))?;
    shared.auth.create_first_admin(&username, &keys).await?.then_some(()).ok_or_else(too_late)?;
    Ok(Json(CredentialsWithSecret::new(&keys, varve_model::now_ms())))
}

/// Accept mailing preferences, and keep none
#[utoipa::path(post, path = "/setup_comm_prefs",
    operation_id = "setupCommPrefs", tag = "config", request_body = Object,
    responses((status = 200)))]
async fn preferences() -> StatusCode {
    StatusCode::OK
}
