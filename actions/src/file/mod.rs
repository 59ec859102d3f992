//! One action file. What lakeFS would run is accepted, and what it would fail on only when it ran is refused here.

mod condition;
mod node;
mod properties;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::Regex;
use varve_model::BranchPattern;

use self::condition::Condition;
use self::node::{Field, Node, Result, quoted};
pub use self::properties::{Airflow, Kind, Script, Source, Webhook};
use crate::event::Event;

pub const FILE_BYTES: u64 = 256 << 10;
/// With its aliases written out.
const EXPANDED_BYTES: usize = 1 << 20;
const NAME_BYTES: usize = 256;
/// All of a file's branch patterns, with their braces written out, and what each character then takes.
const PATTERN_CHARACTERS: usize = 4096;
const PATTERN_CHARACTER_BYTES: usize = 64;

/// Something that is wrong with a file, or odd.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remark {
    pub line: Option<u64>,
    pub text: String,
}

pub struct Action {
    pub name: String,
    /// With no pattern, an event is for every branch.
    on: Vec<(Event, Vec<BranchPattern>)>,
    pub hooks: Vec<Hook>,
    pub name_line: u64,
    /// Roughly.
    pub bytes: usize,
}

pub struct Hook {
    pub id: String,
    pub condition: Condition,
    pub kind: Kind,
}

impl Remark {
    pub(crate) fn at(line: u64, text: impl fmt::Display) -> Self {
        Self { line: Some(line), text: text.to_string() }
    }

    pub(crate) fn too_large() -> Self {
        Self { line: None, text: format!("an action file may have at most {} KiB", FILE_BYTES >> 10) }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.map_or(Ok(()), |line| write!(f, "line {line}: ")).and_then(|()| f.write_str(&self.text))
    }
}

/// Whether a file is an action, if its name tells. lakeFS takes any file for one, whatever its name.
pub fn is_action_by_name(path: &str) -> Option<bool> {
    match path.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase()).as_deref() {
        Some("yaml" | "yml") => Some(true),
        Some("md" | "lua") => Some(false),
        _ => None,
    }
}

/// For a file whose name does not tell. It need not be valid: a gate with a mistake must not pass for a note.
pub fn looks_like_action(bytes: &[u8]) -> bool {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?mR)(^|[{,])[ \t]*["']?(on|hooks)["']?[ \t]*:"#).expect("it is valid"));
    KEY.is_match(&encoding_rs::UTF_8.decode(bytes).0)
}

/// Checks a file as a commit would, and the syntax of its inline scripts too. Returns the warnings.
pub fn validate(bytes: &[u8]) -> Result<Vec<Remark>> {
    let (action, mut warnings) = Action::parse(bytes)?;
    for hook in &action.hooks {
        if let Kind::Lua(Script { source: Source::Inline { text, line }, .. }) = &hook.kind {
            varve_lua::check_syntax(&hook.id, text)
                .map_err(|cause| Remark::at(*line, format_args!("in the script {cause}")))?;
        }
    }
    warnings.sort_by_key(|warning| warning.line);
    Ok(warnings)
}

impl Action {
    /// With the warnings.
    pub fn parse(bytes: &[u8]) -> Result<(Self, Vec<Remark>)> {
        if bytes.len() as u64 > FILE_BYTES {
            return Err(Remark::too_large());
        }
        let text = decode(bytes)?;
        let documents: Vec<Node> = varve_lua::yaml::parse(&text, EXPANDED_BYTES)
            .map_err(|fault| Remark { line: fault.line, text: format!("invalid YAML: {}", fault.cause) })?;
        let root = match &documents[..] {
            [root] => root,
            [] => return Err(Remark::at(1, "the file is empty")),
            [_, second, ..] => return Err(Remark::at(second.line, "a second document: give each action its own file")),
        };
        let (mut fields, mut warnings) = (root.root(&text).fields()?, Vec::new());
        let name = fields.require("name")?;
        let (name, name_line) = (ACTION_NAME.check(&name)?, name.line());
        let on = events(&fields.require("on")?, &mut warnings)?;
        let listed = fields.take("hooks");
        fields.take("description");
        let mut hooks = Vec::new();
        for item in listed.as_ref().map_or(Ok(Vec::new()), Field::items)? {
            hooks.push(hook(&item, &hooks, &mut warnings)?);
        }
        let (lack, unknown) = (fields.lacks("'hooks'"), Vec::from_iter(fields.unknown()));
        match unknown.first() {
            // It is most likely misspelt, and would gate nothing.
            Some(Remark { line, text }) if listed.is_none() => {
                return Err(Remark { line: *line, text: format!("{text}, and {}", lack.text) });
            }
            _ if hooks.is_empty() => warnings.push(Remark::at(name_line, "the action has no hooks")),
            _ => {}
        }
        warnings.extend(unknown);
        let characters: usize = on.iter().flat_map(|(_, patterns)| patterns).map(BranchPattern::characters).sum();
        let bytes = root.bytes() + characters * PATTERN_CHARACTER_BYTES;
        Ok((Self { name, on, hooks, name_line, bytes }, warnings))
    }

    pub fn is_for(&self, event: Event, branch: &str) -> bool {
        let covers = |patterns: &[BranchPattern]| patterns.is_empty() || patterns.iter().any(|it| it.matches(branch));
        !self.hooks.is_empty() && self.on.iter().any(|(named, patterns)| *named == event && covers(patterns))
    }

    pub fn script_paths(&self) -> impl Iterator<Item = &str> {
        self.hooks.iter().filter_map(|hook| match &hook.kind {
            Kind::Lua(Script { source: Source::Path(path), .. }) => Some(path.as_str()),
            _ => None,
        })
    }
}

/// UTF-8, or UTF-16 with its mark, as PowerShell saves it.
fn decode(bytes: &[u8]) -> Result<String> {
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).ok_or_else(|| {
        let line = bytes.lines().position(|line| !line.is_utf8()).map(|index| index as u64 + 1);
        Remark { line, text: format!("the text is not {}: save it as UTF-8", encoding.name()) }
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// One of lakeFS's rules for names.
struct Naming {
    is_first: fn(char) -> bool,
    /// Besides letters and digits.
    others: &'static str,
    in_words: &'static str,
}

const ACTION_NAME: Naming = Naming {
    is_first: |c| c.is_ascii_alphanumeric() || c == '_',
    others: "_-. ",
    in_words: "spaces, '.', '-' and '_', and start with no space, '.' or '-'",
};
const HOOK_ID: Naming = Naming {
    is_first: |c| c.is_ascii_alphabetic() || c == '_',
    others: "_-",
    in_words: "'-' and '_', and start with a letter or '_'",
};

impl Naming {
    fn check(&self, field: &Field<'_>) -> Result<String> {
        let (text, is_allowed) = (field.text()?, |c: char| c.is_ascii_alphanumeric() || self.others.contains(c));
        if (2..=NAME_BYTES).contains(&text.len()) && text.starts_with(self.is_first) && text.chars().all(is_allowed) {
            return Ok(text);
        }
        let rule = format!("2 to {NAME_BYTES} ASCII letters, digits, {}", self.in_words);
        Err(field.fault(format_args!("is {}, and must be {rule}", quoted(&text))))
    }
}

fn events(on: &Field<'_>, warnings: &mut Vec<Remark>) -> Result<Vec<(Event, Vec<BranchPattern>)>> {
    let (mut events, mut characters) = (Vec::new(), 0);
    for (key, filter) in on.entries()? {
        let unknown =
            || Remark::at(key.line, format_args!("{} is not an event: {}", quoted(&key.name), Event::advice()));
        let (event, mut patterns) = (Event::named(&key.name).ok_or_else(unknown)?, Vec::new());
        if !filter.is_null() {
            let mut fields = filter.fields()?;
            for item in fields.take("branches").map_or(Ok(Vec::new()), |branches| branches.items())? {
                if !event.has_branch() {
                    return Err(Remark::at(
                        item.line(),
                        format_args!("{event} has no branch, so it takes no 'branches'"),
                    ));
                }
                // Go negates a set so.
                let pattern = item.text()?.replace("[^", "[!").parse();
                let pattern: BranchPattern = pattern.map_err(|rule| Remark::at(item.line(), rule))?;
                characters += pattern.characters();
                if characters > PATTERN_CHARACTERS {
                    return Err(
                        item.fault(format_args!("takes the file's patterns past {PATTERN_CHARACTERS} characters"))
                    );
                }
                patterns.push(pattern);
            }
            warnings.extend(fields.unknown());
        }
        events.push((event, patterns));
    }
    if events.is_empty() { Err(on.fault("must name an event")) } else { Ok(events) }
}

fn hook(item: &Field<'_>, earlier: &[Hook], warnings: &mut Vec<Remark>) -> Result<Hook> {
    let mut fields = item.fields()?.called("a hook".into());
    let named = fields.require("id")?;
    let id = HOOK_ID.check(&named)?;
    if earlier.iter().any(|hook| hook.id == id) {
        return Err(named.fault(format_args!("is {}, as an earlier hook's is", quoted(&id))));
    }
    let mut fields = fields.called(format!("the hook {}", quoted(&id)));
    let condition = fields.take("if").map_or(Ok(Condition::SUCCESS), |field| {
        let rule = "must be success(), failure(), true or false, which !, && and || can combine";
        let text = field.text()?;
        Condition::parse(&text).ok_or_else(|| match text.len() > condition::TOKENS {
            true => field.fault(format_args!("{rule}, in at most {} words and signs", condition::TOKENS)),
            false => field.fault(rule),
        })
    })?;
    let kind = Kind::parse(&mut fields, warnings)?;
    fields.take("description");
    warnings.extend(fields.unknown());
    Ok(Hook { id, condition, kind })
}
