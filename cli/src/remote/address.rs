//! `varve://repository/ref/path`. The scheme may be `lakefs://`, or be left out where nothing else could be meant.

use std::fmt;
use std::str::FromStr;

use reqwest::StatusCode;
use varve_model::{BranchName, Invalid, RefExpr, RepositoryName};

use super::{Commit, Record, Repository, Server, if_allowed, is_denial, status_of, unless};
use crate::exit::Exit;
use crate::output::plain;

fn after_scheme(text: &str) -> Option<&str> {
    text.strip_prefix("varve://").or(text.strip_prefix("lakefs://"))
}

pub fn repository_name(text: &str) -> Result<RepositoryName, Invalid> {
    after_scheme(text).unwrap_or(text).trim_end_matches('/').parse()
}

#[derive(Clone)]
pub struct Address {
    repository: RepositoryName,
    /// A ref's name may hold slashes, so only the server knows where the path starts.
    pub rest: String,
}

/// An address whose ref and path have been told apart.
#[derive(Clone)]
pub struct Place {
    pub repository: Repository,
    pub reference: String,
    pub path: String,
}

/// An address, or only a ref of a repository that another argument names.
#[derive(Clone)]
pub enum Relative {
    Address(Address),
    Ref(String),
}

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = after_scheme(text).unwrap_or(text);
        let (repository, rest) = text.split_once('/').unwrap_or((text, ""));
        if repository.is_empty() || repository.ends_with(':') || rest.starts_with('/') {
            return Err(Invalid("it must be varve://REPOSITORY/REF/PATH".into()));
        }
        Ok(Self { repository: repository.parse()?, rest: rest.to_owned() })
    }
}

impl FromStr for Relative {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match after_scheme(text) {
            Some(_) => text.parse().map(Self::Address),
            None => text.parse::<RefExpr>().map(|_| Self::Ref(text.to_owned())),
        }
    }
}

impl Address {
    pub fn repository(&self, server: &Server) -> Repository {
        Repository::new(server, self.repository.as_str())
    }

    /// All that follows the repository. A change is never made to a branch that was not named.
    pub fn name(&self) -> anyhow::Result<&str> {
        let lacking = || {
            let hint = format!("add it, as in varve://{}/main", self.repository);
            Exit::Usage.error(format_args!("varve://{} names no branch or other ref", self.repository), hint)
        };
        Some(self.rest.trim_end_matches('/')).filter(|name| !name.is_empty()).ok_or_else(lacking)
    }

    /// For an address with no path.
    pub fn reference(&self) -> anyhow::Result<&str> {
        let name = self.name()?;
        name.parse::<RefExpr>().map(|_| name).map_err(|invalid| Exit::Usage.error(invalid, ""))
    }

    /// For a change. Another ref may have the same objects as a branch, and would pass for a copy of them.
    pub async fn locate_on_branch(&self, server: &Server) -> anyhow::Result<Place> {
        self.name()?;
        let place = self.locate(server).await?;
        let (repository, name) = (&place.repository, &place.reference);
        if name.parse::<BranchName>().is_ok() {
            let found = if_allowed(repository.get::<Record>(&["branches", name], &[]).await);
            if unless(StatusCode::NOT_FOUND, found)?.is_some() {
                return Ok(place);
            }
        }
        if_allowed(repository.commit(name).await)?;
        let message = format!("{} is not a branch, so it cannot be changed", plain(name));
        Err(Exit::Guarded.error(message, "`varve branch create` makes a branch from it"))
    }

    /// A repository alone stands for its default branch.
    pub async fn locate(&self, server: &Server) -> anyhow::Result<Place> {
        let repository = self.repository(server);
        if self.rest.is_empty() {
            return Ok(Place { reference: repository.default_branch().await?, repository, path: String::new() });
        }
        let first = self.rest.split('/').next().unwrap_or_default();
        first.parse::<RefExpr>().map_err(|invalid| Exit::Usage.error(invalid, ""))?;
        let end = if first == self.name()? { first.len() } else { self.end_of_ref(&repository).await? };
        let path = self.rest.get(end + 1..).unwrap_or_default().to_owned();
        Ok(Place { repository, reference: self.rest[..end].trim_end_matches('$').to_owned(), path })
    }

    async fn end_of_ref(&self, repository: &Repository) -> anyhow::Result<usize> {
        let ends = self.rest.match_indices('/').map(|(at, _)| at).chain([self.rest.len()]);
        let (mut by_id, mut first_refusal) = (None, None);
        for end in ends.take_while(|&end| self.rest[..end].parse::<RefExpr>().is_ok()) {
            match repository.commit(self.rest[..end].trim_end_matches('$')).await {
                // A name wins over the start of an id.
                Ok(commit) if end < commit.id.len() && commit.id.starts_with(&self.rest[..end]) => by_id = Some(end),
                Ok(_) => return Ok(end),
                // One who may only write can spell a ref's slashes as two dots.
                Err(error) if is_denial(&error) => return Ok(end),
                Err(error) if matches!(status_of(&error), Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)) => {
                    first_refusal.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        let refusal = first_refusal.unwrap_or_else(|| anyhow::anyhow!("it names no ref"));
        by_id.ok_or_else(|| refusal.context(format!("cannot find {:?} in {}", self.rest, self.repository)))
    }

    /// The commit that its ref names now, and its path.
    pub async fn resolve(&self, server: &Server) -> anyhow::Result<(Repository, Commit, String)> {
        let Place { repository, reference, path } = self.locate(server).await?;
        let commit = repository.commit(&reference).await?;
        Ok((repository, commit, path))
    }
}

impl Relative {
    pub fn within(&self, repository: &Repository) -> anyhow::Result<&str> {
        match self {
            Self::Ref(reference) => Ok(reference),
            Self::Address(address) if address.repository.as_str() == repository.name => address.reference(),
            Self::Address(address) => {
                let message = format!("{} and {} are different repositories", repository.name, address.repository);
                Err(Exit::Usage.error(message, "`varve cp -r` copies objects from one to another"))
            }
        }
    }

    /// The repository that either names, and the two refs.
    pub fn both<'a>(&'a self, other: &'a Self, server: &Server) -> anyhow::Result<(Repository, &'a str, &'a str)> {
        let ((Self::Address(address), _) | (_, Self::Address(address))) = (self, other) else {
            return Err(Exit::Usage.error("no repository is named", "write one of the two as varve://REPOSITORY/REF"));
        };
        let repository = address.repository(server);
        let (first, second) = (self.within(&repository)?, other.within(&repository)?);
        Ok((repository, first, second))
    }
}

impl Place {
    /// What the paths in it start with, if it is taken for a folder.
    pub fn folder(&self) -> String {
        if self.is_folder() { self.path.clone() } else { format!("{}/", self.path) }
    }

    /// Whether it is spelt as one.
    pub fn is_folder(&self) -> bool {
        self.path.is_empty() || self.path.ends_with('/')
    }

    /// Whether a path is this object, or is in this folder.
    pub fn covers(&self, path: &str) -> bool {
        path.strip_prefix(&self.path).is_some_and(|rest| self.is_folder() || rest.is_empty() || rest.starts_with('/'))
    }

    pub fn at(&self, path: impl Into<String>) -> Self {
        Self { repository: self.repository.clone(), reference: self.reference.clone(), path: path.into() }
    }

    pub fn is_beside(&self, other: &Self) -> bool {
        let spelt = |place: &Self| place.reference.replace("..", "/");
        self.repository.name == other.repository.name && spelt(self) == spelt(other)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        plain(format_args!("varve://{}/{}", self.repository, self.rest)).fmt(f)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { repository, reference, path } = self;
        write!(f, "{}", plain(format_args!("varve://{}/{reference}/{path}", repository.name)))
    }
}
