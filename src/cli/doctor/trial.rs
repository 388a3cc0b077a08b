//! Runs one real chunk through a server or a deployed stack, and names the part that fails.

use std::io::Write;
use std::time::{Duration, Instant};

use futures::TryStreamExt;

use super::Check;
use crate::cli::api::{Action, Api};
use crate::domain::{JobId, code};
use crate::engine::{Cursor, Error, JobRequest, JobState, JobView, Order, Repeat, Result, Update};
use crate::ports::Random;

const WORKER_WAIT: Duration = Duration::from_secs(30);
const CALL_WAIT: Duration = Duration::from_secs(60);
const STREAM_WAIT: Duration = Duration::from_secs(20);
/// On Lambda the sweeper runs once a minute.
const SWEEPER_WAIT: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(250);

const ANSWER_TOKENS_MAX: u32 = 16;

type Finding = Result<String, String>;

/// A job of one chunk.
struct Trial<'a> {
    api: &'a dyn Api,
    id: JobId,
}

/// Deletes its trial jobs afterwards, as far as it can.
pub async fn run(api: &dyn Api) -> Vec<Check> {
    let request = JobRequest { max_tokens: Some(ANSWER_TOKENS_MAX), ..JobRequest::default() };
    let trial = match Trial::submit(api, request).await {
        Ok(trial) => trial,
        Err(error) => return vec![Check::new("submit", Err(error))],
    };
    let mut checks = vec![Check::passed("submit", "a job of one row is stored")];
    let (followed, sweeper) = futures::join!(trial.follow(), try_sweeper(api));
    checks.extend(followed);
    checks.push(Check::new("sweeper", sweeper));
    checks.push(Check::new("delete", trial.delete().await.map(|()| "the job is deleted".into())));
    checks
}

/// Checks that a sweeper runs, by pausing a job before its start time and waiting for its deadline.
/// Only a sweeper can end a paused job.
async fn try_sweeper(api: &dyn Api) -> Finding {
    let in_seconds = |seconds| Some(jiff::Timestamp::now() + Duration::from_secs(seconds));
    let request =
        JobRequest { run_at: in_seconds(4), deadline: in_seconds(5), ..JobRequest::default() };
    let trial = Trial::submit(api, request).await.map_err(|error| error.to_string())?;
    // If the pause fails, the job runs and ends. That also proves a sweeper, since only a sweeper
    // starts a scheduled job.
    api.steer(trial.id, Action::Pause).await.ok();
    let job = trial.wait(SWEEPER_WAIT, |job| job.ended_at.is_some()).await;
    trial.delete().await.ok();
    match job?.ended_at {
        Some(_) => Ok("it has ended a job at its deadline".into()),
        None => Err(format!(
            "nothing ended an overdue job in {SWEEPER_WAIT:?}; start a worker, or on Lambda read the sweeper function's log"
        )),
    }
}

impl<'a> Trial<'a> {
    async fn submit(api: &'a dyn Api, request: JobRequest) -> Result<Self> {
        let unusable =
            |error| Error::Invalid(format!("cannot use a temporary file: {error}; set TMPDIR"));
        let mut file = tempfile::NamedTempFile::with_suffix("-doctor.txt").map_err(unusable)?;
        // The number keeps an earlier answer from being reused.
        let name = format!("doctor-{:x}", Random::default().bits());
        write!(file, "This is the test {name}. Reply with the word OK.").map_err(unusable)?;
        let request = JobRequest { max_attempts: Some(1), ..request };
        let submitted =
            api.submit(request, &vec![file.path().to_owned()], Repeat::Key(name)).await?;
        Ok(Self { api, id: submitted.job.job_id })
    }

    /// Stops at the first part that fails.
    async fn follow(&self) -> Vec<Check> {
        let mut checks = vec![Check::new("worker", self.try_worker().await)];
        if checks.iter().all(|check| check.ok) {
            checks.push(Check::new("provider", self.try_provider().await));
        }
        if checks.iter().all(|check| check.ok) {
            checks.push(Check::new("results", self.try_results().await));
        }
        checks
    }

    async fn try_worker(&self) -> Finding {
        let job = self.wait(WORKER_WAIT, |job| job.state != JobState::Queued).await?;
        match job.state {
            JobState::Queued => Err(format!(
                "no worker took the job from the queue {} in {WORKER_WAIT:?}; start one, or on Lambda read the worker function's log",
                job.queue
            )),
            _ => Ok(format!("one has taken the job from the queue {}", job.queue)),
        }
    }

    async fn try_provider(&self) -> Finding {
        let job = self.wait(CALL_WAIT, |job| job.state.is_at_rest()).await?;
        match job.error.or(job.waiting_on) {
            // A model that reasons first needs more tokens than it was given.
            Some(failure) if failure.code != code::TRUNCATED => Err(failure.to_string()),
            None if job.state != JobState::Succeeded => {
                Err(format!("{} gave the worker no answer in {CALL_WAIT:?}", job.model))
            }
            _ => Ok(format!("{} has answered the worker", job.model)),
        }
    }

    async fn try_results(&self) -> Finding {
        let read = async {
            let updates = self.api.follow(self.id, Cursor::start(Order::Input), false).await?;
            updates.try_any(async |update| matches!(update, Update::Results(_))).await
        };
        match tokio::time::timeout(STREAM_WAIT, read).await {
            Ok(Ok(true)) => Ok("the answer is read back".into()),
            Ok(Err(error)) => Err(error.to_string()),
            Ok(Ok(false)) | Err(_) => Err(format!(
                "the event stream brought no result in {STREAM_WAIT:?}; check that no proxy buffers it, or on Lambda read the events function's log"
            )),
        }
    }

    /// The job once it is `ready`, or as it is after `time`.
    async fn wait(
        &self,
        time: Duration,
        is_ready: impl Fn(&JobView) -> bool,
    ) -> Result<JobView, String> {
        let began = Instant::now();
        loop {
            let job = self.api.job(self.id).await.map_err(|error| error.to_string())?;
            if is_ready(&job) || began.elapsed() >= time {
                return Ok(job);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn delete(&self) -> Result<()> {
        if self.api.job(self.id).await?.ended_at.is_none() {
            self.api.steer(self.id, Action::Cancel).await?;
        }
        self.api.steer(self.id, Action::Delete).await.map(drop)
    }
}
