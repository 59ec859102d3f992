//! The limits on rows that are shown as a table.

pub const ROWS: usize = 100;
pub const COLUMNS: usize = 100;
pub const CELL_BYTES: usize = 400;
