//! Reads the results that are final as of one version of a job.
//!
//! The chunk records are the reorder buffer, so a reader holds one batch however far behind it is.

use std::ops::Range;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::transcript::Replay;
use super::{Cursor, Order, ResultFilter, Results};
use crate::domain::{Chunk, ChunkRef, FailurePage, Job, Verdict};
use crate::engine::answers::Answers;
use crate::engine::error::{Error, Result};
use crate::engine::passthrough::output_and_response;
use crate::engine::spec::RowScope;
use crate::engine::view::{self, ResultStatus, ResultView, priced};
use crate::input::row_id;
use crate::records::{Manifest, keys};

const BATCH_BYTES_MAX: usize = 2 * 1024 * 1024;
const JOURNAL_PAGES_AT_ONCE: usize = 64;

/// A batch ends after this many chunks that a filter has left out, so that no request reads them all.
const SKIPPED_MAX: usize = 10_000;
const FILTERED_STRIDE: usize = 256;

/// Results, each with the cursor that resumes after it.
pub type Batch = Vec<(Cursor, ResultView)>;

pub struct Reader<'a> {
    results: &'a Results,
    job: &'a Job,
    manifest: Arc<Manifest>,
    cursor: &'a mut Cursor,
    limit: usize,
    filter: ResultFilter,
    batch: Batch,
    bytes: usize,
    skipped: usize,
}

impl Results {
    /// Up to `limit` results after `cursor`, which moves on. Empty only if `job` has no more.
    pub async fn read(&self, job: &Job, cursor: &mut Cursor, limit: usize) -> Result<Batch> {
        Ok(self.read_matching(job, cursor, limit, ResultFilter::default()).await?.0)
    }

    /// Also returns whether `job` is known to have no more. With a filter, the batch may be short or
    /// empty though it has.
    pub(super) async fn read_matching(
        &self,
        job: &Job,
        cursor: &mut Cursor,
        limit: usize,
        filter: ResultFilter,
    ) -> Result<(Batch, bool)> {
        cursor.check(job)?;
        let (manifest, batch) = (self.data.manifest(job).await?, Batch::new());
        let mut reader = Reader {
            results: self,
            job,
            manifest,
            cursor,
            limit,
            filter,
            batch,
            bytes: 0,
            skipped: 0,
        };
        reader.read_journal().await?;
        if reader.cursor.journal_len == job.journal_len {
            while reader.room() > 0 && reader.read_positions().await? {}
        }
        let is_drained = reader.room() > 0;
        Ok((reader.batch, is_drained))
    }
}

impl Reader<'_> {
    fn room(&self) -> usize {
        let may_go_on = self.bytes < BATCH_BYTES_MAX && self.skipped < SKIPPED_MAX;
        if may_go_on { self.limit - self.batch.len() } else { 0 }
    }

    /// How many chunks to read at once.
    fn stride(&self) -> usize {
        self.room().max(if self.filter.status.is_some() { FILTERED_STRIDE } else { 0 })
    }

    /// In input order, the journal is needed only for positions that the reader had passed before
    /// they were retried.
    fn wants(&self, entry: ChunkRef) -> bool {
        entry.index >= self.filter.from
            && (self.cursor.order == Order::Completion
                || (entry.generation > 0 && entry.index < self.cursor.position))
    }

    async fn read_journal(&mut self) -> Result<()> {
        if self.cursor.order == Order::Input
            && !(self.job.ever_reopened && self.cursor.position > 0)
        {
            self.cursor.journal_len = self.job.journal_len;
        }
        while self.cursor.journal_len < self.job.journal_len && self.room() > 0 {
            let (wanted, read_to) = self.next_entries().await?;
            let addresses =
                wanted.iter().map(|(_, entry)| keys::chunk(self.job.nonce, entry.index)).collect();
            let records = &self.results.records;
            let mut chunks =
                Answers::new(records, wanted.into_iter().zip(records.values(addresses).await?));
            while let Some(((number, entry), chunk)) = chunks.next().await? {
                if self.room() == 0 {
                    return Ok(());
                }
                self.cursor.journal_len = number + 1;
                // Skip a chunk that has been retried since: the retry has a later entry.
                if let Some(chunk) = chunk.filter(|chunk| chunk.generation == entry.generation) {
                    self.push(entry.index, Some(chunk)).await?;
                }
            }
            self.cursor.journal_len = read_to;
        }
        Ok(())
    }

    /// The next wanted entries with their numbers, and the number up to which the journal was read.
    async fn next_entries(&self) -> Result<(Vec<(u64, ChunkRef)>, u64)> {
        let (from, end) = (self.cursor.journal_len, self.job.journal_len);
        let (journal, after) = (keys::journal(self.job.nonce), keys::journal_place(from));
        let pages = self.results.records.list(&journal, &after, JOURNAL_PAGES_AT_ONCE).await?;
        let entries = pages.into_iter().flat_map(|(_, page)| (page.offset..).zip(page.settled));

        let (mut wanted, mut read_to) = (Vec::new(), from);
        for (number, entry) in entries.filter(|(number, _)| (from..end).contains(number)) {
            if wanted.len() == self.stride() {
                break;
            }
            wanted.extend(self.wants(entry).then_some((number, entry)));
            read_to = number + 1;
        }
        // Entries are missing from the journal only while the job is being deleted.
        if read_to == from { Err(Error::NotFound) } else { Ok((wanted, read_to)) }
    }

    /// Returns whether more positions may be ready.
    async fn read_positions(&mut self) -> Result<bool> {
        let job = self.job;
        let is_halted = job.is_halted();
        let start = self.filter.from.max(match self.cursor.order {
            Order::Input => self.cursor.position,
            // Positions that were never released are not in the journal, so they come last.
            Order::Completion if is_halted && job.is_final() => self.cursor.position.max(job.next),
            Order::Completion => return Ok(false),
        });
        let waits = !self.filter.skip_unfinished;
        let first_open = job.first_in_progress_from(start).filter(|_| waits);
        let settled_to = first_open.unwrap_or(if is_halted { u32::MAX } else { job.next });
        let ready = start..settled_to.min(job.positions());
        if ready.is_empty() {
            return Ok(false);
        }

        let (mut indices, end) = self.candidates(ready.clone()).await?;
        indices.retain(|index| !job.is_in_progress(*index));
        let addresses = indices.iter().map(|index| keys::chunk(job.nonce, *index)).collect();
        let records = &self.results.records;
        let mut chunks =
            Answers::new(records, indices.into_iter().zip(records.values(addresses).await?));
        while let Some((index, chunk)) = chunks.next().await? {
            if self.room() == 0 {
                return Ok(false);
            }
            if chunk.as_ref().is_some_and(|chunk| self.is_about_to_change(index, chunk)) {
                if waits {
                    return Ok(false);
                }
                self.cursor.position = index + 1;
                self.skipped += 1;
                continue;
            }
            if chunk.is_none() && index < job.next {
                return Err(Error::NotFound);
            }
            self.cursor.position = index + 1;
            self.push(index, chunk).await?;
        }
        self.cursor.position = end;
        Ok(end < ready.end)
    }

    /// The first positions of `ready` that may match the filter, and how far they reach.
    async fn candidates(&self, ready: Range<u32>) -> Result<(Vec<u32>, u32)> {
        if self.filter.status != Some(ResultStatus::Failed) || !self.job.has_complete_index() {
            let end = ready.end.min(ready.start.saturating_add(self.stride() as u32));
            return Ok(((ready.start..end).collect(), end));
        }
        let (first, limit) = (FailurePage::number_of(ready.start), self.room() + 1);
        let limit = limit.min(JOURNAL_PAGES_AT_ONCE);
        let pages = self.results.records.failure_pages(self.job.nonce, first, limit).await?;
        let listed_to = pages.get(limit - 1).map(|(last, _)| FailurePage::end_of(*last));
        let failed = pages.into_iter().flat_map(|(_, page)| page.0.into_keys());
        let mut failed = failed.filter(|index| ready.contains(index));
        let indices = failed.by_ref().take(self.room()).collect();
        Ok((indices, failed.next().or(listed_to).map_or(ready.end, |end| end.min(ready.end))))
    }

    /// Whether a later revision has reopened the chunk, or a retry in progress is about to.
    fn is_about_to_change(&self, index: u32, chunk: &Chunk) -> bool {
        let awaits_retry = self.job.retrying.as_ref().is_some_and(|range| range.contains(&index));
        chunk.revision > self.job.revision || (awaits_retry && chunk.failure().is_some())
    }

    async fn push(&mut self, index: u32, chunk: Option<Chunk>) -> Result<()> {
        if !self.filter.matches(index, chunk.as_ref()) {
            self.skipped += 1;
            return Ok(());
        }
        let row = self.results.data.row(self.job, &self.manifest, index).await?;
        let source =
            self.manifest.source_of(index).map(|source| source.name.clone()).unwrap_or_default();
        let mut flow_result = None;
        if let Some(chunk) = chunk.as_ref().filter(|_| self.job.options.is_flow()) {
            let (compiled, history) =
                (self.results.data.spec(self.job).await?, self.results.data.history(chunk).await?);
            let flow = compiled.flow(self.manifest.source_of(index).map(|source| source.kind));
            let replay = Replay::new(RowScope { flow, row: &row.json }, history);
            let mut usage = chunk.bill.usage;
            usage += replay.reused_usage();
            flow_result = Some((replay.step_values(), usage));
        }
        let mut result = ResultView {
            id: row_id(&row.json),
            input: RawValue::from_string(row.json.clone()).ok(),
            ..self.results.result_of(self.job, index, source, chunk).await?
        };
        if let Some(flow_result) = flow_result {
            (result.steps, result.usage) = flow_result;
        }
        self.bytes += result.steps.as_ref().map_or(0, |steps| steps.get().len());
        self.bytes += row.json.len() + result.output.as_ref().map_or(0, String::len);
        self.bytes += result.response.as_ref().map_or(0, |response| response.body.get().len());
        self.batch.push((*self.cursor, result));
        Ok(())
    }
}

impl Results {
    pub(super) async fn result_of(
        &self,
        job: &Job,
        index: u32,
        source: String,
        chunk: Option<Chunk>,
    ) -> Result<ResultView> {
        let verdict = chunk.as_ref().and_then(Chunk::settlement).map(|settled| &settled.verdict);
        let status = ResultStatus::of(chunk.as_ref());
        let error = match status {
            ResultStatus::Succeeded => None,
            ResultStatus::Failed => chunk.as_ref().and_then(Chunk::failure).cloned(),
            ResultStatus::Canceled => view::error(job),
        };
        let bill = chunk.as_ref().map(|chunk| chunk.bill).unwrap_or_default();
        let call = chunk.as_ref().and_then(Chunk::provenance);
        // The job may have been given its price only after this call.
        let is_same_model =
            call.is_none_or(|call| job.options.is_batch_file() || call.model == job.options.model);
        let late_price =
            job.options.average_price().filter(|_| bill.cost.is_zero() && is_same_model);
        let cost = late_price.map_or(bill.cost, |price| price.of_total(bill.usage));
        let (output, response) = output_and_response(job, self.data.text_of(chunk.as_ref()).await?);
        let is_json = status == ResultStatus::Succeeded
            && self.data.spec(job).await?.spec.gives_json(index < job.positions());
        let parsed =
            output.as_ref().filter(|_| is_json).and_then(|json| serde_json::from_str(json).ok());
        Ok(ResultView {
            index,
            id: None,
            source,
            input: None,
            status,
            output,
            parsed,
            response,
            steps: None,
            error,
            generation: chunk.as_ref().map_or(0, |chunk| chunk.generation),
            provider: call.map(|call| call.provider.clone()),
            model: call.map(|call| call.model.clone()),
            latency_ms: call.map(|call| call.latency_ms),
            usage: chunk.as_ref().map(Chunk::usage).unwrap_or_default(),
            cost_usd: priced(job, cost),
            reused: verdict == Some(&Verdict::Reused),
        })
    }
}
