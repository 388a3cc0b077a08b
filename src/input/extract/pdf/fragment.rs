//! Fragments, which are stretches of one line with no more than word spaces in them, and the lines
//! that they form.

/// In ems, that is, in multiples of the font's size. Baselines closer than this are one line.
pub const LINE_TOLERANCE: f32 = 0.4;

#[derive(Clone)]
pub struct Fragment {
    pub text: String,
    pub left: f32,
    pub right: f32,
    pub baseline: f32,
    pub size: f32,
    /// Its place in the order in which the page was drawn.
    pub order: usize,
    /// Whether this stands for a whole table, already written, whose top is at `baseline`.
    pub is_table: bool,
}

/// The fragments on one baseline, from left to right. It is never empty.
pub type Line = Vec<Fragment>;

/// Sorts fragments into lines, from the top down.
pub fn lines(fragments: Vec<Fragment>) -> Vec<Line> {
    group_by_line(fragments, |fragment| (fragment.baseline, fragment.size, fragment.left))
}

/// `place` gives an item's baseline, size and left edge.
pub fn group_by_line<T>(mut items: Vec<T>, place: impl Fn(&T) -> (f32, f32, f32)) -> Vec<Vec<T>> {
    items.sort_by(|a, b| place(b).0.total_cmp(&place(a).0));
    let mut lines: Vec<Vec<T>> = Vec::new();
    for item in items {
        let (baseline, size, _) = place(&item);
        let is_level =
            |(top, other, _): (f32, f32, f32)| top - baseline <= LINE_TOLERANCE * size.min(other);
        match lines.last_mut() {
            Some(line) if is_level(place(&line[0])) => line.push(item),
            _ => lines.push(vec![item]),
        }
    }
    lines.iter_mut().for_each(|line| line.sort_by(|a, b| place(a).2.total_cmp(&place(b).2)));
    lines
}

impl Fragment {
    pub fn width(&self) -> f32 {
        self.right - self.left
    }

    pub fn starts_in_lower_case(&self) -> bool {
        self.text.trim_start().starts_with(char::is_lowercase)
    }

    /// Whether it is a number, perhaps with a sign or a unit.
    pub fn is_number(&self) -> bool {
        let digits = self.text.matches(char::is_numeric).count();
        digits > 0 && self.text.matches(char::is_alphabetic).count() <= digits.min(3)
    }

    /// Adds the text of a fragment to its right.
    pub fn append(&mut self, next: &Self) {
        self.text.extend([" ", next.text.trim_start()]);
        self.right = self.right.max(next.right);
    }
}
