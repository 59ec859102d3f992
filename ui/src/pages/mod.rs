//! Every page. Each gathers what the template of its name shows.

mod admin;
mod changes;
mod history;
mod hooks;
mod objects;
mod pulls;
mod repositories;
mod tables;

use futures::future::BoxFuture;
use serde_json::Value;

pub use self::admin::AUDIT_FILTERS;
use crate::browsing::Browsing;
use crate::failure::Result;

pub struct Page {
    within: &'static str,
    pub name: &'static str,
    pub gather: for<'a> fn(&'a Browsing) -> BoxFuture<'a, Result<Value>>,
}

macro_rules! pages {
    ($($within:literal: { $($name:literal => $gather:path,)+ })+) => {
        pub const PAGES: &[Page] = &[$($(Page { within: $within, name: $name, gather: |it| Box::pin($gather(it)) },)+)+];
    };
}

pages! {
    "": {
        "repositories" => repositories::list,
        "account" => admin::account,
    }
    "repository": {
        "objects" => objects::folder,
        "object" => objects::object,
        "changes" => changes::uncommitted,
        "compare" => changes::compare,
        "diff" => changes::one_object,
        "commits" => history::log,
        "commit" => history::commit,
        "reflog" => history::reflog,
        "branches" => repositories::branches,
        "tags" => repositories::tags,
        "pulls" => pulls::list,
        "pull" => pulls::one,
        "tables" => tables::list,
        "table" => tables::one,
        "table-diff" => tables::diff,
        "runs" => hooks::runs,
        "run" => hooks::run,
        "settings" => repositories::settings,
        "retention" => repositories::retention,
    }
    "admin": {
        "users" => admin::users,
        "user" => admin::user,
        "groups" => admin::groups,
        "group" => admin::group,
        "policies" => admin::policies,
        "policy" => admin::policy,
        "audit" => admin::audit,
        "cluster" => admin::cluster,
    }
}

pub fn named(within: &str, name: &str) -> Option<&'static Page> {
    PAGES.iter().find(|page| (page.within, page.name) == (within, name))
}
