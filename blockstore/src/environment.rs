//! The clouds' settings, by the names of their environment variables.

use std::str::FromStr;

use object_store::signer::Url;
use varve_model::Invalid;

#[derive(Clone, Copy)]
pub struct Environment<'a>(pub &'a [(String, String)]);

impl<'a> Environment<'a> {
    /// An empty variable counts as unset: templates and shells leave many behind.
    fn variables(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn get(self, name: &str) -> Option<&'a str> {
        self.variables().filter(|(found, _)| *found == name).map(|(_, value)| value).last()
    }

    pub fn is_on(self, name: &str) -> bool {
        self.get(name).is_some_and(is_on)
    }

    /// The variables with this prefix that `object_store` knows.
    pub fn settings<Key: FromStr>(self, prefix: &'a str) -> impl Iterator<Item = (Key, &'a str)> {
        let variables = self.variables().filter(move |(name, _)| name.starts_with(prefix));
        variables.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)))
    }

    /// Those that it knows without the prefix, which are about connections: `AWS_PROXY_URL`, for one.
    pub fn client_settings<Key: FromStr>(self, prefix: &'a str) -> impl Iterator<Item = (Key, &'a str)> {
        self.variables().filter_map(move |(name, value)| {
            Some((name.strip_prefix(prefix)?.to_ascii_lowercase().parse().ok()?, value))
        })
    }
}

pub fn is_on(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&&*value.to_ascii_lowercase())
}

/// Checks a service's URL, on which `object_store` would otherwise panic later, and drops its last slash.
/// The message leaves the URL out, as a wrong one may hold a secret.
pub fn endpoint(setting: &str, url: &str) -> Result<String, Invalid> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.query(), url.fragment(), url.username(), url.password()) == (None, None, "", None)
            && url.as_str().parse::<http::Uri>().is_ok()
    };
    let url = Url::parse(url).ok().filter(is_plain);
    url.map(|url| url.as_str().trim_end_matches('/').to_owned())
        .ok_or_else(|| Invalid(format!("{setting} must be a URL such as https://host:port, with no user and no query")))
}
