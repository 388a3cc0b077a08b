//! The body and notes of a Word document, as it reads with all tracked changes accepted.

use std::error::Error;
use std::io::{BufRead, BufReader};

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::{Gap, Prose};
use crate::input::archive::Archive;
use crate::input::error::{Fault, Problem};
use crate::input::text::Bytes;

const FORMAT: &str = "DOCX";
/// Word for the web saves the body under the second name.
const BODIES: [&str; 2] = ["word/document.xml", "word/document2.xml"];
const NOTES: [&str; 2] = ["word/footnotes.xml", "word/endnotes.xml"];
/// Deleted text, second copies for older readers, and settings that look like content.
const UNSEEN: [&str; 5] = ["del", "moveFrom", "Fallback", "tabs", "pPrChange"];

pub fn docx(bytes: Bytes) -> Result<String, Fault> {
    let mut zip = Archive::open(FORMAT, bytes)?.zip;
    let body = BODIES.into_iter().find_map(|name| zip.index_for_name(name));
    let body = body.ok_or_else(|| Problem::damaged(FORMAT, "it has no document inside"))?;
    let notes = NOTES.map(|name| zip.index_for_name(name));

    let mut document = Document::default();
    for index in [body].into_iter().chain(notes.into_iter().flatten()) {
        let part = zip.by_index(index).map_err(|error| Problem::damaged(FORMAT, error))?;
        document.read(BufReader::new(part)).map_err(|error| match error.downcast::<Problem>() {
            Ok(problem) => *problem,
            Err(error) => Problem::damaged(FORMAT, error),
        })?;
    }
    Ok(document.prose.text)
}

#[derive(Default)]
struct Document {
    prose: Prose,
    in_text: bool,
    open_cells: usize,
}

impl Document {
    fn read(&mut self, part: impl BufRead) -> Result<(), Box<dyn Error>> {
        let mut xml = Reader::from_reader(part);
        xml.config_mut().expand_empty_elements = true;
        let (mut buffer, mut skipped) = (Vec::new(), Vec::new());
        loop {
            buffer.clear();
            match xml.read_event_into(&mut buffer)? {
                Event::Start(tag) if UNSEEN.contains(&tag.local_name().as_ref()) => {
                    xml.read_to_end_into(tag.name(), &mut skipped)?;
                }
                Event::Start(tag) => self.open(&tag)?,
                Event::End(tag) => self.close(tag.local_name().as_ref()),
                Event::Text(text) if self.in_text => self.prose.push(&text)?,
                Event::CData(text) if self.in_text => self.prose.push(&text)?,
                Event::GeneralRef(name) if self.in_text => {
                    self.prose.push(&unescape(&format!("&{};", &*name))?)?;
                }
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }

    fn open(&mut self, tag: &BytesStart) -> Result<(), Box<dyn Error>> {
        match tag.local_name().as_ref() {
            "t" => self.in_text = true,
            "tc" => self.open_cells += 1,
            "tab" => self.prose.push("\t")?,
            "noBreakHyphen" => self.prose.push("-")?,
            "br" | "cr" => self.prose.gap(self.outside_cells(Gap::Line)),
            "numPr" if self.prose.marker.is_empty() => self.prose.list_item(),
            "pStyle" => {
                let style = tag.try_get_attribute("w:val")?.map(|style| style.value);
                let level = style.and_then(|style| style.strip_prefix("Heading")?.parse().ok());
                if let Some(level @ 1..=6) = level {
                    self.prose.heading(level);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, name: &str) {
        match name {
            "t" => self.in_text = false,
            "p" => self.prose.end_paragraph(self.outside_cells(Gap::Paragraph)),
            "tc" => {
                self.open_cells = self.open_cells.saturating_sub(1);
                self.prose.end_cell();
            }
            "tr" => self.prose.gap(Gap::Line),
            "tbl" => self.prose.gap(Gap::Paragraph),
            _ => {}
        }
    }

    /// A table's row stays on one line.
    fn outside_cells(&self, gap: Gap) -> Gap {
        if self.open_cells == 0 { gap } else { Gap::Space }
    }
}
