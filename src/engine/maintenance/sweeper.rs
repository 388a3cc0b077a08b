//! Advances whatever is due, so that no crash or lost message can hang a job.

use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, stream};

use super::cleaner::Cleaner;
use crate::domain::{ChunkRef, Event, Job, JobId, OpenChunk, code};
use crate::engine::cleanups::Cleanups;
use crate::engine::error::{Error, Result};
use crate::engine::hooks::{DueHandler, Hooks};
use crate::engine::job_cache::{Cause, JobCache, JobHandle};
use crate::engine::liveness::Liveness;
use crate::engine::reconciler::{Reconciled, Reconciler};
use crate::engine::scheduler::{Scheduler, interruption};
use crate::engine::shared::Shared;
use crate::ports::Clock;
use crate::records::keys::{self, Due};
use crate::records::{Records, Versioned};

const PER_SWEEP: usize = 256;
const AT_ONCE: usize = 16;

/// Handles the records that are due. Any number of processes may sweep at once.
pub struct Sweeper {
    records: Records,
    clock: Clock,
    jobs: Arc<JobCache>,
    scheduler: Arc<Scheduler>,
    reconciler: Arc<Reconciler>,
    cleaner: Arc<Cleaner>,
    liveness: Arc<Liveness>,
    handlers: Vec<Arc<dyn DueHandler>>,
}

impl Sweeper {
    pub fn new(
        shared: &Shared,
        hooks: &Hooks,
        jobs: &Arc<JobCache>,
        scheduler: &Arc<Scheduler>,
        reconciler: &Arc<Reconciler>,
        cleaner: &Arc<Cleaner>,
        liveness: &Arc<Liveness>,
    ) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            jobs: jobs.clone(),
            scheduler: scheduler.clone(),
            reconciler: reconciler.clone(),
            cleaner: cleaner.clone(),
            liveness: liveness.clone(),
            handlers: hooks.due_handlers.clone(),
        }
    }

    /// Returns whether more may be due.
    pub async fn sweep(&self) -> Result<bool> {
        let due = self.records.due(self.clock.now(), PER_SWEEP).await?;
        let records: Vec<Due> = due.iter().filter_map(Due::of).collect();
        let outcomes =
            stream::iter(records).map(|record| self.handle_due(record)).buffer_unordered(AT_ONCE);
        // One record that cannot be swept must not keep the others waiting.
        let outcomes: Vec<Result<()>> = outcomes.collect().await;
        outcomes.into_iter().try_for_each(|outcome| outcome.or_else(Error::unless_gone))?;
        Ok(due.len() == PER_SWEEP)
    }

    async fn handle_due(&self, record: Due) -> Result<()> {
        match record {
            Due::Job(id) => self.sweep_job(id).await,
            Due::Lease(worker) => Ok(self.liveness.forget_lease(worker).await?),
            Due::Tombstone(nonce) => self.cleaner.start_purge(nonce, Cleanups::SWEEP_WAIT).await,
            Due::UserQueue(user) => self.scheduler.admit_next_jobs(user).await,
            Due::Grant(_) | Due::Upload(_) | Due::WebhookDelivery(_) | Due::DlqCleanup => {
                for handler in &self.handlers {
                    handler.clone().handle(record).await?;
                }
                Ok(())
            }
        }
    }

    pub async fn sweep_job(&self, id: JobId) -> Result<()> {
        let now = self.clock.now();
        let stored = self.records.get(&keys::job(id)).await?;
        // The index of what is due may lag behind the record.
        let Some(stored) = stored.filter(|job| job.value.due.is_some_and(|due| due <= now)) else {
            return Ok(());
        };
        if stored.value.expires_at().is_some_and(|expires_at| expires_at <= now) {
            let Versioned { value: job, version } = stored;
            return self.cleaner.delete_ended(&job, version, Cleanups::SWEEP_WAIT).await.map(drop);
        }
        self.check_job(&self.jobs.track_known(stored)).await.map(drop)
    }

    /// Checks the job's overdue chunks, and advances it.
    pub async fn check_job(&self, handle: &Arc<JobHandle>) -> Result<Arc<Job>> {
        let job = handle.job()?;
        let checks: Vec<_> = job
            .overdue(self.clock.now())
            .map(|(index, open)| self.check_chunk(handle, &job, index, *open))
            .collect();
        let mut events = try_join_all(checks).await?;
        if let Some(runner) = job.runner
            && self.liveness.alive_until(runner).await?.is_none()
        {
            events.push(Event::Blocked { reason: interruption(), revision: job.revision });
        }
        self.scheduler.advance(handle, &Cause { events, ..Cause::default() }).await
    }

    async fn check_chunk(
        &self,
        handle: &JobHandle,
        job: &Job,
        index: u32,
        open: OpenChunk,
    ) -> Result<Event> {
        let chunk =
            self.reconciler.load(job, ChunkRef { index, generation: open.generation }).await?;
        let lost = match self.reconciler.reconcile(handle, chunk).await? {
            Reconciled::Report(event) => return Ok(event),
            // While the job waits for a limit, its messages wait in workers, unclaimed.
            Reconciled::Callable(_) => job
                .current_wait(self.clock.now())
                .is_none_or(|wait| wait.reason.code == code::JOB_CONCURRENCY),
            Reconciled::Busy { .. } | Reconciled::Unwanted => false,
        };
        Ok(Event::Checked { index, revision: open.dispatch.revision, lost })
    }
}
