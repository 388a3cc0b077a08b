//! Finds columns of text, so that one is read to its end before the next.
//!
//! A white gutter alone does not tell columns from a table. The order of drawing does for most
//! pages, since a column is drawn whole and a table row by row. The rest are told by their text.

use std::ops::Range;

use super::fragment::{self, Fragment, Line};
use super::rules::Rules;

/// Bounds the time on a page with very many gutters.
const DEPTH_MAX: usize = 12;
/// In ems: the narrowest line of prose.
const PROSE_WIDTH_MIN: f32 = 8.0;
/// Columns with fewer lines may be the cells of a table's row.
const ROW_LINES_MAX: usize = 12;

/// The lines of each part of the page that has no columns of its own.
pub fn in_reading_order(fragments: Vec<Fragment>, rules: &Rules) -> Vec<Vec<Line>> {
    let mut regions = Vec::new();
    divide(fragment::lines(fragments), rules, 0, &mut regions);
    regions
}

fn divide(mut lines: Vec<Line>, rules: &Rules, depth: usize, regions: &mut Vec<Vec<Line>>) {
    let found = (depth < DEPTH_MAX).then(|| tallest_columns(&lines, rules)).flatten();
    let Some((range, gutter)) = found else {
        regions.extend((!lines.is_empty()).then_some(lines));
        return;
    };
    let below = lines.split_off(range.end);
    let beside = lines.split_off(range.start).into_iter().flatten();
    let (mut first, mut second): (Vec<_>, Vec<_>) =
        beside.partition(|fragment| fragment.left < gutter);
    let is_right_to_left = |side: &[Fragment]| {
        2 * side.iter().filter(|f| unpdf::parser::bidi::contains_rtl(&f.text)).count() > side.len()
    };
    if is_right_to_left(&first) && is_right_to_left(&second) {
        std::mem::swap(&mut first, &mut second);
    }
    for part in [lines, fragment::lines(first), fragment::lines(second), below] {
        divide(part, rules, depth + 1, regions);
    }
}

/// A range of lines that are two columns, and the `x` of the gutter between them.
fn tallest_columns(lines: &[Line], rules: &Rules) -> Option<(Range<usize>, f32)> {
    let mut edges: Vec<f32> = lines.iter().flatten().map(|fragment| fragment.left).collect();
    edges.sort_by(f32::total_cmp);
    let shared_edges = edges.chunk_by(|a, b| b - a < 1.0).skip(1).filter(|edges| edges.len() >= 2);
    let mut tallest: Option<(Range<usize>, f32)> = None;
    for gutter in shared_edges.map(|edges| edges[0] - 2.0) {
        let is_crossed = |line: &Line| line.iter().any(|f| f.left < gutter && f.right > gutter);
        let mut start = 0;
        for clear in lines.split(is_crossed) {
            let halves: Vec<_> = clear.iter().map(|line| Halves::of(line, gutter)).collect();
            for found in columns_in(&halves, gutter, rules) {
                if tallest.as_ref().is_none_or(|(tallest, _)| found.len() > tallest.len()) {
                    tallest = Some((start + found.start..start + found.end, gutter));
                }
            }
            start += clear.len() + 1;
        }
    }
    tallest
}

/// A line, cut at a gutter.
struct Halves<'a> {
    left: &'a [Fragment],
    right: &'a [Fragment],
    baseline: f32,
    size: f32,
}

impl<'a> Halves<'a> {
    fn of(line: &'a Line, gutter: f32) -> Self {
        let (left, right) = line.split_at(line.partition_point(|fragment| fragment.left < gutter));
        Self { left, right, baseline: line[0].baseline, size: line[0].size }
    }

    fn has_both(&self) -> bool {
        !self.left.is_empty() && !self.right.is_empty()
    }
}

fn columns_in(lines: &[Halves], gutter: f32, rules: &Rules) -> Vec<Range<usize>> {
    let sections = drawn_sections(lines);
    let sides = |range: &Range<usize>| Sides::of(&lines[range.clone()]);
    let is_table_row = |index: usize| {
        let neighbours = [index.wrapping_sub(1), index + 1].map(|index| sections.get(index));
        let edge = sides(&sections[index]).right.edge();
        let starts_alike =
            |other: Sides| !other.left.0.is_empty() && (other.right.edge() - edge).abs() < 2.0;
        sections[index].len() < ROW_LINES_MAX
            && neighbours.into_iter().flatten().map(sides).any(starts_alike)
    };
    let drawn_whole = sections.iter().enumerate().filter(|&(index, section)| {
        section.len() >= 3 && sides(section).are_columns() && !is_table_row(index)
    });
    let mut found: Vec<_> = drawn_whole.map(|(_, section)| section.clone()).collect();

    let mut start = 0;
    for part in lines.chunk_by(|above, below| above.baseline - below.baseline < 3.0 * above.size) {
        let range = start..start + part.len();
        let drawn_parts = sections.iter().filter(|section| range.contains(&section.start)).count();
        let is_drawn_by_line =
            5 * drawn_parts >= 4 * part.iter().filter(|line| line.has_both()).count();
        let rules_across = part
            .windows(2)
            .filter(|pair| rules.has_horizontal(pair[1].baseline, pair[0].baseline, gutter));
        if part.len() >= 5
            && is_drawn_by_line
            && sides(&range).are_running_text()
            && rules_across.count() == 0
        {
            found.push(range);
        }
        start += part.len();
    }
    found
}

/// Splits the lines into sections in which the whole left side was drawn before the right.
fn drawn_sections(lines: &[Halves]) -> Vec<Range<usize>> {
    let mut sections: Vec<Range<usize>> = Vec::new();
    let (mut last_left, mut first_right) = (0, usize::MAX);
    for (index, line) in lines.iter().enumerate() {
        let left = line.left.iter().map(|fragment| fragment.order).max().unwrap_or(0);
        let right = line.right.iter().map(|fragment| fragment.order).min().unwrap_or(usize::MAX);
        (last_left, first_right) = (last_left.max(left), first_right.min(right));
        match sections.last_mut() {
            Some(section) if last_left <= first_right => section.end += 1,
            _ => {
                sections.push(index..index + 1);
                (last_left, first_right) = (left, right);
            }
        }
    }
    sections
}

struct Sides<'a> {
    left: Side<'a>,
    right: Side<'a>,
    /// How many lines have text on both sides.
    shared_lines: usize,
}

impl<'a> Sides<'a> {
    fn of(lines: &[Halves<'a>]) -> Self {
        let side = |half: fn(&Halves<'a>) -> &'a [Fragment]| {
            Side(lines.iter().map(half).filter(|half| !half.is_empty()).collect())
        };
        let shared_lines = lines.iter().filter(|line| line.has_both()).count();
        Self { left: side(|line| line.left), right: side(|line| line.right), shared_lines }
    }

    /// For sides that were drawn one after the other, as the columns of a table sometimes are too.
    fn are_columns(&self) -> bool {
        let Self { left, right, shared_lines } = self;
        let fewer = left.0.len().min(right.0.len());
        if fewer == 0 || left.width().min(right.width()) < 4.0 || !self.overlap() {
            return false;
        }
        let are_level = 10 * shared_lines >= 7 * fewer;
        left.flows()
            || right.flows()
            || fewer >= 3 && left.is_prose() && right.is_prose()
            || fewer >= 3 && !are_level && left.0.len() != right.0.len()
    }

    /// For sides that were drawn line by line, as a table usually is.
    fn are_running_text(&self) -> bool {
        let is_running = |side: &Side| {
            side.0.len() >= 4
                && side.is_prose()
                && side.is_filled()
                && side.width() > 1.5 * PROSE_WIDTH_MIN
        };
        let has_heading_row = [&self.left, &self.right]
            .iter()
            .all(|side| !side.0.first().is_some_and(|line| is_prose(line)));
        is_running(&self.left) && is_running(&self.right) && !has_heading_row
    }

    /// Whether the sides stand beside each other, and not one above the other.
    fn overlap(&self) -> bool {
        let top = |side: &Side| side.0[0][0].baseline + side.0[0][0].size;
        let bottom = |side: &Side| side.0[side.0.len() - 1][0].baseline;
        top(&self.left) > bottom(&self.right) && top(&self.right) > bottom(&self.left)
    }
}

/// The lines on one side of a gutter.
struct Side<'a>(Vec<&'a [Fragment]>);

impl Side<'_> {
    fn edge(&self) -> f32 {
        self.0.iter().map(|line| line[0].left).fold(f32::MAX, f32::min)
    }

    /// Of its widest line, in ems.
    fn width(&self) -> f32 {
        self.0.iter().map(|line| line_width(line)).fold(0.0, f32::max)
    }

    fn is_prose(&self) -> bool {
        2 * self.0.iter().filter(|line| is_prose(line)).count() > self.0.len()
    }

    /// Whether most lines run to the end of the column.
    fn is_filled(&self) -> bool {
        let width = self.width();
        3 * self.0.iter().filter(|line| line_width(line) > 0.75 * width).count() >= 2 * self.0.len()
    }

    /// Whether sentences run on from one line to the next.
    fn flows(&self) -> bool {
        let runs_on =
            |pair: &&[&[Fragment]]| is_prose(pair[0]) && pair[1][0].starts_in_lower_case();
        let run_on_lines = self.0.windows(2).filter(runs_on).count();
        run_on_lines >= 2 && 3 * run_on_lines >= self.0.len()
    }
}

fn line_width(line: &[Fragment]) -> f32 {
    (line[line.len() - 1].right - line[0].left) / line[0].size
}

/// Whether nearly all of the line's text is in long fragments.
fn is_prose(line: &[Fragment]) -> bool {
    let is_long = |f: &&Fragment| f.width() >= PROSE_WIDTH_MIN * f.size && !f.is_number();
    let long: f32 = line.iter().filter(is_long).map(Fragment::width).sum();
    long > 0.9 * line.iter().map(Fragment::width).sum::<f32>()
}
