//! Finds the lines above the header, such as a title.

use super::record::Record;

/// Counts the records above the header: those much narrower than the table, or a little narrower
/// and set off by a blank line.
pub fn count(sample: &[Record]) -> usize {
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
    let titles = (start + sample[start..].iter().take_while(is_title).count())
        .min(sample.len().saturating_sub(2));
    // A real header also looks narrow if the rows below it hold unquoted separators. So if the next
    // record looks like data, the narrow one is the header, and is not skipped.
    let is_in_doubt = titles > start && sample[titles - 1].len() < sample[titles].len();
    if is_in_doubt && looks_like_data(&sample[titles]) { start } else { titles }
}

/// Whether the record starts with a number, or was cut from a sentence at its commas.
pub fn looks_like_data(record: &Record) -> bool {
    record.filled().next().is_some_and(|first| record.is_number(first))
        || record.filled().skip(1).any(|column| record.cell(column).starts_with(' '))
}
