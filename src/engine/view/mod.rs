//! Jobs and results as users see them, in the CLI's JSON and over HTTP.

mod batches;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::ToSchema;

pub use self::batches::RemoteBatchView;
use self::batches::{batches, waiting_on_batches};
use super::passthrough::BatchResponse;
use crate::domain::{
    Chunk, Failure, Halt, Job, JobAdmission, JobId, Money, Price, State, StepCounters, Timestamp,
    Usage, Verdict, code,
};
use crate::ports::Stall;

/// If no worker has begun a job after this long, its status says so.
const UNTAKEN_AFTER: Duration = Duration::from_secs(5);

/// Any worker would have swept a job that has been due for this long. On Lambda that takes a minute.
const UNSWEPT_AFTER: Duration = Duration::from_secs(90);

/// A job, as it was at one moment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct JobView {
    /// Names the job in every interface.
    #[schema(value_type = String)]
    pub job_id: JobId,
    /// The name that it was given, or else its input's. Null for a job from before there were names.
    #[serde(default)]
    pub name: Option<String>,
    /// The job's state.
    pub state: JobState,
    /// Why an unfinished job is not at full speed.
    pub waiting_on: Option<Failure>,
    /// Whether it waits out an outage of a provider that has never answered, as at a wrong address.
    #[serde(default)]
    pub provider_never_answered: bool,
    /// Why it has failed, or the fault that has paused it.
    pub error: Option<Failure>,
    /// How far it has come.
    pub progress: Progress,
    /// What its calls have used so far.
    pub usage: JobUsage,
    /// Null until the job has succeeded, and in listings and progress events.
    pub result: Option<JobResult>,
    /// What most of its failed chunks failed with.
    pub commonest_error: Option<CountedError>,
    /// Whose job it is.
    pub tenant: String,
    /// As it was submitted.
    pub user_id: Option<String>,
    /// The queue whose workers serve it.
    pub queue: String,
    /// The model that it calls now.
    pub model: String,
    /// The bound on each answer.
    pub max_tokens: Option<u32>,
    /// The cap on its cost.
    pub budget_usd: Option<f64>,
    /// What its tokens cost, fixed when it was submitted. For a batch, the highest of its models' prices.
    pub price: Option<Price>,
    /// Whether the job ends in one summary for each file.
    pub reduces: bool,
    /// When it was submitted.
    pub created_at: jiff::Timestamp,
    /// When it succeeded, failed or was canceled.
    pub ended_at: Option<jiff::Timestamp>,
    /// Null in listings and progress events.
    pub metadata: Option<Map<String, Value>>,
    /// How each step of a flow has fared, in the rows that are finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepView>,
    /// What reading its input left out or had to guess. Null until an upload has been read, and in
    /// listings and progress events.
    #[serde(default)]
    pub warnings: Option<Vec<String>>,
    /// Whether its calls go through the provider's Batch API. False again once they have been taken
    /// back for its deadline.
    #[serde(default)]
    pub batch: bool,
    /// Its batches there: the current ones, and the last 20 that are over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub batches: Vec<RemoteBatchView>,
    /// How much more those would have cost as live calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_usd: Option<f64>,
}

/// A job's state.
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
#[deny(missing_docs)]
pub enum JobState {
    /// No worker has begun it.
    Queued,
    /// Workers are on it.
    Running,
    /// It goes on once it is resumed.
    Paused,
    /// Every chunk has its answer.
    Succeeded,
    /// A chunk or the input was bad, or the deadline passed.
    Failed,
    /// It was stopped for good.
    Canceled,
}

#[deny(missing_docs)]
impl JobState {
    /// Nothing more will happen until a person acts.
    pub fn is_at_rest(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// What a job is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[deny(missing_docs)]
pub enum Step {
    /// It has not begun.
    Queued,
    /// Its upload is being split.
    Chunking,
    /// Its chunks are being answered.
    Summarizing,
    /// The answers are being reduced.
    Postprocess,
    /// It has succeeded.
    Done,
    /// It has failed.
    Failed,
    /// It was canceled.
    Canceled,
}

/// The counts are of the input's chunks; those of a reduce are not among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct Progress {
    /// What the job is busy with.
    pub step: Step,
    /// From 0 to 100.
    pub pct: u32,
    /// How many there are in all.
    pub chunks: u32,
    /// How many have an answer.
    pub succeeded: u32,
    /// How many have failed for good.
    pub failed: u32,
    /// Of those that succeeded, how many took an earlier job's answer.
    pub reused: u32,
}

/// What a job's calls have used.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct JobUsage {
    /// Sent to the model.
    pub input_tokens: u64,
    /// Generated by it.
    pub output_tokens: u64,
    /// Null if the model has no price.
    pub cost_usd: Option<f64>,
}

/// One step of a flow.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct StepView {
    /// As in the flow.
    pub name: String,
    /// In how many rows it has a value.
    pub succeeded: u32,
    /// In how many rows it was skipped.
    pub skipped: u32,
    /// How many rows have failed in it.
    pub failed: u32,
    /// What its calls have used.
    pub usage: JobUsage,
}

/// The overall result of a job that has succeeded.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct JobResult {
    /// The job's own id.
    #[schema(value_type = String)]
    pub job_id: JobId,
    /// As it was submitted.
    pub user_id: Option<String>,
    /// The reduced answer, or else the answers joined by newlines. Null past 1 MB.
    pub summary: Option<String>,
    /// How many chunks the input had.
    pub chunks: u32,
}

/// An error that several chunks share.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct CountedError {
    /// Their common code.
    pub code: String,
    /// The message of one of them.
    pub message: String,
    /// How many they are.
    pub count: u32,
    /// The step of a flow that this one failed in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

/// One chunk's answer or error.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[deny(missing_docs)]
pub struct ResultView {
    /// Its position in the input, from 0.
    pub index: u32,
    /// The row's `id` or `custom_id`.
    pub id: Option<Value>,
    /// The file or field that it came from.
    pub source: String,
    /// The row, or `{"text"}` for a document's chunk. Null for a file's summary.
    #[schema(value_type = Value)]
    pub input: Option<Box<RawValue>>,
    /// Whether it has an answer.
    pub status: ResultStatus,
    /// A failed result keeps whatever was generated.
    pub output: Option<String>,
    /// Why it has failed.
    pub error: Option<Failure>,
    /// A retried position comes again with a higher generation, which wins.
    pub generation: u32,
    /// The provider of the call that gave it. Null if there was no such call.
    pub provider: Option<String>,
    /// That call's model.
    pub model: Option<String>,
    /// How long that call took.
    pub latency_ms: Option<u64>,
    /// What its calls have used. A reused result keeps the original's.
    pub usage: Usage,
    /// Null if the model has no price.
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
    /// For a flow: an object with each step's value, which is null if the step has none.
    #[schema(value_type = Value)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<Box<RawValue>>,
}

/// How a chunk has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[deny(missing_docs)]
pub enum ResultStatus {
    /// It has an answer.
    Succeeded,
    /// It has an error, and a retry would run it again.
    Failed,
    /// The job was stopped before it had either.
    Canceled,
}

impl JobView {
    /// The parts of the view that are in the job record.
    pub(crate) fn of(job: &Job, now: Timestamp) -> Self {
        let (counters, state) = (&job.counters, JobState::of(job));
        let commonest_error = counters.commonest_error().map(|(error, count)| CountedError {
            code: error.code.clone(),
            message: error.message.clone(),
            count,
            step: error.step.clone(),
        });
        Self {
            job_id: job.id,
            name: job.origin.name.clone(),
            state,
            waiting_on: waiting_on(job, now),
            provider_never_answered: job
                .current_wait(now)
                .is_some_and(|wait| wait.provider_never_answered),
            error: error(job),
            progress: progress(job, state),
            usage: usage_of(job, counters.usage, counters.cost),
            result: None,
            commonest_error,
            tenant: job.origin.tenant.clone(),
            user_id: job.origin.user_id.clone(),
            queue: job.options.queue.clone(),
            model: models(job),
            max_tokens: job.options.max_tokens.filter(|_| !job.options.is_batch_file()),
            budget_usd: job.options.budget.map(Money::usd),
            price: job.options.price,
            reduces: job.origin.reduces,
            created_at: job.origin.created_at.into(),
            ended_at: job.ended_at.map(Into::into),
            metadata: None,
            steps: steps(job),
            warnings: None,
            batch: job.options.uses_batch_api && !job.batching.is_taken_back,
            batches: batches(job),
            saved_usd: (!counters.saved.is_zero()).then(|| counters.saved.usd()),
        }
    }
}

pub(super) fn priced(job: &Job, cost: Money) -> Option<f64> {
    (job.options.price.is_some() || cost > Money::ZERO).then(|| cost.usd())
}

impl JobState {
    pub(crate) fn of(job: &Job) -> Self {
        match job.state {
            State::Active if job.started_at.is_none() || job.admission == JobAdmission::Awaited => {
                Self::Queued
            }
            State::Active => Self::Running,
            State::Paused(_) => Self::Paused,
            State::Succeeded => Self::Succeeded,
            State::Failed(_) | State::Halted(Halt::Deadline) => Self::Failed,
            State::Halted(Halt::Canceled) => Self::Canceled,
        }
    }
}

fn models(job: &Job) -> String {
    if job.options.step_names.is_empty() {
        return job.options.model.clone();
    }
    let names: BTreeSet<_> = job.options.step_models.iter().map(|it| it.model.as_str()).collect();
    Vec::from_iter(names).join(", ")
}

fn steps(job: &Job) -> Vec<StepView> {
    let view = |(place, name): (usize, &String)| {
        let StepCounters { succeeded, skipped, failed, usage, cost } =
            job.counters.steps.get(place).copied().unwrap_or_default();
        StepView {
            name: name.clone(),
            succeeded,
            skipped,
            failed,
            usage: usage_of(job, usage, cost),
        }
    };
    job.options.step_names.iter().enumerate().map(view).collect()
}

fn usage_of(job: &Job, usage: Usage, cost: Money) -> JobUsage {
    JobUsage {
        input_tokens: usage.input_tokens,
        output_tokens: usage.output_tokens,
        cost_usd: priced(job, cost),
    }
}

fn progress(job: &Job, state: JobState) -> Progress {
    let (counters, chunks) = (&job.counters, job.positions());
    let settled = counters.succeeded + counters.failed;
    let step = match state {
        JobState::Succeeded => Step::Done,
        JobState::Failed => Step::Failed,
        JobState::Canceled => Step::Canceled,
        _ if job.started_at.is_none() => Step::Queued,
        _ if job.size.is_none() => Step::Chunking,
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
        succeeded: counters.succeeded,
        failed: counters.failed,
        reused: counters.reused,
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
    let start = job.options.run_at.unwrap_or_default();
    match &job.state {
        State::Paused(reason) => Some(reason.clone()),
        State::Active if now < start => {
            Some(Failure::new(code::SCHEDULED, format!("it starts at {start}")))
        }
        State::Active if job.admission == JobAdmission::Awaited => {
            Some(Failure::new(code::USER_JOBS, "the user's earlier jobs have to finish first"))
        }
        State::Active => job
            .current_wait(now)
            .map(|wait| wait.reason.clone())
            .or_else(|| no_worker(job, now))
            .or_else(|| waiting_on_batches(job))
            .or_else(|| job.is_slowed_by_budget().then(slowed_by_budget)),
        State::Succeeded | State::Failed(_) | State::Halted(_) => None,
    }
}

fn slowed_by_budget() -> Failure {
    let message = "the budget has room for fewer calls at once than the concurrency allows; raise it, or lower the option `max_tokens`";
    Failure::new(code::BUDGET, message)
}

fn no_worker(job: &Job, now: Timestamp) -> Option<Failure> {
    let start = job.options.run_at.unwrap_or_default().max(job.origin.created_at);
    let (is_overdue, what) = match job.started_at {
        None => (now.since(start) > UNTAKEN_AFTER, "has taken it"),
        Some(_) => (job.due.is_some_and(|due| now.since(due) > UNSWEPT_AFTER), "is running"),
    };
    let queue = &job.options.queue;
    let message = || format!("no worker of the queue `{queue}` {what}; start `promptmill worker`");
    is_overdue.then(|| Failure::new(code::WORKER, message()))
}

/// Tenants read this, so it names no file.
pub(super) fn stalled(stall: Stall) -> Failure {
    match stall {
        Stall::DiskFull => Failure::new(
            code::DISK_FULL,
            "the disk that holds promptmill's data is full; free some space, or delete jobs",
        ),
        Stall::Locked => Failure::new(
            code::STORAGE_LOCKED,
            "another process keeps promptmill's data locked; if it is suspended, resume or end it",
        ),
    }
}

impl ResultStatus {
    /// A chunk that never settled reads as canceled.
    pub(super) fn of(chunk: Option<&Chunk>) -> Self {
        match chunk.and_then(Chunk::settlement).map(|settled| &settled.verdict) {
            Some(Verdict::Answered | Verdict::Reused) => Self::Succeeded,
            Some(Verdict::Failed(_)) => Self::Failed,
            Some(Verdict::Canceled) | None => Self::Canceled,
        }
    }
}
