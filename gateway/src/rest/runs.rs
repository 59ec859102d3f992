//! The runs of hooks, and what each hook wrote.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::{HookStatus, Page, PageQuery, Run, RunFilter};
use varve_model::format_time;

use super::call::Call;
use super::views::{self, Bytes, List};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list)).routes(routes!(get)).routes(routes!(hooks)).routes(routes!(output))
}

#[derive(Serialize, ToSchema)]
struct ActionRun {
    run_id: String,
    /// Empty for a tag's event.
    branch: String,
    #[schema(format = DateTime)]
    start_time: String,
    #[schema(format = DateTime)]
    end_time: String,
    event_type: String,
    /// Either completed or failed.
    status: &'static str,
    /// For a pre-hook, the commit that was judged, which may never have landed.
    commit_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tag: Option<String>,
    /// Whose change it was.
    user: String,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct HookRun {
    hook_run_id: String,
    action: String,
    hook_id: String,
    /// For one that was skipped, its run's.
    #[schema(format = DateTime)]
    start_time: String,
    #[schema(format = DateTime)]
    #[serde(skip_serializing_if = "Option::is_none")]
    end_time: Option<String>,
    /// One of completed, failed and skipped.
    status: String,
}

fn view(run: Run) -> ActionRun {
    let given = |text: String| Some(text).filter(|text| !text.is_empty());
    ActionRun {
        status: if run.error.is_empty() { "completed" } else { "failed" },
        run_id: run.id,
        branch: run.branch,
        start_time: format_time(run.start_ms),
        end_time: format_time(run.end_ms),
        event_type: run.event,
        commit_id: run.commit_id,
        tag: given(run.tag),
        user: run.user,
        error: given(run.error),
    }
}

/// List the runs of hooks that have ended, newest first
#[utoipa::path(get, path = "/repositories/{repository}/actions/runs",
    operation_id = "listRepositoryRuns", tag = "actions",
    params(("after", Query), ("amount", Query), ("branch", Query), ("commit", Query)),
    responses((status = 200, body = List<ActionRun>)))]
async fn list(call: Call) -> Result<List<ActionRun>> {
    let filter = RunFilter { branch: call.optional("branch")?, commit: call.optional("commit")? };
    let (after, limit) = (call.text("after").unwrap_or_default().to_owned(), call.amount()?);
    let page =
        call.engine.runs(&call.repository()?, &filter, &PageQuery { after, limit, ..Default::default() }).await?;
    Ok(views::list(page, |run| run.id.clone(), view))
}

/// Get a run
#[utoipa::path(get, path = "/repositories/{repository}/actions/runs/{run_id}",
    operation_id = "getRun", tag = "actions",
    responses((status = 200, body = ActionRun)))]
async fn get(call: Call) -> Result<Json<ActionRun>> {
    Ok(Json(view(call.engine.run(&call.repository()?, call.segment_text("run_id")).await?)))
}

/// List the hooks of a run
#[utoipa::path(get, path = "/repositories/{repository}/actions/runs/{run_id}/hooks",
    operation_id = "listRunHooks", tag = "actions",
    params(("after", Query), ("amount", Query), ("show_skipped", Query)),
    responses((status = 200, body = List<HookRun>)))]
async fn hooks(call: Call) -> Result<List<HookRun>> {
    // lakeFS's SDKs fail on a status that its specification does not have.
    let (after, show_skipped) = (call.text("after").unwrap_or_default(), call.flag("show_skipped", false)?);
    let Run { mut hooks, start_ms, .. } = call.engine.run(&call.repository()?, call.segment_text("run_id")).await?;
    hooks.retain(|hook| hook.id.as_str() > after && (show_skipped || hook.status() != HookStatus::Skipped));
    let view = |hook: varve_engine::HookRun| HookRun {
        start_time: format_time(hook.start_ms.max(start_ms)),
        end_time: (hook.status() != HookStatus::Skipped).then(|| format_time(hook.end_ms)),
        status: hook.status().as_str_name().to_lowercase(),
        hook_run_id: hook.id,
        action: hook.action,
        hook_id: hook.name,
    };
    Ok(views::list(Page::cut(hooks, call.amount()?), |hook| hook.id.clone(), view))
}

/// Get what a hook wrote
#[utoipa::path(get, path = "/repositories/{repository}/actions/runs/{run_id}/hooks/{hook_run_id}/output",
    operation_id = "getRunHookOutput", tag = "actions",
    responses((status = 200, content_type = "application/octet-stream", body = Bytes)))]
async fn output(call: Call) -> Result<Response> {
    let (run, hook) = (call.segment_text("run_id"), call.segment_text("hook_run_id"));
    let output = call.engine.hook_output(&call.repository()?, run, hook).await?;
    // It was found, so its id is Varve's own text.
    let name = format!("attachment; filename={hook}.log");
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, &name)], output).into_response())
}
