//! Keeps a job inside one Lambda invocation.
//!
//! An invocation is billed by the second however few calls it makes, and Lambda spreads a job's
//! first messages over several. So a finished chunk's successor starts in the same process, and
//! only one process opens successors: the job's host, which is the one that was given its newest
//! chunk. The others report their chunks, leave the room in the window to the host, and end.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use futures::future::join_all;

use super::Scheduler;
use crate::domain::{Job, Message};
use crate::engine::error::Result;
use crate::engine::job_cache::{Cause, JobHandle};

/// How many of its polls the host is given to notice the room and fill it.
const POLLS_TO_FILL: u32 = 2;

/// A worker in this process that takes messages straight from the scheduler.
pub trait LocalWorker: Send + Sync {
    /// Starts on as many of the job's messages as it can, and returns the others.
    fn take(self: Arc<Self>, job: &Job, messages: Vec<Message>) -> Vec<Message>;

    /// Whether one worker like this could run all of the job's open chunks.
    fn could_host(&self, job: &Job) -> bool;
}

impl Scheduler {
    /// For as long as the worker lives.
    pub fn send_locally_to(&self, worker: Weak<dyn LocalWorker>) {
        *self.local_worker.lock() = Some(worker);
    }

    fn local_worker(&self) -> Option<Arc<dyn LocalWorker>> {
        self.local_worker.lock().as_ref()?.upgrade()
    }

    /// Returns the messages that have to go through the queue.
    pub(super) fn start_locally(&self, job: &Job, messages: Vec<Message>) -> Vec<Message> {
        match self.local_worker() {
            Some(worker) => worker.take(job, messages),
            None => messages,
        }
    }

    /// Whether this process should leave it to another to open the job's next chunks.
    pub(super) fn is_guest(&self, handle: &JobHandle) -> bool {
        self.local_worker().is_some_and(|worker| {
            handle.job().is_ok_and(|job| worker.could_host(&job) && !is_host(handle, &job))
        })
    }

    /// After an advance that left room. If no host fills it, this process does, and becomes the host.
    pub(super) async fn wait_for_host(
        self: &Arc<Self>,
        handle: &Arc<JobHandle>,
        job: Arc<Job>,
    ) -> Result<Arc<Job>> {
        if !has_room(&job) {
            return Ok(job);
        }
        tokio::time::sleep(self.tuning.poll * POLLS_TO_FILL).await;
        self.jobs.refresh(&[handle]).await?;
        if handle.job()?.next > job.next {
            return Ok(job);
        }
        self.advance(handle, &Cause::default()).await
    }

    /// Fills the room that other processes have left in the jobs that this one hosts.
    pub async fn fill_hosted_jobs(self: &Arc<Self>) {
        let mut handles = self.jobs.handles();
        handles.retain(|handle| {
            handle.job().is_ok_and(|job| {
                let is_by_another = job.revision > handle.advanced_to.load(Relaxed);
                is_by_another && is_host(handle, &job) && has_room(&job)
            })
        });
        join_all(handles.iter().map(|handle| self.post_and_wait(handle, |_| {}))).await;
    }
}

fn is_host(handle: &JobHandle, job: &Job) -> bool {
    handle.newest_chunk.load(Relaxed).saturating_add(1) >= job.next
}

fn has_room(job: &Job) -> bool {
    job.is_active() && job.next < job.chunks() && job.room_in_window() > 0
}
