use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CONTENT_TYPE, ETAG};
use serde::Deserialize;
use serde_json::json;
use varve_auth::Action::{DeleteObject, ReadObject, WriteObject};
use varve_model::{Invalid, NamespaceName, TableName};
use varve_tables::iceberg::{NewTable, Requirement, Update, or_empty};
use varve_tables::{Table, TableChange};

use super::Result;
use super::call::Call;
use crate::headers::{text, unquoted};
use crate::rest::Failure;

#[derive(Deserialize)]
struct Identifier {
    namespace: Vec<String>,
    name: String,
}

impl Identifier {
    fn parse(self) -> Result<TableName> {
        Ok(TableName::new(NamespaceName::new(self.namespace)?, self.name)?)
    }
}

/// The metadata is sent as it is stored, without being parsed.
fn view(Table { location, metadata }: &Table) -> Response {
    let location = json!(Some(location).filter(|location| !location.is_empty()));
    let start = format!(r#"{{"metadata-location":{location},"metadata":"#);
    ([(CONTENT_TYPE, "application/json")], [start.as_bytes(), metadata, b"}"].concat()).into_response()
}

pub async fn list(call: Call<'_>) -> Result<Response> {
    let namespace = call.namespace()?;
    let (names, more) = call.allow_listing().await?.tables(&namespace, call.paging()?).await?;
    let token = names.last().filter(|_| more).map(TableName::name);
    let names = Vec::from_iter(names.iter().map(|it| json!({ "namespace": namespace.levels(), "name": it.name() })));
    Ok(Json(json!({ "identifiers": names, "next-page-token": token })).into_response())
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Creation {
    name: String,
    stage_create: Option<bool>,
    #[serde(flatten)]
    table: NewTable,
}

pub async fn create(call: Call<'_>) -> Result<Response> {
    let Creation { name, stage_create, table } = call.body().await?;
    let name = TableName::new(call.namespace()?, name)?;
    let catalog = call.allow([(WriteObject, name.path())]).await?;
    Ok(view(&catalog.create_table(&call.actor(), &name, table, stage_create == Some(true)).await?))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Registration {
    name: String,
    metadata_location: String,
    overwrite: Option<bool>,
}

pub async fn register(call: Call<'_>) -> Result<Response> {
    let Registration { name, metadata_location, overwrite } = call.body().await?;
    let (name, repository) = (TableName::new(call.namespace()?, name)?, call.warehouse()?.repository);
    let catalog = call.allow([(WriteObject, name.path())]).await?;
    let place = catalog.place_of(&metadata_location)?;
    let located = call.shared.engine.locate(&repository, &place).await.map_err(Failure::from)?;
    call.visit.allow(ReadObject.on_object(&repository, located.path).at(&located.reference)).await?;
    let file = located.object().await?;
    Ok(view(&catalog.register_table(&call.actor(), &name, metadata_location, file, overwrite == Some(true)).await?))
}

/// Every snapshot is given, whatever the parameter `snapshots` says.
pub async fn load(call: Call<'_>) -> Result<Response> {
    let name = call.table()?;
    let catalog = call.allow([(ReadObject, name.path())]).await?;
    if let Some(known) = text(&call.headers, "if-none-match")
        && catalog.table_tag(&name).await? == unquoted(known)
    {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    let (tag, table) = catalog.table(&name).await?;
    Ok(([(ETAG, format!("\"{tag}\""))], view(&table)).into_response())
}

pub async fn exists(call: Call<'_>) -> Result<Response> {
    let name = call.table()?;
    call.allow([(ReadObject, name.path())]).await?.table_tag(&name).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

#[derive(Deserialize)]
struct Change {
    identifier: Option<Identifier>,
    #[serde(default, deserialize_with = "or_empty")]
    requirements: Vec<Requirement>,
    #[serde(deserialize_with = "or_empty")]
    updates: Vec<Update>,
}

/// Its answer, and each requirement that fails, tells of the table.
async fn change(call: &Call<'_>, changes: &[TableChange]) -> Result<Vec<Table>> {
    let needs = changes.iter().flat_map(|it| [(ReadObject, it.name.path()), (WriteObject, it.name.path())]);
    Ok(call.allow(Vec::from_iter(needs)).await?.change_tables(&call.actor(), changes).await?)
}

pub async fn update(call: Call<'_>) -> Result<Response> {
    let Change { requirements, updates, .. } = call.body().await?;
    Ok(view(&change(&call, &[TableChange { name: call.table()?, requirements, updates }]).await?[0]))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Transaction {
    table_changes: Vec<Change>,
}

pub async fn transaction(call: Call<'_>) -> Result<Response> {
    let Transaction { table_changes } = call.body().await?;
    // Before each of them is judged and recorded.
    TableChange::check_count(table_changes.len())?;
    let named = |Change { identifier, requirements, updates }| {
        let identifier =
            identifier.ok_or_else(|| Invalid("each change of a transaction needs an identifier".into()))?;
        Ok(TableChange { name: identifier.parse()?, requirements, updates })
    };
    change(&call, &table_changes.into_iter().map(named).collect::<Result<Vec<_>>>()?).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// `purgeRequested` changes nothing, since commits and other branches may have the table.
pub async fn drop(call: Call<'_>) -> Result<Response> {
    let name = call.table()?;
    call.allow([(DeleteObject, name.path())]).await?.drop_table(&call.actor(), &name).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

#[derive(Deserialize)]
struct Rename {
    source: Identifier,
    destination: Identifier,
}

pub async fn rename(call: Call<'_>) -> Result<Response> {
    let Rename { source, destination } = call.body().await?;
    let (from, to) = (source.parse()?, destination.parse()?);
    let catalog =
        call.allow([(ReadObject, from.path()), (DeleteObject, from.path()), (WriteObject, to.path())]).await?;
    catalog.rename_table(&call.actor(), &from, &to).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Old clients report after each scan, and log a warning if they are refused.
pub async fn ignore_metrics(call: Call<'_>) -> Result<Response> {
    call.visit.allow_any_user().await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
