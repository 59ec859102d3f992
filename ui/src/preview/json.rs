//! JSON and JSON Lines, laid out and coloured. It is not decoded, so keys keep their order and numbers their digits.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::text::{LINES, Text, shortened};

const DEEPEST_INDENT: usize = 40;
const TOKEN_BYTES: usize = 4000;

/// The token that valid JSON starts with.
fn token(rest: &str) -> &str {
    let end = match rest.as_bytes()[0] {
        b'"' => {
            let mut is_escaped = true;
            let closes = |byte: u8| {
                let is_end = byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                is_end
            };
            rest.bytes().position(closes).map_or(rest.len(), |at| at + 1)
        }
        b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
        _ => rest.find(|c: char| c.is_whitespace() || "{}[],:\"".contains(c)).unwrap_or(rest.len()),
    };
    &rest[..end]
}

/// `None` unless it is valid, as far as it goes.
pub fn preview(text: &Text) -> Option<Value> {
    let mut values = serde_json::Deserializer::from_str(&text.content).into_iter::<IgnoredAny>();
    if values.any(|value| value.is_err_and(|error| text.is_whole || !error.is_eof())) {
        return None;
    }
    let (mut lines, mut line, mut depth) = (Vec::new(), Vec::new(), 0usize);
    let mut rest = text.content.trim();
    while !rest.is_empty() && lines.len() < LINES {
        let token = token(rest);
        rest = rest[token.len()..].trim_start();
        depth = depth.saturating_sub(usize::from(["}", "]"].contains(&token)));
        if line.is_empty() {
            line.push(("", "  ".repeat(depth.min(DEEPEST_INDENT))));
        }
        let class = match token.as_bytes()[0] {
            b'"' if rest.starts_with(':') => "key",
            b'"' => "string",
            b'-' | b'0'..=b'9' | b'a'..=b'z' => "literal",
            _ => "",
        };
        line.push((class, if token == ":" { ": ".to_owned() } else { shortened(token, TOKEN_BYTES) }));
        let (opens, closes_next) = (["{", "["].contains(&token), rest.starts_with(['}', ']']));
        depth += usize::from(opens);
        if token == "," || opens != closes_next || depth == 0 || rest.is_empty() {
            lines.push(std::mem::take(&mut line));
        }
    }
    Some(json!({ "kind": "lines", "lines": lines, "is_cut": !text.is_whole || !rest.is_empty() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laid_out(content: &str, is_whole: bool) -> Option<String> {
        let preview = preview(&Text { content: content.to_owned(), encoding: "", is_whole })?;
        let line =
            |line: &Value| line.as_array().unwrap().iter().map(|span| span[1].as_str().unwrap()).collect::<String>();
        Some(Vec::from_iter(preview["lines"].as_array().unwrap().iter().map(line)).join("\n"))
    }

    #[test]
    fn it_keeps_what_was_written() {
        let content = r#"{"z":123456789012345678901234567890.10,"a\"\\":[{},[],"é,]",null]} {"line":2} 3"#;
        insta::assert_snapshot!(laid_out(content, true).unwrap(), @r#"
        {
          "z": 123456789012345678901234567890.10,
          "a\"\\": [
            {},
            [],
            "é,]",
            null
          ]
        }
        {
          "line": 2
        }
        3
        "#);
    }

    #[test]
    fn only_a_start_may_be_unfinished() {
        assert_eq!(laid_out(r#"[1,"a"#, false).unwrap(), "[\n  1,\n  \"a");
        assert_eq!((laid_out(r#"[1,"a"#, true), laid_out("[1,]", false)), (None, None));
        assert!(laid_out(&"[".repeat(500_000), false).unwrap().len() < 200_000);
    }
}
