//! When a job's batches are sent, checked and taken back.

use std::time::Duration;

use super::PendingBatch;
use crate::domain::job::{Context, Dispatch, Job, State};
use crate::domain::{BatchStage, BatchTag, BatchTarget, RemoteBatch, Timestamp};

/// A pending batch is sent without waiting for more rows once it has this many, or is this old.
const PENDING_FULL: u64 = 50_000;
const PENDING_AGE_MAX: Duration = Duration::from_secs(120);

/// The job record lists its batches.
const BATCHES_AT_ONCE_MAX: usize = 32;

/// How long OpenAI may take to cancel a batch.
const CANCEL_TIME_MAX: Duration = Duration::from_secs(600);

/// A job that is due is advanced within this many send timeouts, even by Lambda's scheduled sweep.
const SEND_TIMEOUTS_TO_NOTICE: u32 = 8;

/// What a job's driver has to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BatchTask {
    /// Take this batch its next step.
    Check(BatchTag),
    /// Send the pending batch to the provider.
    Send(BatchTarget),
    /// Take the rows out of the pending batch.
    Withdraw(BatchTarget),
    /// Count the rows that have returned to a halted job, which sends them no messages.
    CountRows,
}

impl Job {
    /// The task that is due first, with its time. A paused job leaves its batches running.
    pub fn next_batch_task(&self) -> Option<(Timestamp, BatchTask)> {
        let batching = &self.batching;
        if batching.is_idle() || matches!(self.state, State::Paused(_)) {
            return None;
        }
        let checks = batching.remote.iter();
        let checks = checks.map(|batch| (batch.progress.check_at, BatchTask::Check(batch.tag)));
        let pending = batching.pending.iter().filter(|pending| !pending.rows.is_empty());
        let pending = pending.filter_map(|pending| self.task_for(pending));
        let count = (self.has_ended() && batching.has_returned_rows())
            .then(|| (self.ended_at.unwrap_or_default(), BatchTask::CountRows));
        checks.chain(pending).chain(count).min_by_key(|(at, _)| *at)
    }

    fn task_for(&self, pending: &PendingBatch) -> Option<(Timestamp, BatchTask)> {
        let target = pending.target.clone();
        if pending.is_stale || !self.sends_batches() {
            return Some((pending.since, BatchTask::Withdraw(target)));
        }
        // A batch that fills a stated quota leaves room for no other, and until the provider has
        // accepted a batch, it may be about to state one.
        let has_stated_quota = pending.quota.is_some_and(|quota| quota.stated.is_some());
        let mut earlier = self.batching.outstanding().filter(|batch| batch.target == target);
        if earlier.any(|batch| has_stated_quota || batch.progress.stage != BatchStage::Running)
            || self.batching.remote.len() >= BATCHES_AT_ONCE_MAX
        {
            return None;
        }
        let may_grow = pending.rows.len() < PENDING_FULL && self.has_rows_at_work();
        let wait = if may_grow { PENDING_AGE_MAX } else { Duration::ZERO };
        Some(((pending.since + wait).max(pending.not_before), BatchTask::Send(target)))
    }

    fn has_rows_at_work(&self) -> bool {
        let is_between_chunks = self.open.is_empty()
            && !self.is_capped()
            && !self.batching.is_full()
            && self.next < self.chunks();
        is_between_chunks
            || self.is_searching()
            || !self.rows_to_wake(0).is_empty()
            || self.open.iter().any(|(_, open)| !open.needs_funds)
    }

    /// The last moment that leaves time to cancel the batches, and twice the estimated time to
    /// finish with live calls.
    fn take_back_at(&self, context: &Context) -> Option<Timestamp> {
        let has_batches =
            self.options.uses_batch_api || self.batching.outstanding().next().is_some();
        let deadline = self.options.deadline.filter(|_| has_batches && !self.recalls_batches())?;
        let parked = self.batching.parked().len() - self.batching.finished.len();
        let rows = parked + self.open.len() as u64 + u64::from(self.chunks() - self.next);
        let steps = self.options.step_names.len().max(1) + usize::from(self.origin.reduces);
        // One step may fan out, as far as any has so far. Each other step is taken to make one call.
        let calls = rows * (u64::from(self.batching.calls_per_row.max(1)) + steps as u64 - 1);
        let live = self.batching.pace.time_for(calls, steps, self.concurrency());
        let margin = CANCEL_TIME_MAX + context.send_timeout * SEND_TIMEOUTS_TO_NOTICE;
        Some(deadline - live.saturating_mul(2).saturating_add(margin))
    }

    pub(in crate::domain::job) fn take_back_if_late(&mut self, context: &Context) {
        if self.is_active() && self.take_back_at(context).is_some_and(|at| at <= context.now) {
            self.batching_mut().is_taken_back = true;
            self.check_batches_now();
        }
    }

    /// For a change of state, after which the driver's message may also be in the wrong queue.
    pub(in crate::domain::job) fn check_batches_now(&mut self) {
        if self.batching.is_idle() {
            return;
        }
        let batching = self.batching_mut();
        batching.dispatch = None;
        for RemoteBatch { progress, .. } in &mut batching.remote {
            (progress.check_at, progress.failing_since) = (Timestamp(0), None);
        }
        batching.pending.iter_mut().for_each(|pending| pending.not_before = Timestamp(0));
    }

    /// Issues a message if a task is due, and again for as long as no driver has finished it.
    pub(in crate::domain::job) fn request_driver(&mut self, context: &Context) {
        if self.batching.is_idle() {
            return;
        }
        let is_due = self.next_driver_request(context).is_some_and(|at| at <= context.now);
        let dispatch = Dispatch::new(self.revision, context.now);
        let batching = self.batching_mut();
        batching.compact();
        if is_due {
            batching.dispatch = Some(dispatch);
        }
    }

    pub(in crate::domain::job) fn mark_driver_request_sent(&mut self, revision: u64) {
        if let Some(dispatch) = self.batching.dispatch.filter(|it| it.revision == revision) {
            self.batching_mut().dispatch = Some(dispatch.confirmed());
        }
    }

    fn next_driver_request(&self, context: &Context) -> Option<Timestamp> {
        let (due, _) = self.next_batch_task()?;
        let asked = self.batching.dispatch.map(|it| it.check_at(context.send_timeout));
        Some(due.max(asked.unwrap_or_default()))
    }

    /// When the sweeper should advance the job for the sake of its batches.
    pub(in crate::domain::job) fn next_batch_check(&self, context: &Context) -> Option<Timestamp> {
        let wake = (!self.rows_to_wake(0).is_empty()).then(|| context.now + context.send_timeout);
        [self.next_driver_request(context), self.take_back_at(context), wake]
            .into_iter()
            .flatten()
            .min()
    }
}
