//! Joins a page's spans into fragments, adding spaces and marking superscripts and subscripts.
//!
//! Distances here are in ems, that is, in multiples of the font's size.

use unpdf::parser::bidi;

use super::fragment::{Fragment, LINE_TOLERANCE, Line, group_by_line};
use super::rules::Rules;
use super::spans::{Span, SpanKind};
use crate::input::extract::notation::{self, Effect};

/// A wider gap is a space between words, not kerning.
const WORD_GAP: f32 = 0.14;
/// A wider gap is between columns.
const COLUMN_GAP: f32 = 0.8;
/// The widest that justifying a line makes a space.
const STRETCHED_SPACE_MAX: f32 = 2.5;
/// Between two numbers, this narrower gap is enough.
const NUMBER_GAP: f32 = 0.55;
/// How far a superscript or subscript may be from its line, and from the text that it is on.
const SCRIPT_SHIFT_MAX: f32 = 0.62;
const SCRIPT_GAP_MAX: f32 = 0.25;
/// Accents that TeX draws on top of their letter.
const ACCENTS: &str = "´`¨ˆ˜¸ˇ˘˚˙¯˝˛";

/// Gives the fragments of the page's flow, and the texts that are outside it.
pub fn into_fragments(spans: Vec<Span>, rules: &Rules) -> (Vec<Fragment>, Vec<String>) {
    let (asides, spans): (Vec<_>, Vec<_>) =
        spans.into_iter().partition(|s| s.kind == SpanKind::Aside);
    // Most pages draw a line's pieces one after another, which keeps overlapping texts apart.
    let mut chains: Vec<Chain> = Vec::new();
    for (order, span) in spans.into_iter().enumerate() {
        let next = Chain::new(span, order);
        match chains.last_mut() {
            Some(last) if last.repeats(&next) => {}
            Some(last) if last.is_followed_by(&next, rules) => last.append(next),
            _ => chains.push(next),
        }
    }

    let mut lines = group_by_line(chains, |chain| (chain.baseline, chain.size, chain.left));
    attach_scripts(&mut lines);
    lines.retain(|line| !line.is_empty());
    let lines: Vec<Line> = lines.into_iter().map(|line| join_line(line, rules)).collect();
    let mut fragments: Vec<Fragment> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let nearby = &lines[index.saturating_sub(3)..lines.len().min(index + 4)];
        fragments.push(line[0].clone());
        for pair in line.windows(2) {
            match fragments.last_mut() {
                Some(last) if is_stretched_space(&pair[0], &pair[1], nearby, rules) => {
                    last.append(&pair[1])
                }
                _ => fragments.push(pair[1].clone()),
            }
        }
    }
    (fragments, asides.into_iter().map(|span| span.text.trim().to_owned()).collect())
}

/// Moves each superscript or subscript that was drawn out of turn to the line of its text.
fn attach_scripts(lines: &mut [Vec<Chain>]) {
    for index in 1..lines.len() {
        let (above, below) = lines.split_at_mut(index);
        let (above, below) = (&mut above[index - 1], &mut below[0]);
        let lowest = above.iter().map(|chain| chain.baseline).fold(f32::MAX, f32::min);
        let reach = above.iter().chain(&*below).map(|chain| chain.size).fold(0.0, f32::max);
        if below.iter().any(|chain| lowest - chain.baseline < SCRIPT_SHIFT_MAX * reach) {
            let raised: Vec<_> =
                above.extract_if(.., |s| below.iter().any(|t| s.is_script_of(t))).collect();
            let lowered: Vec<_> =
                below.extract_if(.., |s| above.iter().any(|t| s.is_script_of(t))).collect();
            below.extend(raised);
            above.extend(lowered);
        }
    }
}

fn join_line(mut line: Vec<Chain>, rules: &Rules) -> Line {
    line.sort_by(|a, b| a.left.total_cmp(&b.left));
    let mut joined: Vec<Chain> = Vec::new();
    for next in line {
        match joined.last_mut() {
            Some(last) if last.repeats(&next) => {}
            Some(last) if last.is_near(&next, rules) => last.append(next),
            _ => joined.push(next),
        }
    }
    joined.into_iter().map(Chain::into_fragment).collect()
}

/// Whether a wide gap is a space in justified prose. A gap between columns goes on in the lines
/// nearby, while a space has text above and below it.
fn is_stretched_space(before: &Fragment, after: &Fragment, nearby: &[Line], rules: &Rules) -> bool {
    let size = before.size;
    let is_prose = before.width().max(after.width()) > 8.0 * size || after.starts_in_lower_case();
    if after.left - before.right > STRETCHED_SPACE_MAX * size
        || !is_prose
        || after.is_number()
        || rules.has_vertical(before.right, after.left, before.baseline)
    {
        return false;
    }
    let is_near = |line: &&Line| {
        (line[0].baseline - before.baseline).abs() < 4.0 * size
            && line.iter().any(|f| f.left < after.left + size && f.right > before.right - size)
    };
    let bridges = |line: &&Line| line.iter().any(|f| f.left < before.right && f.right > after.left);
    let (crossing, clear): (Vec<_>, Vec<_>) = nearby.iter().filter(is_near).partition(bridges);
    // The gap's own line is among the clear ones.
    crossing.len() >= clear.len()
}

/// Spans that follow each other. The baseline and the size are those of the largest.
struct Chain {
    spans: Vec<Span>,
    left: f32,
    right: f32,
    baseline: f32,
    size: f32,
    order: usize,
}

impl Chain {
    fn new(span: Span, order: usize) -> Self {
        let Span { left, right, baseline, size, .. } = span;
        Self { spans: vec![span], left, right, baseline, size, order }
    }

    fn last(&self) -> &Span {
        &self.spans[self.spans.len() - 1]
    }

    /// Bold is sometimes faked by drawing the text twice.
    fn repeats(&self, next: &Self) -> bool {
        let is_same = |(a, b): (&Span, &Span)| {
            let shift = (a.left - b.left).abs().max((a.baseline - b.baseline).abs());
            shift < 0.08 * a.size && a.text.trim() == b.text.trim()
        };
        let start = self.spans.len().checked_sub(next.spans.len());
        start.is_some_and(|start| self.spans[start..].iter().zip(&next.spans).all(is_same))
    }

    fn is_followed_by(&self, next: &Self, rules: &Rules) -> bool {
        let (smaller, larger) = (self.size.min(next.size), self.size.max(next.size));
        let shift = (self.baseline - next.baseline).abs();
        let touches = next.left - self.right < SCRIPT_GAP_MAX * larger && smaller > 0.4 * larger;
        let is_on_line =
            shift < LINE_TOLERANCE * smaller || touches && shift < SCRIPT_SHIFT_MAX * larger;
        let goes_on = next.left > self.last().left.max(self.right - larger) - 0.2 * larger;
        is_on_line && goes_on && self.is_near(next, rules)
    }

    fn is_near(&self, next: &Self, rules: &Rules) -> bool {
        let (last, first) = (self.last(), &next.spans[0]);
        let are_numbers = last.text.trim_end().ends_with(char::is_numeric)
            && first.text.starts_with(char::is_numeric);
        // A space that was typed is a word space, though in a typewriter's font it is wide.
        let limit = if are_numbers && !last.text.ends_with(' ') { NUMBER_GAP } else { COLUMN_GAP };
        let (gap, height) = (next.left - self.right, self.baseline + self.size / 4.0);
        gap < limit * self.size.min(next.size).max(last.size)
            && !(gap > WORD_GAP * self.size && rules.has_vertical(self.right, next.left, height))
    }

    fn is_script_of(&self, text: &Self) -> bool {
        let gap = (self.left - text.right).abs().min((text.left - self.right).abs());
        (0.4..0.9).contains(&(self.size / text.size))
            && (self.baseline - text.baseline).abs() < SCRIPT_SHIFT_MAX * text.size
            && gap < SCRIPT_GAP_MAX * text.size
    }

    fn append(&mut self, next: Self) {
        if next.size > self.size * 1.05 && next.spans[0].kind != SpanKind::Floating {
            (self.baseline, self.size) = (next.baseline, next.size);
        }
        self.right = self.right.max(next.right);
        self.order = self.order.min(next.order);
        self.spans.extend(next.spans);
    }

    fn into_fragment(self) -> Fragment {
        let is_right_to_left = self.spans.iter().any(|span| bidi::contains_rtl(&span.text));
        let (mut text, mut previous, mut is_marked) = (String::new(), None::<(&Span, _)>, false);
        for span in &self.spans {
            let script = self.script(span, previous).filter(|_| !is_right_to_left);
            if previous.is_some_and(|(before, _)| needs_space(before, span)) {
                text.push(' ');
            }
            let effects = script.into_iter().chain(span.is_struck.then_some(Effect::Struck));
            is_marked |= effects.clone().next().is_some();
            text += &effects.fold(span.text.clone(), |text, effect| effect.mark(&text));
            previous = Some((span, script));
        }
        if is_marked {
            text = notation::resolve(&text);
        }
        let text = plain_letters(if is_right_to_left { bidi::reorder_bidi(&text) } else { text });
        let Self { left, right, baseline, size, order, .. } = self;
        Fragment { text, left, right, baseline, size, order, is_table: false }
    }

    /// Whether `span` is raised or lowered. `previous` is the span before it, with its own answer.
    fn script(&self, span: &Span, previous: Option<(&Span, Option<Effect>)>) -> Option<Effect> {
        let (rise, is_smaller) =
            ((span.baseline - self.baseline) / self.size, span.size < 0.9 * self.size);
        let effect = match rise {
            _ if span.kind != SpanKind::Typeset || span.size < 0.4 * self.size => return None,
            _ if rise > if is_smaller { 0.14 } else { 0.25 } => Effect::Superscript,
            _ if rise < if is_smaller { -0.08 } else { -0.25 } => Effect::Subscript,
            _ => return None,
        };
        let is_attached = previous.is_none_or(|(before, script)| {
            script == Some(effect) || span.left - before.right < SCRIPT_GAP_MAX * self.size
        });
        (is_attached && !is_accent(span)).then_some(effect)
    }
}

fn needs_space(before: &Span, after: &Span) -> bool {
    let size = before.size.max(after.size);
    let gap = (after.left - before.right) / size;
    let overlaps = gap < -0.35
        && (before.baseline - after.baseline).abs() < 0.2 * size
        && after.left != before.left;
    let is_floating = before.kind == SpanKind::Floating || after.kind == SpanKind::Floating;
    let is_wide = |c: char| {
        unicode_width::UnicodeWidthChar::width(c) == Some(2) && !('가'..='힣').contains(&c)
    };
    // Chinese and Japanese have no spaces between words, and are stretched between characters.
    let is_unspaced =
        before.text.ends_with(is_wide) && after.text.starts_with(is_wide) && gap < 0.5;
    let has_space =
        before.text.ends_with(char::is_whitespace) || after.text.starts_with(char::is_whitespace);
    let is_apart =
        gap > WORD_GAP && !is_unspaced || overlaps && !is_accent(before) && !is_accent(after);
    !has_space && (is_apart || is_floating)
}

fn is_accent(span: &Span) -> bool {
    span.text.trim_end().ends_with(|c| ACCENTS.contains(c))
}

/// Spells out ligatures such as "ﬁ", so that words can be searched for.
fn plain_letters(mut text: String) -> String {
    if !text.is_ascii() {
        for (ligature, letters) in ('ﬀ'..).zip(["ff", "fi", "fl", "ffi", "ffl", "st", "st"]) {
            text = text.replace(ligature, letters);
        }
    }
    text.retain(|c| !c.is_control() || c == '\t');
    text.truncate(text.trim_end().len());
    text
}
