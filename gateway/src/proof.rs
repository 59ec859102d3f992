//! What an `Authorization` header offers, where no signature is used.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::HeaderMap;
use varve_auth::{Refusal, Visit};

use crate::headers::text;

/// It has no `Debug`, so that it cannot reach a log.
pub enum Proof<'a> {
    Key { id: String, secret: String },
    Token(&'a str),
}

impl<'a> Proof<'a> {
    /// It has yet to be checked.
    pub fn of(visit: &Visit, headers: &'a HeaderMap) -> Result<Self, Refusal> {
        match text(headers, "authorization").and_then(|header| header.split_once(' ')) {
            Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
                let pair = BASE64_STANDARD.decode(encoded.trim()).ok().and_then(|pair| String::from_utf8(pair).ok());
                let pair = pair.as_deref().and_then(|pair| pair.split_once(':'));
                let (id, secret) =
                    pair.ok_or_else(|| visit.refuse_proof("Basic authentication takes ID:SECRET in base64"))?;
                Ok(Self::Key { id: id.to_owned(), secret: secret.to_owned() })
            }
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(Self::Token(token.trim())),
            _ => Err(visit.refuse_anonymous("send an access key with Basic authentication, or a Bearer token")),
        }
    }
}
