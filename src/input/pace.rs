//! Bounds the time that a stranger's template may take over a whole input.
//!
//! The sandbox bounds one prompt. A few megabytes of tiny rows would multiply that into hours.

use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::error::{InputError, Problem};
use super::source::Source;

/// The time allowed: `AT_FIRST`, and more for each row and byte. Real templates take far less.
const AT_FIRST: Duration = Duration::from_secs(5);
const PER_ROW: Duration = Duration::from_micros(500);
const PER_BYTE: Duration = Duration::from_nanos(100);

/// Ends in an error once the caller has spent too long between rows. Reading is not counted.
pub fn paced(
    sources: impl Iterator<Item = Result<Source, InputError>> + Send,
) -> impl Iterator<Item = Result<Source, InputError>> + Send {
    let credit = Arc::new(Mutex::new(AT_FIRST));
    sources.map(move |source| {
        let Source { name, kind, mut rows } = source?;
        let (credit, place, mut handed_over) = (credit.clone(), name.clone(), Instant::now());
        let rows = iter::from_fn(move || {
            let mut credit = credit.lock();
            let Some(left) = credit.checked_sub(handed_over.elapsed()) else {
                return Some(Err(Problem::SlowTemplate.named(&place)));
            };
            let row = rows.next();
            let bytes = row.iter().flatten().map(|row| row.json.len() as u32).sum();
            (*credit, handed_over) = (left + PER_ROW + PER_BYTE * bytes, Instant::now());
            row
        });
        Ok(Source { name, kind, rows: Box::new(rows) })
    })
}
