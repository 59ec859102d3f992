//! Shared access signatures. The library's sign a name in its escaped form, which Azure refuses, and carry no
//! content disposition. So they are used only where there is no account key and the name needs no escaping.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{SecondsFormat, Utc};
use http::Method;
use object_store::azure::AzureCredential;
use object_store::path::Path;
use object_store::signer::Signer;

use super::Azure;
use crate::Result;
use crate::transport::escape_path;

/// Of the API, and so of the text that is signed.
pub const VERSION: &str = "2023-11-03";

pub async fn url(
    azure: &Azure,
    method: Method,
    path: &Path,
    disposition: Option<&str>,
    lifetime: Duration,
) -> Result<Option<String>> {
    let Some(key) = azure.key.as_ref().and_then(|key| BASE64_STANDARD.decode(key).ok()) else {
        let has_token = matches!(*azure.objects.credentials().get_credential().await?, AzureCredential::BearerToken(_));
        if !has_token || escape_path(path.as_ref()) != path.as_ref() {
            return Ok(None);
        }
        return azure.signing.attempt(azure.objects.signed_url(method, path, lifetime)).await;
    };
    let permissions = if method == Method::GET { "r" } else { "cw" };
    let expiry = (Utc::now() + lifetime).to_rfc3339_opts(SecondsFormat::Secs, true);
    let resource = format!("/blob/{}/{}/{path}", azure.account, azure.container);
    // Every field is signed, in this order. With no start, the URL works at once whatever the clocks say.
    let fields = [
        ("sp", permissions),
        ("st", ""),
        ("se", &expiry),
        ("", &resource),
        ("si", ""),
        ("sip", ""),
        ("spr", ""),
        ("sv", VERSION),
        ("sr", "b"),
        ("snapshot", ""),
        ("ses", ""),
        ("rscc", ""),
        ("rscd", disposition.unwrap_or_default()),
        ("rsce", ""),
        ("rscl", ""),
        ("rsct", ""),
    ];
    let text = fields.map(|(_, value)| value).join("\n");
    let signature = BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()));
    let mut query: Vec<_> = fields.into_iter().filter(|(name, value)| !name.is_empty() && !value.is_empty()).collect();
    query.push(("sig", &signature));
    Ok(Some(azure.blob_url(path, &query)))
}
