//! What a worker tells the shared quota.

use super::hint::QuotaHint;
use super::rates::PerResource;
use crate::domain::{Failure, Timestamp};

/// What one worker has seen since it last updated the shared quota.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Feedback {
    pub hint: QuotaHint,
    /// Calls started, less calls refused. Negative if the refused ones had been reported as started.
    pub accepted: i64,
    /// Isolated refusals, which do not show a limit.
    pub stray_refusals: u32,
    /// Calls a second that the provider has lately accepted from this worker, or zero if the worker
    /// already follows a learned limit.
    pub unpaced_rate: f64,
    /// Set if refusals have shown a limit.
    pub slowdown: Option<Slowdown>,
    /// A refusal whose `Retry-After` all workers should wait for, and when that ends.
    pub hold: Option<(Failure, Timestamp)>,
    /// What was reserved, less what was charged.
    pub unused: PerResource<i64>,
    /// When the latest call that was answered began.
    pub answered: Option<Timestamp>,
    pub failed_probe: Option<Failure>,
}

/// A run of refusals that is too dense to be chance.
#[derive(Clone, Debug, PartialEq)]
pub struct Slowdown {
    /// The quota's epoch when the refused calls were let through.
    pub epoch: u64,
    /// The latest refusal, in the provider's own words.
    pub refusal: Failure,
}
