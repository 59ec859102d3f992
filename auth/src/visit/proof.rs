//! Proving who the caller is.

use std::fmt::Display;
use std::time::Instant;

use varve_engine::{AuditStep, Holder, IdentityKind};

use super::{AUTHENTICATE, Known, Result, Standing, Visit};
use crate::tokens::{CATALOG, LOGIN, NOT_VALID};
use crate::{Caller, Refusal, Token, key_pair};

/// What failures are counted under, if not under a key that exists. No key's id has a space.
const ANY_PROOF: &str = "any proof";
const NO_PROOF: &str = "no proof";
const WRONG_KEY: &str = "the access key id or its secret is wrong";

impl Visit {
    async fn look_up(&self, kind: IdentityKind, name: &str) -> Result<Option<Known>> {
        if let Some(caller) = self.auth.cached_caller(kind, name) {
            return Ok(Some(Known { caller, is_fresh: false }));
        }
        Ok(Box::pin(self.auth.fetch_caller(kind, name)).await?.map(|caller| Known { caller, is_fresh: true }))
    }

    fn attribute(&self, caller: &Caller) {
        let mut event = self.trail.event();
        (event.user, event.key) = (caller.user.name.clone(), caller.key_id().to_owned());
    }

    /// Counts and records a failure. Those past the limit are not recorded, or anyone could fill the log.
    pub(crate) fn refuse(&self, tried: &str, cause: impl Display) -> Refusal {
        *self.standing.lock() = Standing::Nobody;
        if let Some(wait) = self.auth.throttle.fail(self.source, tried, Instant::now()) {
            return Refusal::Throttled(wait);
        }
        self.describe(&cause);
        self.record(AuditStep {
            action: AUTHENTICATE.into(),
            resource: "*".into(),
            denied: true,
            ..Default::default()
        });
        Refusal::Unproved(cause.to_string())
    }

    fn require_patience(&self, known: &Known) -> Result<()> {
        let weak = known.caller.key.as_ref().filter(|key| key.might_be_guessed());
        let wait = weak.and_then(|key| self.auth.throttle.wait(self.source, &key.id, Instant::now()));
        wait.map_or(Ok(()), |wait| Err(Refusal::Throttled(wait)))
    }

    /// For a request that offers no proof, or none that could be guessed, and so is never told to wait.
    pub fn refuse_anonymous(&self, advice: &str) -> Refusal {
        let _ = self.refuse(NO_PROOF, advice);
        Refusal::Unproved(advice.to_owned())
    }

    /// For a proof that is wrong and names no known key.
    pub fn refuse_proof(&self, cause: impl Display) -> Refusal {
        self.refuse(ANY_PROOF, cause)
    }

    /// An id that is unknown is never recorded: it may be a secret in the wrong place.
    async fn claim(&self, id: &str) -> Result<Known> {
        let found = if key_pair::is_key_id(id) { self.look_up(IdentityKind::Key, id).await? } else { None };
        let known = found.ok_or_else(|| self.refuse_proof(WRONG_KEY))?;
        self.require_patience(&known)?;
        self.attribute(&known.caller);
        Ok(known)
    }

    pub async fn prove_key(&self, id: &str, secret: &str) -> Result<()> {
        let known = self.claim(id).await?;
        if !known.caller.key.as_ref().is_some_and(|key| key.has_secret(secret)) {
            return Err(self.refuse(id, WRONG_KEY));
        }
        *self.standing.lock() = Standing::Is(known);
        Ok(())
    }

    /// The secret to check a signature with. One of the next two must follow.
    pub async fn claim_key(&self, id: &str) -> Result<String> {
        let known = self.claim(id).await?;
        let secret =
            known.caller.key.as_ref().map(|key| key.secret.clone()).ok_or_else(|| self.refuse_proof(WRONG_KEY))?;
        *self.standing.lock() = Standing::Claims(known);
        Ok(secret)
    }

    pub fn signature_holds(&self, id: &str) -> Result<()> {
        let standing = std::mem::take(&mut *self.standing.lock());
        match standing {
            Standing::Claims(known) if known.caller.key_id() == id => {
                // Guesses can be held open, each past the first check, and then be finished together.
                self.require_patience(&known)?;
                *self.standing.lock() = Standing::Is(known);
                Ok(())
            }
            _ => Err(Refusal::Unproved(WRONG_KEY.into())),
        }
    }

    /// Refuses a claim that is still open, if there is one.
    pub fn refuse_claim(&self) -> Option<Refusal> {
        let id = if let Standing::Claims(known) = &*self.standing.lock() {
            known.caller.key_id().to_owned()
        } else {
            return None;
        };
        Some(self.refuse(&id, "the signature is wrong"))
    }

    pub async fn prove_token(&self, token: &str) -> Result<()> {
        self.prove_token_for(LOGIN, token).await
    }

    /// A login's token will do too.
    pub async fn prove_token_to_catalog(&self, token: &str) -> Result<()> {
        let is_login = !matches!(self.auth.tokens.holder(LOGIN, token), Err(NOT_VALID));
        self.prove_token_for(if is_login { LOGIN } else { CATALOG }, token).await
    }

    async fn prove_token_for(&self, purpose: &str, token: &str) -> Result<()> {
        let holder = self.auth.tokens.holder(purpose, token);
        self.prove_holder(&holder.map_err(|fault| self.refuse_proof(format_args!("the token {fault}")))?).await
    }

    /// For one whose token or signed URL has been checked.
    pub async fn prove_holder(&self, holder: &Holder) -> Result<()> {
        let (kind, name) = found_by(holder);
        let known = self.require_same(holder, self.look_up(kind, name).await?)?;
        self.attribute(&known.caller);
        *self.standing.lock() = Standing::Is(known);
        Ok(())
    }

    /// The same caller, as the leader has them now.
    pub(super) async fn look_again(&self, caller: &Caller) -> Result<Known> {
        let holder = caller.holder();
        let (kind, name) = found_by(&holder);
        let found = self.auth.fetch_caller(kind, name).await?;
        self.require_same(&holder, found.map(|caller| Known { caller, is_fresh: true }))
    }

    fn require_same(&self, holder: &Holder, found: Option<Known>) -> Result<Known> {
        let known = found.filter(|known| known.caller.user.number == holder.user_number);
        known.ok_or_else(|| self.refuse_proof("its user or its access key has been deleted"))
    }

    /// A token that stands for the key.
    pub async fn log_in(&self, id: &str, secret: &str) -> Result<Token> {
        self.prove_key(id, secret).await?;
        self.issue(LOGIN).await
    }

    pub async fn log_in_to_catalog(&self, id: &str, secret: &str) -> Result<Token> {
        self.prove_key(id, secret).await?;
        self.issue(CATALOG).await
    }

    /// Engines that run for days do this before each token expires. It ends when their key is deleted.
    pub async fn renew_catalog_token(&self, token: &str) -> Result<Token> {
        self.prove_token_for(CATALOG, token).await?;
        self.issue(CATALOG).await
    }

    async fn issue(&self, purpose: &str) -> Result<Token> {
        self.allow_any_user().await?;
        Ok(self.auth.tokens.for_holder(purpose, self.caller()?.holder(), self.auth.login_lifetime)?)
    }
}

fn found_by(holder: &Holder) -> (IdentityKind, &str) {
    if holder.key.is_empty() { (IdentityKind::User, &holder.user) } else { (IdentityKind::Key, &holder.key) }
}
