//! Keeps a job's index of failed chunks in step with the job, and copies each dead letter to the
//! dead-letter queue, where it sets off alarms and can be moved back by SQS's own redrive.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::Scheduler;
use crate::domain::{
    ChunkRef, DeadLetter, Event, FailureIndex, FailurePage, Job, LetterChange, LetterState,
    Message, Reopening, Task, gets_dead_letter,
};
use crate::engine::error::Result;
use crate::engine::job_cache::{Cause, JobHandle};
use crate::ports::{DEAD_LETTER_QUEUE, Expect, Write};
use crate::records::{MessageQueue, keys};

/// A commit takes 100 writes. The rest are for a search's pages, the tenant's account shards, and
/// the job's own records.
const PAGES_PER_CAUSE_MAX: usize = 50;

/// What one revision does to the index.
#[derive(Default)]
pub struct IndexUpdate {
    pub(super) index: FailureIndex,
    /// The chunks among the cause's letters whose entries really changed.
    pub(super) changed_letters: Vec<ChunkRef>,
    /// Whether the dead-letter queue now has copies of letters that no longer exist.
    pub(super) leaves_stale_copies: bool,
}

impl Scheduler {
    /// Returns the letters that this call changed. Someone else had already changed the others.
    pub async fn change_letters(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        letters: Vec<LetterChange>,
    ) -> Result<Vec<ChunkRef>> {
        self.jobs.refresh(&[handle]).await?;
        Ok(self.advance_in_parts(handle, &Cause { letters, ..Cause::default() }).await?.1)
    }

    /// Acts on a copy that has been moved back from the dead-letter queue. Returns false if it must
    /// come again later, since the job has not counted the failure yet.
    pub async fn redrive_copy(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        letter: &DeadLetter,
    ) -> Result<bool> {
        if let Some(open) = handle.job()?.open.get(letter.chunk.index) {
            return Ok(open.generation != letter.chunk.generation);
        }
        let changes = [LetterChange::Import(letter.clone()), LetterChange::Redrive(letter.chunk)];
        self.report_letters(handle, changes).await.map(|()| true)
    }

    pub(super) async fn send_dead_letters(&self, job: &Job, events: &[Event]) -> Result<()> {
        let mut copies = Vec::new();
        for (chunk, code) in job.new_failures(events) {
            tracing::info!(job_id = %job.id, index = chunk.index, code, "chunk failed");
            if gets_dead_letter(code) {
                self.observer.dead_letter(code);
                let task = Task::Reopen(Box::new(DeadLetter {
                    chunk,
                    code: code.to_owned(),
                    tenant: job.origin.tenant.clone(),
                    queue: job.options.queue.clone(),
                    failed_at: self.clock.now(),
                    deferrals: 0,
                }));
                let message = Message { job: job.reference(), revision: job.revision, task };
                copies.push(MessageQueue::encode(message, &job.origin.tenant, Duration::ZERO));
            }
        }
        Ok(self.messages.send(DEAD_LETTER_QUEUE, copies).await?)
    }

    /// The part that comes before [`Job::advance`]: applies the cause's letters.
    pub(super) async fn begin_index_update(
        &self,
        job: &mut Job,
        cause: &Cause,
    ) -> Result<IndexUpdate> {
        let mut update = IndexUpdate::default();
        if cause.letters.is_empty() {
            return Ok(update);
        }
        let chunks = cause.letters.iter().map(LetterChange::chunk);
        self.load_pages(job, &mut update.index, chunks).await?;
        let is_missing = |change: &&LetterChange| {
            !job.has_complete_index()
                && matches!(change, LetterChange::Import(it) if update.index.get(it.chunk.index).is_none())
        };
        let missing = cause.letters.iter().filter(is_missing).map(|change| change.chunk().index);
        let importable = self.failed_among(job, missing.collect()).await?;
        let importable: BTreeSet<_> =
            importable.iter().map(|(it, code)| (it.index, it.generation, code)).collect();

        for change in &cause.letters {
            if let LetterChange::Import(DeadLetter { chunk, code, .. }) = change
                && !importable.contains(&(chunk.index, chunk.generation, code))
            {
                continue;
            }
            if update.index.change_letter(job, change) {
                update.changed_letters.push(change.chunk());
            }
        }
        Ok(update)
    }

    /// The part that comes after [`Job::advance`]: indexes the chunks that have failed, and drops
    /// those that were reopened. Returns the writes to commit with the job.
    pub(super) async fn finish_index_update(
        &self,
        update: &mut IndexUpdate,
        (before, job): (&Job, &mut Job),
        cause: &Cause,
        reopening: &Reopening,
    ) -> Result<Vec<Write>> {
        let failed: Vec<_> = before.new_failures(&cause.events).collect();
        let found = reopening.failed.iter().map(|(chunk, _)| *chunk);
        let reopened: Vec<_> = found.filter(|chunk| job.open.get(chunk.index).is_some()).collect();
        let touched = failed.iter().map(|(chunk, _)| *chunk).chain(reopened.iter().copied());
        self.load_pages(before, &mut update.index, touched).await?;

        for (chunk, code) in failed {
            update.index.insert(job, chunk, code, self.clock.now());
        }
        for chunk in reopened {
            // It has failed since the retry began, so the retry's own clean-up has missed its copy.
            update.leaves_stale_copies |= update.index.remove(job, chunk.index).is_some_and(|it| {
                it.letter == LetterState::Listed && it.failed_at >= job.resumed.at
            });
        }
        let begins_retry = cause.command.as_ref().is_some_and(|command| command.is_retry());
        let halts = job.is_halted() && !before.is_halted();
        update.leaves_stale_copies |= before.counters.failures > 0 && (begins_retry || halts);
        Ok(self.index_writes(&update.index, before, job))
    }

    async fn load_pages(
        &self,
        job: &Job,
        index: &mut FailureIndex,
        chunks: impl Iterator<Item = ChunkRef>,
    ) -> Result<()> {
        let mut numbers = pages_of(chunks);
        numbers.retain(|number| job.indexed_failures.count > 0 && !index.has_page(*number));
        let addresses = numbers.iter().map(|number| keys::failure_page(job.nonce, *number));
        let pages = self.records.values(addresses.collect()).await?;
        for (number, page) in numbers.into_iter().zip(pages) {
            index.add_page(number, page.unwrap_or_default());
        }
        Ok(())
    }

    fn index_writes(&self, index: &FailureIndex, before: &Job, job: &Job) -> Vec<Write> {
        let pages = index.changed_pages().map(|(number, page)| {
            let address = keys::failure_page(job.nonce, number);
            if page.0.is_empty() {
                return address.delete(Expect::Anything);
            }
            self.records.prepare(address, page, Expect::Anything).write
        });
        let listing = (job.has_dead_letters() != before.has_dead_letters()).then(|| {
            let address = keys::job_with_dead_letters(job);
            if !job.has_dead_letters() {
                return address.delete(Expect::Anything);
            }
            self.records.prepare(address, &job.reference(), Expect::Anything).write
        });
        pages.chain(listing).collect()
    }
}

/// Splits a cause that touches more pages than one commit can write. `None` if it fits.
pub(super) fn split_by_pages(cause: &Cause) -> Option<Vec<Cause>> {
    let failed = cause.events.iter().filter_map(Event::failure).map(|(chunk, _)| chunk);
    if pages_of(failed.chain(cause.letters.iter().map(LetterChange::chunk))).len()
        <= PAGES_PER_CAUSE_MAX
    {
        return None;
    }
    let command = Cause { command: cause.command.clone(), ..Cause::default() };
    let events = cause.events.chunks(PAGES_PER_CAUSE_MAX);
    let events = events.map(|events| Cause { events: events.to_vec(), ..Cause::default() });

    let page = |change: &LetterChange| FailurePage::number_of(change.chunk().index);
    let mut letters = cause.letters.clone();
    letters.sort_by_key(page);
    let by_page: Vec<_> = letters.chunk_by(|a, b| page(a) == page(b)).collect();
    let letters = by_page.chunks(PAGES_PER_CAUSE_MAX);
    let letters = letters.map(|pages| Cause { letters: pages.concat(), ..Cause::default() });
    Some([command].into_iter().chain(events).chain(letters).collect())
}

fn pages_of(chunks: impl Iterator<Item = ChunkRef>) -> BTreeSet<u32> {
    chunks.map(|chunk| FailurePage::number_of(chunk.index)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_on_many_pages_are_split_into_commits_that_fit() {
        let letter =
            |n: u32| LetterChange::Redrive(ChunkRef { index: n * 7919 % 50_000, generation: 0 });
        let cause = |count| Cause { letters: (0..count).map(letter).collect(), ..Cause::default() };
        assert!(split_by_pages(&cause(50)).is_none());

        let parts = split_by_pages(&cause(2000)).unwrap();
        assert_eq!(parts.iter().map(|part| part.letters.len()).sum::<usize>(), 2000);
        assert!(parts.iter().all(|part| split_by_pages(part).is_none()));
    }
}
