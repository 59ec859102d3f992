//! The runs of hooks, and their logs.

use axum::body::Body;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::api::{results_mut, text};
use crate::browsing::Browsing;
use crate::failure::{Failure, Result};

const HOOKS_ON_A_PAGE: &str = "20";
/// From its end, which is where a failure is.
const LOG_BYTES: usize = 64 << 10;

pub async fn runs(browsing: &Browsing) -> Result<Value> {
    let filters = ["branch", "commit"].map(|name| (name, browsing.query.get(name).trim()));
    Ok(json!({ "list": browsing.list(&["actions", "runs"], &filters).await? }))
}

async fn add_log(browsing: &Browsing, hook: &mut Value) -> Result<()> {
    let route =
        browsing.route(&["actions", "runs", browsing.query.get("id"), "hooks", text(&hook["hook_run_id"]), "output"]);
    let response = browsing.client.send(browsing.client.request(Method::GET, &route, &[])?, Body::empty()).await?;
    let (mut chunks, mut end, mut is_cut) = (response.into_body().into_data_stream(), Vec::new(), false);
    while let Some(chunk) =
        chunks.try_next().await.map_err(|error| Failure::new(StatusCode::SERVICE_UNAVAILABLE, error))?
    {
        is_cut |= end.len() + chunk.len() > LOG_BYTES;
        end.extend_from_slice(&chunk[chunk.len().saturating_sub(LOG_BYTES)..]);
        end.drain(..end.len().saturating_sub(LOG_BYTES));
    }
    hook["log"] = json!({ "text": String::from_utf8_lossy(&end), "is_cut": is_cut });
    Ok(())
}

pub async fn run(browsing: &Browsing) -> Result<Value> {
    let id = browsing.query.get("id");
    let run = browsing.get(&["actions", "runs", id], &[]).await?;
    let query = [("show_skipped", "true"), ("amount", HOOKS_ON_A_PAGE)];
    let mut hooks = browsing.list(&["actions", "runs", id, "hooks"], &query).await?;
    let ran = results_mut(&mut hooks).iter_mut().filter(|hook| hook["status"] != "skipped");
    let logs = Vec::from_iter(ran.map(|hook| add_log(browsing, hook)));
    stream::iter(logs).buffer_unordered(2).try_collect::<()>().await?;
    Ok(json!({ "run": run, "list": hooks }))
}
