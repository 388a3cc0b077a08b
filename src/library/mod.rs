//! The library's entry point: the engine, for a program that embeds it.

mod input;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::input::Input;
use crate::config::Settings;
use crate::domain::{DEFAULT_TENANT, JobId};
use crate::engine::Scope::Everyone;
use crate::engine::{
    Cursor, Error, JobRequest, JobState, JobView, Order, Repeat, Result, ResultView, ResumeRequest,
    RetryRequest, Update, Worker, WorkerOptions,
};
use crate::service::Services;

/// The jobs of one back end, which `promptmill`'s commands and other programs may share.
///
/// It needs a Tokio runtime, and is cheap to clone. Its jobs belong to the tenant `default`, and
/// it can read and steer those of every tenant.
#[derive(Clone)]
pub struct JobQueue {
    services: Arc<Services>,
    /// Allows one worker at a time. Two would share the engine's lease, and the first to stop would
    /// end it.
    one_worker: Arc<Semaphore>,
}

impl JobQueue {
    /// Opens the back end that the settings name. An embedded one is created if need be.
    pub async fn open(settings: &Settings) -> Result<Self> {
        settings.check().map_err(|error| Error::Invalid(error.to_string()))?;
        if settings.url.is_some() {
            return Err(Error::Invalid(
                "the library needs the back end itself, and cannot go through a server; unset PROMPTMILL_URL or `url`".into(),
            ));
        }
        Ok(Self { services: settings.open().await?, one_worker: Arc::new(Semaphore::new(1)) })
    }

    /// Checks the whole input, and returns once the job would survive a power cut.
    ///
    /// The same request and input lead to the same job until that has ended, so a program that
    /// is started again goes on where it was. If that job is paused, it stays so until
    /// [`resume`](Self::resume).
    pub async fn submit(&self, request: JobRequest, input: Input) -> Result<JobView> {
        let checked = self
            .services
            .engine
            .submitter
            .check(DEFAULT_TENANT, request, Repeat::WhileUnfinished)
            .await?;
        Ok(self.services.engine.submitter.submit(&checked, input.read(&checked).await?).await?.job)
    }

    /// Works on every job of the back end, as `promptmill worker` does, until `done` completes.
    ///
    /// Calls in flight then get 25 seconds to finish, the rest is handed back, and the output of
    /// `done` is returned. Dropping this future instead gives those calls up at once, so that they
    /// are made again. A queue and its clones run one worker at a time.
    pub async fn work_until<T>(&self, done: impl Future<Output = T>) -> Result<T> {
        let _permit = self.one_worker.try_acquire().map_err(|_| {
            Error::Conflict("this queue already has a worker; open another for a second".into())
        })?;
        let queues = self.services.setup().queues.clone();
        let options = WorkerOptions { queues, ..WorkerOptions::default() };
        let (worker, stop) =
            (Worker::register(&self.services.engine, options).await?, CancellationToken::new());
        let until_done = async {
            let output = done.await;
            stop.cancel();
            output
        };
        Ok(tokio::join!(until_done, worker.run(&stop)).0)
    }

    /// Every chunk's answer or error, from the first: result n as soon as 0 to n are there.
    ///
    /// The stream ends with the job. If the job pauses instead, its last item is an
    /// [`Error::Conflict`] that says why.
    pub async fn results(&self, id: JobId) -> Result<BoxStream<'static, Result<ResultView>>> {
        let updates =
            self.services.engine.results.follow(Everyone, id, Cursor::start(Order::Input)).await?;
        let batches = stream::unfold(Some(updates), async |updates| {
            let mut updates = updates?;
            Some(match updates.next().await?.and_then(results_in) {
                Ok(results) => (results.into_iter().map(Ok).collect(), Some(updates)),
                Err(error) => (vec![Err(error)], None),
            })
        });
        Ok(batches.flat_map(stream::iter).boxed())
    }

    /// The job as it is now.
    pub async fn job(&self, id: JobId) -> Result<JobView> {
        self.services.engine.jobs.get(Everyone, id).await
    }

    /// The job once it has ended or paused.
    pub async fn wait(&self, id: JobId) -> Result<JobView> {
        self.services.engine.jobs.wait(Everyone, id, Duration::MAX).await
    }

    /// Starts no more of the job's calls. Those in flight finish.
    pub async fn pause(&self, id: JobId) -> Result<JobView> {
        self.services.engine.jobs.pause(Everyone, id).await
    }

    /// Lets workers go on with a paused job.
    pub async fn resume(&self, id: JobId, changes: &ResumeRequest) -> Result<JobView> {
        self.services.engine.jobs.resume(Everyone, id, changes).await
    }

    /// Runs the job's failed chunks again, and no others.
    pub async fn retry(&self, id: JobId, changes: &RetryRequest) -> Result<JobView> {
        self.services.engine.jobs.retry(Everyone, id, changes).await
    }

    /// Stops the job for good. Calls in flight are dropped, and answers that are paid for stay.
    ///
    /// If it has batches at the provider, this waits until they are canceled, which can take 10 minutes.
    pub async fn cancel(&self, id: JobId) -> Result<JobView> {
        self.services.cancel_without_workers(id).await
    }

    /// Cancels the job if need be, and removes it with its input and its answers.
    pub async fn delete(&self, id: JobId) -> Result<JobView> {
        let job = self.services.delete_without_workers(id).await?;
        self.services.engine.shared.cleanups.finish().await;
        Ok(job)
    }
}

impl fmt::Debug for JobQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobQueue").finish_non_exhaustive()
    }
}

fn results_in(update: Update) -> Result<Vec<ResultView>> {
    match update {
        Update::Results(batch) => Ok(batch.into_iter().map(|(_, result)| result).collect()),
        Update::Progress(job) if job.state == JobState::Paused => {
            let reason = job.waiting_on.map(|reason| reason.to_string()).unwrap_or_default();
            Err(Error::Conflict(format!("{} is paused ({reason})", job.job_id)))
        }
        Update::Progress(_) | Update::Delta(_) | Update::End(_) => Ok(Vec::new()),
    }
}
