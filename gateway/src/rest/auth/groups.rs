use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::Action;
use varve_engine::{AclLevel, Identity, IdentityKind as Kind};

use super::User;
use crate::rest::call::{Asking, Call, Payload};
use crate::rest::views::List;
use crate::rest::{Failure, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list, create))
        .routes(routes!(get, delete))
        .routes(routes!(members))
        .routes(routes!(add_member, remove_member))
        .routes(routes!(acl, set_acl))
}

#[derive(Serialize, ToSchema)]
pub struct Group {
    id: String,
    /// The same as `id`.
    name: String,
    description: String,
    creation_date: u64,
}

impl From<Identity> for Group {
    fn from(identity: Identity) -> Self {
        let description = identity.group().map(|group| group.description.clone()).unwrap_or_default();
        Self { id: identity.name.clone(), name: identity.name, description, creation_date: identity.created_ms / 1000 }
    }
}

/// List groups
#[utoipa::path(get, path = "/auth/groups",
    operation_id = "listGroups", tag = "auth",
    params(("prefix", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = List<Group>)))]
async fn list(call: Call) -> Result<List<Group>> {
    call.identities(Kind::Group, None).await
}

#[derive(Deserialize, ToSchema)]
struct GroupCreation {
    id: String,
    description: Option<String>,
}

/// Create a group, with no ACL
#[utoipa::path(post, path = "/auth/groups",
    operation_id = "createGroup", tag = "auth", request_body = GroupCreation,
    responses((status = 201, body = Group)))]
async fn create(asking: Asking, Payload(body): Payload<GroupCreation>) -> Result<(StatusCode, Json<Group>)> {
    let call = asking.allow(vec![Action::CreateGroup.on_identity(Kind::Group, &body.id)]).await?;
    let group = call.auth().create_group(&call.actor(None), &body.id, body.description.unwrap_or_default()).await?;
    Ok((StatusCode::CREATED, Json(group.into())))
}

/// Get a group
#[utoipa::path(get, path = "/auth/groups/{group}",
    operation_id = "getGroup", tag = "auth",
    responses((status = 200, body = Group)))]
async fn get(call: Call) -> Result<Json<Group>> {
    Ok(Json(call.engine.identity(call.named(Kind::Group)).await?.into()))
}

/// Delete a group
#[utoipa::path(delete, path = "/auth/groups/{group}",
    operation_id = "deleteGroup", tag = "auth",
    responses((status = 204)))]
async fn delete(call: Call) -> Result<StatusCode> {
    call.auth().delete(&call.actor(None), call.named(Kind::Group)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a group's members
#[utoipa::path(get, path = "/auth/groups/{group}/members",
    operation_id = "listGroupMembers", tag = "auth",
    params(("prefix", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = List<User>)))]
async fn members(call: Call) -> Result<List<User>> {
    call.identities(Kind::User, Some(Kind::Group)).await
}

async fn set_member(call: &Call, is_member: bool) -> Result<()> {
    call.visit.describe(call.named(Kind::User));
    let (group, user) = (call.segment_text("group"), call.segment_text("user"));
    Ok(call.auth().set_member(&call.actor(None), group, user, is_member).await?)
}

/// Add a user to a group
#[utoipa::path(put, path = "/auth/groups/{group}/members/{user}",
    operation_id = "addGroupMembership", tag = "auth",
    responses((status = 201)))]
async fn add_member(call: Call) -> Result<StatusCode> {
    set_member(&call, true).await.map(|()| StatusCode::CREATED)
}

/// Remove a user from a group
#[utoipa::path(delete, path = "/auth/groups/{group}/members/{user}",
    operation_id = "deleteGroupMembership", tag = "auth",
    responses((status = 204)))]
async fn remove_member(call: Call) -> Result<StatusCode> {
    set_member(&call, false).await.map(|()| StatusCode::NO_CONTENT)
}

/// A misspelt `repositories` would give every repository, so no other field is allowed.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ACL)]
struct Acl {
    permission: Permission,
    /// All, if not given. Admin takes none.
    #[serde(skip_serializing_if = "Option::is_none")]
    repositories: Option<Vec<String>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
enum Permission {
    Read,
    Write,
    Super,
    Admin,
}

/// Get a group's ACL
#[utoipa::path(get, path = "/auth/groups/{group}/acl",
    operation_id = "getGroupACL", tag = "auth",
    responses((status = 200, body = Acl)))]
async fn acl(call: Call) -> Result<Json<Acl>> {
    let group = call.engine.identity(call.named(Kind::Group)).await?;
    let acl = group.group().and_then(|group| group.acl.clone()).ok_or_else(Failure::no_acl)?;
    let permission = match acl.level() {
        AclLevel::Read => Permission::Read,
        AclLevel::Write => Permission::Write,
        AclLevel::Super => Permission::Super,
        AclLevel::Admin => Permission::Admin,
    };
    Ok(Json(Acl { permission, repositories: Some(acl.repositories).filter(|names| !names.is_empty()) }))
}

/// Set a group's ACL
#[utoipa::path(post, path = "/auth/groups/{group}/acl",
    operation_id = "setGroupACL", tag = "auth", request_body = Acl,
    responses((status = 201)))]
async fn set_acl(call: Call, Payload(body): Payload<Acl>) -> Result<StatusCode> {
    let level = match body.permission {
        Permission::Read => AclLevel::Read,
        Permission::Write => AclLevel::Write,
        Permission::Super => AclLevel::Super,
        Permission::Admin => AclLevel::Admin,
    };
    call.visit.describe(serde_json::json!(body));
    let scope = body.repositories.map(|names| names.iter().map(|name| name.parse()).collect()).transpose()?;
    call.auth().set_acl(&call.actor(None), call.segment_text("group"), level, scope).await?;
    Ok(StatusCode::CREATED)
}
