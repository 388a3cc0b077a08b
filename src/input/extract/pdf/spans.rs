//! The pieces of text that a page shows, turned upright.

use std::collections::HashSet;

use parking_lot::Mutex;
use unpdf::parser::TextSpan;
use unpdf::parser::backend::{PageId, PdfBackend, RawBackend};

use super::annotations::Overlay;
use super::geometry::{Matrix, Rect};
use super::paint::{self, Area, AreaKind, Ink, Painting, Run, WHITE};
use super::placement::{OnePage, Placed};
use super::rules::Segment;
use crate::input::extract::extracted::Refusal;
use crate::input::extract::symbols::{self, SymbolFont};
use crate::input::extract::{grid, notation};

/// Pictures over this share of a page are reported as not read.
const LARGE_PICTURE: f32 = 0.15;
/// A picture with this much text on it is only a backdrop.
const BACKDROP_LETTERS_MIN: usize = 80;
/// A page with pictures over this share, and text only in its margins, is a scan with a stamp.
const SCAN: f32 = 0.5;
/// The share of a page's height that counts as margin, at the top and at the bottom.
const MARGIN: f32 = 0.1;
/// This many curved shapes on a page with no text are taken for text drawn as outlines.
const OUTLINES_MIN: usize = 50;
/// In points. Smaller text is a speck.
const SPECK_SIZE: f32 = 1.1;
/// The size assumed for what was typed into a form.
const TYPED_SIZE: f32 = 10.0;

#[derive(Clone, Copy, PartialEq)]
pub enum SpanKind {
    Typeset,
    /// Text from OCR, whose sizes and baselines are too rough to show superscripts.
    Recognised,
    /// Placed on its own, as a form's value is. It never continues a word.
    Floating,
    /// Outside the flow of the page, as a watermark is.
    Aside,
}

pub struct Span {
    pub text: String,
    pub left: f32,
    pub right: f32,
    pub baseline: f32,
    pub size: f32,
    pub is_struck: bool,
    pub kind: SpanKind,
}

impl Span {
    /// The box around its lower-case letters.
    pub fn rect(&self) -> Rect {
        Rect {
            left: self.left,
            bottom: self.baseline,
            right: self.right,
            top: self.baseline + self.size / 2.0,
        }
    }
}

pub struct Shown {
    /// In the order drawn.
    pub spans: Vec<Span>,
    pub segments: Vec<Segment>,
    pub is_unreadable: bool,
    pub lost_text: bool,
    pub has_picture: bool,
}

pub fn shown(backend: &RawBackend, id: PageId, overlay: &Overlay) -> Result<Shown, Refusal> {
    let read = |turn, by_glyph: &HashSet<usize>| -> Result<(Painting, Placed), Refusal> {
        let mut painting = paint::page(backend, id, turn, &overlay.hidden_layers)?;
        let operations = Mutex::new(std::mem::take(&mut painting.operations));
        let placed =
            OnePage { backend, id, turn, runs: &painting.runs, operations }.place(by_glyph)?;
        Ok((painting, placed))
    };
    let (mut painting, mut placed) = read(Matrix::IDENTITY, &HashSet::new())?;
    let turn = upright_turn(&placed);
    if turn != Matrix::IDENTITY {
        (painting, placed) = read(turn, &HashSet::new())?;
    }
    let marked = placed.spans.iter().filter(|(run, span)| is_partly_marked(span, *run, &painting));
    let marked: HashSet<usize> = marked.map(|(run, _)| *run).collect();
    if !marked.is_empty() {
        (painting, placed) = read(turn, &marked)?;
    }

    let mut spans = Vec::new();
    for (index, placed) in placed.spans {
        let run = &painting.runs[index];
        let mut span = convert(placed, run);
        if is_visible(&span, run, &painting) {
            if span.text.contains(symbols::is_private_code) {
                span.text = symbols_of(&span.text, run, backend);
            }
            spans.push(span);
        }
    }
    spans.extend(
        overlay.texts.iter().map(|(rect, text)| floating_span(rect.transformed(turn), text)),
    );

    let page = Rect::from(backend.crop_box(id)).transformed(turn);
    let margin = MARGIN * page.height();
    let body = Rect { bottom: page.bottom + margin, top: page.top - margin, ..page };
    let pictures = || painting.areas.iter().filter(|area| area.kind == AreaKind::Picture);
    let covered = pictures().map(|picture| picture.rect.area()).sum::<f32>() / page.area();
    let letters_on = |rect: Rect| -> usize {
        let is_on =
            |span: &&Span| span.kind != SpanKind::Aside && rect.contains(span.rect().centre());
        spans.iter().filter(is_on).map(|span| span.text.trim().len()).sum()
    };
    let is_unreadable = if spans.is_empty() {
        covered > 0.0 || placed.lost_text || painting.outlines >= OUTLINES_MIN
    } else {
        placed.undecoded_runs > spans.len() || covered > SCAN && letters_on(body) == 0
    };
    let is_recognised = spans.iter().any(|span| span.kind == SpanKind::Recognised);
    let unread: Vec<_> = pictures()
        .filter(|picture| !is_unreadable && picture.rect.area() > LARGE_PICTURE * page.area())
        .filter(|picture| !is_recognised && letters_on(picture.rect) < BACKDROP_LETTERS_MIN)
        .map(|picture| floating_span(picture.rect, &notation::picture("")))
        .collect();
    let has_picture = !unread.is_empty();
    spans.extend(unread.into_iter().map(|mark| Span { kind: SpanKind::Aside, ..mark }));
    let (segments, lost_text) = (painting.segments, placed.lost_text);
    Ok(Shown { spans, segments, is_unreadable, lost_text, has_picture })
}

/// The rotation that makes most of the page's text read from left to right.
fn upright_turn(placed: &Placed) -> Matrix {
    let text_along = |&[x, y]: &[f32; 2]| -> usize {
        let is_along = |span: &&TextSpan| span.direction[0] * x + span.direction[1] * y > 0.95;
        placed.spans.iter().map(|(_, span)| span).filter(is_along).map(|span| span.text.len()).sum()
    };
    // In a tie, `max_by_key` takes the last direction, which is the unrotated one.
    let directions = [[-1.0, 0.0], [0.0, -1.0], [0.0, 1.0], [1.0, 0.0]];
    let [x, y] = directions.into_iter().max_by_key(text_along).unwrap_or([1.0, 0.0]);
    Matrix([x, -y, y, x, 0.0, 0.0])
}

/// Whether a line strikes out part of a span, or a box hides part of it.
fn is_partly_marked(span: &TextSpan, run: usize, painting: &Painting) -> bool {
    let (run, rect) = (&painting.runs[run], letter_box(span));
    let strikes = |segment: &Segment| {
        let height = (segment.position - span.y) / span.font_size;
        segment.is_horizontal
            && (0.15..0.5).contains(&height)
            && segment.start < rect.right
            && segment.end > rect.left
    };
    let hides = |(index, area): (usize, &Area)| match area.kind {
        AreaKind::Solid(colour) if index >= run.areas_beneath || run.ink == Ink::Plain(colour) => {
            area.rect.overlaps(rect) && !area.rect.encloses(rect)
        }
        _ => false,
    };
    let has_parts =
        span.width_measured && !span.is_rotated() && span.text.trim().chars().nth(1).is_some();
    has_parts
        && (!span.is_struck && painting.segments.iter().any(strikes)
            || painting.areas.iter().enumerate().any(hides))
}

fn is_visible(span: &Span, run: &Run, painting: &Painting) -> bool {
    let rect = span.rect();
    let (beneath, above) = painting.areas.split_at(run.areas_beneath);
    let letter_width = rect.width() / span.text.chars().count() as f32;
    let is_solid = |area: &&Area| matches!(area.kind, AreaKind::Solid(_));
    let middle = Rect {
        left: rect.left + letter_width / 4.0,
        right: rect.right - letter_width / 4.0,
        ..rect
    };
    match run.ink {
        Ink::Hidden => false,
        // OCR lays its text over the picture or the outlines that show it.
        Ink::Invisible => {
            painting.areas.iter().any(|area| !is_solid(&area) && area.rect.overlaps(rect))
        }
        _ if span.size < SPECK_SIZE && letter_width < SPECK_SIZE => false,
        _ if above.iter().filter(is_solid).any(|cover| cover.rect.encloses(middle)) => false,
        Ink::Plain(colour) => match beneath.iter().rfind(|area| area.rect.overlaps(middle)) {
            Some(area) => area.kind != AreaKind::Solid(colour) || !area.rect.encloses(middle),
            None => colour != WHITE,
        },
        Ink::Other => true,
    }
}

/// The box around a span's lower-case letters, without the spaces at its end.
fn letter_box(span: &TextSpan) -> Rect {
    let (size, text) = (span.font_size.abs(), span.text.trim_end());
    let spaces = (span.text.len() - text.len()) as f32 * size / 4.0;
    let estimate = text.chars().count() as f32 * size / 2.0;
    let width =
        span.ink_width.unwrap_or(if span.width > 0.0 { span.width - spaces } else { estimate });
    Rect { left: span.x, bottom: span.y, right: span.x + width.max(0.1), top: span.y + size / 2.0 }
}

fn convert(span: TextSpan, run: &Run) -> Span {
    const HEADING_CHARS_MAX: usize = 30;
    let is_sideways = span.direction[1].abs() > 0.95;
    let kind = match run.ink {
        // A table's heading may stand on its side. Other slanted text is a watermark or a note.
        _ if is_sideways && span.text.len() <= HEADING_CHARS_MAX => SpanKind::Floating,
        _ if span.direction[0] < 0.95 => SpanKind::Aside,
        Ink::Invisible => SpanKind::Recognised,
        _ => SpanKind::Typeset,
    };
    let Rect { left, right, .. } = letter_box(&span);
    let (baseline, size, is_struck) = (span.y, span.font_size.abs(), span.is_struck);
    Span { text: span.text, left, right, baseline, size, is_struck, kind }
}

fn symbols_of(text: &str, run: &Run, backend: &RawBackend) -> String {
    let fonts = backend.page_fonts(run.scope).unwrap_or_default();
    let font = fonts.iter().find(|font| *font.name == *run.font);
    let font = font.and_then(|font| SymbolFont::named(&font.base_font));
    let shown = |c| font.map_or(symbols::in_other_font(c), |font| font.shown(c));
    text.chars().map(|c| if symbols::is_private_code(c) { shown(c) } else { c }).collect()
}

/// Text that is not part of the page's content, such as a form's value, on the first line of
/// `rect`.
fn floating_span(rect: Rect, text: &str) -> Span {
    let text = grid::join_lines(text.split(['\r', '\n']));
    let width = (text.chars().count() as f32 * TYPED_SIZE / 2.0).min(rect.width());
    let middle = rect.top - rect.height().min(2.4 * TYPED_SIZE) / 2.0;
    Span {
        text,
        left: rect.left,
        right: rect.left + width,
        baseline: middle - 0.35 * TYPED_SIZE,
        size: TYPED_SIZE,
        is_struck: false,
        kind: SpanKind::Floating,
    }
}
