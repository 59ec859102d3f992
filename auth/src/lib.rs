//! Who is calling, and what they may do.
//!
//! - Every request, whatever its protocol, is a [`Visit`]. It proves who its `caller` is, with a key or a token, and
//!   then asks for each [`Need`]: an [`Action`] on a resource. That one step judges and writes the audit record.
//! - `policy` holds the rules, as pure functions: nothing is allowed unless a statement allows it, and a deny wins.
//!   An ACL is a policy.
//! - Callers are cached under the engine's cache version, so a revocation can lag by two seconds. A refusal is
//!   always confirmed with the leader first, and so is a change whose caller's entry has run out meanwhile.
//! - `directory` changes users, groups, policies and keys. It judges nothing: its caller's visit has.
//! - An S3 signature can only be checked with the secret itself, so secrets are stored encrypted and not hashed. The
//!   `keyring` comes from `VARVE_ENCRYPTION_SECRET`, which the nodes never see. Whoever has it is the `operator`.

mod action;
mod caller;
mod directory;
mod key_pair;
mod keyring;
mod need;
mod oidc;
mod operator;
mod policy;
mod refusal;
mod throttle;
mod tokens;
mod visit;

use std::sync::Arc;
use std::time::Duration;

use varve_engine::{EncryptionSecrets, Engine};

pub use crate::action::Action;
pub use crate::caller::Caller;
use crate::caller::Callers;
pub use crate::directory::{ACL_POLICY, Owner};
pub use crate::key_pair::KeyPair;
use crate::keyring::Keyring;
pub use crate::need::Need;
pub use crate::oidc::{Departure, GroupMapping, Issuer, Provider, ProviderSettings};
pub use crate::refusal::Refusal;
use crate::throttle::Throttle;
pub use crate::tokens::Token;
use crate::tokens::Tokens;
pub use crate::visit::{NO_ANSWER, Permit, Visit};

pub struct Options {
    pub secrets: EncryptionSecrets,
    pub login_lifetime: Duration,
    pub provider: Option<Provider>,
}

impl From<EncryptionSecrets> for Options {
    /// For an operator's command, where nobody logs in.
    fn from(secrets: EncryptionSecrets) -> Self {
        Self { secrets, login_lifetime: Duration::ZERO, provider: None }
    }
}

pub struct Auth {
    engine: Arc<Engine>,
    keyring: Keyring,
    tokens: Tokens,
    callers: Callers,
    throttle: Throttle,
    login_lifetime: Duration,
    provider: Option<Provider>,
}

impl Auth {
    pub fn new(engine: Arc<Engine>, Options { secrets, login_lifetime, provider }: Options) -> Self {
        let (keyring, tokens) = (Keyring::new(&secrets), Tokens::new(&secrets));
        Self { engine, keyring, tokens, callers: Callers::new(), throttle: Throttle::new(), login_lifetime, provider }
    }

    pub fn has_provider(&self) -> bool {
        self.provider.is_some()
    }
}
