//! One result, as users see it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::domain::{Chunk, Failure, Usage, Verdict};
use crate::engine::passthrough::BatchResponse;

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
    /// The provider's whole reply, if the input is an OpenAI batch file.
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

impl ResultStatus {
    /// A chunk that never settled reads as canceled.
    pub(in crate::engine) fn of(chunk: Option<&Chunk>) -> Self {
        match chunk.and_then(Chunk::settlement).map(|settled| &settled.verdict) {
            Some(Verdict::Answered | Verdict::Reused) => Self::Succeeded,
            Some(Verdict::Failed(_)) => Self::Failed,
            Some(Verdict::Canceled) | None => Self::Canceled,
        }
    }
}
