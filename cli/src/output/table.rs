use unicode_width::UnicodeWidthStr;

use super::{BOLD, Cell, DIM, paint};

/// A table that is printed as its rows arrive. Its columns only ever widen.
pub struct Columns<const COUNT: usize> {
    /// Until they are printed.
    heads: Option<[Cell; COUNT]>,
    widths: [usize; COUNT],
}

impl<const COUNT: usize> Columns<COUNT> {
    pub fn new(heads: [&str; COUNT]) -> Self {
        Self { heads: Some(heads.map(|head| paint(BOLD, head))), widths: [0; COUNT] }
    }

    /// Each line ends with a line break.
    pub fn lines(&mut self, mut rows: Vec<[Cell; COUNT]>) -> String {
        if let Some(mut heads) = self.heads.take() {
            for (column, head) in heads.iter_mut().enumerate() {
                head.is_number = rows.iter().any(|row| row[column].is_number);
            }
            rows.insert(0, heads);
        }
        for row in &rows {
            self.widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.text.width().max(*width));
        }
        rows.iter().map(|row| self.line(row) + "\n").collect()
    }

    fn line(&self, row: &[Cell; COUNT]) -> String {
        let used = row.iter().rposition(|cell| !cell.text.is_empty()).map_or(0, |last| last + 1);
        let padded = row[..used].iter().zip(self.widths).enumerate().map(|(column, (cell, width))| {
            let room = " ".repeat(width - cell.text.width());
            match cell.is_number {
                true => format!("{room}{cell}"),
                false if column + 1 == used => cell.to_string(),
                false => format!("{cell}{room}"),
            }
        });
        Vec::from_iter(padded).join("  ")
    }
}

pub fn table<const COUNT: usize>(
    heads: [&str; COUNT],
    rows: impl IntoIterator<Item = [impl Into<Cell>; COUNT]>,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(Into::into)).collect();
    Columns::new(heads).lines(rows).trim_end_matches('\n').to_owned()
}

/// Names and their values, without those that have none.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Cell)>) -> String {
    let given = fields.into_iter().filter(|(_, value)| !value.text.is_empty());
    let rows = given.map(|(name, value)| [paint(DIM, name), value]).collect();
    Columns { heads: None, widths: [0; 2] }.lines(rows).trim_end_matches('\n').to_owned()
}
