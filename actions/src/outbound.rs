//! Calls to other servers, which go only to the hosts that the operator has allowed.

use std::error::Error as _;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method};
use reqwest::{Client, Response, redirect};
use url::{Host, Url};

const REDIRECTS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A name or an address, `*.` and a domain, or `*`. Without a port, it is any port.
#[derive(Debug, Clone)]
pub struct AllowedHost {
    names: Names,
    port: Option<u16>,
}

#[derive(Debug, Clone)]
enum Names {
    Any,
    /// It starts with a dot.
    Ending(String),
    One(Host),
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rule = "it must be HOST, HOST:PORT, *.DOMAIN or *, with no scheme or path";
        let (name, port) = match text.trim().rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| rule)?)),
            None => (text.trim(), None),
        };
        let host = |name: &str| Host::parse(name).ok().filter(|_| !name.contains('*')).ok_or(rule);
        let names = match name.strip_prefix("*.").map(host).transpose()? {
            Some(Host::Domain(domain)) => Names::Ending(format!(".{domain}")),
            Some(_) => return Err(rule),
            None if name == "*" => Names::Any,
            None => Names::One(host(name)?),
        };
        Ok(Self { names, port })
    }
}

impl AllowedHost {
    fn covers(&self, url: &Url) -> bool {
        let is_named = match &self.names {
            Names::Any => true,
            Names::Ending(ending) => url.domain().is_some_and(|domain| domain.ends_with(ending)),
            Names::One(host) => url.host().is_some_and(|found| found.to_owned() == *host),
        };
        is_named && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

/// The error does not quote it: it may hold a secret.
pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("a URL must start with http:// or https://, and name a host")
}

fn check(allowed: &[AllowedHost], url: &Url) -> Result<(), String> {
    if ["http", "https"].contains(&url.scheme()) && allowed.iter().any(|host| host.covers(url)) {
        return Ok(());
    }
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    Err(format!("{host}:{port} is not among the gateway's --hook-allowed-hosts"))
}

pub struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// For all of it, the answer's body too.
    pub timeout: Duration,
}

/// Why a call failed, without its URL.
pub fn cause(error: &reqwest::Error) -> String {
    let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
    match deepest.map_or_else(|| "no answer".to_owned(), ToString::to_string) {
        _ if error.is_timeout() => "it timed out".to_owned(),
        cause if error.is_redirect() => format!("a redirect was not followed: {cause}"),
        cause => cause,
    }
}

pub struct Outbound {
    allowed: Arc<[AllowedHost]>,
    /// Made at the first call, since that reads the machine's certificates.
    client: OnceLock<Result<Client, String>>,
}

impl Outbound {
    pub fn new(allowed: &[AllowedHost]) -> Self {
        Self { allowed: allowed.into(), client: OnceLock::new() }
    }

    fn connect(&self) -> Result<Client, String> {
        let allowed = self.allowed.clone();
        let redirects = redirect::Policy::custom(move |attempt| match check(&allowed, attempt.url()) {
            Ok(()) if attempt.previous().len() <= REDIRECTS => attempt.follow(),
            Ok(()) => attempt.error(format!("there were more than {REDIRECTS}")),
            Err(refusal) => attempt.error(refusal),
        });
        // A referrer would give the query's secrets away. A connection that is kept may be closed just as a gate uses it.
        let builder = Client::builder().redirect(redirects).referer(false).pool_idle_timeout(Duration::from_secs(1));
        let builder = builder.connect_timeout(CONNECT_TIMEOUT).user_agent(concat!("varve/", env!("CARGO_PKG_VERSION")));
        builder.build().map_err(|error| cause(&error))
    }

    pub async fn send(&self, Call { method, url, headers, body, timeout }: Call) -> Result<Response, String> {
        check(&self.allowed, &url)?;
        let (client, origin) = (self.client.get_or_init(|| self.connect()).clone()?, url.origin());
        let mut request = client.request(method, url).timeout(timeout).body(body);
        for (name, value) in headers {
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            let (name, value) =
                header.ok_or_else(|| format!("the header {name:?} has a character that a header cannot"))?;
            request = request.header(name, value);
        }
        let failed = |error| format!("the call to {} failed: {}", origin.ascii_serialization(), cause(&error));
        request.send().await.map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_each_entry_allows() {
        for (entry, yes, no) in [
            ("Hooks.Example", "https://HOOKS.example:8443/x", "http://hooks.example.evil.example/"),
            ("hooks.example", "http://user@hooks.example", "http://hooks.example@evil.example/"),
            ("hooks.example:443", "https://hooks.example", "http://hooks.example"),
            ("*.corp.example", "http://a.b.corp.example", "http://evilcorp.example"),
            ("*.corp.example", "http://a.corp.example", "http://corp.example"),
            (" 127.0.0.1:81", "http://0x7f.1:81", "http://localhost:81"),
            ("[::1]", "http://[0::1]:9", "http://[::2]"),
            ("[::1]:9", "http://[::1]:9", "http://[::1]:10"),
            ("*", "http://anything.example", "ftp://anything.example"),
            ("*:443", "https://anything.example", "http://anything.example"),
        ] {
            let allowed = [entry.parse().unwrap()];
            assert_eq!(check(&allowed, &yes.parse().unwrap()), Ok(()), "{entry}");
            assert!(check(&allowed, &no.parse().unwrap()).unwrap_err().contains("--hook-allowed-hosts"), "{entry}");
        }
        for bad in ["", "http://a.example", "a.example/x", "a.example:x", "a*.example", "*.", "*.1.2.3.4", "::1", "a b"]
        {
            assert!(bad.parse::<AllowedHost>().is_err(), "{bad}");
        }
    }
}
