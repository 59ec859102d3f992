//! JSON Web Tokens that gateways sign and later take back. Each names its purpose as its audience.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use varve_engine::{EncryptionSecrets, Error, Holder, Result};
use varve_model::now_ms;

use crate::keyring::derive;

/// The purposes of the tokens that stand for a user. One for the catalog can be renewed, so no other API takes it.
pub const LOGIN: &str = "login";
pub const CATALOG: &str = "catalog";
pub const NOT_VALID: &str = "is not valid";

/// It has no `Debug`, so that it cannot reach a log.
pub struct Token {
    pub text: String,
    /// In seconds since 1970.
    pub expires: u64,
}

#[derive(Serialize, Deserialize)]
struct Claims<T> {
    aud: String,
    exp: u64,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize, Deserialize)]
struct Login {
    sub: String,
    number: u64,
    key: String,
}

/// The first key signs, and any is accepted.
pub struct Tokens(Vec<Vec<u8>>);

impl Tokens {
    pub fn new(secrets: &EncryptionSecrets) -> Self {
        Self(secrets.all().map(|secret| derive(secret, "varve tokens 1")).collect())
    }

    pub fn sign(&self, purpose: &str, content: impl Serialize, lifetime: Duration) -> Result<Token> {
        let claims = Claims { aud: purpose.to_owned(), exp: now_ms() / 1000 + lifetime.as_secs(), content };
        let text = EncodingKey::from_secret(&self.0[0])
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key));
        Ok(Token {
            text: text.map_err(|error| Error::Internal(format!("cannot sign a token: {error}")))?,
            expires: claims.exp,
        })
    }

    /// The error completes "the token …".
    pub fn open<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> std::result::Result<T, &'static str> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[purpose]);
        validation.leeway = 0;
        for key in &self.0 {
            match DecodingKey::from_secret(key)
                .and_then(|key| jsonwebtoken::decode::<Claims<T>>(text, &key, &validation))
            {
                Ok(token) => return Ok(token.claims.content),
                Err(error) if *error.kind() == ErrorKind::ExpiredSignature => return Err("has expired"),
                Err(_) => {}
            }
        }
        Err(NOT_VALID)
    }

    pub fn for_holder(
        &self,
        purpose: &str,
        Holder { user, user_number, key }: Holder,
        lifetime: Duration,
    ) -> Result<Token> {
        self.sign(purpose, Login { sub: user, number: user_number, key }, lifetime)
    }

    pub fn holder(&self, purpose: &str, text: &str) -> std::result::Result<Holder, &'static str> {
        self.open(purpose, text).map(|Login { sub, number, key }| Holder { user: sub, user_number: number, key })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_opens_only_under_a_known_secret_for_its_purpose() {
        let tokens = |main: &str, other: Option<&str>| {
            Tokens::new(&EncryptionSecrets { main: main.into(), other: other.map(Into::into) })
        };
        let (holder, hour) = (Holder { user: "u".into(), user_number: 7, key: "k".into() }, Duration::from_secs(3600));
        let token = tokens("old", Some("new")).for_holder(LOGIN, holder.clone(), hour).unwrap().text;
        assert_eq!(tokens("new", Some("old")).holder(LOGIN, &token), Ok(holder));
        assert_eq!(tokens("new", None).holder(LOGIN, &token), Err("is not valid"));
        assert_eq!(tokens("old", None).holder(CATALOG, &token), Err("is not valid"));
    }

    #[test]
    fn a_damaged_token_is_refused() {
        let tokens = Tokens::new(&EncryptionSecrets { main: "secret".into(), other: None });
        let holder = Holder { user: "u".into(), user_number: 7, key: "k".into() };
        let token = tokens.for_holder(LOGIN, holder, Duration::from_secs(86_400)).unwrap().text;
        varve_mutation::text(&[&token], |text| tokens.holder(LOGIN, text).inspect(|_| assert_eq!(text, token)).is_ok());
    }
}
