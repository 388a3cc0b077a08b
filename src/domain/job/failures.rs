//! The index of a job's failed chunks, which is also the list of its dead letters.
//!
//! It is stored in pages, each for a fixed range of chunks. A page only changes in a commit that also
//! changes the job, so the index and the job's counts always agree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Event, Job, Settled, State};
use crate::domain::{ChunkRef, DeadLetter, Timestamp, Verdict, code};

const CHUNKS_PER_PAGE: u32 = 256;

/// What the job record knows of its index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexedFailures {
    /// Fewer than the job's failures if some were stored in format 1.
    pub count: u32,
    /// How many of them are dead letters.
    pub letters: u32,
    /// Within [`Job::retrying`], a chunk before this one is reopened only if it was redriven.
    pub redrive_end: u32,
}

impl IndexedFailures {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// By the chunks' indices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FailurePage(pub BTreeMap<u32, FailedChunk>);

impl FailurePage {
    /// The number of the page that covers a chunk.
    pub fn number_of(index: u32) -> u32 {
        index / CHUNKS_PER_PAGE
    }

    /// The first chunk after a page.
    pub fn end_of(number: u32) -> u32 {
        number.saturating_add(1).saturating_mul(CHUNKS_PER_PAGE)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedChunk {
    pub generation: u32,
    pub code: String,
    pub failed_at: Timestamp,
    pub letter: LetterState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LetterState {
    Listed,
    /// The chunk is reopened as soon as the job has room for it.
    Redriven,
    /// It was purged, or no redrive could help the chunk.
    Absent,
}

#[derive(Clone, Debug)]
pub enum LetterChange {
    /// Adds a failure from format 1, which only the dead-letter queue has listed so far.
    Import(DeadLetter),
    Redrive(ChunkRef),
    Purge(ChunkRef),
}

impl LetterChange {
    pub fn chunk(&self) -> ChunkRef {
        match self {
            Self::Import(DeadLetter { chunk, .. }) | Self::Redrive(chunk) | Self::Purge(chunk) => {
                *chunk
            }
        }
    }
}

impl Event {
    /// The chunk that it reports as failed, with its error's code.
    pub fn failure(&self) -> Option<(ChunkRef, &str)> {
        match self {
            Self::Settled(Settled { chunk, verdict: Verdict::Failed(failure), .. }) => {
                Some((*chunk, &failure.code))
            }
            _ => None,
        }
    }
}

impl Job {
    /// Whether every failed chunk is in the index.
    pub fn has_complete_index(&self) -> bool {
        self.indexed_failures.count == self.counters.failures
    }

    pub fn has_dead_letters(&self) -> bool {
        self.indexed_failures.letters > 0 && !self.is_halted()
    }

    /// Whether a retry of all failures is going to reopen this chunk.
    pub fn will_retry(&self, index: u32, error_code: &str) -> bool {
        index >= self.indexed_failures.redrive_end
            && !self.retry_skips(error_code)
            && self.retrying.as_ref().is_some_and(|range| range.contains(&index))
    }

    pub fn is_dead_letter(&self, index: u32, failed: &FailedChunk) -> bool {
        self.has_dead_letters()
            && failed.letter == LetterState::Listed
            && !self.will_retry(index, &failed.code)
    }

    /// The chunks that `events` will count as failed, each with its error's code.
    pub fn new_failures<'a>(
        &self,
        events: &'a [Event],
    ) -> impl Iterator<Item = (ChunkRef, &'a str)> {
        events.iter().filter_map(Event::failure).filter(|(chunk, _)| {
            self.open.get(chunk.index).is_some_and(|open| open.generation == chunk.generation)
        })
    }

    /// Widens the search for chunks to reopen, so that it reaches a redriven one.
    fn search_for_redriven(&mut self, index: u32) {
        if self.has_ended() {
            self.plan_again();
            (self.state, self.waiting) = (State::Active, None);
        }
        let end = &mut self.indexed_failures.redrive_end;
        self.retrying = Some(match &self.retrying {
            Some(range) => {
                *end = range.start.max(*end);
                range.start.min(index)..range.end.max(index + 1)
            }
            None => {
                *end = u32::MAX;
                index..index + 1
            }
        });
    }
}

/// No redrive of a job could help a failure that was passed on from an earlier job.
pub fn gets_dead_letter(error_code: &str) -> bool {
    error_code != code::FAILED_EARLIER
}

/// The pages that one advance has read, with its changes to them.
#[derive(Debug, Default)]
pub struct FailureIndex {
    pages: BTreeMap<u32, FailurePage>,
    changed: BTreeSet<u32>,
}

impl FailureIndex {
    pub fn has_page(&self, number: u32) -> bool {
        self.pages.contains_key(&number)
    }

    /// Keeps the page that it already has.
    pub fn add_page(&mut self, number: u32, page: FailurePage) {
        self.pages.entry(number).or_insert(page);
    }

    /// An empty one is to be deleted.
    pub fn changed_pages(&self) -> impl Iterator<Item = (u32, &FailurePage)> {
        self.changed.iter().map(|number| (*number, &self.pages[number]))
    }

    pub fn get(&self, index: u32) -> Option<&FailedChunk> {
        self.pages.get(&FailurePage::number_of(index))?.0.get(&index)
    }

    /// Returns whether it has changed anything. An import must have been checked against its chunk.
    pub fn change_letter(&mut self, job: &mut Job, change: &LetterChange) -> bool {
        let ChunkRef { index, generation } = change.chunk();
        // The pages may be newer than this copy of the job.
        if job.is_in_progress(index) || index >= job.next {
            return false;
        }
        let letter = match change {
            LetterChange::Import(letter) => {
                return self.insert(job, letter.chunk, &letter.code, letter.failed_at);
            }
            LetterChange::Redrive(_) => LetterState::Redriven,
            LetterChange::Purge(_) => LetterState::Absent,
        };
        let listed =
            |it: &&FailedChunk| it.generation == generation && job.is_dead_letter(index, it);
        let Some(failed) = self.get(index).filter(listed).cloned() else { return false };
        self.page_to_change(index).insert(index, FailedChunk { letter, ..failed });
        job.indexed_failures.letters -= 1;
        if letter == LetterState::Redriven {
            job.search_for_redriven(index);
        }
        true
    }

    /// Returns false if the chunk is in the index already.
    pub fn insert(&mut self, job: &mut Job, chunk: ChunkRef, code: &str, at: Timestamp) -> bool {
        if self.get(chunk.index).is_some() {
            return false;
        }
        let has_letter = gets_dead_letter(code);
        let failed = FailedChunk {
            generation: chunk.generation,
            code: code.to_owned(),
            failed_at: at,
            letter: if has_letter { LetterState::Listed } else { LetterState::Absent },
        };
        self.page_to_change(chunk.index).insert(chunk.index, failed);
        job.indexed_failures.count += 1;
        job.indexed_failures.letters += u32::from(has_letter);
        true
    }

    /// For a chunk that has been reopened.
    pub fn remove(&mut self, job: &mut Job, index: u32) -> Option<FailedChunk> {
        self.get(index)?;
        let failed = self.page_to_change(index).remove(&index)?;
        let IndexedFailures { count, letters, .. } = &mut job.indexed_failures;
        *count = count.saturating_sub(1);
        *letters = letters.saturating_sub(u32::from(failed.letter == LetterState::Listed));
        Some(failed)
    }

    /// The chunks within `range` that wait to be reopened, each with its error's code.
    pub fn to_reopen(&self, job: &Job, range: Range<u32>) -> Vec<(ChunkRef, String)> {
        let failures = self.pages.values().flat_map(|page| page.0.range(range.clone()));
        failures
            .filter(|(index, failed)| {
                !job.is_in_progress(**index)
                    && (failed.letter == LetterState::Redriven
                        || job.will_retry(**index, &failed.code))
            })
            .map(|(&index, it)| (ChunkRef { index, generation: it.generation }, it.code.clone()))
            .collect()
    }

    fn page_to_change(&mut self, index: u32) -> &mut BTreeMap<u32, FailedChunk> {
        let number = FailurePage::number_of(index);
        self.changed.insert(number);
        &mut self.pages.entry(number).or_default().0
    }
}
