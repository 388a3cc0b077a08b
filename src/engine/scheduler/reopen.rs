//! Finds the chunks to open again: the failed ones of a retry or a redrive, and the rows that have
//! returned from batches.
//!
//! A chunk that is not open cannot change. These chunks are read after the job, so they are still
//! failed if the commit finds the job unchanged. No chunk is ever reopened twice.

use std::ops::Range;

use super::Scheduler;
use crate::domain::{Chunk, ChunkRef, FailureIndex, FailurePage, Job, Reopening, Woken};
use crate::engine::error::Result;
use crate::records::keys;

/// These bound the time that one advance takes when failures are few and far between.
const PAGES_PER_SEARCH_MAX: usize = 24;
const CHUNKS_PER_SEARCH_MAX: u32 = 2048;

/// A guess, by which a search reads enough pages for its window and not many more.
const FAILURES_PER_PAGE: usize = 32;

impl Scheduler {
    /// Looks for about `wanted` of them.
    pub(super) async fn find_chunks_to_reopen(
        &self,
        job: &Job,
        index: &mut FailureIndex,
        wanted: usize,
    ) -> Result<Reopening> {
        let Some(range) = job.retrying.clone().filter(|_| wanted > 0) else {
            return Ok(Reopening::default());
        };
        let redrive_end = job.indexed_failures.redrive_end.min(range.end);
        if range.start < redrive_end {
            self.search_index(job, index, range.start..redrive_end, wanted).await
        } else if job.has_complete_index() {
            self.search_index(job, index, range, wanted).await
        } else {
            self.search_chunks(job, range, wanted).await
        }
    }

    /// As many as may fit once `leaving` chunks have left the window.
    pub(super) async fn read_returned_rows(&self, job: &Job, leaving: usize) -> Result<Vec<Woken>> {
        let indices = job.rows_to_wake(leaving);
        let addresses = indices.iter().map(|index| keys::chunk(job.nonce, *index)).collect();
        let woken = |(index, chunk): (u32, Option<Chunk>)| {
            let Chunk { generation, bill, .. } = chunk.unwrap_or_default();
            Woken { chunk: ChunkRef { index, generation }, spent: bill.spent() }
        };
        Ok(indices.into_iter().zip(self.records.values(addresses).await?).map(woken).collect())
    }

    async fn search_index(
        &self,
        job: &Job,
        index: &mut FailureIndex,
        Range { start, end }: Range<u32>,
        wanted: usize,
    ) -> Result<Reopening> {
        let limit = (2 + wanted / FAILURES_PER_PAGE).min(PAGES_PER_SEARCH_MAX);
        let pages =
            self.records.failure_pages(job.nonce, FailurePage::number_of(start), limit).await?;
        let end = pages.get(limit - 1).map_or(end, |(last, _)| FailurePage::end_of(*last).min(end));
        pages.into_iter().for_each(|(number, page)| index.add_page(number, page));
        Ok(Reopening {
            failed: index.to_reopen(job, start..end),
            searched_to: Some(end),
            woken: Vec::new(),
        })
    }

    /// For a job with failures from format 1, which are not in the index.
    async fn search_chunks(
        &self,
        job: &Job,
        range: Range<u32>,
        wanted: usize,
    ) -> Result<Reopening> {
        let end = range.end.min(range.start.saturating_add(CHUNKS_PER_SEARCH_MAX));
        let (mut failed, mut at, mut stride) = (Vec::new(), range.start, wanted as u32);
        while failed.len() < wanted && at < end {
            let to = end.min(at.saturating_add(stride));
            failed.extend(self.failed_among(job, (at..to).collect()).await?);
            (at, stride) = (to, stride.saturating_mul(2));
        }
        Ok(Reopening { failed, searched_to: Some(at), woken: Vec::new() })
    }

    /// Finds which of these chunks have failed, from their own records, each with its error's code.
    pub(super) async fn failed_among(
        &self,
        job: &Job,
        mut indices: Vec<u32>,
    ) -> Result<Vec<(ChunkRef, String)>> {
        indices.retain(|index| !job.is_in_progress(*index));
        let addresses: Vec<_> =
            indices.iter().map(|index| keys::chunk(job.nonce, *index)).collect();
        let chunks = self.records.values(addresses).await?;
        let failure_of = |(index, chunk): (u32, Option<Chunk>)| {
            let chunk = chunk?;
            Some((ChunkRef { index, generation: chunk.generation }, chunk.failure()?.code.clone()))
        };
        Ok(indices.into_iter().zip(chunks).filter_map(failure_of).collect())
    }
}
