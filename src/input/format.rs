//! Picks the reader for an input.

use std::path::Path;

use serde::de::IgnoredAny;

use super::error::Fault;
use super::limits::ROW_BYTES_MAX;
use super::source::{Kind, ReadOptions, RowReader};
use super::text::{Bytes, Text};
use super::{json, split};

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    JsonLines,
}

impl Format {
    pub fn of_name(name: &str) -> Option<Self> {
        let extension = Path::new(name).extension()?.to_str()?.to_ascii_lowercase();
        Some(match extension.as_str() {
            "txt" | "text" | "md" | "markdown" => Self::Text,
            "jsonl" | "ndjson" => Self::JsonLines,
            _ => return None,
        })
    }

    /// Two lines are tried, so that a broken first row is reported, not summarised as prose.
    fn of_content(text: &mut Text) -> Result<Self, Fault> {
        if !text.peek(1)?.trim_start().starts_with('{') {
            return Ok(Self::Text);
        }
        let mut lines = text.peek(ROW_BYTES_MAX)?.trim_start().lines().take(2);
        let is_object =
            |line: &str| line.starts_with('{') && serde_json::from_str::<IgnoredAny>(line).is_ok();
        Ok(if lines.any(is_object) { Self::JsonLines } else { Self::Text })
    }
}

pub fn open(
    name: &str,
    bytes: Bytes,
    options: &ReadOptions,
) -> Result<(Kind, Box<dyn RowReader>), Fault> {
    let mut text = Text::decode(bytes, options.encoding()?)?;
    let format = Format::of_name(name).map_or_else(|| Format::of_content(&mut text), Ok)?;
    Ok(match format {
        Format::Text => (Kind::Document, Box::new(split::Chunks::new(text, options.chunk_size)?)),
        Format::JsonLines => (Kind::Table, Box::new(json::Lines::new(text))),
    })
}
