//! Batches at a provider's own Batch API, which answers within a day and charges half.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{BYTES_PER_TOKEN, BatchTag, CallId, QuotaHint, Rates, Resource, Timestamp, Usage};

/// A batch is checked again after this share of its age: soon at first, and then less often.
const CHECKS_PER_AGE: u32 = 4;
const CHECK_INTERVAL_MIN: Duration = Duration::from_secs(1);
const CHECK_INTERVAL_MAX: Duration = Duration::from_secs(60);

/// A deadline or a person is waiting for a canceled batch.
const CANCEL_CHECK_INTERVAL_MAX: Duration = Duration::from_secs(5);

/// A set of chunk indices.
pub type RowSet = RoaringBitmap;

/// What all the requests of one batch have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BatchTarget {
    pub provider: String,
    pub model: String,
    /// The path that they would be sent to live, such as `/v1/chat/completions`.
    pub endpoint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteBatch {
    /// Our own name for it, by which it is found if the reply to its create is lost.
    pub tag: BatchTag,
    pub target: BatchTarget,
    /// The rows that wait for it.
    pub rows: RowSet,
    pub requests: u32,
    /// An estimate of its input.
    pub tokens: u64,
    pub progress: BatchProgress,
    /// The job's options or budget have changed since its rows were parked.
    pub is_stale: bool,
}

/// The part of a batch that changes as it is checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchProgress {
    pub stage: BatchStage,
    /// The provider's name for it.
    pub id: Option<String>,
    /// When its upload, and later its create, began.
    pub created_at: Timestamp,
    pub check_at: Timestamp,
    /// Since when its checks have been failing, or have not found it.
    pub failing_since: Option<Timestamp>,
}

/// How far a batch at a provider has come.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[deny(missing_docs)]
pub enum BatchStage {
    /// Its requests are being sent. The provider has no batch yet.
    Uploading,
    /// The provider has been asked to create it, and may have done so.
    Creating,
    /// The provider is checking it, and may yet refuse it.
    Validating,
    /// The provider is working on it.
    Running,
    /// The provider has been asked to stop it.
    Canceling,
    /// It has ended, and its results are being stored.
    Collecting,
    /// Its results are stored.
    Collected,
    /// None of its requests ran. They go into another batch.
    Refused,
}

impl BatchStage {
    /// All that is left is to remove it from the provider.
    pub(crate) fn is_over(self) -> bool {
        matches!(self, Self::Collected | Self::Refused)
    }
}

impl BatchProgress {
    pub fn starting(stage: BatchStage, now: Timestamp) -> Self {
        Self { stage, id: None, created_at: now, check_at: now, failing_since: None }
    }

    /// After a check that found it at `stage`.
    pub fn checked(&self, stage: BatchStage, now: Timestamp) -> Self {
        let longest = match stage {
            BatchStage::Canceling => CANCEL_CHECK_INTERVAL_MAX,
            _ => CHECK_INTERVAL_MAX,
        };
        let check_at = now + check_interval(self.created_at, now).min(longest);
        Self { stage, check_at, failing_since: None, ..self.clone() }
    }

    /// After a check that failed.
    pub fn failed(&self, now: Timestamp) -> Self {
        let since = self.failing_since.unwrap_or(now);
        let check_at = now + check_interval(since, now);
        Self { check_at, failing_since: Some(since), ..self.clone() }
    }

    pub fn failing_for(&self, now: Timestamp) -> Duration {
        self.failing_since.map_or(Duration::ZERO, |since| now.since(since))
    }
}

fn check_interval(since: Timestamp, now: Timestamp) -> Duration {
    (now.since(since) / CHECKS_PER_AGE).clamp(CHECK_INTERVAL_MIN, CHECK_INTERVAL_MAX)
}

/// The `custom_id` of one request. It fits Anthropic's rule, `[a-zA-Z0-9_-]{1,64}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineId {
    pub tag: BatchTag,
    pub row: u32,
    pub call: CallId,
}

impl fmt::Display for LineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tag, row, call: CallId { step, item, turn, .. } } = self;
        write!(f, "{tag}-{row}-{step}-{item}-{turn}")
    }
}

impl FromStr for LineId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        fn next<'a, T: FromStr>(parts: &mut impl Iterator<Item = &'a str>) -> Result<T, ()> {
            parts.next().and_then(|part| part.parse().ok()).ok_or(())
        }
        let parts = &mut text.split('-');
        let (tag, row) = (next(parts)?, next(parts)?);
        let (step, item, turn) = (next(parts)?, next(parts)?, next(parts)?);
        Ok(Self { tag, row, call: CallId { step, item, turn, tool_call: None } })
    }
}

/// How much a provider will hold in its queue, as learned from its refusals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueQuota {
    /// The limit on queued input tokens, if the provider has named it.
    pub stated: Option<u64>,
    /// The most estimated tokens to put into one batch.
    pub tokens_per_batch: u64,
}

impl QueueQuota {
    /// After a batch of `tokens` was refused. `was_alone` if no other of the job's batches was in
    /// the queue, so that its own size may have been the cause.
    pub fn after_refusal(
        known: Option<Self>,
        stated: Option<u64>,
        tokens: u64,
        was_alone: bool,
    ) -> Option<Self> {
        let Some(limit) = stated else {
            let halved = Self { stated, tokens_per_batch: tokens / 2 };
            return if was_alone { Some(halved) } else { known };
        };
        let tokens_per_batch = if was_alone && tokens <= limit {
            // The estimate was too low, or others use the queue. No text has more tokens than
            // bytes, so a smaller batch than that would not help.
            (tokens * 2 / 3).max(limit / BYTES_PER_TOKEN)
        } else {
            limit * 9 / 10
        };
        Some(Self { stated, tokens_per_batch })
    }

    /// A limit that was only guessed may have been a passing one.
    pub fn after_success(self) -> Self {
        let growth = if self.stated.is_some() { 0 } else { self.tokens_per_batch / 2 };
        Self { tokens_per_batch: self.tokens_per_batch.saturating_add(growth), ..self }
    }
}

/// How quickly live calls would go, as measured on the one that is tried before the first batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LivePace {
    call_seconds: f64,
    /// The time between two calls that the tightest rate limit allows.
    spacing_seconds: f64,
}

impl LivePace {
    pub fn measure(latency: Duration, usage: Usage, configured: Rates, stated: QuotaHint) -> Self {
        let spacing = |resource| {
            let used = match resource {
                Resource::Requests => 1,
                Resource::Tokens => usage.total(),
                Resource::InputTokens => usage.input_tokens,
                Resource::OutputTokens => usage.output_tokens,
            };
            let limits = configured.of(resource).into_iter().chain(stated.per_minute[resource]);
            limits.min().map_or(0.0, |limit| 60.0 * used as f64 / limit.max(1) as f64)
        };
        let spacing_seconds = Resource::ALL.into_iter().map(spacing).fold(0.0, f64::max);
        Self { call_seconds: latency.as_secs_f64(), spacing_seconds }
    }

    pub fn slower(self, other: Self) -> Self {
        Self {
            call_seconds: self.call_seconds.max(other.call_seconds),
            spacing_seconds: self.spacing_seconds.max(other.spacing_seconds),
        }
    }

    /// For so many calls, of which each row makes `steps` one after the other.
    pub fn time_for(self, calls: u64, steps: usize, concurrency: u32) -> Duration {
        let per_call = self.spacing_seconds.max(self.call_seconds / f64::from(concurrency));
        let seconds = calls as f64 * per_call + steps as f64 * self.call_seconds;
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}
