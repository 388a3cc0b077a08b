//! What a job's driver reports of its batches.

use std::time::Duration;

use super::{Batching, PendingBatch};
use crate::domain::job::Job;
use crate::domain::{
    BatchProgress, BatchStage, BatchTag, BatchTarget, Chunk, Money, QueueQuota, RemoteBatch,
    RowSet, Timestamp, WorkerId, doubled,
};

const PAST_BATCHES_MAX: usize = 20;

/// How long to wait after a refusal before the next batch, unless one of the job's own ends first.
const REFUSAL_WAIT_FIRST: Duration = Duration::from_secs(1);
const REFUSAL_WAIT_MAX: Duration = Duration::from_secs(300);

/// A batch that should be canceled, and has not been yet, is checked at least this soon.
const CANCEL_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub enum BatchEvent {
    /// The reporter becomes the driver, in place of none or of one that has died.
    Claimed {
        replacing: Option<WorkerId>,
    },
    Released,
    /// Rows of a pending batch have been written into a batch, as of the job's `revision`.
    Drafted {
        batch: Box<RemoteBatch>,
        revision: u64,
    },
    Progressed {
        tag: BatchTag,
        progress: BatchProgress,
    },
    /// None of the batch's requests ran, so its rows go back to their pending batch.
    NotRun {
        tag: BatchTag,
    },
    /// The same, because the provider's queue had no room. It may have named its limit in tokens.
    QueueFull {
        tag: BatchTag,
        limit: Option<u64>,
    },
    Collected {
        tag: BatchTag,
        returned: Box<Returned>,
        has_answers: bool,
    },
    /// These `rows` have been taken out of their pending batch.
    Withdrawn {
        target: BatchTarget,
        rows: RowSet,
        returned: Box<Returned>,
    },
    /// Nothing of the batch is left at the provider.
    Removed {
        tag: BatchTag,
    },
}

/// The rows that wait for no batch any longer, and the sums of their records.
#[derive(Clone, Debug, Default)]
pub struct Returned {
    pub finished: RowSet,
    pub unfinished: RowSet,
    /// What they reserved when they were parked.
    pub reserved: Money,
    pub spent: Money,
}

impl Returned {
    pub fn add(&mut self, index: u32, chunk: &Chunk) {
        let is_finished = chunk.settlement().is_some();
        if is_finished { &mut self.finished } else { &mut self.unfinished }.insert(index);
        self.reserved += chunk.batch_reservation;
        self.spent += chunk.bill.spent();
    }
}

impl Job {
    /// Ignores what a driver reports after it has been replaced.
    pub(in crate::domain::job) fn apply_batch_event(
        &mut self,
        reporter: WorkerId,
        event: &BatchEvent,
        now: Timestamp,
    ) {
        let expected = match event {
            BatchEvent::Claimed { replacing } => *replacing,
            _ => Some(reporter),
        };
        if self.batching.driver != expected {
            return;
        }
        let may_send = self.is_active() && self.sends_batches();
        let (resumed_in, recalls) = (self.resumed.revision, self.recalls_batches());
        let batching = self.batching_mut();
        match event {
            BatchEvent::Claimed { .. } => batching.driver = Some(reporter),
            BatchEvent::Released => (batching.driver, batching.dispatch) = (None, None),
            BatchEvent::Drafted { batch, revision } if may_send && *revision >= resumed_in => {
                batching.add(batch)
            }
            BatchEvent::Drafted { .. } => {}
            BatchEvent::Progressed { tag, progress } => {
                let mut progress = progress.clone();
                if recalls && matches!(progress.stage, BatchStage::Validating | BatchStage::Running)
                {
                    progress.check_at = progress.check_at.min(now + CANCEL_WITHIN);
                }
                batching.update(*tag, progress, may_send);
            }
            BatchEvent::NotRun { tag } => batching.refuse(*tag, now),
            BatchEvent::QueueFull { tag, limit } => {
                batching.learn_quota(*tag, *limit);
                batching.refuse(*tag, now);
            }
            BatchEvent::Collected { tag, returned, has_answers } => {
                batching.collect(*tag, returned, *has_answers, now)
            }
            BatchEvent::Withdrawn { target, rows, returned } => {
                let has_them = |waiting: &&mut RowSet| rows.is_subset(waiting);
                let waiting = batching.pending_for_mut(target).map(|pending| &mut pending.rows);
                if let Some(waiting) = waiting.filter(has_them) {
                    *waiting -= rows;
                    batching.take_in(returned);
                }
            }
            BatchEvent::Removed { tag } => batching.forget(*tag),
        }
    }
}

impl PendingBatch {
    fn back_off(&mut self, now: Timestamp) {
        self.not_before = now + doubled(REFUSAL_WAIT_FIRST, self.refusals).min(REFUSAL_WAIT_MAX);
        self.refusals += 1;
    }
}

impl Batching {
    fn add(&mut self, batch: &RemoteBatch) {
        if let Some(pending) = self.pending_for_mut(&batch.target)
            && !pending.is_stale
            && batch.rows.is_subset(&pending.rows)
        {
            pending.rows -= &batch.rows;
            self.remote.push(batch.clone());
        }
    }

    /// A create begins only while the job still wants the batch.
    fn update(&mut self, tag: BatchTag, progress: BatchProgress, may_send: bool) {
        if let Some(batch) = self.remote.iter_mut().find(|batch| batch.tag == tag)
            && (may_send || batch.progress.stage != BatchStage::Uploading)
        {
            batch.progress = progress;
        }
    }

    /// Ends a batch that is outstanding. Returns its target and its rows.
    fn end(
        &mut self,
        tag: BatchTag,
        stage: BatchStage,
        now: Timestamp,
    ) -> Option<(BatchTarget, RowSet)> {
        let is_it = |batch: &&mut RemoteBatch| batch.tag == tag && !batch.progress.stage.is_over();
        let batch = self.remote.iter_mut().find(is_it)?;
        batch.progress =
            BatchProgress { stage, check_at: now, failing_since: None, ..batch.progress.clone() };
        Some((batch.target.clone(), std::mem::take(&mut batch.rows)))
    }

    fn learn_quota(&mut self, tag: BatchTag, limit: Option<u64>) {
        let Some(batch) = self.outstanding().find(|batch| batch.tag == tag) else { return };
        let (target, tokens) = (batch.target.clone(), batch.tokens);
        let was_alone = self.outstanding().filter(|other| other.target == target).count() == 1;
        if let Some(pending) = self.pending_for_mut(&target) {
            pending.quota = QueueQuota::after_refusal(pending.quota, limit, tokens, was_alone);
        }
    }

    fn refuse(&mut self, tag: BatchTag, now: Timestamp) {
        let is_stale = self.batch(tag).is_some_and(|batch| batch.is_stale);
        let Some((target, rows)) = self.end(tag, BatchStage::Refused, now) else { return };
        if let Some(pending) = self.pending_for_mut(&target) {
            pending.is_stale = is_stale || (pending.is_stale && !pending.rows.is_empty());
            pending.rows |= rows;
            pending.back_off(now);
        }
    }

    fn collect(&mut self, tag: BatchTag, returned: &Returned, has_answers: bool, now: Timestamp) {
        let Some((target, _)) = self.end(tag, BatchStage::Collected, now) else { return };
        self.take_in(returned);
        match self.pending_for_mut(&target) {
            Some(pending) if has_answers => {
                (pending.refusals, pending.not_before) = (0, now);
                pending.quota = pending.quota.map(QueueQuota::after_success);
            }
            Some(pending) => pending.back_off(now),
            None => {}
        }
    }

    fn take_in(&mut self, returned: &Returned) {
        self.finished |= &returned.finished;
        self.unfinished |= &returned.unfinished;
        self.reserved = self.reserved - returned.reserved;
        self.spent += returned.spent;
    }

    fn forget(&mut self, tag: BatchTag) {
        let is_it = |batch: &mut RemoteBatch| batch.tag == tag && batch.progress.stage.is_over();
        let removed = self.remote.extract_if(.., is_it);
        self.past.extend(removed.filter(|batch| batch.progress.id.is_some()));
        self.past.drain(..self.past.len().saturating_sub(PAST_BATCHES_MAX));
    }
}
