//! Jobs, chunks, messages and their pure transitions. No I/O: time is passed in.

mod outcome;
mod time;

pub use outcome::{Failure, Outcome, QuotaHint, Usage, code};
pub use time::Timestamp;
