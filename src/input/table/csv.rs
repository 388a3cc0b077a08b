//! CSV and TSV.

use std::cmp::Reverse;
use std::io::BufRead;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::{Grid, Record, SAMPLE_RECORDS, Table};
use crate::input::error::{Fault, Problem};
use crate::input::limits::{MB, ROW_BYTES_MAX};
use crate::input::text::{Text, line_breaks};

/// Reads a table whose separator is one of `separators`, the first being the likeliest.
pub fn csv(name: &str, mut text: Text, separators: &[u8]) -> Result<Table, Fault> {
    let sample = text.peek(MB)?;
    // Excel's way of declaring the separator.
    let (separator, declaration) = match sample.as_bytes() {
        [b's', b'e', b'p', b'=', declared, b'\r' | b'\n', ..] => (*declared, "sep=;".len()),
        _ => (likeliest_separator(&sample[..sample.floor_char_boundary(MB)], separators), 0),
    };
    text.consume(declaration);
    Table::new(name, Box::new(Csv::new(text, separator)))
}

/// The one that gives the largest share of records the same number of cells, then the most cells.
fn likeliest_separator(sample: &str, separators: &[u8]) -> u8 {
    let agreement = |separator| {
        let mut csv = Csv::new(sample.to_owned().into(), separator);
        let (mut record, mut widths) = (Record::default(), Vec::new());
        while widths.len() < SAMPLE_RECORDS && csv.read(&mut record).unwrap_or(false) {
            widths.push(record.ends.len());
        }
        let records = widths.len();
        widths.retain(|&width| width > 1);
        // A separator that most records lack is only punctuation in a single column.
        if widths.len() < 2 || 2 * widths.len() < records {
            return None;
        }
        widths.sort_unstable();
        widths.chunk_by(|a, b| a == b).map(|run| (100 * run.len() / records, run[0])).max()
    };
    let best = separators.iter().min_by_key(|&&separator| Reverse(agreement(separator)));
    best.copied().unwrap_or(b',')
}

struct Csv {
    text: Text,
    parser: Parser,
    line: u64,
    consumed: u64,
}

struct Parser {
    reader: Reader,
    cell: Vec<u8>,
}

impl Csv {
    fn new(text: Text, separator: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Self { text, parser: Parser { reader, cell: Vec::new() }, line: 1, consumed: 0 }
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
            let bytes = match ahead.len() - ahead.trim_start_matches(['\r', '\n']).len() {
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
                return Ok(true);
            }
            wanted = 1;
        }
    }

    fn input_bytes(&self) -> u64 {
        self.consumed
    }
}

impl Parser {
    /// Parses the record that starts `input`, giving its length, or none if more must follow.
    fn parse(
        &mut self,
        input: &str,
        ended: bool,
        record: &mut Record,
    ) -> Result<Option<usize>, Fault> {
        self.reader.reset();
        self.cell.resize(self.cell.len().max(input.len()), 0);
        let mut start = 0;
        loop {
            let rest = &input[start..];
            let (result, read, written) = self.reader.read_field(rest.as_bytes(), &mut self.cell);
            let (raw, last) = match result {
                ReadFieldResult::Field { record_end } if read > 0 => {
                    (&rest[..read - 1], record_end)
                }
                _ if ended => (rest, true),
                _ => return Ok(None),
            };
            // Byte-order marks turn up inside files that were joined with `cat`.
            let raw = if start == 0 { raw.strip_prefix('\u{feff}').unwrap_or(raw) } else { raw };
            let cell = unquote(raw, &self.cell[..written]);
            record.push(cell.ok_or_else(|| Problem::OpenQuote.at(record.line))?)?;
            start += read;
            if last {
                return Ok(Some(start));
            }
        }
    }
}

/// csv-core forgives misplaced quotes by dropping them, or by swallowing the rows that follow.
/// Within one line they are taken as part of the text; across lines they are refused.
fn unquote<'a>(raw: &'a str, parsed: &'a [u8]) -> Option<&'a str> {
    if !raw.starts_with('"') {
        return Some(raw);
    }
    let inner_quotes = memchr::memchr_iter(b'"', parsed).count();
    if raw.ends_with('"') && raw.len() == parsed.len() + inner_quotes + 2 {
        return str::from_utf8(parsed).ok();
    }
    (!raw.contains(['\r', '\n'])).then_some(raw)
}
