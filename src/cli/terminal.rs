//! Writing for people.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::exit::Stop;
use super::flag_names::with_flags;

/// Replaces control characters, so that text from a model or a provider cannot control the
/// terminal.
pub fn without_controls(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if text.contains(is_harmful) {
        text.replace("\r\n", "\n").replace(is_harmful, "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// A line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn note(line: impl Display) {
    writeln!(io::stderr(), "{}", without_controls(&with_flags(&line.to_string()))).ok();
}

/// A line on standard output.
pub fn say(line: impl Display) -> Result<(), Stop> {
    writeln!(io::stdout(), "{}", without_controls(&line.to_string()))
        .map_err(|error| Stop::of_output(&error))
}

/// Prints a command's report, for a person or as JSON, and says which back end it is from.
pub struct Reporter {
    pub json: bool,
    pub backend: String,
}

impl Reporter {
    pub fn report(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<(), Stop> {
        #[derive(Serialize)]
        struct WithBackend<'a, T> {
            #[serde(flatten)]
            value: &'a T,
            backend: &'a str,
        }

        if self.json {
            let json = serde_json::to_string(&WithBackend { value, backend: &self.backend });
            return say(json.map_err(|error| Stop::of_output(&error.into()))?);
        }
        note(format_args!("back end: {}", self.backend));
        say(text())
    }
}

/// Left-aligned columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> =
        rows.into_iter().map(|row| row.map(|cell| with_flags(&cell).replace('\n', " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn table_with_header<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    table(std::iter::once(header.map(String::from)).chain(rows))
}

/// A table of names and values, without the names that have none.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    table(fields.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])))
}
