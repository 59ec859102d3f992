//! What an operator says about how the gateway is reached.

use std::str::FromStr;

use http::{HeaderMap, HeaderValue, Uri};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer, ExposeHeaders};
use varve_model::{Invalid, Network};
use varve_tls::Acceptor;

use crate::headers::text;

const PREFLIGHT_LIFETIME: std::time::Duration = std::time::Duration::from_secs(3600);

#[derive(Clone, Default)]
pub struct Settings {
    pub tls: Option<Acceptor>,
    /// Their `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<Network>,
    /// `<repository>.<domain>` names a bucket.
    pub s3_domains: Vec<Domain>,
    /// Pages from these may call the gateway. With none, no page from another origin may.
    pub cors_origins: Vec<Origin>,
    /// What signed URLs start with, if not the host that their request came to.
    pub public_url: Option<Origin>,
    /// The `x-amz-server-side-encryption` that the blockstore applies to everything, which a client may ask for.
    pub encryption: Option<&'static str>,
    /// How many requests are worked on at once, if not a number that follows the cores.
    pub max_requests: Option<usize>,
    pub log_requests: bool,
}

/// A DNS name, in lower case.
#[derive(Debug, Clone)]
pub struct Domain(String);

impl FromStr for Domain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_label =
            |label: &str| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let refuse =
            || Invalid::value("domain", text, "it must be a name such as s3.example.com, with no scheme or port");
        text.trim().split('.').all(is_label).then(|| Self(text.trim().to_ascii_lowercase())).ok_or_else(refuse)
    }
}

/// `http://` or `https://` and a host, or `*` for any.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(pub(crate) String);

impl Origin {
    /// One that names a host.
    pub fn exact(text: &str) -> Result<Self, Invalid> {
        let origin = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let host = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://")).unwrap_or_default();
        let is_host = !host.contains(['/', '?', '#', '@', '*']) && origin.parse::<Uri>().is_ok() && !host.is_empty();
        let refuse = || Invalid::value("origin", text, "it must be like https://example.com or http://host:8000");
        is_host.then_some(Self(origin)).ok_or_else(refuse)
    }
}

impl FromStr for Origin {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim() == "*" { Ok(Self("*".to_owned())) } else { Self::exact(text) }
    }
}

impl Settings {
    /// The bucket that a `Host` header names, if it does. A domain inside another is still a domain.
    pub(crate) fn bucket_of<'a>(&self, host: &'a str) -> Option<&'a str> {
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
        let is_domain = |name: &str| self.s3_domains.iter().any(|domain| domain.0.eq_ignore_ascii_case(name));
        name.split_once('.').filter(|(_, rest)| is_domain(rest) && !is_domain(name)).map(|(bucket, _)| bucket)
    }

    /// Where the caller reaches the gateways. Its own headers shape only what it is told itself.
    pub(crate) fn origin(&self, request: &HeaderMap) -> Result<Origin, Invalid> {
        self.public_url.clone().map(Ok).unwrap_or_else(|| {
            let secure =
                text(request, "x-forwarded-proto").map_or(self.tls.is_some(), |scheme| scheme.starts_with("https"));
            Origin::exact(&format!(
                "http{}://{}",
                if secure { "s" } else { "" },
                text(request, "host").unwrap_or_default()
            ))
        })
    }

    /// Callers prove who they are in headers and URLs, so no cookie is ever let through.
    pub(crate) fn cors(&self) -> Option<CorsLayer> {
        let listed = self.cors_origins.iter().filter_map(|origin| HeaderValue::from_str(&origin.0).ok());
        let any = self.cors_origins.iter().any(|origin| origin.0 == "*");
        let layer = CorsLayer::new()
            .allow_origin(if any { AllowOrigin::any() } else { AllowOrigin::list(listed) })
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers(ExposeHeaders::any())
            .max_age(PREFLIGHT_LIFETIME);
        (!self.cors_origins.is_empty()).then_some(layer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_label_before_a_domain_is_a_bucket() {
        let s3_domains = ["Example.com", "s3.example.com"].map(|domain| domain.parse().unwrap()).into();
        let settings = Settings { s3_domains, ..Settings::default() };
        let hosts = ["lake.s3.example.COM:8000", "lake.example.com", "s3.example.com", "a.b.example.com", "[::1]:80"];
        assert_eq!(hosts.map(|host| settings.bucket_of(host)), [Some("lake"), Some("lake"), None, None, None]);
    }

    #[test]
    fn what_settings_are_refused() {
        for bad in ["", "http://a.b", "a.b:80", ".a", "*.a"] {
            assert!(bad.parse::<Domain>().is_err(), "{bad}");
        }
        assert_eq!(" HTTPS://App.example.com/".parse(), Ok(Origin("https://app.example.com".into())));
        for bad in ["", "example.com", "https://", "https://a/b", "https://*.a", "ftp://a", "http://u@a", "http://a b"]
        {
            assert!(bad.parse::<Origin>().is_err(), "{bad}");
        }
    }
}
