//! Drawing the rows of a commit graph with box characters.

use varve_model::lanes::Row;

use crate::output::{BLUE, CYAN, GREEN, MAGENTA, RED, YELLOW, paint};

const COLOURS: [anstyle::Style; 6] = [CYAN, MAGENTA, GREEN, YELLOW, BLUE, RED];

fn corner(up: bool, down: bool, left: bool, right: bool) -> char {
    match (up, down, left, right) {
        (true, true, true, true) => '┼',
        (true, true, true, false) => '┤',
        (true, true, false, true) => '├',
        (true, false, true, true) => '┴',
        (false, true, true, true) => '┬',
        (true, false, true, false) => '╯',
        (true, false, false, true) => '╰',
        (false, true, true, false) => '╮',
        (false, true, false, true) => '╭',
        (true, true, false, false) => '│',
        (false, false, true, true) => '─',
        _ => ' ',
    }
}

/// The commit's line, which its text is to follow, and the line of its bends, if it has any.
pub fn draw(row: &Row) -> (String, Option<String>) {
    let width = row.above.iter().chain(&row.below).fold(row.lane, |most, &lane| most.max(lane)) + 1;
    let line = |cell: &dyn Fn(usize) -> (char, char)| -> String {
        let coloured = |lane: usize| match cell(lane) {
            (mark, ' ') => format!("{} ", paint(COLOURS[lane % COLOURS.len()], mark)),
            (mark, gap) => paint(COLOURS[lane % COLOURS.len()], format_args!("{mark}{gap}")).to_string(),
        };
        (0..width).map(coloured).collect()
    };
    let commit = line(&|lane| match row.above.contains(&lane) {
        _ if lane == row.lane => ('●', ' '),
        true => ('│', ' '),
        false => (' ', ' '),
    });
    let ends = || row.parents.iter().chain(&row.joined).chain([&row.lane]).copied();
    let (first, last) = (ends().min().unwrap_or(0), ends().max().unwrap_or(0));
    let bends = (first < last).then(|| {
        line(&|lane| {
            let (left, right) = (first < lane && lane <= last, first <= lane && lane < last);
            let up = lane == row.lane || row.above.contains(&lane);
            (corner(up, row.below.contains(&lane), left, right), if right { '─' } else { ' ' })
        })
    });
    (commit, bends.map(|bends| bends.trim_end().to_owned()))
}
