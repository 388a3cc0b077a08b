//! The text of PDF, DOCX and HTML documents, as their reader sees it.
//!
//! Libraries parse each format. The code here corrects what they would drop or run together, and
//! writes all three in one notation, which `docs/documents.md` describes.

mod docx;
mod extracted;
mod grid;
mod html;
mod isolation;
pub mod notation;
mod pdf;
mod symbols;

use std::io::{Cursor, Read};

use encoding_rs::Encoding;

use super::archive::{copy_file, open_zip};
use super::error::{Fault, Problem};
use super::limits::EXTRACTED_BYTES_MAX;
use super::text::Bytes;
pub use extracted::Extracted;
use extracted::Refusal;
use isolation::Format;
pub use isolation::isolate_pdf_reading;

/// A PDF of which most pages cannot be read is refused, unless `skip_unreadable` is set.
pub fn pdf(bytes: Bytes, skip_unreadable: bool) -> Result<Extracted, Fault> {
    let mut file = Vec::new();
    copy_file(bytes, &mut file)?;
    let extracted = extract(Format::Pdf, &file, file.len() as u64)?;
    let (unreadable, pages) = (extracted.unreadable_pages, extracted.pages.len());
    if unreadable == pages {
        return Err(Problem::Scan.into());
    }
    if 2 * unreadable > pages && !skip_unreadable {
        return Err(Problem::MostlyScan { unreadable, pages }.into());
    }
    Ok(extracted)
}

pub fn docx(bytes: Bytes) -> Result<Extracted, Fault> {
    let mut file = Vec::new();
    copy_file(bytes, &mut file)?;
    let (_, unpacked_bytes) = open_zip(Format::Docx.name(), Cursor::new(&file))?;
    extract(Format::Docx, &file, unpacked_bytes)
}

/// `encoding` is for a page that does not declare its own.
pub fn html(bytes: Bytes, encoding: &'static Encoding) -> Result<Extracted, Fault> {
    let mut file = Vec::new();
    if bytes.take(EXTRACTED_BYTES_MAX as u64 + 1).read_to_end(&mut file)? > EXTRACTED_BYTES_MAX {
        return Err(Problem::TooLarge { what: "the page", limit: EXTRACTED_BYTES_MAX }.into());
    }
    let markup = html::decode(file, encoding)?;
    extract(Format::Html, markup.as_bytes(), markup.len() as u64)
}

fn extract(format: Format, file: &[u8], unpacked_bytes: u64) -> Result<Extracted, Fault> {
    isolation::extract(format, file, unpacked_bytes)?.map_err(|refusal| {
        Fault::from(match refusal {
            Refusal::Encrypted => Problem::Encrypted,
            Refusal::Damaged(detail) => Problem::damaged(format.name(), detail),
            Refusal::OnlyPictures => Problem::OnlyPictures,
            Refusal::TooComplex(detail) => Problem::TooComplex(detail),
            Refusal::TooManyPages => Problem::PdfTooLong,
            Refusal::TooMuchText => {
                Problem::TooLarge { what: "the text", limit: EXTRACTED_BYTES_MAX }
            }
        })
    })
}
