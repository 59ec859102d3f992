//! Calling the gateway's APIs as the one who is logged in.

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::request::Builder;
use http::{Method, Request, StatusCode};
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::fields::{encode, with_query};

/// Above a page of the largest records, and the metadata of a large table.
const ANSWER_BYTES: usize = 64 << 20;

/// It takes a request for a path under `/api/v1` or `/iceberg/v1`.
pub type Api = Arc<dyn Fn(Request<Body>) -> BoxFuture<'static, Response> + Send + Sync>;
pub type Query<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub struct Client {
    pub api: Api,
    pub token: String,
    /// Where the browser reaches the gateways, which some answers name.
    pub origin: String,
}

/// The start of a body, and whether that is all of it.
pub async fn read(response: Response, most_bytes: usize) -> Result<(Bytes, bool)> {
    let (mut chunks, mut bytes) = (response.into_body().into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| Failure::new(StatusCode::SERVICE_UNAVAILABLE, error))?;
        if bytes.len() + chunk.len() > most_bytes {
            bytes.extend_from_slice(&chunk[..most_bytes - bytes.len()]);
            return Ok((bytes.into(), false));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes.into(), true))
}

/// `null` for a body that is not JSON.
async fn json_of(response: Response) -> Result<Value> {
    match read(response, ANSWER_BYTES).await? {
        (bytes, true) => Ok(serde_json::from_slice(&bytes).unwrap_or_default()),
        (_, false) => Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "it is too large to show")),
    }
}

impl Client {
    fn under(&self, root: &str, method: Method, route: &[&str], query: Query<'_>) -> Result<Builder> {
        if route.contains(&"") {
            return Err(Failure::invalid("a name is missing"));
        }
        let path = route.iter().fold(root.to_owned(), |path, segment| format!("{path}/{}", encode(segment)));
        let request = Request::builder().method(method).uri(with_query(&path, query.iter().copied()));
        let (scheme, host) = self.origin.split_once("://").unwrap_or_default();
        let request = request.header(HOST, host).header("x-forwarded-proto", scheme);
        Ok(request.header(AUTHORIZATION, format!("Bearer {}", self.token)))
    }

    pub fn request(&self, method: Method, route: &[&str], query: Query<'_>) -> Result<Builder> {
        self.under("/api/v1", method, route, query)
    }

    pub async fn send(&self, request: Builder, body: Body) -> Result<Response> {
        let response = (self.api)(request.body(body).map_err(Failure::invalid)?).await;
        match response.status() {
            status if status.as_u16() < 400 => Ok(response),
            status => Err(Failure::of_api(status, &json_of(response).await?)),
        }
    }

    pub async fn get(&self, route: &[&str], query: Query<'_>) -> Result<Value> {
        json_of(self.send(self.request(Method::GET, route, query)?, Body::empty()).await?).await
    }

    pub async fn get_from_catalog(&self, route: &[&str], query: Query<'_>) -> Result<Value> {
        json_of(self.send(self.under("/iceberg/v1", Method::GET, route, query)?, Body::empty()).await?).await
    }

    pub async fn change(&self, method: Method, route: &[&str], query: Query<'_>, body: Value) -> Result<Value> {
        let request = self.request(method, route, query)?.header(CONTENT_TYPE, "application/json");
        json_of(self.send(request, body.to_string().into()).await?).await
    }
}

/// Empty if it is not text.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items on a page of a list.
pub fn results(page: &Value) -> &[Value] {
    page["results"].as_array().map_or(&[], Vec::as_slice)
}

pub fn results_mut(page: &mut Value) -> &mut [Value] {
    page.get_mut("results").and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}
