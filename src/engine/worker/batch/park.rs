//! Takes a row whose calls all wait for a batch out of its job's window.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::domain::{BatchTarget, CallId, Digest, Event, LivePace, Money, Parking, Timestamp};
use crate::engine::error::Result;
use crate::engine::reconciler::VersionedChunk;
use crate::engine::worker::Worker;
use crate::engine::worker::request::Row;

/// How soon a row comes back to see whether the trial has passed, and how soon if that is held up.
const TRIAL_WAIT: Duration = Duration::from_millis(300);
const TRIAL_WAIT_WHEN_HELD_UP: Duration = Duration::from_secs(5);

/// A call that is to go into a batch.
pub(in crate::engine::worker) struct BatchedCall {
    pub target: BatchTarget,
    /// At batch prices.
    pub worst_case: Money,
    pub cache_key: Option<Digest>,
    pub pace: LivePace,
}

/// A row's calls that are not made live. `None` for one that waits for the trial of its kind.
#[derive(Default)]
pub(in crate::engine::worker) struct SetAside(BTreeMap<CallId, Option<BatchedCall>>);

impl SetAside {
    pub fn add(&mut self, id: CallId, call: Option<BatchedCall>) {
        self.0.insert(id, call);
    }

    pub fn contains(&self, id: CallId) -> bool {
        self.0.contains_key(&id)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How long the row must wait before it can be parked, if it has a call that waits for a trial
    /// or is in backoff until `next_retry`.
    pub fn delay(
        &self,
        worker: &Worker,
        row: &Row,
        next_retry: Option<Timestamp>,
    ) -> Option<Duration> {
        let now = worker.now();
        if self.0.values().all(Option::is_some) {
            return next_retry.map(|at| at.since(now));
        }
        let wait = row.job.current_wait(now).map_or(TRIAL_WAIT, |_| TRIAL_WAIT_WHEN_HELD_UP);
        Some(wait.mul_f64(0.5 + worker.engine.shared.random.fraction()))
    }
}

impl Worker {
    /// Marks the calls in the unclaimed chunk, unless it must first ask for the money. Returns the
    /// event to report or, if someone else has changed the chunk, the chunk as it is now.
    pub(in crate::engine::worker) async fn park(
        &self,
        row: &Row,
        mut current: VersionedChunk,
        calls: SetAside,
    ) -> Result<Result<Event, VersionedChunk>> {
        let calls: BTreeMap<_, _> =
            calls.0.into_iter().filter_map(|(id, call)| Some((id, call?))).collect();
        let (job, reconciler) = (row.handle.job()?, &self.engine.reconciler);
        // Then the row may be parked already, or its calls were planned under other options.
        if job.open.get(row.index).is_none() || job.resumed != row.job.resumed {
            return Ok(Err(current));
        }
        let worst_case = calls.values().map(|call| call.worst_case).sum();
        if !current.chunk.can_afford(worst_case, job.spending_limit(row.index)) {
            return reconciler.ask_for_funds(&job, current, worst_case).await;
        }
        current.chunk.mark_for_batch(
            calls.iter().map(|(id, call)| (*id, call.cache_key)),
            worst_case,
            &job,
        );
        if !reconciler.write(&job, &mut current).await? {
            return Ok(Err(current));
        }
        let pace = calls.values().map(|call| call.pace).fold(LivePace::default(), LivePace::slower);
        let count = calls.len() as u32;
        let targets: BTreeSet<_> = calls.into_values().map(|call| call.target).collect();
        Ok(Ok(Event::Parked(Box::new(Parking {
            chunk: current.reference(),
            revision: job.revision,
            targets: targets.into_iter().collect(),
            reserved: current.chunk.batch_reservation,
            calls: count,
            pace,
        }))))
    }
}
