//! The fields of a query or of a form, and writing them into a URL.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::failure::{Failure, Result};

const IN_A_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const IN_A_QUERY: &AsciiSet = &IN_A_SEGMENT.remove(b'/').remove(b'~').remove(b'@');

#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, IN_A_SEGMENT).to_string()
}

pub fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| Failure::invalid("a value in the request is not UTF-8"))
}

/// Fields that are empty are left out.
pub fn with_query<'a>(path: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = fields.into_iter().filter(|(_, value)| !value.is_empty()).enumerate();
    given.fold(path.to_owned(), |url, (number, (name, value))| {
        let mark = if number == 0 { '?' } else { '&' };
        format!("{url}{mark}{}={}", encode(name), utf8_percent_encode(value, IN_A_QUERY))
    })
}

impl Fields {
    pub fn parse(text: &str) -> Result<Self> {
        let pairs = text.split('&').filter_map(|pair| pair.split_once('='));
        let decode = |text: &str| decode(&text.replace('+', " "));
        pairs.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect::<Result<_>>().map(Self)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.pairs().filter(move |(found, _)| *found == name).map(|(_, value)| value)
    }

    /// Empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        !self.get(name).is_empty()
    }

    /// What someone has typed, without the spaces around it, and with the line breaks of a file.
    pub fn typed(&self, name: &str) -> String {
        self.get(name).trim().replace("\r\n", "\n")
    }

    /// A browser changes the line breaks in what it posts, so a page encodes a value that must come back as it is.
    pub fn exact(&self, name: &str) -> Result<String> {
        decode(self.get(name))
    }

    pub fn firsts(&self) -> BTreeMap<&str, &str> {
        self.0.iter().rev().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }
}
