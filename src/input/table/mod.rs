//! Grids of cells to rows of named columns.

mod csv;
mod header;
mod xlsx;

use std::collections::VecDeque;

use super::error::{Fault, Problem};
use super::limits::{COLUMNS_MAX, ROW_BYTES_MAX, is_bomb};
use super::source::{Row, RowReader};
pub use csv::csv;
use header::Header;
pub use xlsx::xlsx;

/// How many records are looked at to find the separator and the header.
const SAMPLE_RECORDS: usize = 24;

/// One line of a grid, in a buffer that can be used again.
#[derive(Default)]
struct Record {
    text: String,
    ends: Vec<usize>,
    line: u64,
}

impl Record {
    fn restart(&mut self, line: u64) {
        self.text.clear();
        self.ends.clear();
        self.line = line;
    }

    fn push(&mut self, cell: &str) -> Result<(), Fault> {
        if self.ends.len() == COLUMNS_MAX {
            return Err(Problem::TooManyCells.at(self.line));
        }
        if self.text.len() + cell.len() > ROW_BYTES_MAX {
            return Err(Problem::RowTooLarge.at(self.line));
        }
        self.text += cell;
        self.ends.push(self.text.len());
        Ok(())
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.ends.iter().scan(0, |start, &end| Some(&self.text[std::mem::replace(start, end)..end]))
    }

    /// The positions of the cells that hold something.
    fn filled(&self) -> impl Iterator<Item = usize> {
        self.cells().enumerate().filter(|(_, cell)| !cell.trim().is_empty()).map(|(at, _)| at)
    }

    fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }
}

trait Grid: Send {
    /// Fills `record` with the next one that is not blank; false at the end.
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault>;

    /// The size of the input behind the records so far.
    fn input_bytes(&self) -> u64;
}

pub struct Table {
    grid: Box<dyn Grid>,
    header: Header,
    sample: VecDeque<Record>,
    record: Record,
    output_bytes: u64,
}

impl Table {
    fn new(name: &str, mut grid: Box<dyn Grid>) -> Result<Self, Fault> {
        let (mut sample, mut record) = (Vec::new(), Record::default());
        let mut sample_bytes = 0;
        while sample.len() < SAMPLE_RECORDS
            && sample_bytes < ROW_BYTES_MAX
            && grid.read(&mut record)?
        {
            sample_bytes += record.text.len();
            sample.push(std::mem::take(&mut record));
        }
        let titles = header::count_titles(&sample);
        let (header, rows) = sample[titles..].split_first().ok_or(Problem::Empty)?;
        if rows.is_empty() {
            return Err(Problem::NoRows.into());
        }
        if titles > 0 {
            tracing::warn!(
                "{name}: took line {} as the header, and skipped those above",
                header.line
            );
        }
        let header = Header::new(header, rows);
        let sample = sample.drain(titles + 1..).collect();
        Ok(Self { grid, header, sample, record, output_bytes: 0 })
    }
}

impl RowReader for Table {
    fn next_row(&mut self) -> Result<Option<Row>, Fault> {
        match self.sample.pop_front() {
            Some(record) => self.record = record,
            None if self.grid.read(&mut self.record)? => {}
            None => return Ok(None),
        }
        let line = self.record.line;
        let json = self.header.to_json(&self.record).map_err(|problem| problem.at(line))?;
        // Every row repeats the header's names, and a sheet's cells can share one long string.
        self.output_bytes += json.len() as u64;
        if is_bomb(self.grid.input_bytes(), self.output_bytes) {
            return Err(Problem::Bomb.into());
        }
        Ok(Some(Row::new(json, Some(line))))
    }
}
