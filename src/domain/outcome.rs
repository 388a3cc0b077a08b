//! What one call to a model can come to.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The values of [`Failure::code`]. Users match on them, so they never change.
pub mod code {
    pub const RATE_LIMITED: &str = "rate_limited";

    pub const TIMEOUT: &str = "timeout";
    pub const CONNECTION: &str = "connection_error";
    pub const SERVER_ERROR: &str = "server_error";
    pub const BAD_RESPONSE: &str = "bad_response";

    pub const BAD_KEY: &str = "invalid_api_key";
    pub const NO_CREDIT: &str = "insufficient_quota";
    pub const UNKNOWN_MODEL: &str = "model_not_found";
    pub const UNREACHABLE: &str = "provider_unreachable";

    pub const BAD_REQUEST: &str = "invalid_request";
    pub const CONTEXT_OVERFLOW: &str = "context_length_exceeded";
    pub const REFUSED: &str = "refused";
    pub const TRUNCATED: &str = "truncated";
    pub const INVALID_ANSWER: &str = "invalid_answer";

    pub const CHUNKS_FAILED: &str = "chunks_failed";
    pub const BAD_INPUT: &str = "invalid_input";
    pub const FAILED_EARLIER: &str = "failed_earlier";
    pub const WORKER_LOST: &str = "worker_lost";
    pub const DEADLINE: &str = "deadline_exceeded";
    pub const EXCEEDS_LIMIT: &str = "exceeds_rate_limit";

    pub const PAUSED: &str = "paused";
    pub const INTERRUPTED: &str = "interrupted";
    pub const BUDGET: &str = "budget";
    pub const OUTAGE: &str = "provider_outage";
    pub const UNKNOWN_PROVIDER: &str = "unknown_provider";

    pub const RPM: &str = "rpm";
    pub const TPM: &str = "tpm";
    pub const CONCURRENCY: &str = "max_concurrency";
    pub const SCHEDULED: &str = "run_at";
    pub const USER_JOBS: &str = "jobs_per_user";
    pub const WORKER: &str = "worker";
}

/// Why a call, a chunk or a job did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

impl Failure {
    /// Failures are kept in job records, which must stay small whatever a provider says.
    pub const MESSAGE_BYTES_MAX: usize = 500;

    pub fn new(code: &str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > Self::MESSAGE_BYTES_MAX {
            message.truncate(message.floor_char_boundary(Self::MESSAGE_BYTES_MAX));
            message.push('…');
        }
        Self { code: code.to_owned(), message }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

/// The innermost error says what happened; the outer ones only name layers.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// One call, classified by what should happen next. `usage` is `None` where the provider gave none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Answer {
        text: String,
        usage: Option<Usage>,
    },
    /// Slow down. No attempt is spent.
    Throttled {
        failure: Failure,
        retry_after: Option<Duration>,
    },
    /// Try again. `maybe_billed` if the model may have run, as after a timeout or a cut reply.
    Transient {
        failure: Failure,
        retry_after: Option<Duration>,
        maybe_billed: bool,
    },
    /// No call can succeed until a person acts: pause the job.
    Blocked(Failure),
    /// This request can never succeed. What was generated and billed is kept.
    Permanent {
        failure: Failure,
        text: Option<String>,
        usage: Option<Usage>,
    },
}

/// What a reply's headers say about the quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QuotaHint {
    pub requests_per_minute: Option<u64>,
    pub requests_remaining: Option<u64>,
    pub tokens_per_minute: Option<u64>,
    pub tokens_remaining: Option<u64>,
}
