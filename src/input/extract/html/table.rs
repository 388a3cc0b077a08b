//! Places the cells of a table on a grid, following their `colspan` and `rowspan`.

use crate::input::extract::extracted::Refusal;
use crate::input::extract::grid;

/// The most columns that HTML lets one cell span.
const COLUMN_SPAN_MAX: i64 = 1000;

pub struct Cell {
    pub text: String,
    pub colspan: i64,
    pub rowspan: i64,
}

#[derive(Default)]
pub struct Grid {
    rows: Vec<Vec<String>>,
    /// For each column, the text of a cell from above and the number of rows that it still covers.
    from_above: Vec<(String, i64)>,
    bytes: usize,
}

impl Grid {
    /// No cell spans from the head of a table into its body, or from one body into the next.
    pub fn start_section(&mut self) {
        self.from_above.clear();
    }

    pub fn add_row(&mut self, cells: Vec<Cell>) -> Result<(), Refusal> {
        let (mut row, mut cells) = (Vec::new(), cells.into_iter());
        loop {
            if let Some((text, rows @ 1..)) = self.from_above.get_mut(row.len()) {
                *rows -= 1;
                self.bytes += text.len();
                row.push(text.clone());
            } else if let Some(Cell { mut text, colspan, rowspan }) = cells.next() {
                // A `rowspan` of 0 reaches to the end of the section.
                let rows_below = if rowspan == 0 { i64::MAX } else { rowspan - 1 };
                for _ in 0..colspan.clamp(1, COLUMN_SPAN_MAX) {
                    self.from_above
                        .resize(self.from_above.len().max(row.len() + 1), <_>::default());
                    self.from_above[row.len()] = (grid::repeated(&text).into(), rows_below);
                    row.push(std::mem::take(&mut text));
                }
            } else if row.len() < self.from_above.len() {
                row.push(String::new());
            } else {
                break;
            }
            // Each cell, however empty, takes memory.
            Refusal::check_length(self.bytes + 16 * self.from_above.len() * (self.rows.len() + 1))?;
        }
        self.rows.push(row);
        Ok(())
    }

    /// The rows that hold anything. Columns at the right that only a `colspan` made are dropped.
    pub fn into_rows(mut self) -> Vec<Vec<String>> {
        let used = |row: &Vec<String>| row.iter().rposition(|cell| !cell.is_empty());
        self.rows.retain(|row| used(row).is_some());
        let width = self.rows.iter().filter_map(used).max().map_or(0, |last| last + 1);
        self.rows.iter_mut().for_each(|row| row.resize(width, String::new()));
        self.rows
    }
}
