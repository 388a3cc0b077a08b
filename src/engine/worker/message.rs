//! What a worker does with one message.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Worker;
use super::slots::SlotRequest;
use crate::domain::{DeadLetter, Event, Job, Message, Task, doubled};
use crate::engine::job_cache::JobHandle;
use crate::engine::planner::PlanOutcome;
use crate::engine::{Error, Result};
use crate::ports::{DEAD_LETTER_QUEUE, Outgoing};
use crate::records::MessageQueue;

/// For the copy of a dead letter that comes back before its job has counted the failure.
const REDRIVE_WAIT_FIRST: Duration = Duration::from_millis(50);
const REDRIVE_WAIT_MAX: Duration = Duration::from_secs(60);

/// How often a second message for an upload checks whether the worker that splits it is alive.
const RECHECK_SPLIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    /// Delete it: its work is done, or another message replaces it.
    Done,
    /// Return it to the queue for another worker. No attempt was used.
    HandBack,
}

impl Worker {
    pub(super) async fn handle_delivery(
        &self,
        body: String,
        is_redelivery: bool,
        slot_request: SlotRequest,
    ) -> Result<Disposal> {
        let Some(mut message) = MessageQueue::decode(&body) else {
            return Box::pin(self.quarantine(body)).await;
        };
        drop(body);
        if let Task::Start(chunk) = message.task
            && is_redelivery
        {
            message.task = Task::Chunk(chunk);
        }
        self.handle(&message, slot_request).await
    }

    pub(super) async fn handle(
        &self,
        message: &Message,
        mut slot_request: SlotRequest,
    ) -> Result<Disposal> {
        if self.stop.is_cancelled() {
            return Ok(Disposal::HandBack);
        }
        let handle = self.engine.job_cache.track(message.job);
        match self.follow(&handle, message, &mut slot_request).await {
            Err(Error::NotFound) => Box::pin(self.clean_up_after_deletion(message)).await,
            disposal => disposal,
        }
    }

    async fn follow(
        &self,
        handle: &Arc<JobHandle>,
        message: &Message,
        slot_request: &mut SlotRequest,
    ) -> Result<Disposal> {
        let job = self.engine.job_cache.catch_up(handle, message.revision).await?;
        if job.started_at.is_none() {
            self.engine.scheduler.notify_once(handle, Event::Started);
        }
        let is_void = message.revision < job.resumed.revision;
        drop(job);
        match &message.task {
            Task::Start(_) | Task::Chunk(_) if is_void => Ok(Disposal::Done),
            Task::Start(chunk) | Task::Chunk(chunk) => {
                handle.newest_chunk.fetch_max(chunk.index, Relaxed);
                self.run_chunk(handle, message, *chunk, slot_request).await
            }
            Task::Plan { asked_in } => {
                slot_request.withdraw();
                Box::pin(self.plan(handle, message, *asked_in)).await
            }
            Task::Batches => {
                slot_request.withdraw();
                Box::pin(self.drive_batches(handle)).await.map(|()| Disposal::Done)
            }
            Task::Reopen(letter) => {
                slot_request.withdraw();
                Box::pin(self.reopen(handle, message, letter)).await
            }
        }
    }

    async fn plan(
        &self,
        handle: &Arc<JobHandle>,
        message: &Message,
        asked_in: u64,
    ) -> Result<Disposal> {
        let stop_is_timeout = self.options.invocation.is_some();
        match self.engine.planner.plan(handle, asked_in, &self.stop, stop_is_timeout).await? {
            PlanOutcome::Done => Ok(Disposal::Done),
            PlanOutcome::Interrupted => Ok(Disposal::HandBack),
            PlanOutcome::Busy => {
                let job = handle.job()?;
                self.send_copy(&job.queue(), &job, message.clone(), RECHECK_SPLIT).await
            }
        }
    }

    async fn reopen(
        &self,
        handle: &Arc<JobHandle>,
        message: &Message,
        letter: &DeadLetter,
    ) -> Result<Disposal> {
        if self.engine.scheduler.redrive_copy(handle, letter).await? {
            return Ok(Disposal::Done);
        }
        let job = handle.job()?;
        let delay = doubled(REDRIVE_WAIT_FIRST, letter.deferrals).min(REDRIVE_WAIT_MAX);
        let task = Task::Reopen(Box::new(DeadLetter {
            deferrals: letter.deferrals.saturating_add(1),
            ..letter.clone()
        }));
        self.send_copy(&letter.queue, &job, Message { task, ..*message }, delay).await
    }

    /// Defers a message by sending a delayed copy. Extending its visibility would not do: SQS
    /// counts receives, and would dead-letter a message that has only waited.
    pub(super) async fn send_copy(
        &self,
        queue: &str,
        job: &Job,
        copy: Message,
        delay: Duration,
    ) -> Result<Disposal> {
        self.engine
            .shared
            .messages
            .send(queue, vec![MessageQueue::encode(copy, &job.origin.tenant, delay)])
            .await?;
        Ok(Disposal::Done)
    }

    async fn quarantine(&self, body: String) -> Result<Disposal> {
        tracing::warn!("moving a message that cannot be read to the dead-letter queue");
        let letter = Outgoing { body, delay: Duration::ZERO, group: "unreadable".into() };
        self.engine.shared.messages.send(DEAD_LETTER_QUEUE, vec![letter]).await?;
        Ok(Disposal::Done)
    }

    /// This worker may have written the chunk after the purge had passed it.
    async fn clean_up_after_deletion(&self, message: &Message) -> Result<Disposal> {
        if let Task::Start(chunk) | Task::Chunk(chunk) = message.task
            && self.engine.cleaner.is_deleted(message.job).await?
        {
            self.engine
                .cleaner
                .purge_chunks(message.job.nonce, chunk.index..chunk.index.saturating_add(1))
                .await?;
        }
        Ok(Disposal::Done)
    }
}
