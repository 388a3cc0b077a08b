//! The answers alone, with a line in the place of each that is missing.

use std::io::{self, Write};

use super::Encoder;
use crate::cli::terminal::harmless;
use crate::engine::{ResultStatus, ResultView};

pub struct Text {
    names_files: bool,
    is_terminal: bool,
    source: Option<String>,
}

impl Text {
    pub fn new(names_files: bool, is_terminal: bool) -> Self {
        Self { names_files, is_terminal, source: None }
    }

    fn line(&self, text: &str, out: &mut dyn Write) -> io::Result<()> {
        let text = if self.is_terminal { harmless(text) } else { text.into() };
        out.write_all(text.as_bytes())?;
        if text.ends_with('\n') { Ok(()) } else { out.write_all(b"\n") }
    }
}

impl Encoder for Text {
    fn encode(&mut self, result: &ResultView, out: &mut dyn Write) -> io::Result<()> {
        if self.source.as_ref() != Some(&result.source) {
            let is_first = self.source.replace(result.source.clone()).is_none();
            // A second file shows that there are several, even where the caller could not know.
            if self.names_files || !is_first {
                self.line(
                    &format!("{}==> {} <==", if is_first { "" } else { "\n" }, result.source),
                    out,
                )?;
            }
        }
        match (result.status, &result.output) {
            (ResultStatus::Succeeded, Some(answer)) => self.line(answer, out),
            (status, _) => {
                let why =
                    result.error.as_ref().map(|error| format!(": {error}").replace('\n', " "));
                self.line(
                    &format!("[result {} {status}{}]", result.index, why.unwrap_or_default()),
                    out,
                )
            }
        }
    }
}
