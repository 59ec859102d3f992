//! AWS Signature Version 4, for S3 requests with no query.

use chrono::{DateTime, Utc};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::{Keys, REGION};

pub struct Signer {
    keys: Keys,
    second: i64,
    /// That second, as `x-amz-date` spells it.
    timestamp: String,
    scope: String,
    signing_key: Hmac<Sha256>,
}

impl Signer {
    pub fn new(keys: Keys, now: DateTime<Utc>) -> Self {
        let timestamp = now.format("%Y%m%dT%H%M%SZ").to_string();
        let scope = format!("{}/{REGION}/s3/aws4_request", &timestamp[..8]);
        let secret = keyed(format!("AWS4{}", keys.secret).as_bytes());
        let signing_key =
            scope.split('/').fold(secret, |key, part| keyed(&key.chain_update(part).finalize().into_bytes()));
        Self { keys, second: now.timestamp(), timestamp, scope, signing_key }
    }

    /// The key is derived at most once a second.
    pub fn advance(&mut self, now: DateTime<Utc>) {
        if now.timestamp() != self.second {
            *self = Self::new(self.keys.clone(), now);
        }
    }

    pub fn timestamp(&self) -> &str {
        &self.timestamp
    }

    /// The `Authorization` header. `path` is escaped, and `headers` are in lower case and in order.
    pub fn authorization(&self, method: &str, path: &str, headers: &[(&str, &str)], payload_hash: &str) -> String {
        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let mut request = Sha256::new();
        let lines = headers.iter().flat_map(|&(name, value)| [name, ":", value, "\n"]);
        for part in [method, "\n", path, "\n\n"].into_iter().chain(lines).chain(["\n", &names, "\n", payload_hash]) {
            request.update(part);
        }
        let text = format!("AWS4-HMAC-SHA256\n{}\n{}\n{}", self.timestamp, self.scope, hex::encode(request.finalize()));
        let signature = hex::encode(self.signing_key.clone().chain_update(text).finalize().into_bytes());
        let (id, scope) = (&self.keys.id, &self.scope);
        format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}")
    }
}

fn keyed(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The "GET Object" example in Amazon S3's reference for header-based authentication.
    #[test]
    fn amazons_example_has_its_published_signature() {
        let empty = hex::encode(Sha256::digest(b""));
        let keys = Keys::new("AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY");
        let mut signer = Signer::new(keys, "2013-05-23T23:59:59Z".parse().unwrap());
        signer.advance("2013-05-24T00:00:00Z".parse().unwrap());
        let headers = [
            ("host", "examplebucket.s3.amazonaws.com"),
            ("range", "bytes=0-9"),
            ("x-amz-content-sha256", &empty),
            ("x-amz-date", signer.timestamp()),
        ];
        assert_eq!(
            signer.authorization("GET", "/test.txt", &headers, &empty),
            "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, \
             SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, \
             Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"
        );
    }
}
