//! Changing users, groups, keys and policies.

use http::Method;
use serde_json::{Value, json};

use super::{Done, go, stay};
use crate::ROOT;
use crate::browsing::Browsing;
use crate::failure::{Failure, Result};
use crate::fields::{Fields, with_query};

/// The kind that an action such as `delete-user` is about, and its plural, which names its routes.
fn kind_of(form: &Fields) -> (&str, &'static str) {
    match form.get("do").rsplit('-').next() {
        Some("user") => ("user", "users"),
        Some("group") => ("group", "groups"),
        _ => ("policy", "policies"),
    }
}

fn page_of(kind: &str, name: &str) -> String {
    with_query(&format!("{ROOT}/admin/{kind}"), [("name", name)])
}

/// A name is typed in, or comes from the page.
fn named(form: &Fields, field: &str) -> Result<String> {
    let typed = format!("typed-{field}");
    if form.has(&typed) { Ok(form.typed(&typed)) } else { form.exact(field) }
}

pub async fn create(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let ((kind, kinds), name) = (kind_of(form), form.typed("name"));
    let body = json!({ "id": name, "description": form.typed("description") });
    browsing.client.change(Method::POST, &["auth", kinds], &[], body).await?;
    go(page_of(kind, &name), format_args!("Created the {kind} {name}."))
}

pub async fn delete(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let ((kind, kinds), name) = (kind_of(form), form.exact("name")?);
    browsing.client.change(Method::DELETE, &["auth", kinds, &name], &[], Value::Null).await?;
    go(page_of(kinds, ""), format_args!("Deleted the {kind} {name}."))
}

pub async fn save_policy(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let name = named(form, "name")?;
    let mut policy = match serde_json::from_str(form.get("statements")) {
        Ok(list @ Value::Array(_)) => json!({ "statement": list }),
        Ok(object @ Value::Object(_)) => object,
        Ok(_) => return Err(Failure::invalid("the statements must be a JSON list")),
        Err(error) => return Err(Failure::invalid(format!("the statements are not JSON: {error}"))),
    };
    policy["id"] = name.as_str().into();
    match form.get("do") {
        "create-policy" => browsing.client.change(Method::POST, &["auth", "policies"], &[], policy).await?,
        _ => browsing.client.change(Method::PUT, &["auth", "policies", &name], &[], policy).await?,
    };
    go(page_of("policy", &name), format_args!("Saved the policy {name}."))
}

pub async fn set_member(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (group, user) = (named(form, "group")?, named(form, "user")?);
    let (method, now) = match form.get("do") {
        "join-group" | "add-member" => (Method::PUT, "now in"),
        _ => (Method::DELETE, "no longer in"),
    };
    browsing.client.change(method, &["auth", "groups", &group, "members", &user], &[], Value::Null).await?;
    stay(format_args!("{user} is {now} {group}."))
}

pub async fn attach(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let kinds = if form.get("kind") == "user" { "users" } else { "groups" };
    let (name, policy) = (form.exact("name")?, named(form, "policy")?);
    let (method, did) =
        if form.get("do") == "attach-policy" { (Method::PUT, "Attached") } else { (Method::DELETE, "Detached") };
    browsing.client.change(method, &["auth", kinds, &name, "policies", &policy], &[], Value::Null).await?;
    stay(format_args!("{did} the policy {policy}."))
}

pub async fn set_acl(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let mut acl = json!({ "permission": form.get("level") });
    let scope = form.get("repositories").split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty());
    if let scope @ [_, ..] = &Vec::from_iter(scope)[..] {
        acl["repositories"] = scope.into();
    }
    browsing.client.change(Method::POST, &["auth", "groups", &form.exact("name")?, "acl"], &[], acl).await?;
    stay("Saved the group's access.")
}

pub async fn create_key(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let route = ["auth", "users", &form.exact("user")?, "credentials"];
    browsing.client.change(Method::POST, &route, &[], Value::Null).await.map(Done::Reveal)
}

pub async fn delete_key(browsing: &Browsing, form: &Fields) -> Result<Done> {
    let (user, key) = (form.exact("user")?, form.exact("key")?);
    browsing.client.change(Method::DELETE, &["auth", "users", &user, "credentials", &key], &[], Value::Null).await?;
    stay(format_args!("Deleted the key {key}."))
}
