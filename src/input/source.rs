//! One input as a stream of rows, and what every format's reader shares.

use std::iter;
use std::panic::{self, AssertUnwindSafe};

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::error::{Fault, InputError, Problem};
use super::pages::PageStart;
use super::warnings::Warnings;
use crate::domain::{Failure, code};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Document,
    Table,
    /// The requests of an OpenAI batch file, which need no template.
    #[serde(rename = "batch")]
    BatchFile,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// One JSON value on one line: an object of columns in input order, or a bare string.
    /// A document's chunk is `{"text": ...}`.
    pub json: String,
    /// Where the row starts, if its input has lines.
    pub line: Option<u64>,
    /// Why the row is to fail without a call.
    pub failure: Option<Box<Failure>>,
    /// For a chunk of a PDF: the pages that its text is on.
    pub pages: Vec<PageStart>,
}

impl Row {
    pub(super) fn new(json: String, line: Option<u64>) -> Self {
        Self { json, line, failure: None, pages: Vec::new() }
    }
}

pub struct Source {
    pub name: String,
    pub kind: Kind,
    /// Yields at least one row, and nothing after an error.
    pub rows: Box<dyn Iterator<Item = Result<Row, InputError>> + Send>,
}

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The most characters in a document's chunk.
    pub chunk_size: usize,
    /// The encoding of text that has no byte-order mark; UTF-8 if absent.
    pub encoding: Option<String>,
    /// Whether to go on past files that cannot be read, and with a PDF that is mostly a scan.
    pub skip_unreadable: bool,
    pub warnings: Warnings,
}

/// What each format implements.
pub(super) trait RowReader: Send {
    fn next_row(&mut self) -> Result<Option<Row>, Fault>;
}

/// A file that trips up a parser library must fail alone, not take the process with it.
pub(super) fn catching_panics<T>(parse: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    panic::catch_unwind(AssertUnwindSafe(parse))
        .unwrap_or_else(|_| Err(Problem::damaged("input", "its parser failed").into()))
}

impl Source {
    /// Stands in for a file that could not be opened, as one row that fails.
    pub fn unreadable(error: InputError) -> Self {
        let failure = Failure::new(code::BAD_INPUT, error.problem.to_string());
        let row = Row { failure: Some(Box::new(failure)), ..Row::new("{}".into(), None) };
        Self { name: error.name, kind: Kind::Table, rows: Box::new(iter::once(Ok(row))) }
    }
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {:?}", self.kind, self.name)
    }
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            chunk_size: 4000,
            encoding: None,
            skip_unreadable: false,
            warnings: Warnings::default(),
        }
    }
}

impl ReadOptions {
    pub(super) fn encoding(&self) -> Result<&'static Encoding, Problem> {
        let Some(label) = &self.encoding else { return Ok(UTF_8) };
        Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| Problem::UnknownEncoding(label.clone()))
    }
}
