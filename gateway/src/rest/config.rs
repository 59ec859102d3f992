//! What clients ask about the server before they do anything else.

use axum::Json;
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::auth::User;
use super::call::Call;
use super::{Result, Routes};

/// Clients choose their behaviour by this, so it is the version of the API and not Varve's own.
const LAKEFS_VERSION: &str = "1.84.0";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(all))
        .routes(routes!(version))
        .routes(routes!(storage))
        .routes(routes!(user))
        .routes(routes!(statistics))
}

#[derive(Serialize, ToSchema)]
struct Config {
    version_config: VersionConfig,
    storage_config: StorageConfig,
    /// Empty: there is one blockstore, with no id.
    storage_config_list: Vec<StorageConfig>,
}

/// Get the version and the storage settings
#[utoipa::path(get, path = "/config",
    operation_id = "getConfig", tag = "config",
    responses((status = 200, body = Config)))]
async fn all(call: Call) -> Json<Config> {
    Json(Config {
        version_config: VERSION_CONFIG,
        storage_config: storage(call).await.0,
        storage_config_list: Vec::new(),
    })
}

#[derive(Serialize, ToSchema)]
struct VersionConfig {
    /// The version of lakeFS whose API this is.
    version: &'static str,
    // There is no version_context, because lakectl takes any but lakeFS's own for its paid edition.
    varve_version: &'static str,
    upgrade_recommended: bool,
}

const VERSION_CONFIG: VersionConfig =
    VersionConfig { version: LAKEFS_VERSION, varve_version: env!("CARGO_PKG_VERSION"), upgrade_recommended: false };

/// Get the version
#[utoipa::path(get, path = "/config/version",
    operation_id = "getLakeFSVersion", tag = "config",
    responses((status = 200, body = VersionConfig)))]
async fn version(_: Call) -> Json<VersionConfig> {
    Json(VERSION_CONFIG)
}

#[derive(Serialize, ToSchema)]
struct StorageConfig {
    blockstore_type: &'static str,
    blockstore_namespace_example: String,
    #[serde(rename = "blockstore_namespace_ValidityRegex")]
    namespace_validity_regex: String,
    default_namespace_prefix: String,
    pre_sign_support: bool,
    pre_sign_support_ui: bool,
    pre_sign_multipart_upload: bool,
    import_support: bool,
    import_validity_regex: String,
}

/// Get the storage settings
#[utoipa::path(get, path = "/config/storage",
    operation_id = "getStorageConfig", tag = "config",
    responses((status = 200, body = StorageConfig)))]
async fn storage(call: Call) -> Json<StorageConfig> {
    let (blockstore, presigns) = (call.engine.blockstore(), call.engine.presigns());
    Json(StorageConfig {
        blockstore_type: blockstore.kind(),
        blockstore_namespace_example: format!("{}example", blockstore.url_prefix()),
        namespace_validity_regex: blockstore.url_pattern(),
        default_namespace_prefix: blockstore.url_prefix(),
        pre_sign_support: presigns,
        pre_sign_support_ui: false,
        pre_sign_multipart_upload: presigns,
        import_support: true,
        import_validity_regex: blockstore.url_pattern(),
    })
}

#[derive(Serialize, ToSchema)]
struct CurrentUser {
    user: User,
}

/// Get the caller
#[utoipa::path(get, path = "/user",
    operation_id = "getCurrentUser", tag = "config",
    responses((status = 200, body = CurrentUser)))]
async fn user(call: Call) -> Result<Json<CurrentUser>> {
    Ok(Json(CurrentUser { user: call.visit.caller()?.user.clone().into() }))
}

/// Accept a client's statistics, and keep none
#[utoipa::path(post, path = "/statistics",
    operation_id = "postStatsEvents", tag = "config", request_body = Object,
    responses((status = 204)))]
async fn statistics(_: Call) -> StatusCode {
    StatusCode::NO_CONTENT
}
