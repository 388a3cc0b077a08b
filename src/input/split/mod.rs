//! Documents to chunks.

use std::io::BufRead;

use super::error::{Fault, Problem};
use super::limits::CHUNK_CHARS_MAX;
use super::source::{Row, RowReader};
use super::text::{Text, line_breaks};

pub struct Chunks {
    text: Text,
    size: usize,
    line: u64,
}

impl Chunks {
    pub fn new(text: Text, size: usize) -> Result<Self, Fault> {
        if !(1..=CHUNK_CHARS_MAX).contains(&size) {
            return Err(Problem::ChunkSize(size).into());
        }
        Ok(Self { text, size, line: 1 })
    }
}

impl RowReader for Chunks {
    fn next_row(&mut self) -> Result<Option<Row>, Fault> {
        loop {
            let ahead = self.text.peek(4 * (self.size + 1))?;
            if ahead.is_empty() {
                return Ok(None);
            }
            let end = ahead.char_indices().nth(self.size).map_or(ahead.len(), |(limit, _)| {
                let cuts = ["\n\n", ". ", "\n", " "].into_iter();
                cuts.filter_map(|cut| Some(ahead[..limit].rfind(cut)? + cut.len()))
                    .find(|&end| end > limit / 2)
                    .unwrap_or(limit)
            });
            let chunk = &ahead[..end];
            let row = (!chunk.trim().is_empty()).then(|| Row {
                json: serde_json::json!({ "text": chunk }).to_string(),
                line: Some(self.line),
            });
            self.line += line_breaks(chunk.as_bytes());
            self.text.consume(end);
            if row.is_some() {
                return Ok(row);
            }
        }
    }
}
