//! The text that a PDF's pages show, in reading order.
//!
//! The `unpdf` crate parses the file, decodes its fonts and places each run of text. Its own page
//! layout deletes numbers near the margins and mixes up columns, so that part is done here.
//!
//! A page goes through [`paint`] (what is drawn), [`spans`] (the text that shows), [`join`]
//! (words that belong together), [`ruled`] (tables with a grid), [`columns`] (reading order) and
//! [`blocks`] (paragraphs, and tables without a grid).

mod aligned;
mod annotations;
mod blocks;
mod columns;
mod fragment;
mod geometry;
mod join;
mod paint;
mod placement;
mod rows;
mod ruled;
mod rules;
mod spans;

use unpdf::parser::backend::{PageId, PdfBackend, RawBackend};

use super::extracted::{Extracted, Refusal};
use super::symbols;
use crate::input::limits::PDF_PAGES_MAX;
use crate::input::pages::PageStart;
use annotations::{Annotations, Overlay};
use rules::Rules;
use spans::Shown;

const UNREADABLE_PAGE: &str = "[this page could not be read; it may be a scan]";
const UNREADABLE_TEXT: &str = "[some text on this page could not be read]";

pub fn read(file: &[u8]) -> Result<Extracted, Refusal> {
    let mut annotations = Annotations::read(file)?;
    let backend = RawBackend::load_bytes(file)?;
    let pages = backend.pages();
    if pages.len() > PDF_PAGES_MAX as usize {
        return Err(Refusal::TooManyPages);
    }
    if pages.is_empty() || backend.integrity().pages_incomplete() {
        return Err(Refusal::damaged("pages are missing"));
    }

    let mut extracted = Extracted::default();
    let (mut unreadable, mut incomplete, mut pictured) = (Vec::new(), Vec::new(), Vec::new());
    for (number, id) in (1..).zip(pages.into_values()) {
        let page =
            read_page(&backend, id, annotations.take(id)).map_err(|refusal| match refusal {
                Refusal::Damaged(detail) => Refusal::Damaged(format!("page {number}: {detail}")),
                refusal => refusal,
            })?;
        let mut paragraphs = page.paragraphs;
        if page.is_unreadable {
            unreadable.push(number);
            paragraphs.push(UNREADABLE_PAGE.into());
        } else if !paragraphs.is_empty() {
            if page.lost_text || paragraphs.iter().any(|text| text.contains(symbols::UNKNOWN)) {
                incomplete.push(number);
                paragraphs.push(UNREADABLE_TEXT.into());
            }
            pictured.extend(page.has_picture.then_some(number));
        }
        if paragraphs.is_empty() {
            continue;
        }
        extracted.text += if extracted.pages.is_empty() { "" } else { "\n\n" };
        extracted.pages.push(PageStart { number, offset: extracted.text.len() });
        extracted.text += &paragraphs.join("\n\n");
        Refusal::check_length(extracted.text.len())?;
    }

    extracted.unreadable_pages = unreadable.len();
    let losses = [
        (unreadable, "no readable text on", "if it is a scan, run OCR on the file first"),
        (
            incomplete,
            "some characters could not be read on",
            "their font does not say what they are",
        ),
        (pictured, "a large picture was not read on", "it is marked [picture]"),
    ];
    for (pages, what, advice) in losses.iter().filter(|(pages, ..)| !pages.is_empty()) {
        extracted.warnings.push(format!("{what} {}; {advice}", page_list(pages)));
    }
    if annotations.is_dynamic_form {
        let warning = "the content of this XFA form could not be read; print it to a new PDF";
        extracted.warnings.push(warning.into());
        extracted.text += "\n\n[the content of this form could not be read]";
    }
    Ok(extracted)
}

struct Page {
    paragraphs: Vec<String>,
    is_unreadable: bool,
    lost_text: bool,
    has_picture: bool,
}

fn read_page(backend: &RawBackend, id: PageId, overlay: Overlay) -> Result<Page, Refusal> {
    let Shown { spans, segments, is_unreadable, lost_text, has_picture } =
        spans::shown(backend, id, &overlay)?;
    let rules = Rules::new(segments);
    let (fragments, asides) = join::into_fragments(spans, &rules);
    let regions = columns::in_reading_order(ruled::gather_tables(fragments, &rules), &rules);
    let blocks = regions.into_iter().flat_map(|lines| blocks::write(lines, &rules));
    Ok(Page { paragraphs: blocks.chain(asides).collect(), is_unreadable, lost_text, has_picture })
}

/// "page 3", or "pages 2-5, 9".
fn page_list(pages: &[u32]) -> String {
    const RANGES_MAX: usize = 20;
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut ranges: Vec<_> = pages.chunk_by(|a, b| a + 1 == *b).map(range).collect();
    if ranges.len() > RANGES_MAX {
        ranges.truncate(RANGES_MAX);
        ranges.push(format!("and others, {} in all", pages.len()));
    }
    format!("{} {}", if pages.len() == 1 { "page" } else { "pages" }, ranges.join(", "))
}

impl From<unpdf::Error> for Refusal {
    fn from(error: unpdf::Error) -> Self {
        match error {
            unpdf::Error::Encrypted | unpdf::Error::InvalidPassword => Self::Encrypted,
            error => Self::damaged(error),
        }
    }
}
