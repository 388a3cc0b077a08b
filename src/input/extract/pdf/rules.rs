//! The straight lines that are drawn on a page, which printers call rules.

use super::geometry::Rect;

/// In points. A filled shape that is no thicker than this is a line.
pub const THICKNESS_MAX: f32 = 3.0;
/// In points. Lines that come this close to each other meet.
pub const TOLERANCE: f32 = 2.5;

#[derive(Clone, Copy)]
pub struct Segment {
    pub is_horizontal: bool,
    /// Its `y` if it is horizontal, and otherwise its `x`.
    pub position: f32,
    pub start: f32,
    pub end: f32,
}

impl Segment {
    pub fn of(rect: Rect) -> Option<Self> {
        let is_line = |thickness: f32, length: f32| {
            (0.0..=THICKNESS_MAX).contains(&thickness) && length > THICKNESS_MAX
        };
        let (x, y) = rect.centre();
        if is_line(rect.height(), rect.width()) {
            Some(Self { is_horizontal: true, position: y, start: rect.left, end: rect.right })
        } else if is_line(rect.width(), rect.height()) {
            Some(Self { is_horizontal: false, position: x, start: rect.bottom, end: rect.top })
        } else {
            None
        }
    }

    pub fn reaches(self, place: f32) -> bool {
        (self.start - TOLERANCE..=self.end + TOLERANCE).contains(&place)
    }
}

/// A page's lines, with the pieces of each joined up, in the order of their positions.
pub struct Rules {
    pub horizontal: Vec<Segment>,
    pub vertical: Vec<Segment>,
}

impl Rules {
    pub fn new(segments: Vec<Segment>) -> Self {
        let (horizontal, vertical) =
            segments.into_iter().partition(|segment| segment.is_horizontal);
        Self { horizontal: joined(horizontal), vertical: joined(vertical) }
    }

    /// Whether a vertical line passes between `left` and `right` at the height `y`.
    pub fn has_vertical(&self, left: f32, right: f32, y: f32) -> bool {
        between(&self.vertical, left, right).any(|rule| (rule.start..=rule.end).contains(&y))
    }

    /// Whether a horizontal line passes between `bottom` and `top` at `x`.
    pub fn has_horizontal(&self, bottom: f32, top: f32, x: f32) -> bool {
        between(&self.horizontal, bottom, top).any(|rule| (rule.start..=rule.end).contains(&x))
    }
}

fn between(rules: &[Segment], low: f32, high: f32) -> impl Iterator<Item = &Segment> {
    let first = rules.partition_point(|rule| rule.position < low);
    rules[first..].iter().take_while(move |rule| rule.position <= high)
}

fn joined(mut segments: Vec<Segment>) -> Vec<Segment> {
    segments.sort_by(|a, b| a.position.total_cmp(&b.position));
    let mut rules: Vec<Segment> = Vec::new();
    let mut rest = segments.as_mut_slice();
    while let Some(&Segment { position, .. }) = rest.first() {
        let count = rest.partition_point(|segment| segment.position <= position + TOLERANCE);
        let in_line;
        (in_line, rest) = rest.split_at_mut(count.max(1));
        in_line.sort_by(|a, b| a.start.total_cmp(&b.start));
        let first = rules.len();
        for segment in in_line {
            match rules[first..].last_mut() {
                Some(rule) if rule.reaches(segment.start) => rule.end = rule.end.max(segment.end),
                _ => rules.push(Segment { position, ..*segment }),
            }
        }
    }
    rules
}
