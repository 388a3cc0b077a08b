//! Rows of cells, written so that Excel shows each as the text that it is.

use std::io::{self, Write};

use csv::{Terminator, WriterBuilder};

use crate::cli::terminal::harmless;

/// Without it, Excel reads UTF-8 as the system's legacy encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct Sheet {
    dialect: WriterBuilder,
    is_terminal: bool,
}

impl Sheet {
    pub fn new(separator: u8, is_terminal: bool) -> Self {
        let mut dialect = WriterBuilder::new();
        dialect.delimiter(separator).terminator(Terminator::CRLF);
        Self { dialect, is_terminal }
    }

    pub fn begin(&self, header: Vec<String>, out: &mut dyn Write) -> io::Result<()> {
        if !self.is_terminal {
            out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        }
        self.row(header, out)
    }

    pub fn row(&self, cells: Vec<String>, out: &mut dyn Write) -> io::Result<()> {
        let mut writer = self.dialect.from_writer(Vec::new());
        writer.write_record(cells.iter().map(|cell| {
            let cell = if self.is_terminal { harmless(cell) } else { cell.into() };
            if is_formula(&cell) { format!("'{cell}") } else { cell.into_owned() }
        }))?;
        out.write_all(&writer.into_inner().map_err(|failed| failed.into_error())?)
    }
}

/// Spreadsheets skip leading white space, and some take the full-width signs too.
fn is_formula(cell: &str) -> bool {
    let cell = cell.trim();
    match cell.strip_prefix(['+', '-']) {
        Some(rest) => !rest.is_empty() && !is_number(rest),
        None => cell.starts_with(['=', '@', '＝', '＠', '＋', '－']),
    }
}

fn is_number(text: &str) -> bool {
    let digits = text.strip_suffix('%').unwrap_or(text).replace([',', '.'], "");
    digits.starts_with(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok()
}
