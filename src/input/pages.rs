//! Where a document's chunk came from, as the variables `source`, `pages` and `text_with_pages`.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The place in a text at which a page starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageStart {
    pub number: u32,
    /// In bytes.
    pub offset: usize,
}

/// The pages that a range of the text is on, with their offsets counted from its start.
pub fn within(pages: &[PageStart], range: Range<usize>) -> Vec<PageStart> {
    let first = pages.partition_point(|page| page.offset <= range.start).saturating_sub(1);
    let touched = pages[first..].iter().take_while(|page| page.offset < range.end);
    touched
        .map(|&page| PageStart { offset: page.offset.saturating_sub(range.start), ..page })
        .collect()
}

/// Adds `source`, `pages` and `text_with_pages` to a chunk's row, each only if the job `uses` it.
/// Otherwise the row, and so its result's `input`, holds only the text.
pub fn add_variables(
    row_json: String,
    source: &str,
    pages: &[PageStart],
    uses: impl Fn(&str) -> bool,
) -> String {
    let [has_source, has_pages, has_text] = ["source", "pages", "text_with_pages"].map(uses);
    if !(has_source || has_pages || has_text) {
        return row_json;
    }
    let Ok(mut row) = serde_json::from_str::<Map<String, Value>>(&row_json) else {
        return row_json;
    };
    if has_source {
        let file_name = Path::new(source).file_name().and_then(|name| name.to_str());
        row.insert("source".into(), file_name.unwrap_or(source).into());
    }
    if has_pages {
        row.insert("pages".into(), page_range(pages).into());
    }
    if has_text {
        let text = row.get("text").and_then(Value::as_str).unwrap_or_default();
        row.insert("text_with_pages".into(), with_page_lines(text, pages).into());
    }
    Value::Object(row).to_string()
}

/// `3`, or `3-4`. Only a PDF has pages.
fn page_range(pages: &[PageStart]) -> Option<String> {
    match pages {
        [] => None,
        [only] => Some(only.number.to_string()),
        [first, .., last] => Some(format!("{}-{}", first.number, last.number)),
    }
}

fn with_page_lines(text: &str, pages: &[PageStart]) -> String {
    let (mut marked, mut copied) = (String::new(), 0);
    for page in pages {
        // The offsets of an uploaded bundle may be anything.
        let start = text.floor_char_boundary(page.offset).max(copied);
        marked += &format!("{}[page {}]\n", &text[copied..start], page.number);
        copied = start;
    }
    marked + &text[copied..]
}
