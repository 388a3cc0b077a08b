//! How rows leave a job's window to wait for a batch, and how they come back.

use super::{Batching, PendingBatch};
use crate::domain::job::{Dispatch, Job, OpenChunk, Spending, State};
use crate::domain::{BatchTarget, ChunkRef, LivePace, Money, RowSet, Timestamp};

/// The job record lists its parked rows, so past these limits no further row starts.
const PARKED_ROWS_MAX: u64 = 300_000;
const PARKED_BYTES_MAX: usize = 48 * 1024;

/// All the calls that a row can make now wait for a batch, as of the job's `revision`.
#[derive(Clone, Debug)]
pub struct Parking {
    pub chunk: ChunkRef,
    pub revision: u64,
    pub targets: Vec<BatchTarget>,
    pub calls: u32,
    /// What the row has spent, plus the worst case of those calls.
    pub reserved: Money,
    pub pace: LivePace,
}

/// A row that has returned, as its record was read for this advance.
#[derive(Clone, Copy, Debug)]
pub struct Woken {
    pub chunk: ChunkRef,
    pub spent: Money,
}

impl Batching {
    pub(in crate::domain::job) fn is_full(&self) -> bool {
        self.row_sets().map(RowSet::len).sum::<u64>() >= PARKED_ROWS_MAX
            || self.row_sets().map(RowSet::serialized_size).sum::<usize>() >= PARKED_BYTES_MAX
    }

    pub fn has_returned_rows(&self) -> bool {
        !self.finished.is_empty() || !self.unfinished.is_empty()
    }

    /// Whether some parked row may yet free part of a budget, or needs none of it to finish.
    pub(in crate::domain::job) fn has_funded_rows(&self) -> bool {
        !self.finished.is_empty() || self.waiting().any(|(_, rows)| !rows.is_empty())
    }

    pub(in crate::domain::job) fn spending(&self) -> Spending {
        Spending { cost: Money::ZERO, unconfirmed: self.spent, reserved: self.reserved }
    }

    fn add_to_pending(&mut self, target: &BatchTarget, row: u32, now: Timestamp) {
        if self.pending_for(target).is_none() {
            self.pending.push(PendingBatch::new(target.clone()));
        }
        if let Some(pending) = self.pending_for_mut(target) {
            if pending.rows.is_empty() {
                (pending.since, pending.is_stale) = (now, false);
            }
            pending.rows.insert(row);
        }
    }
}

impl PendingBatch {
    fn new(target: BatchTarget) -> Self {
        Self {
            target,
            rows: RowSet::new(),
            since: Timestamp(0),
            is_stale: false,
            quota: None,
            refusals: 0,
            not_before: Timestamp(0),
        }
    }
}

impl Job {
    /// Ignores a report from before the chunk's latest message: the row may have moved on since.
    pub(in crate::domain::job) fn park(&mut self, parking: &Parking, now: Timestamp) {
        let ChunkRef { index, generation } = parking.chunk;
        let is_current = |open: &&OpenChunk| {
            open.generation == generation
                && open.dispatch.revision <= parking.revision
                && open.is_dispatched()
        };
        let Some(&open) = self.open.get(index).filter(is_current) else { return };
        if !self.sends_batches() || open.is_revoked {
            let dispatch = Dispatch::new(self.revision, now);
            self.open.0.insert(index, OpenChunk { dispatch, ..open });
            return;
        }
        self.open.0.remove(&index);
        let batching = self.batching_mut();
        batching.reserved += parking.reserved;
        batching.pace = batching.pace.slower(parking.pace);
        batching.calls_per_row = batching.calls_per_row.max(parking.calls);
        parking.targets.iter().for_each(|target| batching.add_to_pending(target, index, now));
    }

    /// The rows that have returned and may be opened, if `leaving` chunks are about to make room.
    /// The scheduler reads their records.
    pub fn rows_to_wake(&self, leaving: usize) -> Vec<u32> {
        if !self.batching.has_returned_rows() {
            return Vec::new();
        }
        let (for_finished, for_unfinished) = self.room_to_wake();
        let finished = self.batching.finished.iter();
        let unfinished = self.batching.unfinished.iter().take(for_unfinished + leaving);
        finished.chain(unfinished).take(for_finished + leaving).collect()
    }

    /// Finished rows need no money, so rows that wait for some do not keep them out.
    fn room_to_wake(&self) -> (usize, usize) {
        match self.state {
            State::Active | State::Halted(_) => (self.free_places(), self.room_in_window()),
            State::Paused(_) | State::Succeeded | State::Failed(_) => (0, 0),
        }
    }

    /// A row opens with only what it has spent, and asks for more if it has calls to make.
    pub(in crate::domain::job) fn wake(&mut self, rows: &[Woken], now: Timestamp) {
        if rows.is_empty() {
            return;
        }
        let (mut for_finished, mut for_unfinished) = self.room_to_wake();
        for &Woken { chunk, spent } in rows {
            let batching = self.batching_mut();
            let fits = (for_finished > 0 && batching.finished.remove(chunk.index))
                || (for_unfinished > 0 && batching.unfinished.remove(chunk.index));
            if fits {
                batching.spent = batching.spent - spent;
                let dispatch = Dispatch::new(self.revision, now);
                self.open.0.insert(chunk.index, OpenChunk::new(chunk.generation, dispatch, spent));
                for_finished = for_finished.saturating_sub(1);
                for_unfinished = for_unfinished.saturating_sub(1);
            }
        }
    }

    /// Has the rows that are in no batch yet taken out of their pending batches, and planned again.
    pub(in crate::domain::job) fn replan_pending_batches(&mut self) {
        if self.batching.is_idle() {
            return;
        }
        let batching = self.batching_mut();
        batching.pending.iter_mut().for_each(|pending| pending.is_stale = true);
        batching.remote.iter_mut().for_each(|batch| batch.is_stale = true);
    }
}
