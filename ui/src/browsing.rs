//! One request from a browser: who sent it, what it is about, and its way to the API.

use http::{HeaderMap, Method, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};
use varve_model::BranchName;

use crate::ROOT;
use crate::api::{Api, Client, Query, text};
use crate::failure::{Result, optional};
use crate::fields::{Fields, with_query};

pub const PAGE_ITEMS: &str = "100";

/// What the gateway knows of a request.
pub struct Reception {
    pub api: Api,
    /// Whose the session is, if it is valid.
    pub viewer: Option<Viewer>,
    /// Where the browser reaches the gateways.
    pub origin: String,
    pub has_provider: bool,
}

#[derive(Serialize)]
pub struct Viewer {
    pub name: String,
    pub may: Rights,
}

/// Which of the admin's pages to offer. It allows nothing.
#[derive(Serialize)]
pub struct Rights {
    pub users: bool,
    pub groups: bool,
    pub policies: bool,
    pub audit: bool,
    pub cluster: bool,
}

pub struct Browsing {
    pub client: Client,
    pub viewer: Option<Viewer>,
    pub has_provider: bool,
    pub headers: HeaderMap,
    pub path: String,
    pub query: Fields,
    /// Empty outside a repository.
    pub repository: String,
    /// What the API says of it, once a page has been found.
    pub described: Value,
}

pub fn url_in(repository: &str, page: &str, query: Query<'_>) -> String {
    with_query(&format!("{ROOT}/repositories/{repository}/{page}"), query.iter().copied())
}

impl Browsing {
    pub fn url(&self, page: &str, query: Query<'_>) -> String {
        url_in(&self.repository, page, query)
    }

    pub fn here(&self) -> String {
        with_query(&self.path, self.query.pairs())
    }

    pub fn default_branch(&self) -> &str {
        text(&self.described["default_branch"])
    }

    /// The ref in a parameter, or else the default branch. A branch's name alone shows what `$` would.
    pub fn reference(&self, parameter: &str) -> &str {
        Some(self.query.get(parameter).trim().trim_end_matches('$'))
            .filter(|named| !named.is_empty())
            .unwrap_or(self.default_branch())
    }

    pub fn route<'a>(&'a self, below: &[&'a str]) -> Vec<&'a str> {
        [&["repositories", &self.repository], below].concat()
    }

    pub async fn get(&self, below: &[&str], query: Query<'_>) -> Result<Value> {
        self.client.get(&self.route(below), query).await
    }

    pub async fn change(&self, method: Method, below: &[&str], body: Value) -> Result<Value> {
        self.client.change(method, &self.route(below), &[], body).await
    }

    /// The page of a list that follows the place in the parameter `after`.
    pub async fn page_after(&self, after: &str, route: &[&str], query: Query<'_>) -> Result<Value> {
        self.client.get(route, &[query, &[("amount", PAGE_ITEMS), ("after", self.query.get(after))]].concat()).await
    }

    pub async fn list(&self, below: &[&str], query: Query<'_>) -> Result<Value> {
        self.page_after("after", &self.route(below), query).await
    }

    /// `null` if the ref is no branch. A user may write to a branch without the right to ask about it, so then it is
    /// taken for one, whose commit goes by a name.
    pub async fn branch(&self, reference: &str) -> Result<Value> {
        if reference.parse::<BranchName>().is_err() {
            return Ok(Value::Null);
        }
        match self.get(&["branches", reference], &[]).await {
            Err(failure) if failure.status == StatusCode::FORBIDDEN => {
                Ok(json!({ "commit_id": format!("{reference}@") }))
            }
            other => optional(other),
        }
    }
}
