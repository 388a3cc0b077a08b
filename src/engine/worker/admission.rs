//! Waiting for permission to call: a permit from each limit, then a slot. No slot is held while waiting
//! for a limit, so a throttled provider holds up no other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::Worker;
use super::request::{Call, Request, Row};
use super::slots::{Slot, SlotRequest};
use crate::domain::{Event, Failure, Job, Timestamp, TokenEstimate, Wait, code};
use crate::engine::Result;
use crate::engine::fair::Place;
use crate::engine::job_cache::{JobHandle, RunState};
use crate::engine::limiter::{Admission, Limit, Permit};

/// After waiting this long for a limit, a call lets the worker receive another message in its
/// place.
const SHORT_WAIT: Duration = Duration::from_millis(100);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How long a job's status shows a reason for waiting, after a worker last reported it.
const WAIT_SHOWN_FOR: Duration = Duration::from_secs(8);

/// Messages of one tenant and queue that may wait for a limit, beyond twice the slots.
const SPARE_WAITERS: usize = 1024;
const DEFERRAL_MAX: Duration = Duration::from_secs(600);

/// Permission to make one call.
pub(super) struct Admitted {
    pub permits: Vec<Permit>,
    slot: Arc<Slot>,
    tool_permit: Option<OwnedSemaphorePermit>,
}

impl Admitted {
    /// For a call that has finished: gives up its permits, and offers its slot to the row's next call.
    pub fn make_way_for(&mut self, next: &mut SlotRequest) {
        self.permits.clear();
        self.tool_permit = None;
        next.offer(&self.slot);
    }
}

/// The state of the chunk's deadline when one of its calls begins to wait.
#[derive(Clone, Copy)]
pub(super) struct ChunkClock {
    pub deadline: Option<Timestamp>,
    pub has_started: bool,
}

/// Why a chunk is not called now.
pub(super) enum Obstacle {
    /// Its job has changed, its deadline has come, or the worker is stopping.
    Recheck,
    Defer(Duration),
    Fail(Failure),
    PauseJob(Failure),
    /// An outage delays its first call. That time still counts toward its deadline.
    Outage(Failure),
}

/// A chunk that waits for its permits.
struct Waiter<'a> {
    handle: &'a Arc<JobHandle>,
    job: &'a Job,
    clock: ChunkClock,
    place: Place,
    tokens: TokenEstimate,
}

impl Worker {
    pub(super) async fn admit(
        &self,
        row: &Row,
        call: &Call<'_>,
        clock: ChunkClock,
        slot_request: &mut SlotRequest,
    ) -> Result<Result<Admitted, Obstacle>> {
        let (handle, job, began) = (&row.handle, &row.job, self.now());
        let (limits, tokens) = match &call.request {
            Request::Model(request) => (
                self.engine.limiter.limits_for(job, request.upstream, &request.model).await?,
                request.tokens,
            ),
            Request::Tool(_) => Default::default(),
        };
        let follows_quota = self.options.slots.is_none() && job.options.is_concurrency_automatic;
        if follows_quota || self.options.watched_job == Some(job.id) {
            self.slots.grow_to(job.concurrency() as usize);
        }
        let waiter = Waiter { handle, job, clock, place: Place::of(job, row.index), tokens };
        let run_state = RunState::of(job);
        let better_target = async {
            match &call.request {
                Request::Model(request) if request.may_fail_over() => {
                    Box::pin(self.until_better_target(request)).await
                }
                _ => std::future::pending().await,
            }
        };
        let admitted = tokio::select! {
            biased;
            admitted = self.acquire_all(&limits, call, &waiter, slot_request) => admitted,
            () = handle.until(|now| now != run_state) => Err(Obstacle::Recheck),
            () = better_target => Err(Obstacle::Recheck),
            () = self.stop.cancelled() => Err(Obstacle::Recheck),
            () = self.until_deadline(clock.deadline) => Err(Obstacle::Recheck),
        };
        if let (Ok(_), Request::Model(request)) = (&admitted, &call.request) {
            self.engine.observer.admitted(request.provider_name(), self.now().since(began));
        }
        Ok(match admitted {
            Ok(_) if !self.has_time_for(self.timeout_of(job, call)) => {
                Err(Obstacle::Defer(Duration::ZERO))
            }
            Ok(_) if handle.run_state() != run_state => Err(Obstacle::Recheck),
            admitted => admitted,
        })
    }

    pub(super) async fn until_deadline(&self, deadline: Option<Timestamp>) {
        match deadline {
            Some(deadline) => Box::pin(self.engine.shared.clock.sleep_until(deadline)).await,
            None => std::future::pending().await,
        }
    }

    async fn acquire_all(
        &self,
        limits: &[Arc<Limit>],
        call: &Call<'_>,
        waiter: &Waiter<'_>,
        slot_request: &mut SlotRequest,
    ) -> Result<Admitted, Obstacle> {
        let Waiter { place, tokens, .. } = *waiter;
        if let Some(failure) = limits.iter().find_map(|limit| limit.never_fits(tokens)) {
            return Err(Obstacle::Fail(failure));
        }
        let mut permits = Vec::with_capacity(limits.len());
        for limit in limits {
            permits.push(
                match limit.admit(place, tokens, self.slots.total() * 2 + SPARE_WAITERS) {
                    Admission::Now(permit) => permit,
                    Admission::Later(granted) => {
                        Box::pin(self.wait_at(limit, granted, waiter, slot_request)).await?
                    }
                    Admission::QueueFull => return Err(self.defer_call(limit, waiter)),
                },
            );
        }
        let tool_permit = match &call.request {
            Request::Tool(request) => {
                slot_request.withdraw();
                Some(Box::pin(request.tool.acquire()).await)
            }
            Request::Model(_) => None,
        };
        match slot_request.slot(place).await {
            Some(slot) if permits.iter().all(Permit::try_use) && !self.stop.is_cancelled() => {
                Ok(Admitted { permits, slot, tool_permit })
            }
            _ => Err(Obstacle::Recheck),
        }
    }

    async fn wait_at(
        &self,
        limit: &Limit,
        mut granted: oneshot::Receiver<Permit>,
        waiter: &Waiter<'_>,
        slot_request: &mut SlotRequest,
    ) -> Result<Permit, Obstacle> {
        let (mut waited, mut wait, mut told_of_outage) = (Duration::ZERO, SHORT_WAIT, false);
        loop {
            if let Ok(permit) = tokio::time::timeout(wait, &mut granted).await {
                let permit = permit.map_err(|_| Obstacle::Recheck)?;
                // Report this now, not after the next answer: `run` gives up on an outage that
                // lasts.
                if told_of_outage {
                    self.engine.scheduler.notify_once(waiter.handle, Event::OutageOver);
                }
                return Ok(permit);
            }
            // Slow start ends within moments, so a call that waits for it is about to need a slot.
            if !limit.is_unlimited() {
                slot_request.withdraw();
            }
            waited += std::mem::replace(&mut wait, CHECK_INTERVAL);
            if let Some(reason) = self.check_wait(limit, waiter, waited)? {
                told_of_outage |= reason.code == code::OUTAGE;
                self.report_wait_at(limit, waiter.handle, reason, Duration::ZERO);
            }
            if self.engine.limiter.is_obsolete(limit).await {
                return Err(Obstacle::Recheck);
            }
        }
    }

    /// Fails if the call should stop waiting here. Otherwise returns the reason for the wait, once
    /// it has lasted long enough to report.
    fn check_wait(
        &self,
        limit: &Limit,
        waiter: &Waiter<'_>,
        waited: Duration,
    ) -> Result<Option<Failure>, Obstacle> {
        let Waiter { job, clock, place, tokens, .. } = *waiter;
        if let Some(failure) = limit.never_fits(tokens) {
            return Err(Obstacle::Fail(failure));
        }
        if let Some(reason) =
            limit.hopeless_outage(waited).filter(|_| self.options.watched_job == Some(job.id))
        {
            return Err(Obstacle::PauseJob(reason));
        }
        let (reason, queue) = limit.bottleneck(place);
        if reason.code == code::OUTAGE && job.options.chunk_deadline.is_some() && !clock.has_started
        {
            return Err(Obstacle::Outage(reason));
        }
        if let Some(span) = self.span_to_return_in(waited, queue.min(DEFERRAL_MAX)) {
            self.report_wait_at(limit, waiter.handle, reason, span);
            return Err(Obstacle::Defer(span.mul_f64(self.engine.shared.random.fraction())));
        }
        Ok((waited >= CHECK_INTERVAL && !limit.is_in_slow_start()).then_some(reason))
    }

    fn defer_call(&self, limit: &Limit, waiter: &Waiter<'_>) -> Obstacle {
        let (reason, wait) = limit.bottleneck(waiter.place);
        let delay = wait
            .clamp(CHECK_INTERVAL, DEFERRAL_MAX)
            .mul_f64(1.0 + self.engine.shared.random.fraction() / 2.0);
        self.report_wait_at(limit, waiter.handle, reason, delay);
        Obstacle::Defer(delay)
    }

    fn report_wait_at(
        &self,
        limit: &Limit,
        handle: &Arc<JobHandle>,
        reason: Failure,
        away_for: Duration,
    ) {
        let provider_never_answered = reason.code == code::OUTAGE && !limit.has_answered();
        self.renew_wait(
            handle,
            Wait { provider_never_answered, ..self.wait_for(reason, away_for) },
        );
    }

    /// Has the job say what it waits for. The caller will not say so again for `away_for`.
    pub(super) fn report_wait(&self, handle: &Arc<JobHandle>, reason: Failure, away_for: Duration) {
        self.renew_wait(handle, self.wait_for(reason, away_for));
    }

    fn wait_for(&self, reason: Failure, away_for: Duration) -> Wait {
        Wait::new(reason, self.now() + away_for + WAIT_SHOWN_FOR)
    }

    fn renew_wait(&self, handle: &Arc<JobHandle>, wait: Wait) {
        let is_known = |known: &Wait| {
            known.reason == wait.reason && wait.until < known.until + WAIT_SHOWN_FOR / 2
        };
        if !handle.job().is_ok_and(|job| job.waiting.as_ref().is_some_and(is_known)) {
            self.engine.scheduler.notify_once(handle, Event::Waiting(wait));
        }
    }
}
