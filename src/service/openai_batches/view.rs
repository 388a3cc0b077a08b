//! A job as the batch object of OpenAI's API. Times are Unix seconds.

use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::NewBatch;
use super::ids::{BatchFileId, BatchId, Part};
use crate::domain::{Failure, Halt, Job, State, Timestamp};

#[derive(Serialize, ToSchema)]
pub struct BatchView {
    pub id: String,
    object: &'static str,
    #[serde(flatten)]
    asked: NewBatch,
    model: Option<String>,
    status: BatchStatus,
    /// Why the input was refused, or why a batch in progress is paused.
    errors: Option<BatchErrors>,
    output_file_id: Option<String>,
    error_file_id: Option<String>,
    request_counts: RequestCounts,
    /// Reasoning tokens are not counted apart; each response has its own.
    usage: Value,
    created_at: u64,
    in_progress_at: Option<u64>,
    expires_at: Option<u64>,
    finalizing_at: Option<u64>,
    completed_at: Option<u64>,
    failed_at: Option<u64>,
    expired_at: Option<u64>,
    cancelling_at: Option<u64>,
    cancelled_at: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum BatchStatus {
    Validating,
    Failed,
    InProgress,
    Finalizing,
    Completed,
    Expired,
    Cancelling,
    Cancelled,
}

#[derive(Serialize, ToSchema)]
struct RequestCounts {
    total: u32,
    completed: u32,
    failed: u32,
}

#[derive(Serialize, ToSchema)]
struct BatchErrors {
    object: &'static str,
    data: Vec<BatchError>,
}

#[derive(Serialize, ToSchema)]
struct BatchError {
    #[serde(flatten)]
    failure: Failure,
    param: Option<String>,
    line: Option<u64>,
}

pub fn seconds(time: Timestamp) -> u64 {
    time.0 / 1000
}

impl BatchView {
    pub(super) fn new(job: &Job, asked: NewBatch) -> Self {
        use BatchStatus::{Cancelled, Cancelling, Completed, Expired, Failed};
        let (status, counters, total) = (BatchStatus::of(job), &job.counters, job.positions());
        let ended =
            |statuses: &[_]| job.ended_at.filter(|_| statuses.contains(&status)).map(seconds);
        let file = |part| BatchFileId::of(job, part).map(|id| id.to_string());
        let problem = match &job.state {
            State::Paused(reason) => Some(reason),
            State::Failed(failure) if status == Failed => Some(failure),
            _ => None,
        };
        Self {
            id: BatchId(job.id).to_string(),
            object: "batch",
            asked,
            model: job.options.is_batch_file().then(|| job.options.model.clone()),
            status,
            errors: problem.map(BatchErrors::of),
            output_file_id: file(Part::Output),
            error_file_id: file(Part::Errors),
            request_counts: RequestCounts {
                total,
                completed: counters.succeeded,
                // In the end, what never ran is in the error file too.
                failed: if job.is_final() { total - counters.succeeded } else { counters.failed },
            },
            usage: json!({
                "input_tokens": counters.usage.input_tokens,
                "input_tokens_details": {"cached_tokens": counters.usage.cache_read_tokens},
                "output_tokens": counters.usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": counters.usage.total(),
            }),
            created_at: seconds(job.origin.created_at),
            in_progress_at: job
                .size
                .map(|_| seconds(job.started_at.unwrap_or(job.origin.created_at))),
            expires_at: job.options.deadline.map(seconds),
            finalizing_at: ended(&[Completed]),
            completed_at: ended(&[Completed]),
            failed_at: ended(&[Failed]),
            expired_at: ended(&[Expired]),
            cancelling_at: ended(&[Cancelling, Cancelled]),
            cancelled_at: ended(&[Cancelled]),
        }
    }
}

impl BatchStatus {
    fn of(job: &Job) -> Self {
        match (&job.state, job.size) {
            (State::Halted(Halt::Canceled), _) if job.is_final() => Self::Cancelled,
            (State::Halted(Halt::Canceled), _) => Self::Cancelling,
            (State::Halted(Halt::Deadline), _) if job.is_final() => Self::Expired,
            (State::Halted(Halt::Deadline), _) => Self::Finalizing,
            (State::Failed(_), None) => Self::Failed,
            // However many of its requests have failed.
            (State::Succeeded | State::Failed(_), _) => Self::Completed,
            (State::Active | State::Paused(_), None) => Self::Validating,
            (State::Active | State::Paused(_), Some(_)) => Self::InProgress,
        }
    }
}

impl BatchErrors {
    fn of(failure: &Failure) -> Self {
        let place = failure.message.split_once(": ").map(|(place, _)| place);
        let line = place.and_then(|place| place.rsplit_once(", line ")?.1.parse().ok());
        Self {
            object: "list",
            data: vec![BatchError { failure: failure.clone(), param: None, line }],
        }
    }
}
