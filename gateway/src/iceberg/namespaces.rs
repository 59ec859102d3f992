use std::collections::BTreeSet;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use varve_auth::Action::{DeleteObject, ReadObject, WriteObject};
use varve_model::NamespaceName;
use varve_tables::iceberg::{Properties, or_empty};

use super::Result;
use super::call::{Call, namespace};
use crate::rest::Failure;

pub async fn list(call: Call<'_>) -> Result<Response> {
    let parent = call.query.get("parent").filter(|parent| !parent.is_empty()).map(namespace).transpose()?;
    let (names, more) = call.allow_listing().await?.namespaces(parent.as_ref(), call.paging()?).await?;
    let token = names.last().filter(|_| more).and_then(|last| last.levels().last());
    let names = Vec::from_iter(names.iter().map(NamespaceName::levels));
    Ok(Json(json!({ "namespaces": names, "next-page-token": token })).into_response())
}

fn view(name: &NamespaceName, properties: &Properties) -> Response {
    Json(json!({ "namespace": name.levels(), "properties": properties })).into_response()
}

#[derive(Deserialize)]
struct Creation {
    namespace: Vec<String>,
    #[serde(default, deserialize_with = "or_empty")]
    properties: Properties,
}

pub async fn create(call: Call<'_>) -> Result<Response> {
    let Creation { namespace, properties } = call.body().await?;
    let name = NamespaceName::new(namespace)?;
    call.allow([(WriteObject, name.path())]).await?.create_namespace(&call.actor(), &name, &properties).await?;
    Ok(view(&name, &properties))
}

pub async fn load(call: Call<'_>) -> Result<Response> {
    let name = call.namespace()?;
    Ok(view(&name, &call.allow([(ReadObject, name.path())]).await?.namespace(&name).await?))
}

pub async fn exists(call: Call<'_>) -> Result<Response> {
    load(call).await.map(|_| StatusCode::NO_CONTENT.into_response())
}

pub async fn drop(call: Call<'_>) -> Result<Response> {
    let name = call.namespace()?;
    call.allow([(DeleteObject, name.path())]).await?.drop_namespace(&call.actor(), &name).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

#[derive(Deserialize)]
struct Change {
    #[serde(default, deserialize_with = "or_empty")]
    updates: Properties,
    #[serde(default, deserialize_with = "or_empty")]
    removals: BTreeSet<String>,
}

pub async fn update(call: Call<'_>) -> Result<Response> {
    let name = call.namespace()?;
    let catalog = call.allow([(ReadObject, name.path()), (WriteObject, name.path())]).await?;
    let Change { updates, removals } = call.body().await?;
    if let Some(both) = removals.iter().find(|name| updates.contains_key(*name)) {
        let message = format!("the property {both:?} cannot be both updated and removed");
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, message).into());
    }
    Ok(Json(catalog.change_namespace(&call.actor(), &name, &updates, &removals).await?).into_response())
}
