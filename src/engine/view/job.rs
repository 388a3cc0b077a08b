//! A job, as users see it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::batches::{RemoteBatchView, batches};
use super::waiting::waiting_on;
use crate::domain::{
    Failure, Halt, Job, JobAdmission, JobId, Money, Price, State, StepCounters, Timestamp, Usage,
    code,
};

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
    /// What its tokens cost, fixed when it was submitted. For a batch file, the highest of its
    /// models' prices.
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

/// The cost in US dollars, or `None` if it is unknown for lack of a price.
pub fn priced(job: &Job, cost: Money) -> Option<f64> {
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
    if !job.options.is_flow() {
        return job.options.model.clone();
    }
    let names: BTreeSet<_> = job.options.priced_models.iter().map(|it| it.model.as_str()).collect();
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

pub fn error(job: &Job) -> Option<Failure> {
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
