//! What forms do. Each names its action in the field `do`.

mod admin;
mod repositories;
mod versions;

use serde_json::Value;

use crate::browsing::Browsing;
use crate::failure::{Failure, Result};
use crate::fields::Fields;

pub enum Done {
    /// To another page, or to this one again.
    Go { to: Option<String>, notice: String },
    /// A new key, with its secret.
    Reveal(Value),
}

fn stay(notice: impl ToString) -> Result<Done> {
    Ok(Done::Go { to: None, notice: notice.to_string() })
}

fn go(to: String, notice: impl ToString) -> Result<Done> {
    Ok(Done::Go { to: Some(to), notice: notice.to_string() })
}

pub async fn run(browsing: &Browsing, form: &Fields) -> Result<Done> {
    macro_rules! actions {
        ($($($name:literal)|+ => $act:path,)+) => {
            match form.get("do") {
                $($($name)|+ => Box::pin($act(browsing, form)).await,)+
                other => Err(Failure::invalid(format!("there is no action {other:?}"))),
            }
        };
    }
    actions! {
        "create-repository" => repositories::create,
        "delete-repository" => repositories::delete,
        "protect" | "unprotect" => repositories::protect,
        "set-retention" => repositories::set_retention,
        "clear-retention" => repositories::clear_retention,
        "collect" | "count-garbage" => repositories::collect,
        "cancel-collection" => repositories::cancel_collection,
        "create-branch" => versions::create_branch,
        "delete-branch" => versions::delete_branch,
        "restore-branch" => versions::restore_branch,
        "create-tag" => versions::create_tag,
        "delete-tag" => versions::delete_tag,
        "delete-object" => versions::delete_object,
        "delete-folder" => versions::delete_folder,
        "discard" | "discard-all" => versions::discard,
        "commit" => versions::commit,
        "merge" => versions::merge,
        "revert" | "cherry-pick" | "rollback" => versions::replay,
        "open-pull" => versions::open_pull,
        "edit-pull" | "close-pull" | "reopen-pull" => versions::update_pull,
        "merge-pull" => versions::merge_pull,
        "create-user" | "create-group" => admin::create,
        "delete-user" | "delete-group" | "delete-policy" => admin::delete,
        "create-policy" | "update-policy" => admin::save_policy,
        "join-group" | "add-member" | "leave-group" | "remove-member" => admin::set_member,
        "attach-policy" | "detach-policy" => admin::attach,
        "set-acl" => admin::set_acl,
        "create-key" => admin::create_key,
        "delete-key" => admin::delete_key,
    }
}
