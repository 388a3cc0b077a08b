//! The rate limiter's decisions: when the next call may start, and how many may be in flight.
//!
//! A [`Quota`] is the record of one limit, which all workers share. Each worker reserves start times
//! in it, and brings [`Feedback`] on what its calls have met. The other types here are a worker's
//! own: [`RefusalDetector`], [`SlowStart`] and [`LatencyTracker`].

mod breaker;
mod feedback;
mod hint;
mod holders;
mod latency;
mod learned;
mod meter;
mod rates;
mod refusals;
mod shared;
mod slow_start;
mod tokens;

pub use self::breaker::Outage;
pub use self::feedback::{Feedback, Slowdown};
pub use self::hint::QuotaHint;
pub use self::holders::Holders;
pub use self::latency::{AnsweredCall, CONCURRENCY_DEFAULT, CONCURRENCY_MAX, LatencyTracker};
pub use self::rates::{PerResource, Rates, Resource};
pub use self::refusals::{AcceptedRate, RefusalDetector};
pub(crate) use self::shared::HOLD_MAX;
pub use self::shared::{Quota, asked_to_slow_down};
pub use self::slow_start::SlowStart;
pub use self::tokens::{TokenCounting, TokenEstimate, UsualCharge};
