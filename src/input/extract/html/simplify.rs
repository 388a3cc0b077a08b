//! Rewrites a page as plain blocks and lists that hold only the text that shows.

use quick_xml::escape::partial_escape;

use super::appearance::{self, Appearance, Spacing};
use super::css::{self, Rules, Style};
use super::lists::Numbering;
use super::table::{Cell, Grid};
use super::tree::{Child, Element};
use super::{controls, math};
use crate::input::extract::extracted::Refusal;
use crate::input::extract::grid;
use crate::input::extract::notation::{self, Effect};

/// Stands before text, so that the converter does not escape "1." or "-" at the start of a line.
const VERBATIM: char = '\u{FDE0}';
/// Stands before the label of a list's item, which takes the place of the converter's bullet.
const LABEL: char = '\u{FDE1}';

/// Stands for a table, which is written here: the converter would run the parts of a cell together.
const TABLE: char = '\u{FDE2}';

const KEPT: [&str; 9] = ["p", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "blockquote"];
#[rustfmt::skip]
const BLOCKS: [&str; 31] = [
    "address", "article", "aside", "body", "caption", "center", "dd", "details", "dialog", "div",
    "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr",
    "legend", "li", "main", "nav", "search", "section", "summary", "td", "th", "title", "tr",
];

#[derive(Default)]
pub struct Simplified {
    pub markup: String,
    /// The Markdown of each table, in the order of their places in `markup`.
    tables: Vec<String>,
    /// Whether there is anything but pictures.
    pub has_text: bool,
    pub pictures: usize,
    pub frames: usize,
}

pub fn page(root: &Element) -> Result<Simplified, Refusal> {
    let sheets = css::style_sheets(root);
    let mut writer = Writer { rules: Rules::parse(&sheets), ..Writer::default() };
    writer.children(root, &Appearance::of_page(root), None)?;
    Ok(writer.page)
}

impl Simplified {
    /// Puts the tables into the converter's Markdown, and takes the markers out.
    pub fn finish(&self, markdown: &str) -> String {
        let tables = self.tables.iter().map(String::as_str).chain(std::iter::repeat(""));
        let text: String = markdown.split(TABLE).zip(tables).flat_map(<[&str; 2]>::from).collect();
        let text = text.replace(&format!("- {LABEL}"), "").replace([VERBATIM, LABEL], "");
        let text = notation::resolve(&text);
        text.trim_matches('\n').lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Default)]
struct Writer<'a> {
    rules: Rules<'a>,
    page: Simplified,
    table_bytes: usize,
    /// The text of the table cell being written, with a line break where each block ends.
    cell: Option<String>,
    /// The label of a list's item whose text has not started yet.
    label: Option<String>,
}

impl Writer<'_> {
    fn children(
        &mut self,
        parent: &Element,
        appearance: &Appearance,
        mut numbering: Option<&mut Numbering>,
    ) -> Result<(), Refusal> {
        for child in parent.children() {
            match child {
                Child::Text(text) => self.text(&text, appearance),
                Child::Element(element) => {
                    let Some((style, appearance)) = self.shown(&element, appearance) else {
                        continue;
                    };
                    match &mut numbering {
                        Some(numbering) if element.name() == "li" => {
                            self.item(&element, &appearance, &numbering.label(&element))?;
                        }
                        _ => self.element(&element, &style, &appearance)?,
                    }
                }
            }
        }
        Ok(())
    }

    fn shown(&self, element: &Element, inherited: &Appearance) -> Option<(Style, Appearance)> {
        let style = self.rules.style_of(element);
        let appearance = inherited.of_child(element, &style)?;
        Some((style, appearance))
    }

    fn element(
        &mut self,
        element: &Element,
        style: &Style,
        look: &Appearance,
    ) -> Result<(), Refusal> {
        match element.name() {
            "br" => self.tag("<br>"),
            "img" => self.picture(element),
            "math" => self.text(&format!("${}$", math::tex(element)), look),
            "input" | "select" | "textarea" | "meter" | "progress" => {
                self.text(&format!(" {} ", controls::shown_value(element)), look);
            }
            "iframe" | "frame" | "embed" | "object" => self.frame(element),
            "audio" | "video" | "canvas" => {}
            "title" if element.parent().is_some_and(|parent| parent.name() != "head") => {}
            "table" => self.table(element, look)?,
            "ol" | "ul" | "menu" => {
                self.tag("<ul>");
                self.children(element, look, Some(&mut Numbering::of(element, style)))?;
                self.tag("</ul>");
            }
            name if KEPT.contains(&name) => self.block(name, element, style, look)?,
            name if BLOCKS.contains(&name) => self.block("div", element, style, look)?,
            "q" => self.between(["“", "”"], element, look)?,
            "rt" => self.between(["(", ")"], element, look)?,
            "button" | "label" | "svg" | "text" => self.between([" ", " "], element, look)?,
            _ => match look.spacing(style) {
                Spacing::Line => self.block("div", element, style, look)?,
                Spacing::Space => {
                    self.write(" ");
                    self.content(element, style, look)?;
                    self.write(" ");
                }
                Spacing::None => self.content(element, style, look)?,
            },
        }
        Ok(())
    }

    fn block(
        &mut self,
        tag: &str,
        element: &Element,
        style: &Style,
        look: &Appearance,
    ) -> Result<(), Refusal> {
        self.tag(&format!("<{tag}>"));
        self.content(element, style, look)?;
        self.tag(&format!("</{tag}>"));
        Ok(())
    }

    fn content(
        &mut self,
        element: &Element,
        style: &Style,
        look: &Appearance,
    ) -> Result<(), Refusal> {
        match appearance::script(element, style).map(Effect::markers) {
            Some((open, close)) => {
                self.between([&open.to_string(), &close.to_string()], element, look)
            }
            None => self.children(element, look, None),
        }
    }

    fn between(
        &mut self,
        [before, after]: [&str; 2],
        element: &Element,
        look: &Appearance,
    ) -> Result<(), Refusal> {
        self.write(before);
        self.children(element, look, None)?;
        self.write(after);
        Ok(())
    }

    fn item(&mut self, item: &Element, look: &Appearance, label: &str) -> Result<(), Refusal> {
        self.tag("<li>");
        self.label = Some(label.into());
        self.children(item, look, None)?;
        self.label = None;
        self.tag("</li>");
        Ok(())
    }

    fn picture(&mut self, image: &Element) {
        self.page.pictures += 1;
        // A picture with no description is taken for decoration.
        match image.attribute("alt").filter(|alt| !alt.trim().is_empty()) {
            Some(alt) => self.write_shown(&notation::picture(&alt)),
            None => self.write(" "),
        }
    }

    fn frame(&mut self, frame: &Element) {
        let is_tiny = frame.number("width").is_some_and(|width| width <= 1);
        if !is_tiny && ["src", "srcdoc", "data"].iter().any(|source| frame.has(source)) {
            self.page.frames += 1;
            self.write_shown(" [embedded page] ");
        }
    }

    /// A table that only arranges the page is read as the blocks in its cells.
    fn table(&mut self, table: &Element, look: &Appearance) -> Result<(), Refusal> {
        if !holds_data(table) {
            return self.children(table, look, None);
        }
        let mut cells = Grid::default();
        for section in table.elements() {
            let Some((style, look)) = self.shown(&section, look) else { continue };
            if section.name() == "caption" {
                self.block("div", &section, &style, &look)?;
                continue;
            }
            cells.start_section();
            for row in section.elements().iter().filter(|row| row.name() == "tr") {
                if let Some((_, look)) = self.shown(row, &look) {
                    cells.add_row(self.row(row, &look)?)?;
                }
            }
        }
        let rows = cells.into_rows();
        if let Some(outer) = &mut self.cell {
            *outer += &format!("\n{}\n", grid::inline(&rows));
            return Ok(());
        }
        let written = grid::markdown(&rows);
        self.table_bytes += written.len();
        self.page.tables.push(written);
        self.tag(&format!("<div>{TABLE}</div>"));
        Refusal::check_length(self.table_bytes)
    }

    fn row(&mut self, row: &Element, look: &Appearance) -> Result<Vec<Cell>, Refusal> {
        let mut cells = Vec::new();
        for cell in row.elements().iter().filter(|cell| is_cell(cell)) {
            let Some((_, look)) = self.shown(cell, look) else { continue };
            let outer = self.cell.replace(String::new());
            self.children(cell, &look, None)?;
            let text = std::mem::replace(&mut self.cell, outer).unwrap_or_default();
            let span = |name| cell.number(name).unwrap_or(1);
            let text = grid::join_lines(text.lines());
            cells.push(Cell { text, colspan: span("colspan"), rowspan: span("rowspan") });
        }
        Ok(cells)
    }

    fn text(&mut self, stored: &str, look: &Appearance) {
        if stored.trim().is_empty() {
            return self.write(stored);
        }
        if !look.shows_text() {
            return self.write(" ");
        }
        self.page.has_text = true;
        let mut text = stored.replace(['\u{AD}', TABLE], "");
        if let Some(font) = look.font {
            text = text.chars().map(|c| font.shown(c)).collect();
        }
        if !look.preformatted {
            text = text.replace(['\n', '\r'], " ");
        }
        if look.struck {
            text = text.replacen(text.trim(), &Effect::Struck.mark(text.trim()), 1);
        }
        self.write_shown(&text);
    }

    /// A list's label waits for the item's first text, which may be inside a block.
    fn write_shown(&mut self, text: &str) {
        match self.label.take() {
            Some(label) => self.write(&format!("{LABEL}{label} {}", text.trim_start())),
            None => self.write(text),
        }
    }

    fn write(&mut self, text: &str) {
        match &mut self.cell {
            Some(cell) if text.trim().is_empty() => *cell += &text.replace('\n', " "),
            Some(cell) => *cell += text,
            None => self.page.markup += &markup(text),
        }
    }

    /// Writes a tag that starts or ends a line.
    fn tag(&mut self, tag: &str) {
        match &mut self.cell {
            Some(cell) => cell.push('\n'),
            None => self.page.markup += tag,
        }
    }
}

fn markup(text: &str) -> String {
    let (space, rest) = text.split_at(text.len() - text.trim_start().len());
    let may_be_escaped = rest.starts_with(|c: char| c.is_ascii_digit() || c.is_ascii_punctuation());
    let guard = if may_be_escaped { VERBATIM.to_string() } else { String::new() };
    [space, &guard, &partial_escape(rest)].concat()
}

fn is_cell(element: &Element) -> bool {
    matches!(element.name(), "td" | "th")
}

fn holds_data(table: &Element) -> bool {
    if table.attribute("role").is_some_and(|role| role == "presentation" || role == "none") {
        return false;
    }
    let rows: Vec<_> = table.elements().iter().flat_map(Element::elements).collect();
    let is_filled = |cell: &&Element| {
        is_cell(cell) && (!cell.elements().is_empty() || !cell.text().trim().is_empty())
    };
    let filled: Vec<_> =
        rows.iter().map(|row| row.elements().iter().filter(is_filled).count()).collect();
    let has_headings = rows.iter().flat_map(Element::elements).any(|cell| cell.name() == "th");
    let holds_layout = table.descendants().any(|e| matches!(e.name(), "table" | "h1" | "h2"));
    grid::holds_data(&filled, holds_layout && !has_headings)
}
