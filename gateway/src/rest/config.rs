//! What clients ask about the server before they do anything else.

use axum::Json;
use serde_json::{Value, json};

use super::call::Call;

/// Clients choose their behaviour by this, so it is the version of the API and not Varve's own.
const LAKEFS_VERSION: &str = "1.84.0";

pub async fn all(call: Call) -> Json<Value> {
    let (version, storage) = (version().await.0, storage(call).await.0);
    Json(json!({ "version_config": version, "storage_config": storage, "storage_config_list": [] }))
}

pub async fn version() -> Json<Value> {
    Json(json!({
        "version": LAKEFS_VERSION,
        "version_context": "Varve",
        "varve_version": env!("CARGO_PKG_VERSION"),
        "upgrade_recommended": false,
    }))
}

pub async fn storage(call: Call) -> Json<Value> {
    let (scheme, prefix) = (call.engine.blockstore().scheme(), call.engine.blockstore().url_prefix());
    Json(json!({
        "blockstore_type": scheme,
        "blockstore_namespace_example": format!("{prefix}example"),
        "blockstore_namespace_ValidityRegex": format!("^{scheme}://"),
        "default_namespace_prefix": prefix,
        "pre_sign_support": false,
        "pre_sign_support_ui": false,
        "pre_sign_multipart_upload": false,
        "import_support": false,
        "import_validity_regex": format!("^{scheme}://"),
    }))
}

pub async fn user(call: Call) -> Json<Value> {
    Json(json!({ "user": { "id": call.user.name, "creation_date": call.user.created_ms / 1000 } }))
}
