//! How many chunks a job keeps open.
//!
//! Each chunk that may call holds one of the job's places, which is what bounds the calls in flight
//! across all workers. A chunk in backoff gives up its place and stays open, so rows that keep
//! failing do not slow the others. It gets a place and a new message when its backoff is over.

use super::{Backoff, Dispatch, Job};
use crate::domain::{ChunkRef, Timestamp};

/// The job record lists every open chunk, so further chunks in backoff do hold up new ones.
const IN_BACKOFF_MAX: usize = 1024;

impl Job {
    /// The most calls that the job may have in flight.
    pub fn concurrency(&self) -> u32 {
        let grown = if self.options.is_concurrency_automatic { self.grown_concurrency } else { 0 };
        self.options.concurrency.max(grown)
    }

    /// A runner bounds the calls with its own slots, so its job can have the next chunks ready.
    fn places(&self) -> usize {
        self.concurrency() as usize * if self.runner.is_some() { 2 } else { 1 }
    }

    pub(super) fn free_places(&self) -> usize {
        let taken = self.open.iter().filter(|(_, open)| open.is_dispatched()).count();
        self.places().saturating_sub(taken)
    }

    /// How many more chunks may be opened. Those that wait for funds keep new ones out.
    pub fn room_in_window(&self) -> usize {
        let in_backoff = self.open.iter().filter(|(_, open)| open.backoff.until.is_some()).count();
        (self.places() + in_backoff.min(IN_BACKOFF_MAX)).saturating_sub(self.open.len())
    }

    pub fn room_for_new_rows(&self) -> usize {
        if self.batching.is_full() { 0 } else { self.room_in_window() }
    }

    pub(super) fn begin_backoff(&mut self, chunk: ChunkRef, number: u32, until: Timestamp) {
        if let Some(open) = self.open.0.get_mut(&chunk.index)
            && open.generation == chunk.generation
            && open.backoff.number < number
        {
            (open.backoff, open.dispatch) =
                (Backoff { number, until: Some(until) }, Dispatch::NONE);
        }
    }

    /// Gives the free places to the chunks whose backoff ends by `due`, the earliest first.
    pub(super) fn end_backoffs(&mut self, due: Timestamp, now: Timestamp) {
        let ending =
            self.open.iter().filter_map(|(index, open)| Some((open.backoff.until?, index)));
        let mut ending: Vec<_> = ending.filter(|(until, _)| *until <= due).collect();
        if ending.is_empty() {
            return;
        }
        ending.sort_unstable();
        for (_, index) in ending.into_iter().take(self.free_places()) {
            if let Some(open) = self.open.0.get_mut(&index) {
                (open.backoff.until, open.dispatch) = (None, Dispatch::new(self.revision, now));
            }
        }
    }
}
