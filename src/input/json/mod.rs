//! Rows that arrive as JSON.

mod array;
mod check;

use std::io::{BufRead, Read};
use std::iter::Enumerate;

use super::error::{Fault, Problem};
use super::limits::ROW_BYTES_MAX;
use super::source::{Row, RowReader};
use super::text::Text;
pub use array::Array;
pub use check::check_row;

/// Valid JSON without its line breaks, none of which can be inside a string.
pub fn one_line(json: &str) -> String {
    json.split(['\r', '\n']).map(str::trim_ascii).collect()
}

/// JSON Lines. Rows keep their own text, so no number loses a digit.
pub struct Lines {
    text: Text,
    line: u64,
    buffer: String,
}

impl Lines {
    pub fn new(text: Text) -> Self {
        Self { text, line: 0, buffer: String::new() }
    }
}

impl RowReader for Lines {
    fn next_row(&mut self) -> Result<Option<Row>, Fault> {
        loop {
            self.line += 1;
            self.buffer.clear();
            let mut limited = self.text.by_ref().take(ROW_BYTES_MAX as u64 + 1);
            let read = limited.read_line(&mut self.buffer);
            if limited.limit() == 0 {
                return Err(Problem::RowTooLarge.at(self.line));
            }
            if read? == 0 {
                return Ok(None);
            }
            // Joining files with `cat` leaves their byte-order marks at the starts of lines.
            let json = self.buffer.trim_start_matches('\u{feff}').trim();
            if !json.is_empty() {
                check_row(json).map_err(|problem| problem.at(self.line))?;
                return Ok(Some(Row::new(json.to_owned(), Some(self.line))));
            }
        }
    }
}

/// The `items` of a request.
pub struct Items(Enumerate<std::vec::IntoIter<serde_json::Value>>);

impl Items {
    pub fn new(items: Vec<serde_json::Value>) -> Self {
        Self(items.into_iter().enumerate())
    }
}

impl RowReader for Items {
    fn next_row(&mut self) -> Result<Option<Row>, Fault> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        let json = item.to_string();
        check_row(&json).map_err(|problem| Problem::Item(index, Box::new(problem)))?;
        Ok(Some(Row::new(json, None)))
    }
}
