//! The text of formatted documents, with a blank line between paragraphs.

mod docx;
mod html;
mod isolation;
mod pdf;

use super::error::Problem;
use super::limits::EXTRACTED_BYTES_MAX;
pub use docx::docx;
pub use html::html;
pub use isolation::isolate_pdf_reading;
pub use pdf::pdf;

/// What separates two pieces of text. Where several meet, the last in this list wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Cell,
    Line,
    Paragraph,
}

/// Collects text, holding gaps and markers back until some text follows them.
#[derive(Default)]
struct Prose {
    text: String,
    gap: Gap,
    marker: String,
    cells: usize,
}

impl Prose {
    fn gap(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
        if gap >= Gap::Line {
            self.cells = 0;
        }
    }

    /// Ends a table's cell. Empty ones count too, or the columns would shift.
    fn end_cell(&mut self) {
        self.gap(Gap::Cell);
        self.cells += 1;
    }

    /// Opens a heading as Markdown does, which both the splitter and models understand.
    fn heading(&mut self, level: usize) {
        self.marker = "#".repeat(level) + " ";
    }

    fn list_item(&mut self) {
        self.marker = "- ".into();
    }

    fn end_paragraph(&mut self, gap: Gap) {
        self.marker.clear();
        self.gap(gap);
    }

    fn push(&mut self, text: &str) -> Result<(), Problem> {
        if text.is_empty() {
            return Ok(());
        }
        self.text += match std::mem::take(&mut self.gap) {
            _ if self.text.is_empty() => "",
            Gap::None | Gap::Cell => "",
            Gap::Space => " ",
            Gap::Line => "\n",
            Gap::Paragraph => "\n\n",
        };
        self.text.extend(std::iter::repeat_n(" | ", std::mem::take(&mut self.cells)));
        self.text.extend([&std::mem::take(&mut self.marker), text]);
        if self.text.len() > EXTRACTED_BYTES_MAX {
            return Err(Problem::TooLarge { what: "the text", limit: EXTRACTED_BYTES_MAX });
        }
        Ok(())
    }
}
