//! Users, groups, keys and policies, the audit log and the cluster.

use serde_json::{Value, json};

use crate::browsing::Browsing;
use crate::failure::{Result, optional};

pub const AUDIT_FILTERS: [&str; 7] = ["user", "repository", "action", "outcome", "request_id", "since", "until"];
/// The group that stands for all users, which has only policies.
const EVERYONE: &str = "*";

async fn all(browsing: &Browsing, kind: &str) -> Result<Value> {
    Ok(
        json!({ "list": browsing.page_after("after", &["auth", kind], &[("prefix", browsing.query.get("search"))]).await? }),
    )
}

/// A page of what an identity is linked to. Each such list has a parameter of its own for its place.
async fn linked(browsing: &Browsing, kind: &str, name: &str, link: &str) -> Result<Value> {
    optional(browsing.page_after(&format!("{link}_after"), &["auth", kind, name, link], &[]).await)
}

pub async fn users(browsing: &Browsing) -> Result<Value> {
    all(browsing, "users").await
}

pub async fn groups(browsing: &Browsing) -> Result<Value> {
    all(browsing, "groups").await
}

pub async fn policies(browsing: &Browsing) -> Result<Value> {
    all(browsing, "policies").await
}

pub async fn account(browsing: &Browsing) -> Result<Value> {
    let name = browsing.viewer.as_ref().map_or("", |viewer| &viewer.name);
    Ok(json!({ "keys": linked(browsing, "users", name, "credentials").await? }))
}

pub async fn user(browsing: &Browsing) -> Result<Value> {
    let name = browsing.query.get("name");
    let (user, of_user) =
        (browsing.client.get(&["auth", "users", name], &[]).await?, |link| linked(browsing, "users", name, link));
    let (groups, policies, keys) = futures::try_join!(of_user("groups"), of_user("policies"), of_user("credentials"))?;
    Ok(json!({ "user": user, "groups": groups, "policies": policies, "keys": keys }))
}

pub async fn group(browsing: &Browsing) -> Result<Value> {
    let name = browsing.query.get("name");
    if name == EVERYONE {
        return Ok(
            json!({ "group": { "id": name }, "is_everyone": true, "policies": linked(browsing, "groups", name, "policies").await? }),
        );
    }
    let group = browsing.client.get(&["auth", "groups", name], &[]).await?;
    let (acl, members, policies) = futures::try_join!(
        async { optional(browsing.client.get(&["auth", "groups", name, "acl"], &[]).await) },
        linked(browsing, "groups", name, "members"),
        linked(browsing, "groups", name, "policies"),
    )?;
    Ok(json!({ "group": group, "acl": acl, "members": members, "policies": policies }))
}

pub async fn policy(browsing: &Browsing) -> Result<Value> {
    Ok(json!({ "policy": browsing.client.get(&["auth", "policies", browsing.query.get("name")], &[]).await? }))
}

pub async fn audit(browsing: &Browsing) -> Result<Value> {
    let filters = AUDIT_FILTERS.map(|name| (name, browsing.query.get(name).trim()));
    let download = crate::fields::with_query(&format!("{}/admin/audit-csv", crate::ROOT), filters);
    match browsing.page_after("after", &["audit"], &filters).await {
        // The form stays, so that a filter can be corrected.
        Err(failure) if failure.status == http::StatusCode::BAD_REQUEST => {
            Ok(json!({ "error": failure, "list": null }))
        }
        list => Ok(json!({ "list": list?, "download": download })),
    }
}

pub async fn cluster(browsing: &Browsing) -> Result<Value> {
    Ok(json!({ "cluster": browsing.client.get(&["cluster"], &[]).await? }))
}
