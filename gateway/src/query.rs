use http::Uri;
use percent_encoding::percent_decode_str;
use varve_model::Invalid;

/// A query string, decoded once, with `+` as a space.
#[derive(Debug, Clone, Default)]
pub struct Query(Vec<(String, String)>);

/// Refuses what is not UTF-8, where the usual parsers would quietly put another character in a path.
pub fn percent_decode(text: &str) -> Result<String, Invalid> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| Invalid::value("URL text", text, "it is not UTF-8"))
}

pub fn form_decode(text: &str) -> Result<String, Invalid> {
    percent_decode(&text.replace('+', " "))
}

impl Query {
    pub fn of(uri: &Uri) -> Result<Self, Invalid> {
        Self::parse(uri.query().unwrap_or(""))
    }

    /// A form's body is written in the same way.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let pairs = text.split('&').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.map(|(name, value)| Ok((form_decode(name)?, form_decode(value)?))).collect::<Result<_, _>>().map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }
}
