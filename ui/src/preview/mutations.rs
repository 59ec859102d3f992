//! The previews that the gateway makes itself, of damaged files.

use varve_mutation::Trial;

use super::text::Text;
use super::{delimited, json, lines, markdown};

#[test]
fn any_bytes_have_each_kind_of_preview_or_none() {
    let files: [&[u8]; 3] = [
        b"sep=;\r\nTitle;\r\nsite;depth\r\n\"a \"\"b\"\"\nc\" ;1,5\r\n",
        br#"{"a": [1.0e3, "\u00e9\"", {"b": null}], "c": {}}"#,
        b"# A\n\n> - [b](../c%20d#e) ![f](g.png) <i>\n\n| a |\n|--:|\n| [x][y] |\n\n[y]: /z\n",
    ];
    let links = markdown::Links { repository: "lake", reference: "main", path: "docs/README.md" };
    Trial { cases: 2000, memory_bytes: 32 << 20 }.numbered(&files, |number, bytes| {
        let Some(text) = Text::decode(bytes, bytes.len() % 4 > 0 || bytes == files[number]) else { return false };
        lines::difference("a\nb\n", &text.content);
        match number {
            0 => delimited::preview(&text, None, b',').is_some(),
            1 => json::preview(&text).is_some(),
            _ => markdown::sanitized(&text.content, &links).is_some(),
        }
    });
}
