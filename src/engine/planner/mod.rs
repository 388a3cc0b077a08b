//! Adds chunks to a stored job: those of its upload, or the next round of its reduce.

mod claim;
mod reduce;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::claim::{ATTEMPTS_MAX, Claimed, SplitClaims, SplitGuard};
use super::error::{Error, Result};
use super::fair_limit::{FairLimit, FairPermit};
use super::job_cache::{JobHandle, RunState};
use super::job_data::JobData;
use super::liveness::Liveness;
use super::scheduler::Scheduler;
use super::shared::Shared;
use super::submit::Submitter;
use crate::domain::{Event, Failure, Job, Planned, Planning, Wait, code};
use crate::ports::{Clock, Expect};
use crate::records::Records;

/// The most splits at once, and the most reduces. A split keeps a thread busy.
const AT_ONCE: u32 = 6;
const AT_ONCE_PER_TENANT: u32 = 2;

/// How long a job waits for a permit before its status says so.
const REPORT_WAIT_AFTER: Duration = Duration::from_secs(1);
/// How often that status is renewed.
const REPORT_WAIT_EVERY: Duration = Duration::from_secs(10);

/// The outcome of a [`Task::Plan`](crate::domain::Task::Plan) message.
pub enum PlanOutcome {
    Done,
    /// The upload is being split already. Look again later, in case that worker dies.
    Busy,
    /// This worker is stopping.
    Interrupted,
}

pub struct Planner {
    records: Records,
    clock: Clock,
    data: Arc<JobData>,
    scheduler: Arc<Scheduler>,
    submitter: Arc<Submitter>,
    claims: SplitClaims,
    splits: FairLimit,
    reduces: FairLimit,
}

impl Planner {
    pub fn new(
        shared: &Shared,
        scheduler: &Arc<Scheduler>,
        submitter: &Arc<Submitter>,
        liveness: &Arc<Liveness>,
    ) -> Self {
        Self {
            records: shared.records.clone(),
            clock: shared.clock,
            data: shared.job_data.clone(),
            scheduler: scheduler.clone(),
            submitter: submitter.clone(),
            claims: SplitClaims::new(shared.records.clone(), shared.clock, liveness.clone()),
            splits: FairLimit::new(AT_ONCE, AT_ONCE_PER_TENANT),
            reduces: FairLimit::new(AT_ONCE, AT_ONCE_PER_TENANT),
        }
    }

    /// Works until `stop` is canceled. With `stop_is_timeout`, an interrupted split counts as a
    /// failed attempt: on Lambda, the next invocation would run out of time too.
    pub async fn plan(
        &self,
        handle: &Arc<JobHandle>,
        asked_in: u64,
        stop: &CancellationToken,
        stop_is_timeout: bool,
    ) -> Result<PlanOutcome> {
        let Some(job) = still_asking(handle, asked_in)? else { return Ok(PlanOutcome::Done) };
        if let Some(size) = job.size {
            // Two workers may plan a reduce at once. The job uses the manifest that is reported
            // first.
            let reduce = async {
                let _permit = self.acquire(&self.reduces, handle, &job).await;
                self.report(handle, &job, asked_in, self.plan_reduce(&job, size).await?).await
            };
            return stop.run_until_cancelled(reduce).await.unwrap_or(Ok(PlanOutcome::Interrupted));
        }

        let Some(guard) = self.claims.try_lock(job.nonce) else {
            return Ok(PlanOutcome::Busy);
        };
        let outcome = stop.run_until_cancelled(self.split(handle, &job, asked_in, &guard)).await;
        if matches!(outcome, Some(Err(Error::Storage(_))))
            || (outcome.is_none() && !stop_is_timeout)
        {
            self.claims.release(&guard).await?;
        }
        outcome.unwrap_or(Ok(PlanOutcome::Interrupted))
    }

    async fn split(
        &self,
        handle: &Arc<JobHandle>,
        job: &Job,
        asked_in: u64,
        guard: &SplitGuard<'_>,
    ) -> Result<PlanOutcome> {
        let _permit = self.acquire(&self.splits, handle, job).await;
        if still_asking(handle, asked_in)?.is_none() {
            return Ok(PlanOutcome::Done);
        }
        let planned = match self.claims.claim(guard, asked_in).await? {
            Claimed::ByAnother => return Ok(PlanOutcome::Busy),
            Claimed::OutOfAttempts => Planned::Impossible(Failure::new(
                code::WORKER_LOST,
                format!(
                    "{ATTEMPTS_MAX} workers died or ran out of time while splitting the upload; split it into smaller files, or give the workers more memory, then retry"
                ),
            )),
            Claimed::Yes => tokio::select! {
                biased;
                planned = self.submitter.split_upload(job) => planned?,
                // The job ignores the report, and a deleted job's pages are removed after it.
                () = handle.until(|state| state == RunState::Stopped) => Planned::NothingMore,
            },
        };
        self.report(handle, job, asked_in, planned).await
    }

    async fn acquire(&self, limit: &FairLimit, handle: &Arc<JobHandle>, job: &Job) -> FairPermit {
        let say_waiting_for = |time| {
            let message = "its worker is busy splitting other uploads, or planning other reduces";
            let reason = Failure::new(code::PLANNER, message);
            let wait = Wait::new(reason, self.clock.now() + time);
            self.scheduler.notify(handle, Event::Waiting(wait));
        };
        let mut permit = pin!(limit.acquire(&job.origin.tenant, 1));
        if let Ok(permit) = tokio::time::timeout(REPORT_WAIT_AFTER, &mut permit).await {
            return permit;
        }
        loop {
            say_waiting_for(REPORT_WAIT_EVERY * 2);
            if let Ok(permit) = tokio::time::timeout(REPORT_WAIT_EVERY, &mut permit).await {
                say_waiting_for(Duration::ZERO);
                return permit;
            }
        }
    }

    async fn report(
        &self,
        handle: &Arc<JobHandle>,
        job: &Job,
        asked_in: u64,
        planned: Planned,
    ) -> Result<PlanOutcome> {
        match self.scheduler.report(handle, Event::Planned { asked_in, planned }).await {
            // The job was deleted meanwhile, so what has just been stored must be deleted too. If its
            // tombstone is still there, that has another pass to come.
            Err(Error::NotFound) => {
                self.records.put_tombstone(job.nonce, self.clock.now(), Expect::Absent).await?;
            }
            reported => reported?,
        }
        Ok(PlanOutcome::Done)
    }
}

/// The job, if it still waits for the plan that it asked for in the revision `asked_in`.
fn still_asking(handle: &JobHandle, asked_in: u64) -> Result<Option<Arc<Job>>> {
    let job = handle.job()?;
    let is_asking = matches!(job.planning, Planning::Asked { asked_in: it, .. } if it == asked_in);
    Ok(is_asking.then_some(job))
}
