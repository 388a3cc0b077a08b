//! Takes messages from queues and gets their chunks settled: one task for each message.

mod admission;
mod batch;
mod cache_key;
mod call;
mod chunk;
mod compose;
mod concurrency;
mod failover;
mod heartbeat;
mod invocation;
mod message;
mod receive;
mod record;
mod repeated_errors;
mod request;
mod reuse;
mod row;
mod send;
mod slots;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::heartbeat::HeldMessages;
pub use self::invocation::Invocation;
use self::slots::Slots;
use super::{Engine, Error, Result, Scope};
use crate::domain::{JobId, QUEUES, Timestamp};
use crate::ports::{PortError, PortResult};
use crate::records::backoff;

/// After a storage error, a message waits this long before it is tried again.
const DELAY_AFTER_FAULT: Duration = Duration::from_secs(2);

const SLOTS_DEFAULT: usize = 256;
const DRAFTS_MAX: usize = 2;

/// How long after the grace period the worker may take to release its claims and messages.
const WIND_DOWN: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct WorkerOptions {
    pub queues: Vec<String>,
    /// The most calls in flight. With `None`, it is 256 until a job finds that its quota needs more.
    pub slots: Option<usize>,
    /// How long this worker's messages and claims stay reserved if it dies.
    pub lease: Duration,
    /// How long calls in flight may go on once the worker is told to stop.
    pub grace: Duration,
    /// SQS cannot end a poll early, so an idle worker may take this long to stop.
    pub long_poll: Duration,
    /// The job that a `run` is waiting for. It pauses if an outage does not seem to end.
    pub watched_job: Option<JobId>,
    /// Set by [`Worker::work_through`].
    pub invocation: Option<Invocation>,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            queues: QUEUES.map(String::from).to_vec(),
            slots: None,
            lease: Duration::from_secs(30),
            grace: Duration::from_secs(25),
            long_poll: Duration::from_secs(4),
            watched_job: None,
            invocation: None,
        }
    }
}

pub struct Worker {
    engine: Arc<Engine>,
    options: WorkerOptions,
    slots: Arc<Slots>,
    held: HeldMessages,
    /// One permit for each batch that it may have in a temporary file.
    drafts: Semaphore,
    tasks: TaskTracker,
    /// Start nothing more.
    stop: CancellationToken,
    /// The grace period is over: give up the calls in flight.
    abort: CancellationToken,
    fault: watch::Sender<Option<PortError>>,
}

impl Worker {
    /// Fails if the store cannot be written. Nothing is received until [`Worker::run`].
    pub async fn register(engine: &Arc<Engine>, options: WorkerOptions) -> Result<Arc<Self>> {
        engine.liveness.renew_lease(options.lease).await?;
        Ok(Arc::new(Self {
            engine: engine.clone(),
            slots: Slots::new(options.slots.unwrap_or(SLOTS_DEFAULT), options.queues.len()),
            options,
            held: HeldMessages::default(),
            drafts: Semaphore::new(DRAFTS_MAX),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
            abort: CancellationToken::new(),
            fault: watch::Sender::new(None),
        }))
    }

    /// A worker for one job, as `run` needs.
    pub async fn register_for(engine: &Arc<Engine>, id: JobId) -> Result<Arc<Self>> {
        let job = engine.job_cache.find(Scope::Everyone, id).await?.job()?;
        let options = WorkerOptions {
            queues: vec![job.queue()],
            slots: Some(job.options.concurrency as usize),
            long_poll: Duration::from_secs(1),
            watched_job: Some(id),
            ..WorkerOptions::default()
        };
        Self::register(engine, options).await
    }

    /// The most calls that it would now have in flight.
    pub fn calls_max(&self) -> usize {
        self.slots.total()
    }

    /// Waits for a storage fault that will not pass by itself. The worker keeps trying all the same.
    pub async fn lasting_fault(&self) -> PortError {
        let mut faults = self.fault.subscribe();
        loop {
            if let Some(fault) = faults.borrow_and_update().clone() {
                return fault;
            }
            faults.changed().await.ok();
        }
    }

    /// Works until `stop`, then finishes the calls in flight and returns the other messages to
    /// their queues. If this future is dropped, the calls are abandoned at once.
    pub async fn run(self: &Arc<Self>, stop: &CancellationToken) {
        // The tasks would otherwise go on calling, with no heartbeat to keep their claims.
        let _on_drop = [&self.stop, &self.abort].map(CancellationToken::drop_guard_ref);
        let work = async {
            let upkeep = async {
                let wind_up = async {
                    self.note(
                        Box::pin(self.wind_up_watched_job()).await.or_else(Error::unless_gone),
                    )
                };
                futures::join!(self.sweep_for_ever(), wind_up)
            };
            futures::join!(self.receive(), self.stop.run_until_cancelled(upkeep));
            self.tasks.close();
            self.tasks.wait().await;
            self.engine.flush().await;
            self.note(self.engine.liveness.end_lease().await);
        };
        let deadline = async {
            stop.cancelled().await;
            self.stop.cancel();
            tokio::time::sleep(self.options.grace).await;
            self.abort.cancel();
            tokio::time::sleep(WIND_DOWN).await;
        };
        tokio::select! {
            biased;
            () = work => {}
            () = deadline => tracing::warn!("stopped before all was handed back; the leases will run out"),
            () = self.heartbeat() => {}
        }
    }

    async fn sweep_for_ever(&self) {
        loop {
            // Jitter keeps a fleet from finding the same things due at the same moment.
            let interval = self.engine.shared.setup.tuning.sweep_interval;
            tokio::time::sleep(interval.mul_f64(0.5 + self.engine.shared.random.fraction())).await;
            for _ in 0..20 {
                if self.note(self.engine.sweeper.sweep().await) != Some(true) {
                    break;
                }
            }
        }
    }

    /// Retries a write until it succeeds or the worker aborts. Use it for one that must not be
    /// lost, such as an answer that has been paid for.
    async fn persist<T, F: Future<Output = PortResult<T>>>(
        &self,
        write: impl Fn() -> F,
    ) -> PortResult<T> {
        let mut failures = 0;
        loop {
            let result = write().await;
            let Err(error) = &result else { return result };
            self.log_fault(&error.clone().into());
            if self.abort.run_until_cancelled(tokio::time::sleep(backoff(failures))).await.is_none()
            {
                return result;
            }
            failures += 1;
        }
    }

    fn now(&self) -> Timestamp {
        self.engine.shared.clock.now()
    }

    fn note<T>(&self, result: Result<T, impl Into<Error>>) -> Option<T> {
        result.map_err(|error| self.log_fault(&error.into())).ok()
    }

    fn log_fault(&self, error: &Error) {
        tracing::warn!(%error, "storage fault");
        if let Error::Storage(fault @ (PortError::Full(_) | PortError::Unusable(_))) = error {
            self.fault.send_replace(Some(fault.clone()));
        }
    }
}
