//! Rows that arrive as JSON.

mod array;
mod check;
mod items;
mod lines;
mod non_finite;
mod shape;

use std::io;

use serde::de::IgnoredAny;

use super::error::{Fault, Problem};
use super::source::{Row, RowReader};
use super::text::Text;
use super::warnings::FileWarnings;
use array::Array;
pub use check::check_row;
pub use items::Items;
use lines::Lines;
pub use shape::is_batch_request;
use shape::{Shape, shape};

pub fn lines(warnings: &FileWarnings, text: Text) -> Result<impl RowReader + use<>, Fault> {
    Peeked::new(warnings, Lines::new(non_finite::replace(text)?))
}

pub fn array(warnings: &FileWarnings, mut text: Text) -> Result<impl RowReader + use<>, Fault> {
    let is_array = text.peek(1)?.trim_start().starts_with('[');
    let rows = Array::new(non_finite::replace(text)?);
    if is_array { Ok(Peeked { ahead: Vec::new(), rows }) } else { Peeked::new(warnings, rows) }
}

/// Whether the line would be accepted as JSON.
pub fn is_value(line: &str) -> bool {
    let text = non_finite::replace(line.to_owned().into()).map_err(io::Error::from);
    let text = text.and_then(io::read_to_string);
    text.is_ok_and(|text| serde_json::from_str::<IgnoredAny>(&text).is_ok())
}

/// Valid JSON without its line breaks, none of which can be inside a string.
pub fn one_line(json: &str) -> String {
    json.split(['\r', '\n']).map(str::trim_ascii).collect()
}

/// A reader whose first rows were read early, to check that the file is not a whole table in one
/// object.
struct Peeked<R> {
    /// Rows that have been read already, the next one last.
    ahead: Vec<Row>,
    rows: R,
}

impl<R: RowReader> Peeked<R> {
    fn new(warnings: &FileWarnings, mut rows: R) -> Result<Self, Fault> {
        let Some(first) = rows.next_row()? else { return Ok(Self { ahead: Vec::new(), rows }) };
        let shape = shape(&first.json);
        let second = if shape == Shape::Row { None } else { rows.next_row()? };
        match shape {
            Shape::Table if second.is_none() => return Err(Problem::TableInOneObject.into()),
            Shape::Wrapper(key) if second.is_none() => warnings.add(format!(
                "read as one row; to get a row for each item of `{key:.80}`, pass only \
                 that list, as `jq .NAME` prints it"
            )),
            _ => {}
        }
        Ok(Self { ahead: second.into_iter().chain([first]).collect(), rows })
    }
}

impl<R: RowReader> RowReader for Peeked<R> {
    fn next_row(&mut self) -> Result<Option<Row>, Fault> {
        self.ahead.pop().map_or_else(|| self.rows.next_row(), |row| Ok(Some(row)))
    }
}
