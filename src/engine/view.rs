//! Jobs and results as users see them, in the CLI's JSON and over HTTP.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{BatchResponse, Engine};
use crate::domain::{Failure, Halt, Job, JobId, Money, State, Timestamp, Turn, Usage, code};

/// A job that no worker has begun by then says so.
const UNTAKEN_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    #[schema(value_type = String)]
    pub job_id: JobId,
    pub state: JobState,
    /// Why an unfinished job is not at full speed.
    pub waiting_on: Option<Failure>,
    pub error: Option<Failure>,
    pub progress: Progress,
    pub usage: JobUsage,
    /// Null until the job has succeeded, and in listings and progress events.
    pub result: Option<JobResult>,
    pub commonest_error: Option<CountedError>,
    pub tenant: String,
    pub user_id: Option<String>,
    pub queue: String,
    pub model: String,
    pub max_tokens: Option<u32>,
    pub budget_usd: Option<f64>,
    /// Whether the job ends in one summary for each file.
    pub reduces: bool,
    pub created_at: jiff::Timestamp,
    pub ended_at: Option<jiff::Timestamp>,
    /// Null in listings and progress events.
    pub metadata: Option<Map<String, Value>>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    Queued,
    Running,
    Paused,
    Succeeded,
    Failed,
    Canceled,
}

impl JobState {
    /// Nothing more will happen until a person acts.
    pub fn is_at_rest(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    Queued,
    Chunking,
    Summarizing,
    Postprocess,
    Done,
    Failed,
    Canceled,
}

/// The counts are of the input's chunks; those of a reduce are not among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub step: Step,
    pub pct: u32,
    pub chunks: u32,
    pub succeeded: u32,
    pub failed: u32,
    /// Of those that succeeded, how many took an earlier job's answer.
    pub reused: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Null if the model has no price.
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobResult {
    #[schema(value_type = String)]
    pub job_id: JobId,
    pub user_id: Option<String>,
    /// The reduced answer, or else the answers joined by newlines. Null past 1 MB.
    pub summary: Option<String>,
    pub chunks: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CountedError {
    pub code: String,
    pub message: String,
    pub count: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ResultView {
    pub index: u32,
    /// The row's `id` or `custom_id`.
    pub id: Option<Value>,
    pub source: String,
    /// The row, or `{"text"}` for a document's chunk. Null for a file's summary.
    #[schema(value_type = Value)]
    pub input: Option<Box<RawValue>>,
    pub status: ResultStatus,
    /// A failed result keeps whatever was generated.
    pub output: Option<String>,
    pub error: Option<Failure>,
    /// A retried position comes again with a higher generation, which wins.
    pub generation: u32,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    /// Taken from an earlier job, at no cost.
    pub reused: bool,
    /// `output` as JSON, if the job has a schema.
    #[schema(value_type = Value)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parsed: Option<Box<RawValue>>,
    /// The provider's whole reply, if the input is an OpenAI batch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<BatchResponse>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ResultStatus {
    Succeeded,
    Failed,
    Canceled,
}

impl Engine {
    /// All that the job record alone can tell.
    pub(super) fn view(&self, job: &Job) -> JobView {
        let (tally, state) = (&job.tally, state(job));
        let commonest_error = tally.commonest_error().map(|(error, count)| CountedError {
            code: error.code.clone(),
            message: error.message.clone(),
            count,
        });
        JobView {
            job_id: job.id,
            state,
            waiting_on: waiting_on(job, self.clock.now()),
            error: error(job),
            progress: progress(job, state),
            usage: JobUsage {
                input_tokens: tally.usage.input_tokens,
                output_tokens: tally.usage.output_tokens,
                cost_usd: priced(job, tally.cost),
            },
            result: None,
            commonest_error,
            tenant: job.origin.tenant.clone(),
            user_id: job.origin.user_id.clone(),
            queue: job.terms.queue.clone(),
            model: job.terms.model.clone(),
            max_tokens: job.terms.max_tokens.filter(|_| !job.terms.is_batch()),
            budget_usd: job.terms.budget.map(Money::usd),
            reduces: job.origin.reduces,
            created_at: job.origin.created_at.into(),
            ended_at: job.ended_at.map(Into::into),
            metadata: None,
        }
    }
}

pub(super) fn priced(job: &Job, cost: Money) -> Option<f64> {
    (job.terms.price.is_some() || cost > Money::ZERO).then(|| cost.usd())
}

pub(super) fn state(job: &Job) -> JobState {
    match job.state {
        State::Active if job.started_at.is_none() || job.turn == Turn::Awaited => JobState::Queued,
        State::Active => JobState::Running,
        State::Paused(_) => JobState::Paused,
        State::Succeeded => JobState::Succeeded,
        State::Failed(_) | State::Halted(Halt::Deadline) => JobState::Failed,
        State::Halted(Halt::Canceled) => JobState::Canceled,
    }
}

fn progress(job: &Job, state: JobState) -> Progress {
    let (tally, chunks) = (&job.tally, job.positions());
    let settled = tally.succeeded + tally.failed;
    let step = match state {
        JobState::Succeeded => Step::Done,
        JobState::Failed => Step::Failed,
        JobState::Canceled => Step::Canceled,
        _ if job.started_at.is_none() => Step::Queued,
        _ if job.extent.is_none() => Step::Chunking,
        _ if settled == chunks && job.retrying.is_none() => Step::Postprocess,
        _ => Step::Summarizing,
    };
    let pct = if matches!(job.state, State::Succeeded | State::Failed(_)) {
        100
    } else {
        let share = if job.origin.reduces { 90 } else { 99 };
        (u64::from(settled) * share / u64::from(chunks.max(1))) as u32
    };
    Progress {
        step,
        pct,
        chunks,
        succeeded: tally.succeeded,
        failed: tally.failed,
        reused: tally.reused,
    }
}

pub(super) fn error(job: &Job) -> Option<Failure> {
    match &job.state {
        State::Failed(failure) => Some(failure.clone()),
        State::Paused(reason)
            if ![code::PAUSED, code::INTERRUPTED].contains(&reason.code.as_str()) =>
        {
            Some(reason.clone())
        }
        State::Halted(Halt::Deadline) => {
            Some(Failure::new(code::DEADLINE, "the job did not finish by its deadline"))
        }
        _ => None,
    }
}

fn waiting_on(job: &Job, now: Timestamp) -> Option<Failure> {
    let start = job.terms.run_at.unwrap_or_default().max(job.origin.created_at);
    match &job.state {
        State::Paused(reason) => Some(reason.clone()),
        State::Active if now < start => {
            Some(Failure::new(code::SCHEDULED, format!("it starts at {start}")))
        }
        State::Active if job.turn == Turn::Awaited => {
            Some(Failure::new(code::USER_JOBS, "the user's earlier jobs have to finish first"))
        }
        State::Active => job.current_wait(now).map(|wait| wait.reason.clone()).or_else(|| {
            let message = format!(
                "no worker of the queue `{}` has taken it; start `promptmill worker`",
                job.terms.queue
            );
            (job.started_at.is_none() && now.since(start) > UNTAKEN_AFTER)
                .then(|| Failure::new(code::WORKER, message))
        }),
        State::Succeeded | State::Failed(_) | State::Halted(_) => None,
    }
}
