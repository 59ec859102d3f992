//! `varve://repository/ref/prefix`. The scheme may be `lakefs://`, or be left out.

use std::str::FromStr;

use anyhow::{Context, bail};
use reqwest::StatusCode;
use varve_model::{Invalid, RepositoryName};

use super::{Commit, Repository, Server, status_of};

fn without_scheme(text: &str) -> &str {
    text.strip_prefix("varve://").or(text.strip_prefix("lakefs://")).unwrap_or(text)
}

pub fn repository_name(text: &str) -> Result<RepositoryName, Invalid> {
    without_scheme(text).trim_end_matches('/').parse()
}

#[derive(Clone)]
pub struct Address {
    repository: RepositoryName,
    /// A ref's name may hold slashes, so only the server knows where the prefix starts.
    rest: String,
}

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = without_scheme(text).split_once('/').filter(|(_, rest)| !rest.is_empty() && !rest.starts_with('/'));
        let (repository, rest) = parts.ok_or_else(|| Invalid("it must be varve://REPOSITORY/REF".into()))?;
        Ok(Self { repository: repository.parse()?, rest: rest.to_owned() })
    }
}

impl Address {
    /// The commit that its ref names now, and its prefix.
    pub async fn resolve(&self, server: &Server) -> anyhow::Result<(Repository, Commit, &str)> {
        let repository = Repository::new(server, self.repository.as_str());
        let (ends, mut first_refusal) = (self.rest.match_indices('/').map(|(at, _)| at).chain([self.rest.len()]), None);
        for end in ends.take(varve_model::limits::REF_NAME_LEVELS) {
            match repository.commit(&self.rest[..end]).await {
                Ok(commit) => return Ok((repository, commit, self.rest.get(end + 1..).unwrap_or(""))),
                Err(error) if matches!(status_of(&error), Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)) => {
                    first_refusal.get_or_insert(error);
                }
                Err(error) => bail!(error),
            }
        }
        let refusal = first_refusal.context("it names no ref")?;
        Err(refusal.context(format!("cannot find {:?} in {}", self.rest, self.repository)))
    }
}
