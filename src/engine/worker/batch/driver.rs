//! The worker that, for the moment, does a job's work with the provider's Batch API.

use std::sync::Arc;
use std::time::Duration;

use crate::domain::{
    BatchEvent, BatchTarget, BatchTask, ChunkRef, Event, Failure, Job, JobId, code,
};
use crate::engine::Engine;
use crate::engine::batch_support::batch_api;
use crate::engine::error::{Error, Result};
use crate::engine::job_cache::{Cause, JobHandle, RunState, Scope};
use crate::engine::reconciler::VersionedChunk;
use crate::engine::worker::record::Recorder;
use crate::engine::worker::request::Row;
use crate::engine::worker::{DELAY_AFTER_FAULT, Worker, WorkerOptions};
use crate::provider::{BatchApi, BatchError};
use crate::records::keys;

/// A driver stays for a task that is due within this. A later one is left to the sweeper.
const WAIT_MAX: Duration = Duration::from_secs(5);

/// A Lambda invocation with less time left than this leaves the next task to a new one.
const TASK_TIME: Duration = Duration::from_secs(480);

/// How many rows are read or written at once.
pub(super) const ROWS_AT_ONCE: usize = 256;

pub(super) struct Driver<'a> {
    pub worker: &'a Worker,
    pub handle: &'a Arc<JobHandle>,
}

/// Why a task was not finished.
pub(super) enum Setback {
    Provider(BatchError),
    Engine(Error),
}

impl From<BatchError> for Setback {
    fn from(error: BatchError) -> Self {
        Self::Provider(error)
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl Worker {
    /// Does the job's tasks that are due, unless a live worker is at them already.
    pub(in crate::engine::worker) async fn drive_batches(
        &self,
        handle: &Arc<JobHandle>,
    ) -> Result<()> {
        let Ok(_only_driver_here) = handle.driving.try_lock() else { return Ok(()) };
        let driver = Driver { worker: self, handle };
        let outcome = match driver.claim().await {
            Ok(true) => self.abort.run_until_cancelled(driver.work()).await.unwrap_or(Ok(())),
            Ok(false) => return Ok(()),
            Err(error) => Err(error),
        };
        if self.note(outcome.or_else(Error::unless_gone)).is_none() {
            self.stop.run_until_cancelled(tokio::time::sleep(DELAY_AFTER_FAULT)).await;
        }
        driver.release().await
    }

    /// Cancels and collects the batches of a `run`'s job, once it has been halted. Its messages then go to the shared
    /// queue, which this worker does not read.
    pub(in crate::engine::worker) async fn wind_up_watched_job(&self) -> Result<()> {
        let Some(id) = self.options.watched_job else { return Ok(()) };
        let handle = self.engine.job_cache.find(Scope::Everyone, id).await?;
        handle.until(|state| state == RunState::Stopped).await;
        self.drive_until_idle(&handle).await
    }

    async fn drive_until_idle(&self, handle: &Arc<JobHandle>) -> Result<()> {
        if handle.job()?.batching.is_idle() {
            return Ok(());
        }
        tracing::warn!(
            "waiting for the provider to cancel the job's batches, which can take 10 minutes, to keep their answers; if you interrupt this, `promptmill cancel` or any worker goes on with it"
        );
        while !handle.job()?.batching.is_idle() {
            self.drive_batches(handle).await?;
            tokio::time::sleep(self.engine.shared.setup.tuning.poll).await;
        }
        self.engine.sweeper.check_job(handle).await.map(drop)
    }

    /// Cancels and collects the batches of a job that has been canceled or deleted, for a command
    /// that cannot count on a worker. Returns, once none is left there, whether it had any.
    pub async fn wind_up_batches(engine: &Arc<Engine>, id: JobId) -> Result<bool> {
        let Some(stored) = engine.shared.records.get(&keys::job(id)).await? else {
            return Ok(false);
        };
        if stored.value.batching.is_idle() || !stored.value.has_ended() {
            return Ok(false);
        }
        let handle = engine.job_cache.track_known(stored);
        let options = WorkerOptions { queues: Vec::new(), ..WorkerOptions::default() };
        let worker = Self::register(engine, options).await?;
        let work = async {
            let driver = Driver { worker: &worker, handle: &handle };
            if let Some(error) =
                handle.job()?.batching.remote.iter().find_map(|it| driver.api(&it.target).err())
            {
                let cause = error.into_failure().message;
                tracing::warn!(
                    "the job is stopped, and a worker will cancel its batches, which this process cannot: {cause}"
                );
                return Ok(());
            }
            worker.drive_until_idle(&handle).await?;
            engine.sweeper.sweep_job(id).await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = worker.heartbeat() => Ok(()),
        };
        engine.liveness.end_lease().await?;
        outcome.or_else(Error::unless_gone).map(|()| true)
    }
}

impl<'a> Driver<'a> {
    async fn claim(&self) -> Result<bool> {
        let liveness = &self.worker.engine.liveness;
        self.worker.engine.job_cache.refresh(&[self.handle]).await?;
        let job = self.handle.job()?;
        let replacing = job.batching.driver;
        let is_due =
            job.next_batch_task().is_some_and(|(due, _)| due <= self.worker.now() + WAIT_MAX);
        if !is_due && !job.batching.has_asked_for_driver() {
            return Ok(false);
        }
        if let Some(other) = replacing.filter(|other| *other != liveness.me)
            && liveness.alive_until(other).await?.is_some()
        {
            return Ok(false);
        }
        Ok(self.is_driver(&*self.report(BatchEvent::Claimed { replacing }).await?))
    }

    /// No other worker can drive the job for as long as this one lives and has not released it.
    async fn release(&self) -> Result<()> {
        loop {
            // The claim may have been stored though its write reported an error.
            let released = match self.worker.engine.job_cache.refresh(&[self.handle]).await {
                Ok(()) => self.report(BatchEvent::Released).await.map(drop),
                Err(error) => Err(error.into()),
            };
            let retry = tokio::time::sleep(DELAY_AFTER_FAULT);
            if !matches!(released, Err(Error::Storage(_)))
                || self.worker.stop.run_until_cancelled(retry).await.is_none()
            {
                return released;
            }
        }
    }

    fn is_driver(&self, job: &Job) -> bool {
        job.batching.driver == Some(self.worker.engine.liveness.me)
    }

    async fn work(&self) -> Result<()> {
        let worker = self.worker;
        loop {
            let job = self.handle.job()?;
            let Some((due, task)) = job.next_batch_task() else { return Ok(()) };
            let wait = due.since(worker.now());
            if wait > WAIT_MAX
                || !self.is_driver(&job)
                || worker.stop.is_cancelled()
                || !worker.has_time_for(TASK_TIME)
            {
                return Ok(());
            }
            if !wait.is_zero() {
                let change = tokio::time::timeout(wait, self.handle.after(job.revision));
                worker.stop.run_until_cancelled(change).await;
                continue;
            }
            match task {
                BatchTask::Send(target) => self.send(&job, &target).await?,
                BatchTask::Check(tag) => self.check(&job, tag).await?,
                BatchTask::Withdraw(target) => self.withdraw(&job, target).await?,
                BatchTask::CountRows => drop(worker.engine.sweeper.check_job(self.handle).await?),
            }
        }
    }

    /// Returns the job as it is after the event, which it may have ignored.
    pub async fn report(&self, event: BatchEvent) -> Result<Arc<Job>> {
        let event = Event::Batch { reporter: self.worker.engine.liveness.me, event: event.into() };
        self.advance(vec![event]).await
    }

    pub async fn advance(&self, events: Vec<Event>) -> Result<Arc<Job>> {
        let cause = Cause { events, ..Cause::default() };
        self.worker.engine.scheduler.advance(self.handle, &cause).await
    }

    /// `job` is the version that the failed task began with.
    pub async fn pause(&self, job: &Job, reason: Failure) -> Result<()> {
        self.advance(vec![Event::Blocked { reason, revision: job.revision }]).await.map(drop)
    }

    pub fn api(&self, target: &BatchTarget) -> Result<&'a dyn BatchApi, BatchError> {
        let upstream = self.worker.engine.shared.setup.upstream(&target.provider);
        let provider = upstream
            .and_then(|upstream| upstream.provider())
            .map_err(|error| Failure::new(code::UNKNOWN_PROVIDER, error.to_string()));
        provider.and_then(|it| batch_api(&target.provider, &**it)).map_err(BatchError::Blocked)
    }

    /// A parked row's record.
    pub async fn load_chunk(&self, index: u32) -> Result<VersionedChunk> {
        let (job, any_generation) = (self.handle.job()?, ChunkRef { index, generation: 0 });
        Ok(self.worker.engine.reconciler.load(&job, any_generation).await?)
    }

    pub async fn load_row(&self, index: u32) -> Result<Box<Row>, Setback> {
        Ok(self.worker.load_row(self.handle, index).await?.map_err(BatchError::Blocked)?)
    }

    /// With the row's history replayed, so that its calls can be composed.
    pub async fn recorder<'r>(&self, row: &'r Row, current: VersionedChunk) -> Result<Recorder<'r>>
    where
        'a: 'r,
    {
        let history = self.worker.engine.shared.job_data.history(&current.chunk).await?;
        let mut recorder = Recorder::new(self.worker, row, current, history);
        recorder.plan();
        Ok(recorder)
    }
}
