use std::collections::BTreeMap;

use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_auth::{Action, Owner};
use varve_engine::{Identity, IdentityKind as Kind, StatementCondition};

use super::view;
use crate::rest::call::{Asking, Call, Payload};
use crate::rest::views::List;
use crate::rest::{Failure, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list, create))
        .routes(routes!(get, update, delete))
        .routes(routes!(of_user))
        .routes(routes!(attach_to_user, detach_from_user))
        .routes(routes!(of_group))
        .routes(routes!(attach_to_group, detach_from_group))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Policy {
    id: String,
    creation_date: Option<i64>,
    statement: Vec<Statement>,
}

/// A field that was ignored could allow more than its author meant, so no other is accepted.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Statement {
    effect: Effect,
    /// `*`, an ARN, or a JSON list of ARNs.
    resource: String,
    action: Vec<String>,
    /// By operator and then by key. All must hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    condition: Option<BTreeMap<String, BTreeMap<String, Vec<String>>>>,
}

#[derive(Serialize, Deserialize, ToSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Effect {
    Allow,
    Deny,
}

impl From<Statement> for varve_engine::Statement {
    fn from(Statement { effect, resource, action, condition }: Statement) -> Self {
        let conditions = condition.into_iter().flatten().flat_map(|(operator, mut keys)| {
            // So that it is refused. Left out, it would make the statement hold always.
            if keys.is_empty() {
                keys.insert(String::new(), Vec::new());
            }
            keys.into_iter().map(move |(key, values)| StatementCondition { operator: operator.clone(), key, values })
        });
        Self { deny: effect == Effect::Deny, actions: action, resource, conditions: conditions.collect() }
    }
}

impl From<varve_engine::Statement> for Statement {
    fn from(varve_engine::Statement { deny, actions, resource, conditions }: varve_engine::Statement) -> Self {
        let mut condition = None::<BTreeMap<_, BTreeMap<_, _>>>;
        for StatementCondition { operator, key, values } in conditions {
            condition.get_or_insert_default().entry(operator).or_default().insert(key, values);
        }
        Self { effect: if deny { Effect::Deny } else { Effect::Allow }, resource, action: actions, condition }
    }
}

impl From<Identity> for Policy {
    fn from(identity: Identity) -> Self {
        let statement =
            identity.policy().into_iter().flat_map(|policy| &policy.statements).cloned().map(Into::into).collect();
        Self { id: identity.name, creation_date: Some(identity.created_ms as i64 / 1000), statement }
    }
}

/// They go in the audit record too.
fn statements(call: &Call, given: Vec<Statement>) -> Vec<varve_engine::Statement> {
    call.visit.describe(serde_json::json!(given));
    given.into_iter().map(Into::into).collect()
}

/// List policies
#[utoipa::path(get, path = "/auth/policies",
    operation_id = "listPolicies", tag = "auth",
    params(("prefix", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = List<Policy>)))]
async fn list(call: Call) -> Result<List<Policy>> {
    call.identities(Kind::Policy, None).await
}

/// Create a policy
#[utoipa::path(post, path = "/auth/policies",
    operation_id = "createPolicy", tag = "auth", request_body = Policy,
    responses((status = 201, body = Policy)))]
async fn create(asking: Asking, Payload(body): Payload<Policy>) -> Result<(StatusCode, Json<Policy>)> {
    let call = asking.allow(vec![Action::CreatePolicy.on_identity(Kind::Policy, &body.id)]).await?;
    let policy = call.auth().create_policy(&call.actor(None), &body.id, statements(&call, body.statement)).await?;
    Ok((StatusCode::CREATED, Json(policy.into())))
}

/// Get a policy
#[utoipa::path(get, path = "/auth/policies/{policy}",
    operation_id = "getPolicy", tag = "auth",
    responses((status = 200, body = Policy)))]
async fn get(call: Call) -> Result<Json<Policy>> {
    Ok(Json(call.auth().policy(call.segment_text("policy")).await?.into()))
}

/// Replace a policy's statements
#[utoipa::path(put, path = "/auth/policies/{policy}",
    operation_id = "updatePolicy", tag = "auth", request_body = Policy,
    responses((status = 200, body = Policy)))]
async fn update(call: Call, Payload(body): Payload<Policy>) -> Result<Json<Policy>> {
    if body.id != call.segment_text("policy") {
        return Err(Failure::bad_request("the body's id is not the URL's, and a policy cannot be renamed"));
    }
    Ok(Json(call.auth().update_policy(&call.actor(None), &body.id, statements(&call, body.statement)).await?.into()))
}

/// Delete a policy, wherever it is attached
#[utoipa::path(delete, path = "/auth/policies/{policy}",
    operation_id = "deletePolicy", tag = "auth",
    responses((status = 204)))]
async fn delete(call: Call) -> Result<StatusCode> {
    call.auth().delete(&call.actor(None), call.named(Kind::Policy)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a user's policies
#[utoipa::path(get, path = "/auth/users/{user}/policies",
    operation_id = "listUserPolicies", tag = "auth",
    params(("prefix", Query), ("after", Query), ("amount", Query), ("effective", Query)),
    responses((status = 200, body = List<Policy>)))]
async fn of_user(call: Call) -> Result<List<Policy>> {
    match call.flag("effective", false)? {
        true => Ok(view(call.auth().effective_policies(call.segment_text("user"), &call.page()?).await?)),
        false => call.identities(Kind::Policy, Some(Kind::User)).await,
    }
}

/// List a group's policies, its ACL among them
#[utoipa::path(get, path = "/auth/groups/{group}/policies",
    operation_id = "listGroupPolicies", tag = "auth",
    params(("prefix", Query), ("after", Query), ("amount", Query)),
    responses((status = 200, body = List<Policy>)))]
async fn of_group(call: Call) -> Result<List<Policy>> {
    Ok(view(call.auth().policies_of_group(call.segment_text("group"), &call.page()?).await?))
}

async fn attach(call: &Call, owner: Owner<'_>) -> Result<StatusCode> {
    call.visit.describe(call.named(Kind::Policy));
    call.auth().attach(&call.actor(None), owner, call.segment_text("policy")).await?;
    Ok(StatusCode::CREATED)
}

async fn detach(call: &Call, owner: Owner<'_>) -> Result<StatusCode> {
    call.visit.describe(call.named(Kind::Policy));
    call.auth().detach(&call.actor(None), owner, call.segment_text("policy")).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Attach a policy to a user
#[utoipa::path(put, path = "/auth/users/{user}/policies/{policy}",
    operation_id = "attachPolicyToUser", tag = "auth",
    responses((status = 201)))]
async fn attach_to_user(call: Call) -> Result<StatusCode> {
    attach(&call, Owner::User(call.segment_text("user"))).await
}

/// Detach a policy from a user
#[utoipa::path(delete, path = "/auth/users/{user}/policies/{policy}",
    operation_id = "detachPolicyFromUser", tag = "auth",
    responses((status = 204)))]
async fn detach_from_user(call: Call) -> Result<StatusCode> {
    detach(&call, Owner::User(call.segment_text("user"))).await
}

/// Attach a policy to a group
#[utoipa::path(put, path = "/auth/groups/{group}/policies/{policy}",
    operation_id = "attachPolicyToGroup", tag = "auth",
    responses((status = 201)))]
async fn attach_to_group(call: Call) -> Result<StatusCode> {
    attach(&call, Owner::Group(call.segment_text("group"))).await
}

/// Detach a policy from a group
#[utoipa::path(delete, path = "/auth/groups/{group}/policies/{policy}",
    operation_id = "detachPolicyFromGroup", tag = "auth",
    responses((status = 204)))]
async fn detach_from_group(call: Call) -> Result<StatusCode> {
    detach(&call, Owner::Group(call.segment_text("group"))).await
}
