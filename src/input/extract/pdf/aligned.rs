//! Tables without a full grid, whose columns show only in how their text lines up.

use super::fragment::{Fragment, Line};
use super::rows::{self, Band};
use super::rules::Rules;
use crate::input::extract::grid;

/// How many lines with only a first cell may come between two rows.
const LABELS_MAX: usize = 3;
/// Bounds the time on a page of scattered text.
const COLUMNS_MAX: usize = 100;

/// The table that starts with the first of `lines`, and how many lines it takes.
pub fn table(lines: &[Line], rules: &Rules) -> Option<(String, usize)> {
    let lines = &lines[..extent(lines)];
    if lines.iter().filter(|line| line.len() > 1).count() < 2 {
        return None;
    }
    let dividers = dividers(lines);
    if dividers.is_empty() {
        return None;
    }
    let mut bands: Vec<Band> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let mut cells = vec![None; dividers.len() + 1];
        for fragment in line {
            // Text that runs over several columns belongs to the first that it is well inside.
            let x = fragment.left + (fragment.width() / 4.0).min(fragment.size);
            rows::put(&mut cells, dividers.partition_point(|&divider| divider < x), fragment);
        }
        // An underlined word is no rule: a rule also crosses the gap between two columns.
        let is_ruled_off = |above: &Line| {
            rules.has_horizontal(
                line[0].baseline + line[0].size / 2.0,
                above[0].baseline,
                dividers[0],
            )
        };
        match bands.last_mut() {
            Some(band) if !is_ruled_off(&lines[index - 1]) => band.push(cells),
            _ => bands.push(vec![cells]),
        }
    }
    Some((grid::markdown(&rows::of_bands(&bands).concat()), lines.len()))
}

/// How many of the lines belong to a table that starts with the first.
fn extent(lines: &[Line]) -> usize {
    if lines[0].len() < 2 || lines[0].iter().any(|fragment| fragment.is_table) {
        return 0;
    }
    // `full_row` is the latest line with the most cells. It shows where the columns are.
    let (mut full_row, mut end, mut row_distance) = (&lines[0], 1, 0.0_f32);
    // Since the last row: the lines that run across columns or stand apart, and those that are
    // alone in the first column.
    let (mut titles, mut labels) = (0, 0);
    for (index, line) in lines.iter().enumerate().skip(1) {
        let (first, last_row) = (&line[0], &lines[end - 1]);
        let distance = (lines[index - 1][0].baseline - first.baseline) / first.size;
        let is_far =
            distance > if row_distance > 0.0 { (1.5 * row_distance).max(2.0) } else { 3.5 };
        if line.iter().any(|fragment| fragment.is_table) || distance > 6.0 {
            break;
        }
        if line.len() > 1 {
            let last = &line[line.len() - 1];
            let is_under_a_cell = full_row.iter().chain(last_row).any(|cell| lines_up(cell, last));
            let may_be_new_table = is_far || titles > 0 || labels > 1;
            let next_row = lines.get(index + 1).filter(|next| next.len() > 1);
            let fit = fits(line, full_row) && next_row.is_none_or(|next| fits(next, full_row));
            if may_be_new_table && !(fit && is_under_a_cell) {
                break;
            }
            full_row = if line.len() >= full_row.len() { line } else { full_row };
            (end, row_distance, titles, labels) = (index + 1, row_distance.max(distance), 0, 0);
        } else if is_far || !fits(line, full_row) {
            titles += 1;
        } else {
            let is_in_later_column = first.left > full_row[0].right;
            let is_drawn_amid_row = last_row.iter().any(|cell| cell.order > first.order);
            let runs_on = first.starts_in_lower_case() || distance < 0.85 * row_distance;
            // After the last full row, only the rest of its cells belongs to the table.
            if index == end
                && (is_in_later_column || distance < 1.6 && (runs_on || is_drawn_amid_row))
            {
                end += 1;
            } else {
                labels += usize::from(!is_in_later_column);
            }
        }
        if titles > 1 || labels > LABELS_MAX {
            break;
        }
    }
    end
}

/// Whether two texts start, end or are centred at the same place.
fn lines_up(a: &Fragment, b: &Fragment) -> bool {
    let (left, right) = (a.left - b.left, a.right - b.right);
    [left, right, left.midpoint(right)].iter().any(|shift| shift.abs() < 0.3 * a.size)
}

fn overlapping(fragment: &Fragment, line: &Line) -> usize {
    line.iter().filter(|other| other.left < fragment.right && other.right > fragment.left).count()
}

/// Whether no text of either line runs across two of the other's.
fn fits(line: &Line, full_row: &Line) -> bool {
    line.iter().all(|f| overlapping(f, full_row) <= 1)
        && full_row.iter().all(|f| overlapping(f, line) <= 1)
}

/// The `x` of each division between columns, from left to right.
fn dividers(lines: &[Line]) -> Vec<f32> {
    let fragments = || lines.iter().flatten();
    let pairs = lines.iter().flat_map(|line| line.windows(2));
    let mut gaps: Vec<(f32, f32)> = pairs.map(|pair| (pair[0].right, pair[1].left)).collect();
    gaps.sort_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0)));
    let sorted = |mut values: Vec<f32>| {
        values.sort_by(f32::total_cmp);
        values
    };
    let (lefts, rights) = (
        sorted(fragments().map(|f| f.left).collect()),
        sorted(fragments().map(|f| f.right).collect()),
    );
    let (starts, ends) = (
        sorted(gaps.iter().map(|gap| gap.0).collect()),
        sorted(gaps.iter().map(|gap| gap.1).collect()),
    );
    let edges = sorted([lefts.as_slice(), &rights].concat());
    let before = |values: &[f32], x: f32| values.partition_point(|&value| value < x) as i64;
    let texts_at = |x| before(&lefts, x) - before(&rights, x);
    let gaps_at = |x| before(&starts, x) - before(&ends, x);

    // Each gap needs a divider. It goes where it cuts the fewest texts and serves the most gaps.
    let mut dividers: Vec<f32> = Vec::new();
    for &(start, end) in &gaps {
        if dividers.len() >= COLUMNS_MAX || dividers.iter().any(|x| (start..=end).contains(x)) {
            continue;
        }
        let within = &edges[before(&edges, start) as usize..];
        let stretches =
            within.windows(2).take_while(|pair| pair[1] <= end).filter(|pair| pair[1] > pair[0]);
        let rank = |pair: &&[f32]| {
            let x = pair[0].midpoint(pair[1]);
            (-texts_at(x), gaps_at(x), (pair[1] - pair[0]) as i64)
        };
        let best = stretches.max_by_key(rank).map(|pair| pair[0].midpoint(pair[1]));
        dividers.extend(best.filter(|&x| {
            gaps_at(x) > texts_at(x) || texts_at(x) == 1 && gaps_at(x) == 1 && lines.len() > 2
        }));
    }
    sorted(with_empty_channels(dividers, lines))
}

/// Two columns may have no row in common, as debits and credits do on a page that lacks their
/// headings. They still have a white channel between them.
fn with_empty_channels(mut dividers: Vec<f32>, lines: &[Line]) -> Vec<f32> {
    // A heading may stand to the left of its right-aligned numbers, so it is no column itself.
    let mut texts: Vec<&Fragment> = lines[1..].iter().flatten().collect();
    texts.sort_by(|a, b| a.left.total_cmp(&b.left));
    let Some(mut reach) = texts.first().map(|text| text.right) else { return dividers };
    for text in texts {
        let channel = reach..text.left;
        let is_under_heading =
            lines[0].iter().any(|head| head.left < reach && head.right > text.left);
        let is_divided = dividers.iter().any(|x| channel.contains(x));
        if text.left - reach > 0.8 * text.size
            && !is_under_heading
            && !is_divided
            && dividers.len() < COLUMNS_MAX
        {
            dividers.push(text.left - 0.4 * text.size);
        }
        reach = reach.max(text.right);
    }
    dividers
}
