//! Why an input was refused.

use std::io;

use super::limits::{
    CHUNK_CHARS_MAX, COLUMNS_MAX, EXPANSION_MAX, MB, PDF_PAGES_MAX, ROW_BYTES_MAX,
};

/// An input that cannot be used: where, why and what to do.
#[derive(Debug, thiserror::Error)]
#[error("{name}{}: {problem}", .line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct InputError {
    pub name: String,
    pub line: Option<u64>,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot be read: {0}; check the path and its permissions")]
    Io(io::Error),
    #[error("the input is empty; give it some text or at least one row")]
    Empty,
    #[error("the folder holds no readable file; name one with text or tables in it")]
    EmptyFolder,
    #[error(
        "this is binary data, not text; convert it to text or, if it is UTF-16 without a \
         byte-order mark, set the option `encoding` to utf-16le"
    )]
    Binary,
    #[error(
        "these bytes are not valid {0}; save the file as UTF-8, or set the option `encoding`, \
         for example to windows-1252"
    )]
    Undecodable(&'static str),
    #[error(
        "unknown encoding `{0}`; use a name such as utf-8, utf-16le, windows-1252 or shift_jis"
    )]
    UnknownEncoding(String),
    #[error("chunk size {0} is out of range; choose 1 to {CHUNK_CHARS_MAX} characters")]
    ChunkSize(usize),
    #[error("the row is larger than {} MB; shorten it or pass it as a document", ROW_BYTES_MAX / MB)]
    RowTooLarge,
    #[error("not a valid JSON row: {0}; fix or remove it")]
    Json(String),
    #[error("the first row is a run's result, and this one is not; pass them as separate files")]
    NotAResult,
    #[error("item at index {0}: {1}")]
    Item(usize, Box<Problem>),
    #[error(
        "the table has a header but no rows; add a row, or a first line that names the columns"
    )]
    NoRows,
    #[error(
        "cell {0} has no column in the header; name the column or, in CSV, put double quotes \
         around a cell that holds the separator"
    )]
    ExtraCell(usize),
    #[error("the row has more than {COLUMNS_MAX} cells; remove those that the prompt does not use")]
    TooManyCells,
    #[error("a quoted cell is not closed properly; close it, and write a quote inside it as \"\"")]
    OpenQuote,
    #[error(
        "a quote opens here and closes on a later line, so these lines may be one row or several; \
         remove the quote if they are several, or else save the table as xlsx or JSONL"
    )]
    AmbiguousQuote,
    #[error(
        "the formula in cell {0} has no saved value, since the program that wrote the file does \
         not calculate; open the file in Excel or LibreOffice and save it"
    )]
    UncalculatedFormula(String),
    #[error(
        "this is a whole table in one JSON object, not rows; in pandas, write it with \
         to_json(orient=\"records\"). If it is meant as one row, put it between [ and ]"
    )]
    TableInOneObject,
    #[error("this is a JSON array, not one object a line; give the file the extension .json")]
    ArrayInLines,
    #[error("this format cannot be read; save it as {0}")]
    Unsupported(&'static str),
    #[error(
        "not a readable {format} file ({detail:.200}); check its extension, or export it again"
    )]
    Damaged { format: &'static str, detail: String },
    #[error("the file is protected by a password; save a copy without one")]
    Encrypted,
    #[error(
        "the PDF holds no text, so it may be a scan; run OCR on it first, for example with ocrmypdf"
    )]
    Scan,
    #[error(
        "{unreadable} of the PDF's {pages} pages hold no readable text, so it may be a scan; run \
         OCR on it first, for example with ocrmypdf, or set the option `skip_unreadable` to use the \
         other pages"
    )]
    MostlyScan { unreadable: usize, pages: usize },
    #[error("the document holds only pictures; save it as a PDF, and run OCR on that")]
    OnlyPictures,
    #[error("the document is too complex to read ({0:.200}); split it into smaller files")]
    TooComplex(String),
    #[error("{what} exceeds the limit of {} MB; split it into smaller files", .limit / MB)]
    TooLarge { what: &'static str, limit: usize },
    #[error("the PDF has more than {PDF_PAGES_MAX} pages; split it into smaller files")]
    PdfTooLong,
    #[error(
        "the file expands to over {EXPANSION_MAX} times its size, like an archive bomb; if it is \
         genuine, convert it to text or JSONL"
    )]
    Bomb,
    #[error("the template takes too long over this many rows; simplify it")]
    SlowTemplate,
}

/// An [`InputError`] that still lacks its name, which the readers do not know.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub(super) struct Fault {
    pub line: Option<u64>,
    pub problem: Problem,
}

impl Problem {
    pub(super) fn damaged(format: &'static str, detail: impl ToString) -> Self {
        Self::Damaged { format, detail: detail.to_string() }
    }

    pub(super) fn at(self, line: u64) -> Fault {
        Fault { line: Some(line), problem: self }
    }

    pub(super) fn named(self, name: &str) -> InputError {
        Fault::from(self).named(name)
    }
}

impl Fault {
    pub fn named(self, name: &str) -> InputError {
        InputError { name: name.to_owned(), line: self.line, problem: self.problem }
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { line: None, problem }
    }
}

/// Recovers a fault that had to travel through `Read`.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Problem::Io(error).into())
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::other(fault)
    }
}
