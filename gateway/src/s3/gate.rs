//! Asking permission for what an S3 request names.
//!
//! A branch's name may hold slashes, so a key's path is known only once its ref has been found. That lookup comes
//! first. A caller who is then refused is told only the resource, which shows where the key was split.

use std::sync::Arc;

use s3s::{S3Request, S3Result};
use varve_auth::{Action, Need, Permit, Visit};
use varve_engine::{Actor, Engine, Error, Located, Object, Place, Target, Upload};
use varve_model::{RefExpr, RepositoryName};

use super::error::{from_engine, from_visit};
use super::{access, repository};

pub struct Gate {
    pub engine: Arc<Engine>,
    pub visit: Arc<Visit>,
}

/// For a key whose ref is not there.
fn as_first_split(action: Action, repository: &RepositoryName, key: &str) -> Need {
    let (reference, path) = key.split_once('/').unwrap_or((key, ""));
    let need = action.on_object(repository, path);
    if let Ok(reference) = reference.parse::<RefExpr>() { need.at(reference) } else { need }
}

impl Gate {
    pub fn new<T>(engine: &Arc<Engine>, request: &S3Request<T>) -> S3Result<Self> {
        Ok(Self { engine: engine.clone(), visit: access::visit(&request.extensions)? })
    }

    pub fn actor(&self) -> Actor {
        self.visit.actor(false)
    }

    pub async fn allow(&self, need: Need) -> S3Result<Permit> {
        self.visit.allow(need).await.map_err(from_visit)
    }

    pub async fn bucket(&self, action: Action, bucket: &str) -> S3Result<RepositoryName> {
        let repository = repository(bucket)?;
        self.allow(action.on_repository(&repository)).await.map(|_| repository)
    }

    /// A listing of the top level's folders is one of branches.
    pub async fn listing(&self, bucket: &str, prefix: Option<&str>, delimiter: Option<&str>) -> S3Result<()> {
        let of_branches = delimiter == Some("/") && !prefix.unwrap_or_default().contains('/');
        self.bucket(if of_branches { Action::ListBranches } else { Action::ListObjects }, bucket).await.map(drop)
    }

    /// `place` is a key. The inner result is the lookup's.
    pub async fn locate<'p>(
        &self,
        action: Action,
        bucket: &str,
        place: &'p Place,
    ) -> S3Result<(Permit, Result<Located<'p>, Error>)> {
        let repository = repository(bucket)?;
        let located = match self.engine.locate(&repository, place).await {
            Err(error) if error.outcome_is_unknown() => return Err(from_engine(error)),
            other => other,
        };
        let need = match (&located, place) {
            (Ok(found), _) => action.on_object(&repository, found.path).at(&found.reference),
            (Err(_), Place::Key(key)) => as_first_split(action, &repository, key),
            (Err(_), Place::Path(reference, path)) => action.on_object(&repository, path.as_str()).at(reference),
        };
        Ok((self.allow(need).await?, located))
    }

    /// The object, and its path.
    pub async fn read(&self, bucket: &str, key: &str) -> S3Result<Result<(Object, String), Error>> {
        let place = Place::Key(key.to_owned());
        let (_, located) = self.locate(Action::ReadObject, bucket, &place).await?;
        Ok(async {
            let located = located?;
            let path = located.path.to_owned();
            Ok((located.object().await?, path))
        }
        .await)
    }

    pub async fn write(&self, bucket: &str, key: &str) -> S3Result<Result<Target, Error>> {
        let place = Place::Key(key.to_owned());
        let (_, located) = self.locate(Action::WriteObject, bucket, &place).await?;
        Ok(Target::at(&self.actor(), located))
    }

    pub async fn upload(&self, bucket: &str, key: &str, id: &str) -> S3Result<Upload> {
        let (action, repository) = (Action::WriteObject, repository(bucket)?);
        let upload = self.engine.upload(&repository, key, id).await;
        match &upload {
            Ok(Upload { record, .. }) => {
                _ = self.allow(action.on_object(&repository, &record.path).at(&record.branch)).await?
            }
            Err(error) if error.outcome_is_unknown() => {}
            // A client that may write there must be told that its upload is gone, whatever its branch is called.
            Err(_) => _ = self.locate(action, bucket, &Place::Key(key.to_owned())).await?,
        }
        upload.map_err(from_engine)
    }
}
