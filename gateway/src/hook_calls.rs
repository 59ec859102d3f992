//! The REST API for the scripts of hooks. A call is judged and recorded like any other. It is part of a request or a job
//! that is already under way, so it is never shed, and is served while the gateway drains.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use varve_actions::{Api, Body};
use varve_engine::{Error, RunOrder};

use crate::rest::{Failure, ROOT};
use crate::router::{Gateway, error_of};

/// The gateway holds the engine, which holds the hooks.
pub struct HookCalls(Weak<Gateway>);

impl Gateway {
    pub fn hook_calls(self: &Arc<Self>) -> HookCalls {
        HookCalls(Arc::downgrade(self))
    }
}

impl HookCalls {
    async fn answer(&self, order: &RunOrder, request: http::Request<Bytes>) -> Result<Response, Failure> {
        let gateway = self.0.upgrade().ok_or_else(|| Error::Unavailable("the gateway has stopped".into()))?;
        let trigger = order.trigger.clone().unwrap_or_default();
        let visit = Arc::new(gateway.shared.auth.visit_for_hook(&trigger, &order.id).await?);
        let (mut request, uri) = (request.map(axum::body::Body::from), |uri: &_| format!("{ROOT}{uri}").parse());
        *request.uri_mut() = uri(request.uri()).map_err(|_| Failure::bad_request("the URL is too long"))?;
        request.extensions_mut().insert(visit.clone());
        let response = gateway.rest.handle(request).await;
        visit.finish(&error_of(&response));
        Ok(response)
    }
}

#[async_trait]
impl Api for HookCalls {
    async fn call(&self, order: &RunOrder, request: http::Request<Bytes>) -> http::Response<Body> {
        let response = self.answer(order, request).await.into_response();
        response.map(|body| body.into_data_stream().map_err(std::io::Error::other).boxed())
    }
}
