//! Batches this process's events for one job, so that one advance applies them all.

use std::mem::discriminant;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;

use tokio::sync::oneshot;

use super::Scheduler;
use crate::domain::{Event, Job, LetterChange};
use crate::engine::error::Result;
use crate::engine::job_cache::{Cause, JobHandle, Pending};
use crate::ports::PortError;

/// An advance takes time in proportion to the open chunks, so a job with many advances less often.
const SPACING_PER_OPEN_CHUNK: Duration = Duration::from_micros(1);
const CONTENDERS_MAX: u64 = 64;
/// For each other process that advances the job, a process waits this many write intervals longer.
/// With less, a large fleet loses more time to conflicts than it saves.
const INTERVALS_PER_CONTENDER: f64 = 0.35;

/// At most one in this many of a process's chunks is kept waiting for more reports.
const CHUNKS_PER_WAITER: usize = 8;
/// How many reports an advance waits for: the messages that they lead to fill one SQS request.
const REPORTS_PER_ADVANCE: usize = 10;

impl Scheduler {
    /// Returns once the job has applied the event, and the resulting messages have been sent.
    pub async fn report(self: &Arc<Self>, handle: &Arc<JobHandle>, event: Event) -> Result<()> {
        self.post_and_wait(handle, |cause| cause.events.push(event)).await
    }

    pub(super) async fn report_letters(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        changes: impl IntoIterator<Item = LetterChange>,
    ) -> Result<()> {
        self.post_and_wait(handle, |cause| cause.letters.extend(changes)).await
    }

    /// Reports an event without waiting. Use it for one that is not urgent, and harmless to lose.
    pub fn notify(self: &Arc<Self>, handle: &Arc<JobHandle>, event: Event) {
        self.post(handle, |pending| pending.cause.events.push(event));
    }

    /// Like [`Self::notify`], for an event that many chunks raise at once: keeps only the first of
    /// each kind.
    pub fn notify_once(self: &Arc<Self>, handle: &Arc<JobHandle>, event: Event) {
        self.post(handle, |Pending { cause, .. }| {
            if !cause.events.iter().any(|other| discriminant(other) == discriminant(&event)) {
                cause.events.push(event);
            }
        });
    }

    pub async fn flush(self: &Arc<Self>) {
        self.first_sends.close();
        self.first_sends.wait().await;
        // The second round confirms the messages that the first one sent.
        for _ in 0..2 {
            let mut jobs = self.jobs.handles();
            jobs.retain(|handle| handle.inbox.is_being_drained());
            join_all(jobs.iter().map(|handle| self.post_and_wait(handle, |_| {}))).await;
        }
    }

    pub(super) async fn post_and_wait(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        add: impl FnOnce(&mut Cause),
    ) -> Result<()> {
        let (caller, reply) = oneshot::channel();
        self.post(handle, |pending| {
            add(&mut pending.cause);
            pending.waiting.push(caller);
        });
        handle.inbox.waiter_added.notify_waiters();
        reply.await.unwrap_or_else(|_| Err(PortError::Unavailable("shutting down".into()).into()))
    }

    fn post(self: &Arc<Self>, handle: &Arc<JobHandle>, add: impl FnOnce(&mut Pending)) {
        add(handle.inbox.pending.lock().get_or_insert_with(|| {
            self.spawn_drain(handle);
            Pending::default()
        }));
    }

    fn spawn_drain(self: &Arc<Self>, handle: &Arc<JobHandle>) {
        tokio::spawn(self.clone().drain_inbox(handle.clone()));
    }

    async fn drain_inbox(self: Arc<Self>, handle: Arc<JobHandle>) {
        let mut last: Option<Arc<Job>> = None;
        loop {
            if !handle.job().is_ok_and(|job| job.is_searching()) {
                self.linger(&handle).await;
                self.wait_for_more_reports(&handle).await;
            }
            tokio::task::yield_now().await;
            let Pending { cause, waiting } = handle.inbox.take();
            let advanced = self.refresh_and_advance(&handle, cause).await;
            for caller in waiting {
                caller.send(advanced.clone().map(drop)).ok();
            }
            if let Ok(job) = advanced {
                self.wait_for_next_advance(&job, last.replace(job.clone())).await;
            }
            if handle.inbox.close_if_empty() {
                return;
            }
        }
    }

    /// Events that nobody waits for are held briefly, to share an advance with one that is urgent.
    async fn linger(&self, handle: &JobHandle) {
        let inbox = &handle.inbox;
        let waiter_added = inbox.waiter_added.notified();
        if !inbox.has_waiters() {
            tokio::time::timeout(self.tuning.send_timeout / 8, waiter_added).await.ok();
        }
    }

    /// On AWS each advance costs a transaction, a send and a receive, so chunks should share one.
    /// In a fleet, the pause between advances ensures that. A process that holds most of the job's
    /// open chunks waits here for a few more to settle.
    async fn wait_for_more_reports(&self, handle: &Arc<JobHandle>) {
        // Each chunk that this process works on holds the handle.
        let (held, most) = (Arc::strong_count(handle), self.tuning.report_linger);
        let pays = |job: Arc<Job>| job.next < job.chunks() && job.open.len() < held * 2;
        if most.is_zero() || !handle.job().is_ok_and(pays) {
            return;
        }
        let enough = async {
            loop {
                let another_waits = handle.inbox.waiter_added.notified();
                if !handle.inbox.has_few_reports(REPORTS_PER_ADVANCE.min(held / CHUNKS_PER_WAITER))
                {
                    return;
                }
                another_waits.await;
            }
        };
        tokio::time::timeout(most, enough).await.ok();
    }

    /// Reads the job before advancing it if writes are billed, since a read is cheaper than a
    /// conflict. It also does so for a redriven letter, whose failure an older copy of the job may
    /// lack.
    async fn refresh_and_advance(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        mut cause: Cause,
    ) -> Result<Arc<Job>> {
        if !self.tuning.write_interval.is_zero() || !cause.letters.is_empty() {
            self.jobs.refresh(&[handle]).await?;
        }
        cause.leaves_room = self.is_guest(handle);
        let job = self.advance(handle, &cause).await?;
        handle.advanced_to.store(job.revision, Relaxed);
        if cause.leaves_room { self.wait_for_host(handle, job).await } else { Ok(job) }
    }

    /// A process waits longer for each advance that others have made since its own last one. So the
    /// job record is written at a steady rate however large the fleet is.
    async fn wait_for_next_advance(&self, job: &Job, last: Option<Arc<Job>>) {
        let contenders =
            last.map_or(1, |last| (job.revision - last.revision).clamp(1, CONTENDERS_MAX)) - 1;
        let intervals = (1.0 + contenders as f64 * INTERVALS_PER_CONTENDER)
            * (0.75 + self.random.fraction() / 2.0);
        let spacing = self.tuning.write_interval.mul_f64(intervals)
            + SPACING_PER_OPEN_CHUNK * job.open.len() as u32;
        if spacing >= Duration::from_millis(1) {
            tokio::time::sleep(spacing).await;
        }
    }
}
