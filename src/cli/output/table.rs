//! CSV and TSV for spreadsheets: the input's columns, `output`, `error`, then a schema's fields.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Encoder;
use super::sheet::Sheet;
use crate::domain::{Digest, Failure};
use crate::engine::{ResultStatus, ResultView};
use crate::input::{COLUMNS_MAX, Columns, Latest, Names};

pub struct Table {
    sheet: Sheet,
    layout: Layout,
    /// Any row may bring a new column, so rows wait here for the header. `None` if none can.
    waiting: Option<Latest>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    source: String,
    input: Cells,
    output: String,
    error: String,
    fields: Cells,
}

/// Each with its column's place in its group.
type Cells = Vec<(usize, String)>;

#[derive(Default)]
struct Layout {
    first_source: Option<String>,
    /// For several files, and for summaries, which have no input to tell them by.
    names_sources: bool,
    input: Group,
    fields: Group,
}

/// Columns in the order in which they first came.
#[derive(Default)]
struct Group {
    names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Table {
    pub fn new(sheet: Sheet, has_fixed_columns: bool) -> io::Result<Self> {
        let waiting = (!has_fixed_columns).then(Latest::new).transpose()?;
        Ok(Self { sheet, layout: Layout::default(), waiting })
    }
}

impl Encoder for Table {
    fn encode(&mut self, result: ResultView, out: &mut dyn Write) -> io::Result<()> {
        let (position, generation) = (Digest::of(&result.index), result.generation);
        let is_first = self.layout.first_source.is_none();
        let row = self.layout.place(result)?;
        if let Some(waiting) = &mut self.waiting {
            return waiting.push(position, generation, &serde_json::to_string(&row)?);
        }
        if is_first {
            self.sheet.begin(self.layout.header(), out)?;
        }
        self.sheet.row(self.layout.cells(row), out)
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let has_rows = self.layout.first_source.is_some();
        let Some(waiting) = self.waiting.take().filter(|_| has_rows) else { return Ok(()) };
        self.sheet.begin(self.layout.header(), out)?;
        for row in waiting.lines()? {
            self.sheet.row(self.layout.cells(serde_json::from_str(&row?)?), out)?;
        }
        Ok(())
    }
}

impl Layout {
    fn place(&mut self, result: ResultView) -> io::Result<Row> {
        let ResultView { source, input, status, output, error, parsed, .. } = result;
        let first_source = self.first_source.get_or_insert_with(|| source.clone());
        self.names_sources |= input.is_none() || *first_source != source;
        let input = self.input.place(&Columns::of_row(input.as_deref())?)?;
        let fields = self.fields.place(&Columns::of_answer(parsed.as_deref()))?;
        if self.input.names.len() + self.fields.names.len() + 3 > COLUMNS_MAX {
            return Err(io::Error::other(format!(
                "the results have more columns than a spreadsheet's {COLUMNS_MAX}; use --format jsonl"
            )));
        }
        // Half an answer in the output column would pass for a whole one.
        let (output, error) = match status {
            ResultStatus::Succeeded => (output.unwrap_or_default(), String::new()),
            _ => (String::new(), error.as_ref().map_or(status.to_string(), Failure::to_string)),
        };
        Ok(Row { source, input, output, error, fields })
    }

    fn header(&self) -> Vec<String> {
        let own = ["source", "output", "error"];
        let mut names = Names::reserving(&own[usize::from(!self.names_sources)..]);
        let mut claim = |group: &Group, origin| -> Cells {
            group.names.iter().map(|name| names.claim(name, origin)).enumerate().collect()
        };
        let (input, fields) = (claim(&self.input, "input"), claim(&self.fields, "output"));
        let [source, output, error] = own.map(String::from);
        self.cells(Row { source, input, output, error, fields })
    }

    fn cells(&self, row: Row) -> Vec<String> {
        let source = self.names_sources.then_some(row.source).into_iter();
        let (input, fields) = (self.input.spread(row.input), self.fields.spread(row.fields));
        source.chain(input).chain([row.output, row.error]).chain(fields).collect()
    }
}

impl Group {
    fn place(&mut self, columns: &Columns) -> io::Result<Cells> {
        columns.iter().map(|(name, value)| Ok((self.place_of(name), text(value)?.into()))).collect()
    }

    fn place_of(&mut self, name: &str) -> usize {
        self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.to_owned(), self.names.len());
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    fn spread(&self, cells: Cells) -> Vec<String> {
        let mut spread = vec![String::new(); self.names.len()];
        for (place, cell) in cells {
            spread[place] = cell;
        }
        spread
    }
}

/// Numbers keep their digits, and lists and objects stay JSON.
fn text(value: &RawValue) -> serde_json::Result<Cow<'_, str>> {
    match value.get() {
        "null" => Ok("".into()),
        string if string.starts_with('"') => serde_json::from_str(string),
        other => Ok(other.into()),
    }
}
