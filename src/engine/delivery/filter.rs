//! Which of a job's results a page should have.

use crate::domain::Chunk;
use crate::engine::view::ResultStatus;

#[derive(Clone, Copy, Debug, Default)]
pub struct ResultFilter {
    pub status: Option<ResultStatus>,
    /// Only those from this index on.
    pub from: u32,
    /// In input order, pass over the positions that have no result yet, and do not wait for them.
    pub skip_unfinished: bool,
}

impl ResultFilter {
    pub(super) fn matches(self, index: u32, chunk: Option<&Chunk>) -> bool {
        index >= self.from && self.status.is_none_or(|status| status == ResultStatus::of(chunk))
    }
}
