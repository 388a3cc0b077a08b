//! A call that a chunk has begun, and has no result for yet.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::quota::HOLD_MAX;
use super::{CallId, Digest, Failure, Timestamp, doubled, is_default};

pub(super) const BACKOFF_FIRST: Duration = Duration::from_millis(500);
pub(crate) const BACKOFF_MAX: Duration = Duration::from_secs(120);

/// The limiter does the real waiting after a 429. This backoff only keeps a request that is always
/// refused from looping at full speed.
const THROTTLED_BACKOFF_FIRST: Duration = Duration::from_millis(20);
const THROTTLED_BACKOFF_MAX: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenCall {
    #[serde(skip_serializing_if = "is_default")]
    pub id: CallId,
    /// A cache entry under this key may point to the chunk: its worker may have stored the entry,
    /// and died before it stored the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_key: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub throttles: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub not_before: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub last_failure: Option<Box<Failure>>,
    /// What was wrong with the last answer. The next attempt tells the model.
    #[serde(skip_serializing_if = "is_default")]
    pub rejection: Option<Box<str>>,
    /// Stored before a tool that is not idempotent is called, and cleared once its outcome is known.
    #[serde(skip_serializing_if = "is_default")]
    pub may_have_acted: bool,
    /// The tool's outcome was unknown, and a person has since asked for the row to run again.
    #[serde(skip_serializing_if = "is_default")]
    pub may_repeat: bool,
    /// It waits for a provider's batch. Whoever stores its result, or calls it live, clears this.
    #[serde(skip_serializing_if = "is_default")]
    pub is_batched: bool,
}

impl OpenCall {
    /// The part of it that the chunk's next generation needs, if any.
    pub(super) fn reopened(&self) -> Option<Self> {
        let may_repeat = self.may_have_acted || self.may_repeat;
        let call = Self { id: self.id, cache_key: self.cache_key, may_repeat, ..Self::default() };
        (may_repeat || call.cache_key.is_some()).then_some(call)
    }

    pub(super) fn forget_attempts(&mut self) {
        let Self { id, cache_key, may_have_acted, may_repeat, .. } = *self;
        *self = Self { id, cache_key, may_have_acted, may_repeat, ..Self::default() };
    }

    /// Waits after a 429, which does not count as an attempt.
    pub(super) fn throttle(&mut self, retry_after: Option<Duration>, now: Timestamp) {
        let backoff = doubled(THROTTLED_BACKOFF_FIRST, self.throttles).min(THROTTLED_BACKOFF_MAX);
        self.throttles += 1;
        self.wait(backoff, retry_after, now);
    }

    /// Counts an attempt, and waits. `jitter` is between 0 and 1.
    pub(super) fn back_off(&mut self, retry_after: Option<Duration>, jitter: f64, now: Timestamp) {
        let backoff = doubled(BACKOFF_FIRST, self.attempts).min(BACKOFF_MAX);
        self.attempts += 1;
        self.wait(backoff.mul_f64(1.0 - jitter / 2.0), retry_after, now);
    }

    /// Counts an attempt for an invalid answer. There is no backoff, since waiting would not help.
    pub(super) fn reject(&mut self, failure: &Failure) {
        self.attempts += 1;
        self.rejection = Some(failure.message.as_str().into());
    }

    fn wait(&mut self, backoff: Duration, retry_after: Option<Duration>, now: Timestamp) {
        self.not_before = now + backoff.max(retry_after.unwrap_or_default().min(HOLD_MAX));
    }
}
