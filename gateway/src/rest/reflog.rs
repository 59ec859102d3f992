//! Where a branch has been, and deleted branches. lakeFS has none of this.

use axum::Json;
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use varve_engine::ReflogPosition;
use varve_model::format_time;

use super::call::Call;
use super::views::{self, List, Ref};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(reflog)).routes(routes!(deleted)).routes(routes!(restore))
}

#[derive(Serialize, ToSchema)]
struct ReflogEntry {
    branch: String,
    /// `<branch>@<time>` is `commit_id`, until the next entry.
    #[schema(format = DateTime)]
    time: String,
    /// One of create, commit, merge, revert, cherry_pick, import, rollback, hard_reset, delete, restore and migration.
    operation: String,
    user: String,
    /// Empty for a creation.
    previous_commit_id: String,
    /// Empty for a deletion.
    commit_id: String,
}

fn view(entry: varve_engine::ReflogEntry) -> ReflogEntry {
    ReflogEntry {
        time: format_time(entry.time_ms),
        operation: entry.cause().as_str_name().to_lowercase(),
        previous_commit_id: hex::encode(entry.before),
        commit_id: hex::encode(entry.after),
        branch: entry.branch,
        user: entry.user,
    }
}

/// List the moves of a branch's head, newest first
#[utoipa::path(get, path = "/repositories/{repository}/branches/{branch}/reflog",
    operation_id = "getReflog", tag = "branches",
    params(("after", Query), ("amount", Query)),
    responses((status = 200, body = List<ReflogEntry>)))]
async fn reflog(call: Call) -> Result<List<ReflogEntry>> {
    let page =
        call.engine.reflog(&call.repository()?, &call.branch()?, call.optional("after")?, call.amount()?).await?;
    Ok(views::list(page, |entry| ReflogPosition::from(entry).to_string(), view))
}

#[derive(Serialize, ToSchema)]
struct DeletedBranch {
    id: String,
    /// What a restore brings back.
    commit_id: String,
    /// When it was deleted, and by whom.
    #[schema(format = DateTime)]
    time: String,
    user: String,
}

/// List the branches that can be restored
#[utoipa::path(get, path = "/repositories/{repository}/deleted_branches",
    operation_id = "listDeletedBranches", tag = "branches",
    params(("prefix", Query), ("after", Query), ("amount", Query), ("show_hidden", Query)),
    responses((status = 200, body = List<DeletedBranch>)))]
async fn deleted(call: Call) -> Result<List<DeletedBranch>> {
    let page =
        call.engine.deleted_branches(&call.repository()?, &call.page()?, call.flag("show_hidden", false)?).await?;
    let view = |entry: varve_engine::ReflogEntry| DeletedBranch {
        time: format_time(entry.time_ms),
        commit_id: hex::encode(entry.before),
        id: entry.branch,
        user: entry.user,
    };
    Ok(views::list(page, |entry| entry.branch.clone(), view))
}

/// Restore a deleted branch, at its last commit
#[utoipa::path(post, path = "/repositories/{repository}/branches/{branch}/restore",
    operation_id = "restoreBranch", tag = "branches",
    params(("force", Query)),
    responses((status = 201, body = Ref)))]
async fn restore(call: Call) -> Result<(StatusCode, Json<Ref>)> {
    let name = call.branch()?;
    let commit = call.engine.restore_branch(&call.forcing_actor()?, &call.repository()?, &name).await?;
    Ok((StatusCode::CREATED, Json(Ref::new(name, commit))))
}
