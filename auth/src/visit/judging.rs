//! Judging what the caller asks for.

use futures::FutureExt;
use futures::future::BoxFuture;
use varve_engine::{AuditStep, Error, Holder, Trail, Trigger, Warrant};
use varve_model::RepositoryName;

use super::{Known, Permit, Result, Standing, Visit};
use crate::policy::Verdict;
use crate::{Action, Caller, Need, Refusal};

impl Visit {
    /// Whether the caller's rights are known well enough to allow something by them.
    fn is_current(&self) -> bool {
        matches!(&*self.standing.lock(), Standing::Is(known) if self.auth.engine.trusts(known.caller.version))
    }

    /// Makes sure that the caller's rights are as the leader has them, and still cover what has been allowed.
    async fn refresh(&self) -> Result<()> {
        let Known { caller, is_fresh } = self.known()?;
        if is_fresh && self.is_current() {
            return Ok(());
        }
        let known = self.look_again(&caller).await?;
        self.granted.lock().iter().try_for_each(|need| self.require(&known.caller, need))?;
        *self.standing.lock() = Standing::Is(known);
        Ok(())
    }

    /// Records nothing, and confirms nothing: it is for choosing what to show.
    pub fn may(&self, need: &Need) -> bool {
        let allows = |known: &Known| known.caller.rights.judge(need, self.source) == Verdict::Allowed;
        matches!(&*self.standing.lock(), Standing::Is(known) if allows(known))
    }

    pub fn may_see(&self, repository: &RepositoryName) -> bool {
        self.may(&Action::ListRepositories.on_repository(repository))
            && self.may(&Action::ReadRepository.on_repository(repository).unless_denied())
    }

    /// Tells which of the paths under a prefix the caller may read.
    pub async fn readable<'a>(
        &'a self,
        repository: &'a RepositoryName,
        prefix: &str,
    ) -> Result<impl Fn(&str) -> bool + use<'a>> {
        let all = self.may(&Action::ReadObject.on_object(repository, prefix).as_prefix(true));
        if !all {
            Box::pin(self.refresh()).await?;
        }
        Ok(move |path: &str| all || self.may(&Action::ReadObject.on_object(repository, path)))
    }

    /// If one is refused, only that one is recorded.
    async fn judge(&self, needs: &[Need]) -> Result<()> {
        self.trail.require_room().await?;
        if !(self.is_current() && needs.iter().all(|need| self.may(need))) {
            Box::pin(self.refresh()).await?;
            let caller = self.caller()?;
            needs.iter().try_for_each(|need| self.require(&caller, need))?;
        }
        Ok(())
    }

    pub async fn allow(&self, need: Need) -> Result<Permit> {
        self.judge(std::slice::from_ref(&need)).await?;
        let permit = self.record(step(&need, false));
        self.granted.lock().push(need);
        Ok(permit)
    }

    pub async fn allow_all(&self, mut needs: Vec<Need>) -> Result<()> {
        self.judge(&needs).await?;
        needs.iter().filter(|need| !need.is_implied).for_each(|need| _ = self.record(step(need, false)));
        let mut granted = self.granted.lock();
        needs.append(&mut granted);
        *granted = needs;
        Ok(())
    }

    /// For a listing that shows only what the caller may see.
    pub async fn allow_somewhere(&self, action: Action) -> Result<()> {
        self.trail.require_room().await?;
        self.refresh().await?;
        let (caller, need) = (self.caller()?, action.on_everything());
        let is_somewhere = caller.rights.allows_somewhere(action, self.source);
        self.require(&caller, &if is_somewhere { need.clone().unless_denied() } else { need.clone() })?;
        self.record(step(&need, false));
        Ok(())
    }

    pub async fn allow_any_user(&self) -> Result<()> {
        self.known()?;
        self.judge(&[]).await?;
        self.record_login().await
    }

    fn require(&self, caller: &Caller, need: &Need) -> Result<()> {
        let how = match caller.rights.judge(need, self.source) {
            Verdict::Allowed => return Ok(()),
            Verdict::NotAllowed => "no policy allows",
            Verdict::Denied => "a policy denies",
        };
        self.record(step(need, true));
        Err(Refusal::Denied(format!("{how} user {:?} {need}", caller.user.name)))
    }
}

impl Warrant for Visit {
    fn trail(&self) -> &Trail {
        &self.trail
    }

    fn confirm(&self) -> Option<BoxFuture<'_, varve_engine::Result<()>>> {
        // A login has been granted nothing.
        (!self.is_current() && !self.granted.lock().is_empty()).then(|| {
            let revoked = |refusal| match refusal {
                Refusal::Engine(error) => error,
                other => Error::Revoked(other.to_string()),
            };
            self.refresh().map(move |result| result.map_err(revoked)).boxed()
        })
    }

    fn trigger(&self) -> Option<Trigger> {
        // A post-hook must not fail because a key was rotated before it ran.
        let holder = Holder { key: String::new(), ..self.caller().ok()?.holder() };
        Some(Trigger { holder: Some(holder), source: self.source.to_string(), depth: self.depth })
    }
}

fn step(need: &Need, denied: bool) -> AuditStep {
    // It may not have been validated yet.
    let resource = &need.resource[..need.resource.floor_char_boundary(2 * varve_model::limits::PATH_BYTES)];
    let resource = [resource, if need.is_prefix { "*" } else { "" }].concat();
    AuditStep { action: need.action.name().to_owned(), resource, r#ref: need.reference.clone(), denied, error: None }
}
