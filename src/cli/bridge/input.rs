//! The client's request and input, read from standard input.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Seek, Write};
use std::path::PathBuf;
use std::slice;

use parking_lot::Mutex;

use super::protocol::Request;
use crate::cli::api::{Inputs, Sources};
use crate::input::{InputError, ReadOptions, Row, Source, open_paths, open_reader};

/// What results and errors call the rows' source.
const ROWS: &str = "rows";

/// The paths and rows that the client has sent. Only the first `open` gets them.
pub struct ClientInput(Mutex<Vec<Part>>);

enum Part {
    Path(PathBuf),
    /// JSON Lines, in a temporary file that has no name and so cannot be left behind.
    Rows(File),
}

/// Reads the request and the input, up to the empty line that ends them. If that line never comes,
/// it is an error, so a client that fails halfway submits nothing.
pub fn read(mut lines: impl BufRead) -> io::Result<(Request, ClientInput)> {
    let mut line = Vec::new();
    lines.read_until(b'\n', &mut line)?;
    let request = serde_json::from_slice(&line)?;

    let (mut parts, mut rows) = (Vec::new(), None);
    loop {
        line.clear();
        lines.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if !matches!(line[0], b'[' | b'\n') {
            match &mut rows {
                Some(file) => file,
                None => rows.insert(BufWriter::with_capacity(1 << 16, tempfile::tempfile()?)),
            }
            .write_all(&line)?;
            continue;
        }
        if let Some(rows) = rows.take() {
            let mut file = rows.into_inner()?;
            file.rewind()?;
            parts.push(Part::Rows(file));
        }
        if line == b"\n" {
            return Ok((request, ClientInput(Mutex::new(parts))));
        }
        let [path]: [PathBuf; 1] = serde_json::from_slice(&line)?;
        // A bare `-` would mean standard input, which is the client's channel.
        parts.push(Part::Path(if path.as_os_str() == "-" { "./-".into() } else { path }));
    }
}

impl Inputs for ClientInput {
    fn open(&self, options: &ReadOptions) -> Sources {
        let (parts, options) = (std::mem::take(&mut *self.0.lock()), options.clone());
        Box::new(parts.into_iter().flat_map(move |part| -> Sources {
            match part {
                Part::Path(path) => Box::new(open_paths(slice::from_ref(&path), &options)),
                Part::Rows(file) => Box::new(std::iter::once(open_rows(file, &options))),
            }
        }))
    }
}

fn open_rows(file: File, options: &ReadOptions) -> Result<Source, InputError> {
    let options = ReadOptions { encoding: None, ..options.clone() };
    let mut source = open_reader(&format!("{ROWS}.jsonl"), Box::new(file), &options)?;
    source.name = ROWS.into();
    // Errors should name the item, since the user never saw these lines.
    source.rows = Box::new(source.rows.map(|row| row.map(|row| Row { line: None, ..row })));
    Ok(source)
}
