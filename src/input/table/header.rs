//! Finds the record that names the columns, and applies it to the others.

use std::collections::{HashMap, HashSet};
use std::iter;

use super::Record;
use crate::input::error::Problem;
use crate::input::limits::ROW_BYTES_MAX;

/// Counts the records above the header: those much narrower than the table, or a little narrower
/// and set off by a blank line.
pub fn count_titles(sample: &[Record]) -> usize {
    let margin = sample.iter().filter_map(|record| record.filled().next()).min().unwrap_or(0);
    let extent = |record: &Record| record.filled().last().map_or(0, |last| last + 1 - margin);
    let mut extents: Vec<_> = sample.iter().map(extent).collect();
    extents.sort_unstable();
    // The median, since one malformed row must not make the header look narrow.
    let Some(&width) = extents.get(extents.len() / 2) else { return 0 };

    let narrow = sample.iter().take_while(|record| extent(record) < width).count();
    let set_off = (1..=narrow).rfind(|&next| sample[next].line > sample[next - 1].line + 1);
    let is_title = |record: &&Record| {
        2 * extent(record) <= width || (width > 2 && record.filled().count() == 1)
    };
    let start = set_off.unwrap_or(0);
    // A title needs a header and a row below it.
    (start + sample[start..].iter().take_while(is_title).count())
        .min(sample.len().saturating_sub(2))
}

pub struct Header {
    /// Each column's name as JSON, or none for a column that holds nothing.
    keys: Vec<Option<String>>,
    key_bytes: usize,
}

impl Header {
    /// A column with no name is `column_N`; a repeated name gains `_2`, `_3` and so on.
    pub fn new(header: &Record, rows: &[Record]) -> Self {
        let used: HashSet<usize> = rows.iter().flat_map(Record::filled).collect();
        let written: HashSet<&str> = header.cells().map(str::trim).collect();
        let mut taken = HashSet::new();
        let mut repeats = HashMap::new();
        let mut keys = Vec::new();
        for (index, cell) in header.cells().map(str::trim).enumerate() {
            let base = match cell {
                "" if !used.contains(&index) => {
                    keys.push(None);
                    continue;
                }
                "" => format!("column_{}", index + 1),
                cell => cell.to_owned(),
            };
            let mut name = base.clone();
            while taken.contains(&name) || (name != cell && written.contains(name.as_str())) {
                let repeat = repeats.entry(base.clone()).or_insert(1);
                *repeat += 1;
                name = format!("{base}_{repeat}");
            }
            keys.push(Some(serde_json::Value::from(name.as_str()).to_string()));
            taken.insert(name);
        }
        let key_bytes = keys.iter().flatten().map(|key| key.len() + r#":"","#.len()).sum();
        Self { keys, key_bytes }
    }

    /// Every cell is a string, so that `007` stays `007`. Those that a short row lacks are empty.
    pub fn to_json(&self, record: &Record) -> Result<String, Problem> {
        let mut json = Vec::with_capacity(self.key_bytes + record.text.len() + 16);
        let keys = self.keys.iter().map(Option::as_ref).chain(iter::repeat(None));
        let cells = record.cells().chain(iter::repeat(""));
        for (index, (key, cell)) in
            keys.zip(cells).take(self.keys.len().max(record.ends.len())).enumerate()
        {
            let Some(key) = key else {
                if cell.trim().is_empty() {
                    continue;
                }
                return Err(Problem::ExtraCell(index + 1));
            };
            json.push(if json.is_empty() { b'{' } else { b',' });
            json.extend(key.as_bytes());
            json.push(b':');
            serde_json::to_writer(&mut json, cell).map_err(|error| Problem::Io(error.into()))?;
        }
        json.push(b'}');
        if json.len() > ROW_BYTES_MAX {
            return Err(Problem::RowTooLarge);
        }
        String::from_utf8(json).map_err(|_| Problem::Undecodable("UTF-8"))
    }
}
