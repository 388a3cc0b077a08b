//! Opens a stream, a text or a list of items as a source.

use std::io::Read;
use std::iter;

use super::error::{InputError, Problem};
use super::results::{Results, is_result};
use super::source::{Kind, ReadOptions, RowReader, Source, catching_panics};
use super::text::Text;
use super::{format, json, split};

/// Opens a stream, such as an upload. The extension of `name` picks the format.
pub fn open_reader(
    name: &str,
    reader: Box<dyn Read + Send>,
    options: &ReadOptions,
) -> Result<Source, InputError> {
    let opened = catching_panics(|| format::open(name, reader, options));
    let (kind, reader) = opened.map_err(|fault| fault.named(name))?;
    start(name, kind, reader)
}

/// Splits a text that is already in memory.
pub fn document(name: &str, text: String, options: &ReadOptions) -> Result<Source, InputError> {
    let chunks = split::Chunks::new(Text::from(text), options.chunk_size);
    start(name, Kind::Document, Box::new(chunks.map_err(|fault| fault.named(name))?))
}

/// Makes a table of strings or objects.
pub fn items(name: &str, items: Vec<serde_json::Value>) -> Result<Source, InputError> {
    parsed_items(name, items.into())
}

/// Like [`items`], for a list that was parsed straight from a request's body.
pub(crate) fn parsed_items(name: &str, items: json::Items) -> Result<Source, InputError> {
    start(name, Kind::Table, Box::new(items))
}

/// Reads the first row at once, so that an empty or alien input fails on opening.
fn start(name: &str, kind: Kind, mut reader: Box<dyn RowReader>) -> Result<Source, InputError> {
    let first_row = |reader: &mut dyn RowReader| {
        let first = reader.next_row().map_err(|fault| fault.named(name))?;
        first.ok_or_else(|| Problem::Empty.named(name))
    };
    let mut first = first_row(&mut *reader)?;
    let kind = if json::is_batch_request(&first.json) { Kind::BatchFile } else { kind };
    if is_result(&first.json) {
        reader = Box::new(Results::new(first, &mut *reader).map_err(|fault| fault.named(name))?);
        first = first_row(&mut *reader)?;
    }
    let owned_name = name.to_owned();
    let rows = iter::successors(Some(Ok(first)), move |previous| {
        previous.as_ref().ok()?;
        reader.next_row().map_err(|fault| fault.named(&owned_name)).transpose()
    });
    Ok(Source { name: name.to_owned(), kind, rows: Box::new(rows) })
}
