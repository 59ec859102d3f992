use axum::Json;
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::KeyPair;
use varve_engine::{Identity, IdentityKind as Kind};

use crate::rest::call::Call;
use crate::rest::views::List;
use crate::rest::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(get, delete))
}

#[derive(Serialize, ToSchema)]
struct Credentials {
    access_key_id: String,
    creation_date: u64,
}

impl From<Identity> for Credentials {
    fn from(key: Identity) -> Self {
        Self { access_key_id: key.name, creation_date: key.created_ms / 1000 }
    }
}

#[derive(Serialize, ToSchema)]
pub struct CredentialsWithSecret {
    access_key_id: String,
    secret_access_key: String,
    creation_date: u64,
}

impl CredentialsWithSecret {
    pub fn new(pair: &KeyPair, created_ms: u64) -> Self {
        let (access_key_id, secret_access_key) = (pair.id().to_owned(), pair.secret().to_owned());
        Self { access_key_id, secret_access_key, creation_date: created_ms / 1000 }
    }
}

/// An id that is unknown is not recorded: it may be a secret in the wrong place.
async fn find(call: &Call) -> Result<Identity> {
    let key = call.auth().key_of(call.segment_text("user"), call.segment_text("key")).await?;
    call.visit.describe(call.named(Kind::Key));
    Ok(key)
}

/// List a user's keys
#[utoipa::path(get, path = "/auth/users/{user}/credentials",
    operation_id = "listUserCredentials", tag = "auth",
    params(("prefix", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = List<Credentials>)))]
async fn list(call: Call) -> Result<List<Credentials>> {
    call.identities(Kind::Key, Some(Kind::User)).await
}

/// Create a key, and get its secret, this once
#[utoipa::path(post, path = "/auth/users/{user}/credentials",
    operation_id = "createCredentials", tag = "auth",
    responses((status = 201, body = CredentialsWithSecret)))]
async fn create(call: Call) -> Result<(StatusCode, Json<CredentialsWithSecret>)> {
    let pair = KeyPair::generate();
    call.visit.describe(Kind::Key.named(pair.id()));
    let key = call.auth().create_key(&call.actor(None), call.segment_text("user"), &pair).await?;
    Ok((StatusCode::CREATED, Json(CredentialsWithSecret::new(&pair, key.created_ms))))
}

/// Get a key, without its secret
#[utoipa::path(get, path = "/auth/users/{user}/credentials/{key}",
    operation_id = "getCredentials", tag = "auth",
    responses((status = 200, body = Credentials)))]
async fn get(call: Call) -> Result<Json<Credentials>> {
    Ok(Json(find(&call).await?.into()))
}

/// Delete a key, which ends the tokens that came from it
#[utoipa::path(delete, path = "/auth/users/{user}/credentials/{key}",
    operation_id = "deleteCredentials", tag = "auth",
    responses((status = 204)))]
async fn delete(call: Call) -> Result<StatusCode> {
    call.auth().delete(&call.actor(None), Kind::Key.named(find(&call).await?.name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
