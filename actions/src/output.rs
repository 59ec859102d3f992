//! What one hook has written. Its secrets are hidden in the whole text, so that none gets past in pieces.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use bstr::ByteSlice;

use crate::outbound::parse_url;

const MASK: &[u8] = b"*******";
/// A shorter piece of a secret URL, such as `v1`, is hidden only as part of its path or query.
const TELLING_BYTES: usize = 8;

#[derive(Default)]
pub struct Output {
    text: Vec<u8>,
    /// Each secret, in the spellings that it may come back in.
    hidden: BTreeSet<String>,
    /// Of all the secrets that have been put into its properties.
    pub secret_bytes: usize,
}

impl Output {
    pub fn hide(&mut self, secret: &str) {
        // A variable that was filled from a file may end with a line break, which a header drops.
        let secret = secret.trim();
        if self.hidden.contains(secret) {
            return;
        }
        // A URL is tidied up before it is called, and a server may quote any part of it.
        if let Ok(url) = parse_url(secret) {
            let values = url.query_pairs().map(|(_, value)| value.into_owned());
            let pieces = url.path().split('/').map(String::from).chain(values).filter(|it| it.len() >= TELLING_BYTES);
            let parts = [Some(url.path()).filter(|path| path.len() > 1), url.query(), url.password()];
            parts.into_iter().flatten().map(String::from).chain(pieces).for_each(|part| self.hide_spellings(&part));
        }
        self.hide_spellings(secret);
    }

    fn hide_spellings(&mut self, secret: &str) {
        let inside_quotes = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
        let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let in_url = |set: url::Url| set[url::Position::BeforePath..].trim_start_matches(['/', '?']).to_owned();
        let as_parsed = ["/", "/?"].map(|start| format!("http://host{start}{secret}").parse().map(in_url));
        let spellings = [
            secret.to_owned(),
            inside_quotes(serde_json::Value::from(secret).to_string()),
            inside_quotes(format!("{secret:?}")),
            in_form.replace('+', "%20"),
            in_form,
            varve_lua::escape(secret),
            BASE64_STANDARD_NO_PAD.encode(secret),
        ];
        let as_parsed = as_parsed.into_iter().flatten().filter(|spelling| spelling.len() > secret.len());
        self.hidden.extend(spellings.into_iter().chain(as_parsed).filter(|spelling| !spelling.is_empty()));
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.text.extend_from_slice(bytes);
    }

    pub fn line(&mut self, line: impl Display) {
        self.write(format!("{line}\n").as_bytes());
    }

    /// Drops what is past `at`, after which it could no longer be told whether a secret starts before.
    pub fn cut(&mut self, at: usize) {
        self.text.truncate(at);
        self.text = self.redact_cut(&self.text);
        self.write(b"\n[cut]\n");
    }

    /// For a text that has been cut, and so may end with the start of a secret.
    pub fn redact_cut(&self, text: &[u8]) -> Vec<u8> {
        let starts = self.hidden.iter().flat_map(|secret| (1..secret.len()).map(|length| &secret.as_bytes()[..length]));
        let longest = starts.filter(|start| text.ends_with(start)).map(<[u8]>::len).max();
        self.mask(text, longest.map(|length| text.len() - length..text.len()))
    }

    pub fn redact(&self, text: &[u8]) -> Vec<u8> {
        self.mask(text, None)
    }

    /// Secrets that overlap become one mask.
    fn mask(&self, text: &[u8], also: Option<Range<usize>>) -> Vec<u8> {
        let mut is_secret = vec![false; text.len()];
        for secret in &self.hidden {
            text.find_iter(secret).for_each(|at| is_secret[at..at + secret.len()].fill(true));
        }
        also.into_iter().for_each(|place| is_secret[place].fill(true));
        let (mut shown, mut at) = (Vec::with_capacity(text.len()), 0);
        for stretch in is_secret.chunk_by(PartialEq::eq) {
            shown.extend_from_slice(if stretch[0] { MASK } else { &text[at..at + stretch.len()] });
            at += stretch.len();
        }
        shown
    }

    pub fn finish(self) -> Vec<u8> {
        if self.hidden.is_empty() { self.text } else { self.redact(&self.text) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_spelled() {
        let mut output = Output::default();
        output.hide("a b/\"c\"+é\n");
        output.hide("");
        output.write(b"1 a b/");
        output.write(
            r#""c"+é 2 a b/\"c\"+é 3 a+b%2F%22c%22%2B%C3%A9 4 a%20b/%22c%22+%C3%A9 5 YSBiLyJjIivDqQ== 6"#.as_bytes(),
        );
        assert_eq!(output.finish().as_bstr(), "1 ******* 2 ******* 3 ******* 4 ******* 5 *******== 6");
    }

    #[test]
    fn the_parts_of_a_secret_url_are_hidden() {
        let mut output = Output::default();
        output.hide("HTTP://bot:pw@Hooks.example:80/v1/long-token?key=another-token");
        output.line("http://bot:pw@hooks.example/v1/long-token?key=another-token&a=1 v1 long-token another-token");
        assert_eq!(
            output.finish().as_bstr(),
            "http://bot:*******@hooks.example*******?*******&a=1 v1 ******* *******\n"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_part_of_a_secret_outlives_a_cut(secrets in ["[xyz]{2,8}", "[xyz]{2,8}"], at in 0..30usize) {
            let mut output = Output::default();
            secrets.iter().for_each(|secret| output.hide(secret));
            output.line(format_args!("-{}-{}-", secrets[0], secrets[1]));
            output.cut(at);
            let shown = output.finish();
            prop_assert!(shown.find_byteset("xyz").is_none(), "{}", shown.as_bstr());
        }
    }
}
