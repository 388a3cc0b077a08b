//! A chunk's path through a worker: load it, decide what it needs, and then run its calls, wait,
//! or report it to its job. `row` has the calls.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use super::Worker;
use super::message::Disposal;
use super::record::Recorder;
use super::row::{Next, RowRun};
use super::slots::SlotRequest;
use crate::domain::{
    BACKOFF_MAX, ChunkRef, Event, Failure, Job, Message, Task, Timestamp, asked_to_slow_down, code,
};
use crate::engine::error::Result;
use crate::engine::job_cache::JobHandle;
use crate::engine::reconciler::{Reconciled, VersionedChunk};

/// For a wait up to this long, the worker keeps the message, which is cheaper than sending a copy.
const HELD_WAIT_MAX: Duration = Duration::from_secs(1);

/// How often a duplicate message checks whether the chunk's claim has been released.
const RECHECK_CLAIM: Duration = Duration::from_secs(5);

impl Worker {
    /// Thousands of tasks wait for a call here, and each is as large as its largest future. So the other
    /// steps are boxed.
    pub(super) async fn run_chunk(
        &self,
        handle: &Arc<JobHandle>,
        message: &Message,
        wanted: ChunkRef,
        slot_request: &mut SlotRequest,
    ) -> Result<Disposal> {
        let current = match message.task {
            // Skip the read. If a duplicate message came first, the claim's write will conflict.
            Task::Start(_) => VersionedChunk::new(wanted, None, &*handle.job()?),
            _ => Box::pin(self.engine.reconciler.load(&*handle.job()?, wanted)).await?,
        };
        self.note_time_in_queue(&*handle.job()?, &current);
        let mut next = Next::Changed(current);
        loop {
            let callable =
                match Box::pin(self.until_callable(handle, message, wanted, next, slot_request))
                    .await?
                {
                    Continue(callable) => callable,
                    Break(disposal) => return Ok(disposal),
                };
            next = self.run_calls(handle, callable, slot_request).await?;
        }
    }

    /// Does all that the chunk needs except its calls. Ends when it needs one, or when the message has
    /// served its purpose.
    async fn until_callable(
        &self,
        handle: &Arc<JobHandle>,
        message: &Message,
        wanted: ChunkRef,
        mut next: Next,
        slot_request: &mut SlotRequest,
    ) -> Result<ControlFlow<Disposal, VersionedChunk>> {
        let event = loop {
            let current = match next {
                Next::Changed(current) if current.chunk.generation == wanted.generation => current,
                Next::Changed(_) => return Ok(Break(Disposal::Done)),
                Next::Defer(delay) => {
                    return Box::pin(self.defer(handle, message, wanted, delay)).await.map(Break);
                }
                Next::Lost => return Ok(Break(Disposal::HandBack)),
                Next::Suspended(event) => break *event,
                // If the job has been resumed since this message, it has sent another.
                Next::Blocked(reason) => {
                    break Event::Blocked { reason: *reason, revision: message.revision };
                }
            };
            next = match self.engine.reconciler.reconcile(handle, current).await? {
                Reconciled::Unwanted => return Ok(Break(Disposal::Done)),
                Reconciled::Report(event) => break event,
                _ if self.stop.is_cancelled() => return Ok(Break(Disposal::HandBack)),
                Reconciled::Callable(callable) => return Ok(Continue(callable)),
                Reconciled::Busy { until, is_claimed, refusal } => {
                    let wait = until.since(self.now());
                    let wait = if is_claimed { wait.min(RECHECK_CLAIM) } else { wait };
                    if let Some(refusal) = refusal.filter(|_| wait > HELD_WAIT_MAX) {
                        self.report_wait(handle, asked_to_slow_down(&refusal), wait);
                    } else if wait > BACKOFF_MAX {
                        self.report_wait(handle, held_off(until), wait);
                    }
                    Box::pin(self.wait_or_defer(handle, wanted, wait, slot_request)).await?
                }
            };
        };
        slot_request.withdraw();
        self.engine.scheduler.report(handle, event).await?;
        Ok(Break(Disposal::Done))
    }

    fn note_time_in_queue(&self, job: &Job, current: &VersionedChunk) {
        if let Some(open) =
            job.open.get(current.index).filter(|_| current.chunk.started_at.is_none())
        {
            self.engine
                .observer
                .received(&job.options.queue, self.now().since(open.dispatch.since));
        }
    }

    async fn wait_or_defer(
        &self,
        handle: &JobHandle,
        wanted: ChunkRef,
        wait: Duration,
        slot_request: &mut SlotRequest,
    ) -> Result<Next> {
        if wait > HELD_WAIT_MAX || !self.may_sit_out_backoff() {
            return Ok(Next::Defer(wait));
        }
        slot_request.withdraw();
        self.stop.run_until_cancelled(tokio::time::sleep(wait)).await;
        Ok(Next::Changed(self.engine.reconciler.load(&*handle.job()?, wanted).await?))
    }

    /// Only a chunk's latest message is deferred, so that copies do not multiply.
    async fn defer(
        &self,
        handle: &JobHandle,
        message: &Message,
        wanted: ChunkRef,
        delay: Duration,
    ) -> Result<Disposal> {
        let job = handle.job()?;
        if job.open.get(wanted.index).is_none_or(|open| message.revision < open.dispatch.revision) {
            return Ok(Disposal::Done);
        }
        self.send_copy(&job.queue(), &job, Message { task: Task::Chunk(wanted), ..*message }, delay)
            .await
    }

    /// Makes the chunk's calls, for as long as it has one that can be made now.
    async fn run_calls(
        &self,
        handle: &Arc<JobHandle>,
        current: VersionedChunk,
        slot_request: &mut SlotRequest,
    ) -> Result<Next> {
        let row = match Box::pin(self.load_row(handle, current.index)).await? {
            Ok(row) => row,
            Err(reason) => return Ok(Next::Blocked(reason.into())),
        };
        let mut history = Vec::new();
        if !current.chunk.history.is_empty() {
            history = Box::pin(self.engine.shared.job_data.history(&current.chunk)).await?;
        }
        let run = Box::new(RowRun::new(self, &row, Recorder::new(self, &row, current, history)));
        run.run(slot_request).await
    }
}

/// Only the provider's `Retry-After` makes a chunk wait for longer than a backoff.
fn held_off(until: Timestamp) -> Failure {
    let message = format!("the provider has asked that a failed call be tried again at {until}");
    Failure::new(code::RATE_LIMITED, message)
}
