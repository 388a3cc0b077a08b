//! A job whose calls go through the provider's Batch API.
//!
//! A row whose calls wait for a batch is **parked**: it leaves the job's open chunks, and has no
//! message, task or lease. It moves from a pending batch into a remote batch, returns with that
//! batch's results, and is then opened again to be counted or to make its next calls.
//!
//! One worker at a time, the job's **driver**, talks to the provider. `schedule` says what it is to
//! do, `event` applies what it reports, and `parking` moves rows out of the window and back.

mod event;
mod parking;
mod schedule;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::event::{BatchEvent, Returned};
pub use self::parking::{Parking, Woken};
pub use self::schedule::BatchTask;
use super::{Dispatch, Job};
use crate::domain::{
    BYTES_PER_TOKEN, BatchTag, BatchTarget, Failure, LivePace, Money, QueueQuota, RemoteBatch,
    RowSet, Timestamp, WorkerId, code,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batching {
    pending: Vec<PendingBatch>,
    /// Those that have yet to be removed from the provider.
    pub remote: Vec<RemoteBatch>,
    /// The latest of those that have been, for the job's status.
    pub past: Vec<RemoteBatch>,
    /// Rows that have returned with their result, and only need to be counted.
    finished: RowSet,
    /// Rows that have returned with calls left to make.
    unfinished: RowSet,
    /// The most that the rows in pending and sent batches may have spent once they return.
    reserved: Money,
    /// What the rows that have returned have spent.
    spent: Money,
    pace: LivePace,
    /// The most calls that a row has been parked with.
    calls_per_row: u32,
    /// The deadline is near, so the rest of the job is done with live calls.
    pub is_taken_back: bool,
    /// The message that asks for a driver, until that driver has stopped.
    pub(super) dispatch: Option<Dispatch>,
    pub driver: Option<WorkerId>,
}

/// The rows that wait to be put into a batch for one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingBatch {
    pub target: BatchTarget,
    pub rows: RowSet,
    /// When the first of them was parked.
    since: Timestamp,
    /// The job's options or budget have changed since, so they must be planned again.
    is_stale: bool,
    pub quota: Option<QueueQuota>,
    /// How many batches in a row the provider has refused or left unanswered, and when to try the next.
    refusals: u32,
    not_before: Timestamp,
}

impl Batching {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// No row is parked, and nothing is left at the provider.
    pub fn is_idle(&self) -> bool {
        self.remote.is_empty() && self.row_sets().all(RowSet::is_empty)
    }

    pub fn has_asked_for_driver(&self) -> bool {
        self.dispatch.is_some()
    }

    pub fn pending_for(&self, target: &BatchTarget) -> Option<&PendingBatch> {
        self.pending.iter().find(|pending| pending.target == *target)
    }

    fn pending_for_mut(&mut self, target: &BatchTarget) -> Option<&mut PendingBatch> {
        self.pending.iter_mut().find(|pending| pending.target == *target)
    }

    pub fn batch(&self, tag: BatchTag) -> Option<&RemoteBatch> {
        self.remote.iter().find(|batch| batch.tag == tag)
    }

    /// Those that the provider may still be working on, or whose results are not stored yet.
    pub fn outstanding(&self) -> impl Iterator<Item = &RemoteBatch> {
        self.remote.iter().filter(|batch| !batch.progress.stage.is_over())
    }

    /// Whether rows are kept out of batches because the provider takes no more for now.
    pub fn waits_for_queue(&self) -> bool {
        let is_held_back = |pending: &PendingBatch| pending.quota.is_some() || pending.refusals > 0;
        self.pending.iter().any(|pending| is_held_back(pending) && !pending.rows.is_empty())
    }

    /// Whether a batch that the provider has just had no room for is one row that no wait would let
    /// in. Its tokens are only an estimate, so in doubt it is tried a few times.
    pub fn never_fits(&self, batch: &RemoteBatch, limit: Option<u64>, refusal: &Failure) -> bool {
        const TRIES: u32 = 3;
        let refusals = self.pending_for(&batch.target).map_or(0, |pending| pending.refusals);
        let tokens = batch.tokens * if refusals >= TRIES { BYTES_PER_TOKEN } else { 1 };
        batch.rows.len() == 1
            && limit.map_or(refusal.code != code::RATE_LIMITED, |limit| tokens > limit)
    }

    /// Of `rows`, which wait for `target`, those that wait for no other. A row with calls to several
    /// models is in a pending batch or a batch for each.
    pub fn waiting_only_for(&self, target: &BatchTarget, rows: &RowSet) -> RowSet {
        let others = self.waiting().filter(|(other, _)| *other != target);
        others.fold(rows.clone(), |rows, (_, elsewhere)| rows - elsewhere)
    }

    fn waiting(&self) -> impl Iterator<Item = (&BatchTarget, &RowSet)> {
        let pending = self.pending.iter().map(|pending| (&pending.target, &pending.rows));
        pending.chain(self.remote.iter().map(|batch| (&batch.target, &batch.rows)))
    }

    fn row_sets(&self) -> impl Iterator<Item = &RowSet> {
        self.waiting().map(|(_, rows)| rows).chain([&self.finished, &self.unfinished])
    }

    pub fn parked(&self) -> RowSet {
        self.row_sets().fold(RowSet::new(), |all, rows| all | rows)
    }

    /// Stores runs of neighbouring rows as runs.
    fn compact(&mut self) {
        let pending = self.pending.iter_mut().map(|pending| &mut pending.rows);
        let batches = self.remote.iter_mut().map(|batch| &mut batch.rows);
        for rows in pending.chain(batches).chain([&mut self.finished, &mut self.unfinished]) {
            rows.optimize();
        }
    }
}

impl Job {
    /// Whether calls to a model go into batches now.
    pub fn sends_batches(&self) -> bool {
        self.options.uses_batch_api && !self.recalls_batches()
    }

    /// Whether the batches that are running should be canceled.
    pub fn recalls_batches(&self) -> bool {
        self.batching.is_taken_back || self.is_halted()
    }

    /// Whether the chunk has been released, and its result has not been counted yet.
    pub fn is_in_progress(&self, index: u32) -> bool {
        self.open.get(index).is_some() || self.batching.row_sets().any(|rows| rows.contains(index))
    }

    /// The lowest such chunk from `index` on.
    pub fn first_in_progress_from(&self, index: u32) -> Option<u32> {
        let parked = self.batching.row_sets().filter_map(|rows| rows.range(index..).next());
        parked.chain(self.open.first_from(index)).min()
    }

    /// Revisions of a job share it until one changes it.
    pub(super) fn batching_mut(&mut self) -> &mut Batching {
        Arc::make_mut(&mut self.batching)
    }
}
