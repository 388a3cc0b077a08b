//! Tables that are drawn as a grid of lines.

use super::fragment::{self, Fragment};
use super::geometry::{Point, Rect};
use super::rows::{self, Band};
use super::rules::{Rules, Segment, TOLERANCE};
use crate::input::extract::grid;

/// A page with more lines than this, in either direction, is a drawing.
const RULES_MAX: usize = 400;

/// Replaces the text of each ruled table by one fragment that holds the whole table.
pub fn gather_tables(mut fragments: Vec<Fragment>, rules: &Rules) -> Vec<Fragment> {
    if rules.horizontal.len().max(rules.vertical.len()) > RULES_MAX {
        return fragments;
    }
    let mut grids = grids(rules);
    // An outer table takes in the text of those in its cells.
    grids.sort_by(|a, b| b.bounds().area().total_cmp(&a.bounds().area()));
    for mut grid in grids {
        grid.take_in_headings(&fragments);
        let bounds = grid.bounds();
        let is_inside = |fragment: &Fragment| bounds.contains(anchor(fragment));
        let inside: Vec<_> = fragments.iter().filter(|f| is_inside(f)).cloned().collect();
        let Some(first) = inside.iter().min_by_key(|fragment| fragment.order).cloned() else {
            continue;
        };
        if let Some(rows) = grid.rows(inside, rules) {
            fragments.retain(|fragment| !is_inside(fragment));
            let (left, right, baseline) = (bounds.left, bounds.right, bounds.top - first.size);
            let text = grid::markdown(&rows);
            fragments.push(Fragment { text, left, right, baseline, is_table: true, ..first });
        }
    }
    fragments
}

/// The point that decides which cell a fragment is in.
fn anchor(fragment: &Fragment) -> Point {
    (
        fragment.left + fragment.width().min(fragment.size) / 2.0,
        fragment.baseline + fragment.size / 4.0,
    )
}

/// One grid for each set of lines that meet.
fn grids(rules: &Rules) -> Vec<Grid> {
    let meet = |a: &Segment, b: &Segment| {
        a.is_horizontal != b.is_horizontal && a.reaches(b.position) && b.reaches(a.position)
    };
    let mut rest: Vec<Segment> = rules.horizontal.iter().chain(&rules.vertical).copied().collect();
    let mut grids = Vec::new();
    while let Some(first) = rest.pop_if(|rule| !rule.is_horizontal) {
        let (mut connected, mut next) = (vec![first], 0);
        while let Some(&rule) = connected.get(next) {
            connected.extend(rest.extract_if(.., |other| meet(&rule, other)));
            next += 1;
        }
        let (xs, mut ys) = (edges(&connected, false), edges(&connected, true));
        ys.reverse();
        if xs.len() >= 3 && ys.len() >= 2 {
            grids.push(Grid { xs, ys, has_unruled_headings: false });
        }
    }
    grids
}

/// The positions of the lines in one direction. A table may lack its outer border, so the ends of
/// the other lines count too.
fn edges(rules: &[Segment], horizontal: bool) -> Vec<f32> {
    let (along, across): (Vec<&Segment>, Vec<_>) =
        rules.iter().partition(|rule| rule.is_horizontal == horizontal);
    let start = across.iter().map(|rule| rule.start).reduce(f32::min);
    let end = across.iter().map(|rule| rule.end).reduce(f32::max);
    let mut edges: Vec<f32> =
        along.iter().map(|rule| rule.position).chain(start).chain(end).collect();
    edges.sort_by(f32::total_cmp);
    edges.dedup_by(|next, kept| *next - *kept < 2.0 * TOLERANCE);
    edges
}

struct Grid {
    /// From left to right.
    xs: Vec<f32>,
    /// From the top down.
    ys: Vec<f32>,
    /// Whether the first row is a line of headings above the drawn grid.
    has_unruled_headings: bool,
}

impl Grid {
    fn bounds(&self) -> Rect {
        let (right, bottom) = (self.xs[self.xs.len() - 1], self.ys[self.ys.len() - 1]);
        Rect { left: self.xs[0], bottom, right, top: self.ys[0] }
    }

    fn column_at(&self, x: f32) -> usize {
        self.xs[1..self.xs.len() - 1].partition_point(|&edge| edge < x)
    }

    fn row_at(&self, y: f32) -> usize {
        self.ys[1..self.ys.len() - 1].partition_point(|&edge| edge > y)
    }

    fn take_in_headings(&mut self, fragments: &[Fragment]) {
        let bounds = self.bounds();
        let is_just_above = |f: &&Fragment| {
            Rect { bottom: bounds.top, top: bounds.top + 1.2 * f.size, ..bounds }
                .contains(anchor(f))
        };
        let above: Vec<_> = fragments.iter().filter(is_just_above).collect();
        let is_in_one_column =
            |f: &&Fragment| self.column_at(anchor(f).0) == self.column_at(f.right);
        if above.len() >= (self.xs.len() - 2).max(2) && above.iter().all(is_in_one_column) {
            self.ys.insert(0, bounds.top + 1.2 * above.iter().map(|f| f.size).fold(0.0, f32::max));
            self.has_unruled_headings = true;
        }
    }

    /// Whether no line parts this cell from the one to its left.
    fn joins_left(&self, row: usize, column: usize, rules: &Rules) -> bool {
        let (x, y) = (self.xs[column], self.ys[row].midpoint(self.ys[row + 1]));
        column > 0
            && !(row == 0 && self.has_unruled_headings)
            && !rules.has_vertical(x - TOLERANCE, x + 2.0 * TOLERANCE, y)
    }

    /// Whether no line parts this cell from the one above it.
    fn joins_above(&self, row: usize, column: usize, rules: &Rules) -> bool {
        let (x, y) = (self.xs[column].midpoint(self.xs[column + 1]), self.ys[row]);
        row > usize::from(self.has_unruled_headings)
            && !rules.has_horizontal(y - TOLERANCE, y + 2.0 * TOLERANCE, x)
    }

    /// The table's rows, or `None` if the lines are a frame or a chart, or rule only some columns.
    fn rows(&self, inside: Vec<Fragment>, rules: &Rules) -> Option<Vec<Vec<String>>> {
        let (height, width) = (self.ys.len() - 1, self.xs.len() - 1);
        let mut bands: Vec<Band> = vec![Vec::new(); height];
        let (mut lines, mut crowded_lines) = (0, 0);
        for line in fragment::lines(inside) {
            let row = self.row_at(anchor(&line[0]).1);
            let mut cells = vec![None; width];
            for fragment in &line {
                let mut column = self.column_at(anchor(fragment).0);
                // Texts that share a merged cell with others stay in the columns where they stand.
                let is_alone = |column| {
                    line.iter()
                        .filter(|f| {
                            self.merged_start(row, self.column_at(anchor(f).0), rules) == column
                        })
                        .count()
                        == 1
                };
                let start = self.merged_start(row, column, rules);
                if start != column && is_alone(start) && !fragment.is_number() {
                    column = start;
                }
                rows::put(&mut cells, column, fragment);
            }
            lines += 1;
            crowded_lines += usize::from(cells.iter().flatten().count() < line.len());
            bands[row].push(cells);
        }
        let is_frame = bands.iter().any(|band| self.holds_running_text(band));
        if is_frame || 2 * crowded_lines > lines {
            return None;
        }

        let merged = self.take_merged_cells(&mut bands, rules);
        let mut rows = rows::of_bands(&bands);
        for band in &mut rows {
            band.resize(band.len().max(1), Vec::new());
            band.iter_mut().for_each(|row| row.resize(width, String::new()));
        }
        for (covered, column, text) in merged {
            for (index, row) in rows[covered].iter_mut().flatten().enumerate() {
                row[column] = if index == 0 { &text } else { grid::repeated(&text) }.into();
            }
        }
        let mut rows = rows.concat();
        for column in (0..width).rev() {
            if rows.iter().all(|row| row[column].is_empty()) {
                rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        let filled: Vec<_> =
            rows.iter().map(|row| row.iter().filter(|c| !c.is_empty()).count()).collect();
        grid::holds_data(&filled, false).then_some(rows)
    }

    /// The first column of the merged cell that covers this place.
    fn merged_start(&self, row: usize, column: usize, rules: &Rules) -> usize {
        (0..=column).rev().find(|&column| !self.joins_left(row, column, rules)).unwrap_or(0)
    }

    /// Whether a band is a page's columns of text, with a line between them.
    fn holds_running_text(&self, band: &Band) -> bool {
        const LINES_MIN: usize = 15;
        let is_long = |f: &&Fragment| f.width() > 12.0 * f.size;
        let texts = || band.iter().flatten().flatten();
        band.len() >= LINES_MIN
            && self.ys.len() <= 4
            && 3 * texts().filter(is_long).count() > 2 * texts().count()
    }

    /// Takes out the text of each cell that covers several rows, with those rows and its column.
    fn take_merged_cells(
        &self,
        bands: &mut [Band],
        rules: &Rules,
    ) -> Vec<(std::ops::Range<usize>, usize, String)> {
        let mut merged = Vec::new();
        for column in 0..self.xs.len() - 1 {
            let mut start = 0;
            for end in 1..=bands.len() {
                if end < bands.len() && self.joins_above(end, column, rules) {
                    continue;
                }
                let texts = |band: &Band| {
                    band.iter().filter_map(|line| line[column].clone()).collect::<Vec<_>>()
                };
                let texts: Vec<_> = bands[start..end].iter().flat_map(texts).collect();
                // A column may simply have no lines between its rows. Its texts are then far apart.
                let is_one_text = texts.windows(2).all(|pair| {
                    pair[0].baseline - pair[1].baseline < 1.4 * pair[0].size && !pair[1].is_number()
                });
                if end - start > 1 && is_one_text {
                    bands[start..end].iter_mut().flatten().for_each(|line| line[column] = None);
                    merged.push((
                        start..end,
                        column,
                        grid::join_lines(texts.iter().map(|f| f.text.as_str())),
                    ));
                }
                start = end;
            }
        }
        bands.iter_mut().for_each(|band| band.retain(|line| line.iter().any(Option::is_some)));
        merged
    }
}
