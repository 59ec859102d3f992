//! Text on a terminal. Whatever a user or a server wrote is printed as a [`Cell`], which cannot move the cursor, begin a
//! line or set a colour.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const BLUE: Style = AnsiColor::Blue.on_default();
pub const MAGENTA: Style = AnsiColor::Magenta.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();
const SHORT_ID_DIGITS: usize = 12;

/// It follows `NO_COLOR` and `CLICOLOR_FORCE`.
static IN_COLOUR: LazyLock<bool> = LazyLock::new(|| AutoStream::choice(&std::io::stdout()) != ColorChoice::Never);

#[derive(Clone, Default)]
pub struct Cell {
    pub(super) text: String,
    style: Style,
    pub(super) is_number: bool,
}

pub fn paint(style: Style, text: impl Display) -> Cell {
    let mut safe = String::new();
    for c in text.to_string().chars() {
        let turns_text_around = matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || turns_text_around { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    Cell { text: safe, style, is_number: false }
}

pub fn plain(text: impl Display) -> Cell {
    paint(Style::new(), text)
}

/// In a table, it keeps to the right.
pub fn number(text: impl Display) -> Cell {
    Cell { is_number: true, ..plain(text) }
}

/// Enough of a commit's id to name it by.
pub fn short(id: &str) -> Cell {
    paint(YELLOW, &id[..id.floor_char_boundary(SHORT_ID_DIGITS)])
}

/// A word that says how something went.
pub fn outcome(word: &str) -> Cell {
    match word {
        "completed" | "allowed" | "open" => paint(GREEN, word),
        "failed" | "denied" | "closed" => paint(RED, word),
        "merged" => paint(MAGENTA, word),
        _ => paint(DIM, word),
    }
}

/// Text of several lines, each after `indent`. It keeps its tabs.
pub fn passage(indent: &str, style: Style, text: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.split('\t').map(|part| paint(style, part).to_string())).join("\t");
    text.lines().map(|text| format!("{}{}\n", if text.is_empty() { "" } else { indent }, line(text))).collect()
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        plain(text)
    }
}

impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { text, style, .. } = self;
        if *IN_COLOUR && !text.is_empty() { write!(f, "{style}{text}{style:#}") } else { f.write_str(text) }
    }
}
