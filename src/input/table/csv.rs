//! The records of a CSV or TSV file.

use std::io::BufRead;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::record::{Grid, Record};
use crate::input::error::{Fault, Problem};
use crate::input::limits::ROW_BYTES_MAX;
use crate::input::text::{Text, line_breaks};

const LINE_ENDS: [char; 2] = ['\r', '\n'];

#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    pub padding: Padding,
}

/// Which spaces after a separator are no part of the cell.
#[derive(Clone, Copy)]
pub enum Padding {
    None,
    /// As in `1, "Late, but fine"`.
    BeforeQuotes,
    /// As in `1, Good`.
    All,
}

impl Dialect {
    /// `Text` never holds a NUL, so nothing separates cells.
    pub const ONE_COLUMN: Self = Self { separator: 0, padding: Padding::None };

    pub fn separated_by(separator: u8) -> Self {
        let padding = if separator == b'\t' { Padding::None } else { Padding::BeforeQuotes };
        Self { separator, padding }
    }
}

pub struct Csv {
    text: Text,
    parser: Parser,
    line: u64,
    consumed: u64,
}

struct Parser {
    dialect: Dialect,
    reader: Reader,
    cell: Vec<u8>,
    /// The number of cells in the record before.
    width: usize,
}

impl Csv {
    pub fn new(text: Text, dialect: Dialect) -> Self {
        let reader = ReaderBuilder::new().delimiter(dialect.separator).build();
        let parser = Parser { dialect, reader, cell: Vec::new(), width: 0 };
        Self { text, parser, line: 1, consumed: 0 }
    }
}

impl Grid for Csv {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let mut wanted = 1;
        loop {
            let ahead = self.text.peek(wanted)?;
            if ahead.is_empty() {
                return Ok(false);
            }
            record.restart(self.line);
            let bytes = match ahead.len() - ahead.trim_start_matches(LINE_ENDS).len() {
                0 => self.parser.parse(ahead, ahead.len() < wanted, record)?,
                line_ends => Some(line_ends),
            };
            let Some(bytes) = bytes else {
                if ahead.len() > ROW_BYTES_MAX {
                    return Err(Problem::RowTooLarge.at(self.line));
                }
                wanted = (2 * ahead.len()).min(ROW_BYTES_MAX + 1);
                continue;
            };
            self.line += line_breaks(&ahead.as_bytes()[..bytes]);
            self.consumed += bytes as u64;
            self.text.consume(bytes);
            if !record.is_blank() {
                self.parser.width = record.len();
                return Ok(true);
            }
            wanted = 1;
        }
    }

    fn input_bytes(&self) -> u64 {
        self.consumed
    }
}

/// The length of a record, or none if more input must follow.
type Parsed = Result<Option<usize>, Fault>;

impl Parser {
    /// Parses the record that starts `input`.
    fn parse(&mut self, input: &str, ended: bool, record: &mut Record) -> Parsed {
        let parsed = self.parse_with_quotes(input, ended, record);
        match parsed {
            _ if self.width < 2 => parsed,
            Ok(Some(bytes)) if record.len() == self.width => {
                if self.could_be_several_rows(&input[..bytes]) {
                    return Err(Problem::AmbiguousQuote.at(record.line));
                }
                parsed
            }
            // Excel and pandas quote the cells of a TSV file. Databases do not, so a quote that
            // breaks the row is text.
            Ok(Some(_)) | Err(Fault { problem: Problem::OpenQuote, .. }) if self.is_tsv() => {
                let line = &input[..input.find(LINE_ENDS).unwrap_or(input.len())];
                if !self.is_full_row(line) {
                    return parsed;
                }
                record.restart(record.line);
                line.split('\t').try_for_each(|cell| record.push(cell))?;
                Ok(Some(line.len()))
            }
            _ => parsed,
        }
    }

    /// Whether the lines of one record would make sense as rows, if its quotes were only text.
    /// Any line of prose may hold a comma, so in CSV the lines must also be numbered in a series.
    fn could_be_several_rows(&self, record: &str) -> bool {
        let text = record.trim_end_matches(LINE_ENDS).as_bytes();
        if memchr::memchr2(b'\r', b'\n', text).is_none() || !record.contains('"') {
            return false;
        }
        let lines = || record.split(LINE_ENDS).filter(|line| !line.is_empty());
        let separator = char::from(self.dialect.separator);
        let number = |line: &str| line.split_once(separator)?.0.parse::<u32>().ok().map(u64::from);
        let follows = |(above, line): (&str, &str)| {
            if self.is_tsv() {
                !line.starts_with(separator)
            } else {
                number(above).is_some_and(|above| number(line) == Some(above + 1))
            }
        };
        lines().nth(1).is_some()
            && lines().all(|line| self.is_full_row(line))
            && lines().zip(lines().skip(1)).all(follows)
    }

    fn is_full_row(&self, line: &str) -> bool {
        line.split(char::from(self.dialect.separator)).count() == self.width
    }

    fn is_tsv(&self) -> bool {
        self.dialect.separator == b'\t'
    }

    fn parse_with_quotes(&mut self, input: &str, ended: bool, record: &mut Record) -> Parsed {
        self.reader.reset();
        self.cell.resize(self.cell.len().max(input.len()), 0);
        // Byte-order marks turn up inside files that were joined with `cat`.
        let mut start = input.len() - input.trim_start_matches('\u{feff}').len();
        loop {
            if record.len() > 0 {
                start += self.padding(&input[start..]);
            }
            let rest = &input[start..];
            let (result, read, written) = self.reader.read_field(rest.as_bytes(), &mut self.cell);
            let (raw, last) = match result {
                ReadFieldResult::Field { record_end } if read > 0 => {
                    (&rest[..read - 1], record_end)
                }
                _ if ended => (rest, true),
                _ => return Ok(None),
            };
            let cell = unquote(raw, &self.cell[..written]);
            record.push(cell.ok_or_else(|| Problem::OpenQuote.at(record.line))?)?;
            start += read;
            if last {
                return Ok(Some(start));
            }
        }
    }

    /// The number of spaces after a separator that are no part of the cell.
    fn padding(&self, rest: &str) -> usize {
        let cell = rest.trim_start_matches(' ');
        let is_padded = match self.dialect.padding {
            Padding::None => false,
            Padding::BeforeQuotes => cell.starts_with('"'),
            Padding::All => true,
        };
        if is_padded { rest.len() - cell.len() } else { 0 }
    }
}

/// csv-core forgives misplaced quotes by dropping them, or by swallowing the rows that follow.
/// Within one line they are taken as part of the text; across lines they are refused.
fn unquote<'a>(raw: &'a str, parsed: &'a [u8]) -> Option<&'a str> {
    if !raw.starts_with('"') {
        return Some(raw);
    }
    // Spaces after the closing quote only line the columns up.
    let quoted = raw.trim_end_matches(' ');
    let content = parsed.len().checked_sub(raw.len() - quoted.len()).map(|end| &parsed[..end])?;
    let inner_quotes = memchr::memchr_iter(b'"', content).count();
    if quoted.ends_with('"') && quoted.len() == content.len() + inner_quotes + 2 {
        return str::from_utf8(content).ok();
    }
    (!raw.contains(LINE_ENDS)).then_some(raw)
}
