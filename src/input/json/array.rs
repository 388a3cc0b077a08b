//! A `.json` file: one array of rows, or rows one after another.

use std::io::BufRead;

use serde::de::IgnoredAny;

use super::check::check_row;
use super::one_line;
use crate::input::error::{Fault, Problem};
use crate::input::limits::ROW_BYTES_MAX;
use crate::input::source::{Row, RowReader};
use crate::input::text::{Text, line_breaks};

const JSON_SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// Follows the array's own punctuation, and leaves each element to serde_json.
pub struct Array {
    text: Text,
    line: u64,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Outside,
    AfterOpening,
    AfterElement,
    AfterComma,
}

impl Array {
    pub fn new(text: Text) -> Self {
        Self { text, line: 1, place: Place::Outside }
    }

    /// Skips white space, and shows the byte after it.
    fn next_byte(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let ahead = self.text.peek(1)?;
            let space = ahead.len() - ahead.trim_start_matches(JSON_SPACE).len();
            if space == 0 {
                return Ok(ahead.bytes().next());
            }
            self.line += line_breaks(&ahead.as_bytes()[..space]);
            self.text.consume(space);
        }
    }

    fn element(&mut self) -> Result<Row, Fault> {
        let line = self.line;
        let mut wanted = 1;
        loop {
            let ahead = self.text.peek(wanted)?;
            let mut values = serde_json::Deserializer::from_str(ahead).into_iter::<IgnoredAny>();
            match values.next() {
                Some(Err(error)) if error.is_eof() && ahead.len() >= wanted => {
                    if ahead.len() > ROW_BYTES_MAX {
                        return Err(Problem::RowTooLarge.at(line));
                    }
                    wanted = (2 * ahead.len()).min(ROW_BYTES_MAX + 1);
                }
                Some(Err(error)) => {
                    let position = format!(" at line {} column {}", error.line(), error.column());
                    let cause = error.to_string().replace(&position, "");
                    return Err(Problem::Json(cause).at(line + error.line().max(1) as u64 - 1));
                }
                _ => {
                    let element = &ahead[..values.byte_offset()];
                    let json = one_line(element);
                    check_row(&json).map_err(|problem| problem.at(line))?;
                    self.line += line_breaks(element.as_bytes());
                    let bytes = element.len();
                    self.text.consume(bytes);
                    return Ok(Row::new(json, Some(line)));
                }
            }
        }
    }

    fn unexpected(&self, cause: &str) -> Fault {
        Problem::Json(cause.to_owned()).at(self.line)
    }
}

impl RowReader for Array {
    fn next_row(&mut self) -> Result<Option<Row>, Fault> {
        loop {
            self.place = match (self.place, self.next_byte()?) {
                (Place::Outside, None) => return Ok(None),
                (Place::Outside, Some(b'[')) => Place::AfterOpening,
                (Place::Outside, _) => return self.element().map(Some),
                (_, None) => return Err(self.unexpected("the file ends inside the array")),
                (Place::AfterComma, Some(b']')) => return Err(self.unexpected("trailing comma")),
                (_, Some(b']')) => Place::Outside,
                (Place::AfterElement, Some(b',')) => Place::AfterComma,
                (Place::AfterElement, _) => return Err(self.unexpected("expected `,` or `]`")),
                (Place::AfterOpening | Place::AfterComma, _) => {
                    self.place = Place::AfterElement;
                    return self.element().map(Some);
                }
            };
            self.text.consume(1);
        }
    }
}
