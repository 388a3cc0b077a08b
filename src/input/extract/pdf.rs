//! The text layer of a PDF, in reading order.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use unpdf::{Page, PageStreamOptions, ParseEvent, PdfParser};

use super::{Gap, Prose, isolation};
use crate::input::archive::copy_file;
use crate::input::error::{Fault, Problem};
use crate::input::limits::PDF_PAGES_MAX;
use crate::input::text::Bytes;

const FORMAT: &str = "PDF";

#[derive(Serialize, Deserialize)]
pub struct Extracted {
    text: String,
    unreadable_pages: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Refusal {
    Encrypted,
    Damaged(String),
    TooLong,
}

pub fn pdf(name: &str, bytes: Bytes) -> Result<String, Fault> {
    let mut file = Vec::new();
    copy_file(bytes, &mut file)?;
    let Extracted { text, unreadable_pages } =
        isolation::extract(&file)?.map_err(|refusal| match refusal {
            Refusal::Encrypted => Problem::Encrypted,
            Refusal::Damaged(detail) => Problem::damaged(FORMAT, detail),
            Refusal::TooLong => Problem::PdfTooLong,
        })?;
    if text.is_empty() {
        return Err(Problem::Scan.into());
    }
    if unreadable_pages > 0 {
        tracing::warn!("{name}: left out {unreadable_pages} page(s) with no readable text");
    }
    Ok(text)
}

pub fn extract(file: &[u8]) -> Result<Extracted, Refusal> {
    let parser = PdfParser::from_bytes(file)?;
    if parser.page_count() > PDF_PAGES_MAX {
        return Err(Refusal::TooLong);
    }
    let (mut prose, mut unreadable_pages) = (Prose::default(), 0);
    let mut add = |page: Page| {
        if page.undecodable_content_streams > 0 {
            return Err(Refusal::Damaged(format!("page {} cannot be unpacked", page.number)));
        }
        let text = page.plain_text();
        if text.trim().is_empty() && page.image_op_count + page.text_op_count > 0 {
            unreadable_pages += 1;
        }
        prose.gap(Gap::Paragraph);
        prose.push(text.trim()).map_err(|_| Refusal::TooLong)
    };

    let mut outcome = Ok(());
    let options = PageStreamOptions { parallel: false, ..PageStreamOptions::default() };
    let quality = parser.for_each_page(options, |event| {
        outcome = match event {
            ParseEvent::PageParsed(page) => add(page),
            ParseEvent::PageFailed { error, .. } => Err(error.into()),
            _ => return ControlFlow::Continue(()),
        };
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    outcome?;
    if quality?.pages_incomplete || parser.page_count() == 0 {
        return Err(Refusal::Damaged("pages are missing".into()));
    }
    Ok(Extracted { text: prose.text, unreadable_pages })
}

impl From<unpdf::Error> for Refusal {
    fn from(error: unpdf::Error) -> Self {
        match error {
            unpdf::Error::Encrypted | unpdf::Error::InvalidPassword => Self::Encrypted,
            error => Self::Damaged(error.to_string()),
        }
    }
}
