//! Logging in at an OpenID Connect provider, by the authorization code flow.
//!
//! A browser is sent to the `provider` with a signed ticket in a cookie, so that it may come back to any gateway. The
//! `claims` of its ID token then say which user it is, and in which groups.

mod claims;
mod provider;

use std::sync::Arc;
use std::time::Duration;

use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use varve_engine::change_identities::Kind as Change;
use varve_engine::{Error, Holder};

pub use self::claims::GroupMapping;
pub use self::provider::{Issuer, Provider, ProviderSettings};
use crate::{Refusal, Token, Visit};

/// The purpose of tickets, and what failures here are counted under. No key's id has a space.
const SIGN_IN: &str = "sign in";
const TICKET_LIFETIME: Duration = Duration::from_secs(10 * 60);

/// What ties the provider's answer to the browser that asked.
#[derive(Serialize, Deserialize)]
struct Ticket {
    state: String,
    nonce: String,
    verifier: String,
    redirect_uri: String,
}

pub struct Departure {
    pub url: String,
    /// For the browser to keep, and to show when it comes back.
    pub ticket: String,
    pub lifetime: Duration,
}

impl Visit {
    fn provider(&self) -> Result<&Provider, Error> {
        self.auth.provider.as_ref().ok_or_else(|| Error::NotFound("an OpenID Connect provider (--oidc-issuer)".into()))
    }

    pub async fn depart(&self, redirect_uri: String) -> Result<Departure, Error> {
        let [state, nonce, verifier] = [(); 3].map(|()| Alphanumeric.sample_string(&mut rand::rng(), 48));
        let ticket = Ticket { state, nonce, verifier, redirect_uri };
        let url = self.provider()?.authorization_url(&ticket).await?;
        let ticket = self.auth.tokens.sign(SIGN_IN, ticket, TICKET_LIFETIME)?.text;
        Ok(Departure { url, ticket, lifetime: TICKET_LIFETIME })
    }

    /// For a browser that has come back, with a code or with the provider's reason for giving none.
    pub async fn arrive(
        self: &Arc<Self>,
        ticket: &str,
        state: &str,
        code: Result<&str, &str>,
    ) -> Result<Token, Refusal> {
        self.provider()?;
        let begin_again = |fault| self.refuse_anonymous(&format!("the login's cookie {fault}: begin again"));
        let ticket: Ticket = self.auth.tokens.open(SIGN_IN, ticket).map_err(begin_again)?;
        if !bool::from(ticket.state.as_bytes().ct_eq(state.as_bytes())) {
            return Err(begin_again("is from another login"));
        }
        let code = code.map_err(|reason| self.refuse_anonymous(&provider::said(reason)))?;
        self.sign_in(code, &ticket.redirect_uri, Some(&ticket), self.auth.login_lifetime).await
    }

    /// For a client that has got a code by itself. Its token lasts no longer than any other.
    pub async fn redeem_code(
        self: &Arc<Self>,
        code: &str,
        redirect_uri: &str,
        lifetime: Option<Duration>,
    ) -> Result<Token, Refusal> {
        let longest = self.auth.login_lifetime;
        self.sign_in(code, redirect_uri, None, lifetime.map_or(longest, |asked| asked.min(longest))).await
    }

    async fn sign_in(
        self: &Arc<Self>,
        code: &str,
        redirect_uri: &str,
        ticket: Option<&Ticket>,
        lifetime: Duration,
    ) -> Result<Token, Refusal> {
        let provider = self.provider()?;
        let account = provider.exchange(code, redirect_uri, ticket).await?;
        let account = account.and_then(|claims| claims::account(&claims, &provider.settings));
        let account = account.map_err(|cause| self.refuse(SIGN_IN, cause))?;
        self.act_as(account.user.as_ref().map_or("", |user| &user.name));
        self.describe(format_args!("groups {:?}", account.groups));
        self.record_login().await?;
        let user = match self.auth.engine.change_identities(&self.actor(false), Change::SignIn(account)).await {
            Err(Error::IdentityExists(user)) => {
                self.take_back_login();
                return Err(
                    self.refuse(SIGN_IN, format_args!("{user} exists, and is not this account at the provider"))
                );
            }
            other => other?,
        };
        Ok(self.auth.tokens.for_holder(
            crate::tokens::LOGIN,
            Holder { user: user.name, user_number: user.number, key: String::new() },
            lifetime,
        )?)
    }
}
