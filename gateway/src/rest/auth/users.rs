use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_engine::{Identity, IdentityKind as Kind};

use super::groups::Group;
use crate::rest::call::{Asking, Call, Payload};
use crate::rest::views::List;
use crate::rest::{Failure, Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, create)).routes(routes!(get, delete)).routes(routes!(groups))
}

#[derive(Serialize, ToSchema)]
pub struct User {
    id: String,
    creation_date: u64,
    /// This and `email` are what an OpenID Connect provider last said.
    #[serde(skip_serializing_if = "Option::is_none")]
    friendly_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    email: Option<String>,
}

impl From<Identity> for User {
    fn from(identity: Identity) -> Self {
        let user = identity.user().cloned().unwrap_or_default();
        let [friendly_name, email] =
            [user.friendly_name, user.email].map(|text| Some(text).filter(|text| !text.is_empty()));
        Self { id: identity.name, creation_date: identity.created_ms / 1000, friendly_name, email }
    }
}

/// List users
#[utoipa::path(get, path = "/auth/users",
    operation_id = "listUsers", tag = "auth",
    params(("prefix", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = List<User>)))]
async fn list(call: Call) -> Result<List<User>> {
    call.identities(Kind::User, None).await
}

#[derive(Deserialize, ToSchema)]
struct UserCreation {
    id: String,
    /// Refused if true.
    invite_user: Option<bool>,
}

/// Create a user, with no key and no group
#[utoipa::path(post, path = "/auth/users",
    operation_id = "createUser", tag = "auth", request_body = UserCreation,
    responses((status = 201, body = User)))]
async fn create(asking: Asking, Payload(body): Payload<UserCreation>) -> Result<(StatusCode, Json<User>)> {
    let call = asking.allow(vec![Action::CreateUser.on_identity(Kind::User, &body.id)]).await?;
    if body.invite_user == Some(true) {
        return Err(Failure::bad_request("Varve sends no mail, so it cannot invite a user"));
    }
    Ok((StatusCode::CREATED, Json(call.auth().create_user(&call.actor(None), &body.id).await?.into())))
}

/// Get a user
#[utoipa::path(get, path = "/auth/users/{user}",
    operation_id = "getUser", tag = "auth",
    responses((status = 200, body = User)))]
async fn get(call: Call) -> Result<Json<User>> {
    Ok(Json(call.engine.identity(call.named(Kind::User)).await?.into()))
}

/// Delete a user, and their keys
#[utoipa::path(delete, path = "/auth/users/{user}",
    operation_id = "deleteUser", tag = "auth",
    responses((status = 204)))]
async fn delete(call: Call) -> Result<StatusCode> {
    call.auth().delete(&call.actor(None), call.named(Kind::User)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a user's groups
#[utoipa::path(get, path = "/auth/users/{user}/groups",
    operation_id = "listUserGroups", tag = "auth",
    params(("prefix", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = List<Group>)))]
async fn groups(call: Call) -> Result<List<Group>> {
    call.identities(Kind::Group, Some(Kind::User)).await
}
