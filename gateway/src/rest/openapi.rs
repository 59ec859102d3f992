//! The OpenAPI document. Handlers give their routes, bodies and answers, and name their parameters. What is the same
//! for all of them is added here: what each parameter means, the errors, and who may call.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::Json;
use http::Method;
use serde_json::{Value, json};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::routes;

use super::failure::ErrorBody;
use super::{ROOT, Routes, private_routes, public_routes};

static DOCUMENT: LazyLock<Value> = LazyLock::new(generate);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(document))
}

/// Get this document
#[utoipa::path(get, path = "/openapi.json", operation_id = "getOpenApi", tag = "config",
    responses((status = 200, body = Object)))]
async fn document() -> Json<&'static Value> {
    Json(&DOCUMENT)
}

/// Empty if there is no such operation.
pub fn operation_id(route: &str, method: &Method) -> &'static str {
    static IDS: LazyLock<HashMap<&str, Vec<(&str, &str)>>> = LazyLock::new(|| {
        let entries = |object: &'static Value| object.as_object().into_iter().flatten();
        let id = |(method, operation): (&'static String, &'static Value)| {
            Some((method.as_str(), operation["operationId"].as_str()?))
        };
        entries(&DOCUMENT["paths"])
            .map(|(route, methods)| (route.as_str(), entries(methods).filter_map(id).collect()))
            .collect()
    });
    let find = |method: &str| IDS.get(route)?.iter().find(|(known, _)| known.eq_ignore_ascii_case(method));
    // A route with no HEAD of its own answers it as a GET.
    find(method.as_str()).or_else(|| find("get").filter(|_| method == Method::HEAD)).map_or("", |(_, id)| id)
}

/// Whether the document gives an operation this parameter. A debug build reads none that it does not.
pub fn declares(route: &str, method: &Method, name: &str) -> bool {
    let operations = &DOCUMENT["paths"][route];
    // A route with no HEAD of its own answers it as a GET.
    let operation = operations.get(method.as_str().to_ascii_lowercase()).unwrap_or(&operations["get"]);
    operation["parameters"].as_array().is_some_and(|parameters| parameters.iter().any(|found| found["name"] == name))
}

fn parameter(route: &str, name: &str, place: &str) -> Value {
    let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
    let flag = |default: bool| json!({ "type": "boolean", "default": default });
    let one_of = |values: &[&str]| json!({ "type": "string", "enum": values, "default": values[0] });
    let texts = json!({ "type": "array", "items": text });
    let (schema, meaning) = match name {
        "repository" => (text, "A repository's name"),
        "branch" => (text, "A branch's name"),
        "tag" => (text, "A tag's name"),
        "ref" | "right" => (text, "A branch, tag or commit id, then any of ~n, ^n, @, $ and @<time>"),
        "user" => (text, "A user's name"),
        "group" => (text, "A group's name, or * for everyone"),
        "policy" => (text, "A policy's name"),
        "key" | "access_key_id" => (text, "An access key's id"),
        "next" => (text, "A page of the web UI to come back to, logged in, in place of getting a token"),
        "effective" => (flag(false), "Also those that come through groups"),
        "state" | "code" | "error" => (text, "As the provider gave it"),
        "action" | "resource" | "request_id" => (text, "Only records that have exactly this"),
        "outcome" => (json!({ "type": "string", "enum": ["allowed", "denied"] }), "Only records that have this"),
        "until" => (json!({ "type": "string", "format": "date-time" }), "Only before this time"),
        "format" => (one_of(&["json", "csv"]), "A page, or every record that is left as one file"),
        "pull_request" => (text, "A pull request's id"),
        "run_id" => (text, "A run's id"),
        "hook_run_id" => (text, "A hook's id within its run"),
        "commit" if place == "path" => (text, "A commit's whole id"),
        "commit" => (text, "Only those about the commit with this whole id"),
        "show_skipped" => (flag(false), "Also the hooks that did not run, because of their conditions"),
        "upload" => (text, "A multipart upload's id"),
        "part" => (number, "A part's number, from 1 to 10,000"),
        "id" | "task_id" => (text, "The id that starting the task gave"),
        "path" | "dest_path" => (text, "An object's path"),
        "prefix" | "location" => (text, "Only what starts with this"),
        "after" => (text, "The next_offset of the previous page"),
        "amount" => (number, "The size of a page: 100 by default, and 1,000 at most"),
        "delimiter" => (text, "Rolls up the paths that have this after the prefix"),
        "search" => (text, "Only names that hold this"),
        "bare" => (flag(false), "Creates no branch, so that a dump can be restored"),
        "force" => (flag(false), "Even in a read-only repository"),
        "purge" => (flag(false), "Deletes its files too"),
        "show_hidden" => (flag(false), "Hidden branches too"),
        "objects" => (texts, "Only commits that changed one of these paths"),
        "prefixes" => (texts, "Only commits that changed a path under one of these"),
        "limit" => (flag(false), "Reports no further page"),
        "first_parent" => (flag(false), "Follows only the first parent of a merge"),
        "since" => (json!({ "type": "string", "format": "date-time" }), "Only from this time on"),
        "stop_at" => (text, "The last commit to list"),
        "source_metarange" => (text, "Commits this tree of the repository, on a clean branch"),
        "table_path" => (text, "The table's folder, or / for the root. For Iceberg, its name, such as sales.orders"),
        "type" if route.contains("/otf/") => (text, "delta, which is the default, iceberg, or the type of a plugin"),
        "type" => (one_of(&["three_dot", "two_dot"]), "What a merge would bring, or every difference"),
        "include_right_stats" => (flag(false), "Describes each object as it is on the right"),
        "status" => (one_of(&["all", "open", "closed"]), "Merged ones count as closed"),
        "presign" if route.ends_with("/pmpu") => (flag(true), "If false, its parts go to uploadPartContent"),
        "md5_parts" => (flag(false), "Says how to check each object's bytes against its checksum"),
        "headers" => (flag(false), "Includes the headers that each object is served with"),
        "totals" => (flag(false), "Counts the committed objects under each common prefix"),
        "presign" => (flag(false), "Gives a URL that needs no key"),
        "user_metadata" => (flag(true), "Includes each object's user metadata"),
        "no_tombstone" => (flag(false), "Has no effect: Varve compacts deletes by itself"),
        "parts" => (number, "How many part URLs to sign at once"),
        "storageClass" => (text, "The blockstore's storage class for the object's file"),
        "Range" => (text, "One range of bytes"),
        "If-Match" => (text, "Only if it has this ETag"),
        "If-None-Match" => (text, "For a read, only if it has another ETag. For a write, * for only if it is absent"),
        _ => panic!("the parameter {name} has no meaning here"),
    };
    let required = place == "path" || ["ref", "id", "task_id", "path", "dest_path", "table_path"].contains(&name);
    json!({ "name": name, "in": place, "required": required, "schema": schema, "description": meaning })
}

fn complete(path: &str, operation: &mut Value, is_public: bool) {
    let in_path = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let named = operation["parameters"].as_array().into_iter().flatten();
    let named = named.filter_map(|found| found["name"].as_str().zip(found["in"].as_str()));
    operation["parameters"] =
        in_path.map(|name| (name, "path")).chain(named).map(|(name, place)| parameter(path, name, place)).collect();
    for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
        let reason = status.parse().ok().and_then(|status: http::StatusCode| status.canonical_reason());
        response["description"] = reason.into();
    }
    let schema = json!({ "$ref": format!("#/components/schemas/{}", ErrorBody::name()) });
    let error = |meaning| json!({ "description": meaning, "content": { "application/json": { "schema": schema } } });
    operation["responses"]["4XX"] = error("Refused, and nothing has changed");
    operation["responses"]["503"] = error("Overloaded or unavailable. A change may or may not have been made");
    operation["security"] = if is_public { json!([]) } else { json!([{ "key": [] }, { "token": [] }]) };
}

fn generate() -> Value {
    let public = public_routes().into_openapi();
    let mut document = json!(private_routes().into_openapi().merge_from(public.clone()));
    for (path, operations) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in operations.as_object_mut().into_iter().flat_map(|operations| operations.values_mut()) {
            complete(path, operation, public.paths.paths.contains_key(path));
        }
    }
    let description = "The REST API of lakeFS v1.84.0, and Varve's additions to it";
    document["info"] = json!({ "title": "Varve", "version": env!("CARGO_PKG_VERSION"), "description": description });
    document["servers"] = json!([{ "url": ROOT }]);
    document["components"]["schemas"][&*ErrorBody::name()] = json!(ErrorBody::schema());
    document["components"]["securitySchemes"] =
        json!({ "key": { "type": "http", "scheme": "basic" }, "token": { "type": "http", "scheme": "bearer" } });
    document
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn references<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
        found.extend(value.get("$ref").and_then(Value::as_str));
        let inside = value.as_object().into_iter().flat_map(|object| object.values());
        inside.chain(value.as_array().into_iter().flatten()).for_each(|value| references(value, found));
    }

    #[test]
    fn every_reference_leads_somewhere() {
        let mut found = BTreeSet::new();
        references(&DOCUMENT, &mut found);
        assert!(found.len() > 40);
        found.retain(|reference| DOCUMENT.pointer(&reference[1..]).is_none());
        assert_eq!(found, BTreeSet::new());
    }

    fn operations() -> impl Iterator<Item = &'static Value> {
        DOCUMENT["paths"].as_object().unwrap().values().flat_map(|path| path.as_object().unwrap().values())
    }

    #[test]
    fn the_manual_lists_every_operation() {
        let manual = include_str!("../../../docs/compatibility.md");
        let table = manual.split("\n\n").find(|block| block.contains("`healthCheck`")).unwrap();
        let served: BTreeSet<_> = operations().map(|operation| operation["operationId"].as_str().unwrap()).collect();
        assert_eq!(served, table.split('`').skip(1).step_by(2).collect());
    }

    #[test]
    fn only_these_operations_need_no_key() {
        let public = operations().filter(|operation| operation["security"] == json!([]));
        let names: BTreeSet<_> = public.map(|operation| operation["operationId"].as_str().unwrap()).collect();
        assert_eq!(
            Vec::from_iter(names),
            [
                "getAuthCapabilities",
                "getOpenApi",
                "getSetupState",
                "healthCheck",
                "login",
                "oauthCallback",
                "oidcLogin",
                "setup",
                "setupCommPrefs",
                "stsLogin"
            ]
        );
    }
}
