//! CSV and its kin, as spreadsheets and people save them: with any of four delimiters, a title above the header, empty
//! rows and rows of other lengths. Values are shown as they are written, so nothing is guessed about dates or numbers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::grid::{CELL_BYTES, COLUMNS, ROWS};
use super::text::{Text, shortened};

const DELIMITERS: [(u8, &str); 4] = [(b',', "comma"), (b';', "semicolon"), (b'\t', "tab"), (b'|', "pipe")];
const TITLE_LINES: usize = 20;

type Row = Vec<String>;

pub fn named(name: &str) -> Option<u8> {
    DELIMITERS.into_iter().find(|(_, known)| *known == name).map(|(delimiter, _)| delimiter)
}

/// The text of a cell in quotes, and what follows it. `None` unless the quotes close where a cell can end: a CSV reader
/// would go on regardless, and make one cell of many rows after `"5` in a TSV.
fn quoted(start: &str, ends: [char; 3]) -> Option<(String, &str)> {
    let (inside, mut length) = (start.trim_start_matches(' ').strip_prefix('"')?, 0);
    loop {
        length += inside[length..].find('"')?;
        match inside[length + 1..].trim_start_matches(' ') {
            _ if inside[length + 1..].starts_with('"') => length += 2,
            rest if rest.is_empty() || rest.starts_with(ends) => {
                return Some((inside[..length].replace("\"\"", "\""), rest));
            }
            _ => return None,
        }
    }
}

/// Enough to fill the grid, and to tell whether there are more.
fn rows(mut content: &str, delimiter: u8) -> Vec<Row> {
    let (ends, mut rows, mut row) = ([char::from(delimiter), '\r', '\n'], Vec::new(), Row::new());
    while rows.len() < TITLE_LINES + ROWS + 2 && !(content.is_empty() && row.is_empty()) {
        let (cell, rest) = quoted(content, ends).unwrap_or_else(|| {
            let (cell, rest) = content.split_at(content.find(ends).unwrap_or(content.len()));
            (cell.to_owned(), rest)
        });
        row.extend((row.len() <= COLUMNS).then_some(cell));
        let mut rest = rest.chars();
        if rest.next() != Some(ends[0]) {
            rows.extend(Some(std::mem::take(&mut row)).filter(|row| row.iter().any(|cell| !cell.trim().is_empty())));
        }
        content = rest.as_str();
    }
    rows
}

/// The number of cells that most rows have, and how many have it.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|row| *counts.entry(row.len()).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).unwrap_or((0, 0))
}

/// The one that gives the most rows one width. A comma that is a decimal mark fails at the header, and any other that
/// is wrong tends to leave quotes inside the cells.
fn sniff(content: &str, usual: u8) -> u8 {
    let is_decimal = |line: &str| line.matches(',').count() <= 1 && is_number(line);
    let mut lines = content.lines().filter(|line| !line.trim().is_empty()).take(ROWS);
    if lines.next().is_some_and(|header| !header.bytes().any(|byte| DELIMITERS.iter().any(|it| it.0 == byte)))
        && lines.all(is_decimal)
    {
        return b';';
    }
    let fit = |&delimiter: &u8| {
        let rows = rows(content, delimiter);
        let (width, count) = usual_width(&rows);
        let is_torn = |row: &&Row| row.iter().any(|cell| cell.matches('"').count() % 2 == 1);
        let whole = count.saturating_sub(rows.iter().filter(is_torn).count() / 2);
        (width > 1 && 2 * count >= rows.len()).then_some((whole, width, delimiter == usual))
    };
    let candidates = DELIMITERS.map(|(delimiter, _)| delimiter).into_iter().filter_map(|it| Some((fit(&it)?, it)));
    candidates.max().map_or(usual, |(_, delimiter)| delimiter)
}

fn is_number(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && cell.trim().replace([',', '.'], "").parse::<f64>().is_ok()
}

/// `None` if it has no rows.
pub fn preview(text: &Text, chosen: Option<u8>, usual: u8) -> Option<Value> {
    // Excel's own way to name the delimiter.
    let (content, stated) = match text.content.trim_start_matches('"').strip_prefix("sep=").map(str::as_bytes) {
        Some([delimiter, b'\r' | b'\n' | b'"', ..]) => (text.content.split_once(['\r', '\n'])?.1, Some(*delimiter)),
        _ => (text.content.as_str(), None),
    };
    let delimiter = chosen.or(stated).unwrap_or_else(|| sniff(content, usual));
    let mut rows = rows(content, delimiter);
    let (width, _) = usual_width(&rows);
    let filled = |row: &Row| row.iter().filter(|cell| !cell.trim().is_empty()).count();
    // A spreadsheet pads a title to the full width. A header may lack only the name of its first column.
    let is_title = |row: &&Row| {
        let is_lone = filled(row) == 1 && !row[0].trim().is_empty();
        width > 1 && (is_lone || row[0].starts_with('#') && row.len() != width || 2 * row.len() <= width)
    };
    let mut titles = rows.iter().take(TITLE_LINES).take_while(is_title).count();
    // A column may be named for a year. A row with any other number is data, so the one before it is the header.
    let is_datum = |cell: &String| is_number(cell) && !matches!(cell.trim().parse(), Ok(1800..2200));
    let holds_data = rows.get(titles).is_some_and(|row| row.iter().any(is_datum));
    if holds_data && titles > 0 && !rows[titles - 1][0].starts_with('#') {
        titles -= 1;
    }
    let join = |row: Row| {
        shortened(row.join(&char::from(delimiter).to_string()).trim_end_matches(char::from(delimiter)), CELL_BYTES)
    };
    let titles = Vec::from_iter(rows.drain(..if titles < rows.len() { titles } else { 0 }).map(join));
    let (header, rows) = rows.split_first()?;
    let (shown, widest) =
        (&rows[..rows.len().min(ROWS)], rows.iter().take(ROWS).map(Vec::len).fold(header.len(), usize::max));

    let cell = |row: &Row, at: usize| row.get(at).map_or(String::new(), |cell| shortened(cell, CELL_BYTES));
    let column = |at: usize| {
        let mut values = shown.iter().filter_map(|row| row.get(at)).filter(|cell| !cell.trim().is_empty()).peekable();
        json!({ "name": cell(header, at), "is_number": values.peek().is_some() && values.all(|cell| is_number(cell)) })
    };
    Some(json!({
        "kind": "grid",
        "titles": titles,
        "columns": Vec::from_iter((0..widest.min(COLUMNS)).map(column)),
        "rows": Vec::from_iter(shown.iter().map(|row| Vec::from_iter((0..widest.min(COLUMNS)).map(|at| cell(row, at))))),
        "is_cut": !text.is_whole || rows.len() > ROWS,
        "has_more_columns": widest > COLUMNS,
        "delimiter": DELIMITERS.iter().find(|(known, _)| *known == delimiter).map_or("", |(_, name)| name),
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// The titles, and then the header and each row.
    fn read(content: &str) -> (Value, Vec<Value>) {
        let grid = preview(&Text { content: content.to_owned(), encoding: "", is_whole: true }, None, b',').unwrap();
        let header = grid["columns"].as_array().unwrap().iter().map(|column| column["name"].clone()).collect();
        (grid["titles"].clone(), [header].into_iter().chain(grid["rows"].as_array().unwrap().clone()).collect())
    }

    #[test]
    fn as_people_save_them() {
        let table = [json!(["site", "depth"]), json!(["Inlet, north", "1,5"]), json!(["Basin", "24,0"])];
        for (content, titles) in [
            ("site,depth\n\"Inlet, north\",\"1,5\"\nBasin,\"24,0\"", json!([])),
            ("site;depth\r\nInlet, north;1,5\r\n;\r\n\r\nBasin;24,0\r\n", json!([])),
            ("site\tdepth\rInlet, north\t1,5\rBasin\t24,0\r", json!([])),
            ("sep=|\r\nsite|depth\r\nInlet, north|1,5\r\nBasin|24,0\r\n", json!([])),
            ("Cores, 2026;\n;\nsite;depth\nInlet, north;1,5\nBasin;24,0\n", json!(["Cores, 2026"])),
            ("# From the field\n\nsite;depth\nInlet, north;1,5\nBasin;24,0\n", json!(["# From the field"])),
        ] {
            assert_eq!(read(content), (titles, table.to_vec()), "{content:?}");
        }
    }

    #[test]
    fn a_header_is_no_title_and_a_stray_quote_is_text() {
        for (content, table) in [
            ("name,\nAnn,1\nBob,2\n", json!([["name", ""], ["Ann", "1"], ["Bob", "2"]])),
            ("a,b\n1,2,3,4\n5,6,7,8", json!([["a", "b", "", ""], ["1", "2", "3", "4"], ["5", "6", "7", "8"]])),
            ("amount\n1,50\n2,75\n", json!([["amount"], ["1,50"], ["2,75"]])),
            ("size\tname\n\"5\tbig\n6\tsmall\n", json!([["size", "name"], ["\"5", "big"], ["6", "small"]])),
            ("id\tsaid\n1\t\"Hi\" to all\n", json!([["id", "said"], ["1", "\"Hi\" to all"]])),
            ("id,city,n\n1, \"Paris, FR\" ,2\n", json!([["id", "city", "n"], ["1", "Paris, FR", "2"]])),
        ] {
            assert_eq!(json!(read(content)), json!([[], table]), "{content:?}");
        }
        assert_eq!(read("Rainfall\nsite,2025,2026\nOslo,1,2\n").0, json!(["Rainfall"]));
    }

    #[test]
    fn no_cell_is_dropped() {
        assert_eq!(read("a,b\n1\n1,2\n1,2\n1,2,3").1[..2], [json!(["a", "b", ""]), json!(["1", "", ""])]);
        assert_eq!(read("a,b\n1\n1,2\n1,2\n1,2,3").1[4], json!(["1", "2", "3"]));
        assert_eq!(read(",value\n0,7\n").1, [json!(["", "value"]), json!(["0", "7"])]);
        assert_eq!(read("name\nOslo\nLima").1, [json!(["name"]), json!(["Oslo"]), json!(["Lima"])]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_a_writer_wrote_comes_back(
            delimiter in prop::sample::select(&b",;\t|"[..]),
            cells in prop::collection::vec(prop::collection::vec("[a-z][a-zé ,;\"\n]{0,6}", 3), 3..20),
        ) {
            let table = [vec![["id", "name", "note"].map(String::from).to_vec()], cells].concat();
            let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
            table.iter().for_each(|row| writer.write_record(row).unwrap());
            let found = read(&String::from_utf8(writer.into_inner().unwrap()).unwrap()).1;
            prop_assert_eq!(json!(found), json!(table));
        }

        #[test]
        fn no_text_makes_it_panic(content in "(sep=)?[a1é,;\t|\"#\r\n ]{0,40}") {
            preview(&Text { content, encoding: "", is_whole: false }, None, b',');
        }
    }
}
