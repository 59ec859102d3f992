//! Branch protection, by its present routes and by the older ones that change one rule at a time.

use axum::Json;
use http::HeaderName;
use http::StatusCode;
use http::header::ETAG;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::Error;

use super::call::{Call, Payload};
use super::{Result, Routes};
use crate::headers::{text, unquoted};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get, set)).routes(routes!(list, add, remove)).routes(routes!(preflight))
}

#[derive(Serialize, Deserialize, ToSchema)]
struct BranchProtectionRule {
    /// A glob, with `*`, `?`, `[a-c]` and `{a,b}`.
    pattern: String,
}

type Rules = Json<Vec<BranchProtectionRule>>;

/// Get the protection rules, and their ETag
#[utoipa::path(get, path = "/repositories/{repository}/settings/branch_protection",
    operation_id = "getBranchProtectionRules", tag = "repositories",
    responses((status = 200, body = Vec<BranchProtectionRule>)))]
async fn get(call: Call) -> Result<([(HeaderName, String); 1], Rules)> {
    let protection = call.engine.protection(&call.repository()?).await?;
    let rules = protection.patterns.into_iter().map(|pattern| BranchProtectionRule { pattern });
    Ok(([(ETAG, format!("\"{}\"", protection.version))], Json(rules.collect())))
}

/// Replace the protection rules
#[utoipa::path(put, path = "/repositories/{repository}/settings/branch_protection",
    operation_id = "setBranchProtectionRules", tag = "repositories", request_body = Vec<BranchProtectionRule>,
    params(("force", Query), ("If-Match", Header)),
    responses((status = 204)))]
async fn set(call: Call, Payload(rules): Payload<Vec<BranchProtectionRule>>) -> Result<StatusCode> {
    call.visit.describe(serde_json::json!(rules));
    let version = match text(&call.headers, "if-match").map(unquoted) {
        None | Some("*") => None,
        // lakeFS's ETag of rules that were never set.
        Some("") => Some(0),
        Some(etag) => Some(etag.parse().unwrap_or(u64::MAX)),
    };
    let patterns = rules.into_iter().map(|rule| rule.pattern).collect();
    call.engine.set_protection(&call.forcing_actor()?, &call.repository()?, patterns, version).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get the protection rules
#[utoipa::path(get, path = "/repositories/{repository}/branch_protection",
    operation_id = "internalGetBranchProtectionRules", tag = "repositories",
    responses((status = 200, body = Vec<BranchProtectionRule>)))]
async fn list(call: Call) -> Result<Rules> {
    Ok(get(call).await?.1)
}

/// Add a protection rule
#[utoipa::path(post, path = "/repositories/{repository}/branch_protection",
    operation_id = "internalCreateBranchProtectionRule", tag = "repositories", request_body = BranchProtectionRule,
    responses((status = 204)))]
async fn add(call: Call, Payload(rule): Payload<BranchProtectionRule>) -> Result<StatusCode> {
    call.visit.describe(&rule.pattern);
    let edit = |patterns: &mut Vec<String>| {
        patterns.push(rule.pattern.clone());
        Ok(())
    };
    call.engine.edit_protection(&call.actor(None), &call.repository()?, edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove a protection rule
#[utoipa::path(delete, path = "/repositories/{repository}/branch_protection",
    operation_id = "internalDeleteBranchProtectionRule", tag = "repositories", request_body = BranchProtectionRule,
    responses((status = 204)))]
async fn remove(call: Call, Payload(rule): Payload<BranchProtectionRule>) -> Result<StatusCode> {
    call.visit.describe(&rule.pattern);
    let edit = |patterns: &mut Vec<String>| {
        let found = patterns.iter().position(|pattern| *pattern == rule.pattern);
        found.map(|at| drop(patterns.remove(at))).ok_or_else(|| Error::NotFound("protection rule".into()))
    };
    call.engine.edit_protection(&call.actor(None), &call.repository()?, edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ask whether the caller may set protection rules
#[utoipa::path(get, path = "/repositories/{repository}/branch_protection/set_allowed",
    operation_id = "createBranchProtectionRulePreflight", tag = "repositories",
    responses((status = 204)))]
async fn preflight(call: Call) -> Result<StatusCode> {
    call.engine.repository(&call.repository()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
