//! Markdown as HTML that is safe to put in a page. HTML inside it stays text, a link leads only to the web or to an
//! object, and an image is loaded only from the repository.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};
use url::Url;

use crate::browsing::url_in;
use crate::fields::decode;

/// A few bytes can refer to a long link any number of times.
const HTML_BYTES: usize = 4 << 20;
/// One byte can open a quotation inside another.
const DEPTH: usize = 64;

/// Where the text is, for its relative links.
pub struct Links<'a> {
    pub repository: &'a str,
    pub reference: &'a str,
    pub path: &'a str,
}

impl Links<'_> {
    /// The path that a relative link leads to.
    fn path_of(&self, link: &str) -> Option<String> {
        let link = link.split(['#', '?']).next().filter(|link| !link.is_empty() && !link.starts_with("//"))?;
        if Url::parse(link) != Err(url::ParseError::RelativeUrlWithoutBase) {
            return None;
        }
        let (link, mut parts) = (decode(link).ok()?, Vec::from_iter(self.path.split('/')));
        parts.truncate(if link.starts_with('/') { 0 } else { parts.len() - 1 });
        for part in link.trim_start_matches('/').split('/').filter(|&part| part != ".") {
            if part == ".." { _ = parts.pop() } else { parts.push(part) }
        }
        Some(parts.join("/"))
    }

    fn url(&self, page: &str, path: &str) -> String {
        url_in(self.repository, page, &[("ref", self.reference), ("path", path)])
    }

    fn target(&self, link: &str) -> Option<String> {
        match (Url::parse(link), self.path_of(link)) {
            (Ok(url), _) => ["http", "https", "mailto"].contains(&url.scheme()).then(|| url.into()),
            (_, Some(path)) => {
                Some(self.url(if path.is_empty() || path.ends_with('/') { "objects" } else { "object" }, &path))
            }
            _ => None,
        }
    }
}

/// `None` if it is nested too deeply.
pub fn sanitized(markdown: &str, links: &Links<'_>) -> Option<String> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(markdown, options).try_fold(0usize, |depth, event| match event {
        Event::Start(_) => (depth < DEPTH).then_some(depth + 1),
        Event::End(_) => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    })?;
    // What closes each link or image that is open, since some become the other, or only their text.
    let (mut ends, mut bytes) = (Vec::new(), 0);
    let link =
        |url: String| Tag::Link { link_type: LinkType::Inline, dest_url: url.into(), title: "".into(), id: "".into() };
    let events = Parser::new_ext(markdown, options).filter_map(|event| {
        let opened = match event {
            Event::Html(text) | Event::InlineHtml(text) => return Some(Event::Text(text)),
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
                return Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)));
            }
            Event::TaskListMarker(is_done) => return Some(Event::Text(if is_done { "☑ " } else { "☐ " }.into())),
            Event::End(TagEnd::HtmlBlock) => return Some(Event::End(TagEnd::CodeBlock)),
            // An alignment would be a style in an attribute, which the page's policy forbids.
            Event::Start(Tag::Table(columns)) => {
                return Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()])));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => return ends.pop().flatten().map(Event::End),
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) if bytes > HTML_BYTES => None,
            Event::Start(Tag::Link { link_type: LinkType::Email, dest_url, .. }) => {
                Some(link(format!("mailto:{dest_url}")))
            }
            Event::Start(Tag::Link { dest_url, .. }) => links.target(&dest_url).map(link),
            Event::Start(Tag::Image { dest_url, .. }) => {
                match links.path_of(&dest_url).map(|path| links.url("raw", &path)) {
                    Some(url) => Some(Tag::Image {
                        link_type: LinkType::Inline,
                        dest_url: url.into(),
                        title: "".into(),
                        id: "".into(),
                    }),
                    None => links.target(&dest_url).filter(|_| ends.is_empty()).map(link),
                }
            }
            other => return Some(other),
        };
        if let Some(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = &opened {
            bytes += dest_url.len();
        }
        ends.push(opened.as_ref().map(Tag::to_end));
        opened.map(Event::Start)
    });
    let mut sanitized = String::new();
    html::push_html(&mut sanitized, events);
    Some(sanitized)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_it_can_run_or_call_out() {
        let markdown = r#"
<script>alert(1)</script>

Inline <img src=x onerror=alert(1)> and `<b>`.
[script](javascript:alert(1)) [spelt](JaVa&#x09;Script:alert(1)) [data](data:text/html,x) <javascript:alert(1)>
[web](https://example.com/a"b "t\"itle") [bare](//example.com) [here](#top) <crew@example.com>
[beside](a%20b.csv) [above](../../../x/) [root](/logo.png)
![own](plot.png) ![far](https://example.com/pixel.png) [![badge](https://example.com/b.svg)](https://example.com)

| a |
|--:|
| 1 |

```"><script>
x
```
"#;
        let links = Links { repository: "lake", reference: "a/b", path: "docs/README.md" };
        insta::assert_snapshot!(sanitized(markdown, &links).unwrap());
    }
}
