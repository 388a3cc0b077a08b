//! The text format: only the answers, with a note in place of each missing one.

use std::io;

use crate::cli::flag_names::with_flags;
use crate::cli::terminal::without_controls;
use crate::engine::{Delta, ResultStatus, ResultView};
use crate::export::{Encoder, Out};

pub struct Text {
    names_files: bool,
    is_terminal: bool,
    source: Option<String>,
    /// What has been shown of the next answer.
    previewed: String,
    is_mid_line: bool,
}

impl Text {
    pub fn new(names_files: bool, is_terminal: bool) -> Self {
        Self {
            names_files,
            is_terminal,
            source: None,
            previewed: String::new(),
            is_mid_line: false,
        }
    }

    fn show(&mut self, text: &str, out: &mut Out) -> io::Result<()> {
        let text = if self.is_terminal { without_controls(text) } else { text.into() };
        self.is_mid_line = text.chars().last().map_or(self.is_mid_line, |last| last != '\n');
        out.write_all(text.as_bytes())
    }

    fn end_line(&mut self, out: &mut Out) -> io::Result<()> {
        if self.is_mid_line { self.show("\n", out) } else { Ok(()) }
    }

    fn line(&mut self, text: &str, out: &mut Out) -> io::Result<()> {
        self.end_line(out)?;
        self.show(text, out)?;
        self.end_line(out)
    }

    fn name_source(&mut self, source: &str, out: &mut Out) -> io::Result<()> {
        if self.source.as_deref() == Some(source) {
            return Ok(());
        }
        // Once a second file appears, name each file, even if the caller expected only one.
        match self.source.replace(source.to_owned()) {
            Some(_) => self.line(&format!("\n==> {source} <=="), out),
            None if self.names_files => self.line(&format!("==> {source} <=="), out),
            None => Ok(()),
        }
    }

    fn start_over(&mut self, index: u32, out: &mut Out) -> io::Result<()> {
        self.previewed.clear();
        self.line(&format!("[result {index} starts over]"), out)
    }
}

impl Encoder for Text {
    fn encode(&mut self, result: ResultView, out: &mut Out) -> io::Result<()> {
        let ResultView { index, source, status, output, error, .. } = result;
        self.name_source(&source, out)?;
        let previewed = std::mem::take(&mut self.previewed);
        let (ResultStatus::Succeeded, Some(answer)) = (status, output) else {
            let why = error.map(|error| with_flags(&format!(": {error}")).replace('\n', " "));
            return self
                .line(&format!("[result {index} {status}{}]", why.unwrap_or_default()), out);
        };
        let rest = answer.strip_prefix(&previewed);
        if rest.is_none() {
            self.start_over(index, out)?;
        }
        self.show(rest.unwrap_or(&answer), out)?;
        self.end_line(out)
    }

    fn preview(&mut self, delta: &Delta, out: &mut Out) -> io::Result<()> {
        self.name_source(&delta.source, out)?;
        if delta.restart {
            self.start_over(delta.index, out)?;
        }
        self.previewed.push_str(&delta.text);
        self.show(&delta.text, out)
    }

    fn finish(&mut self, out: &mut Out) -> io::Result<()> {
        self.end_line(out)
    }
}
