//! Finds a limit that nobody states, from refusals alone.
//!
//! A run of refusals means that the provider's token bucket is empty, so what it accepted between
//! two such runs is its rate. The pace restarts just below that rate and climbs, slowly at first,
//! until the next run measures it again. TCP CUBIC does the same. So the pace follows a limit that
//! moves, and outgrows one that is gone.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::meter::Meter;
use crate::domain::Timestamp;

/// The share of the measured rate at which the pace restarts.
const RESTART_AT: f64 = 0.97;

/// The limit is forgotten once the pace is 64 times what was measured.
const OUTGROWN_AFTER_DOUBLINGS: f64 = 6.0;

/// A short span measures noise, so the measurement before counts for this much of the next.
const PRIOR_SECONDS: f64 = 0.2;
const PRIOR_CALLS: f64 = 10.0;

/// Fewer accepted calls are no measurement: the provider may be refusing everything for a while.
const MEASURED_CALLS_MIN: i64 = 3;

/// One measurement lowers the rate by at most this factor.
const FALL_MAX: f64 = 3.0;

/// A measurement within these factors of the one before confirms it.
const AGREEMENT: Range<f64> = 0.9..1.2;

/// Stray refusals after a guess suggest that the run behind it was chance too. Each of them raises
/// the pace as much as this many accepted calls.
const CALLS_PER_STRAY_REFUSAL: f64 = 10.0;

/// A longer gap between calls is a lack of work, which says nothing about the provider.
const IDLE_GAP: Duration = Duration::from_secs(1);

/// A rate that nobody has used for this long is cheaper to learn again than to be wrong about.
const UNUSED_MAX: Duration = Duration::from_secs(15);

/// Calls pause after a run of refusals, or an empty bucket would refuse the first that is early.
/// The pause grows for as long as nothing is accepted.
const PAUSE_MIN: Duration = Duration::from_millis(100);
const PAUSE_MAX: Duration = Duration::from_secs(8);

/// In calls a second.
const FIRST_GUESS_MIN: f64 = 1.0;
const RATE_MIN: f64 = 1.0 / 60.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedLimit {
    /// Calls a second.
    measured: f64,
    confidence: Confidence,
    /// When the current measurement began, and how many calls have been accepted since.
    since: Timestamp,
    accepted: i64,
    /// Counted only while the rate is a guess.
    stray_refusals: u32,
    meter: Meter,
}

/// The better a rate is known, the longer the pace stays near it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Confidence {
    /// From one worker's calls, before anything was measured.
    Guess,
    /// The last two measurements differ.
    Unconfirmed,
    Confirmed,
}

impl Confidence {
    /// The pace has doubled once both this many seconds and this many calls have passed.
    fn doubles_after(self) -> (f64, f64) {
        match self {
            Self::Guess => (3.0, 50.0),
            Self::Unconfirmed => (6.0, 30.0),
            Self::Confirmed => (10.0, 120.0),
        }
    }
}

impl LearnedLimit {
    pub fn guess(accepted_rate: f64, retry_at: Timestamp, now: Timestamp) -> Self {
        let mut limit = Self {
            measured: accepted_rate.max(FIRST_GUESS_MIN),
            confidence: Confidence::Guess,
            since: retry_at.max(now + PAUSE_MIN),
            accepted: 0,
            stray_refusals: 0,
            meter: Meter::default(),
        };
        limit.meter.drain(limit.since);
        limit
    }

    /// A first guess is one worker's share of the limit. The other workers add theirs.
    pub fn add_to_guess(&mut self, accepted_rate: f64) {
        if self.confidence == Confidence::Guess {
            self.measured += accepted_rate;
        }
    }

    pub fn count_calls(&mut self, accepted: i64, stray_refusals: u32) {
        self.accepted += accepted;
        if self.confidence == Confidence::Guess {
            self.stray_refusals += stray_refusals;
        }
    }

    /// Ends the current measurement at a run of refusals. `retry_at` is from their `Retry-After`.
    /// That wait belongs to the measurement: a limit with a fixed window has spent it in advance.
    pub fn remeasure(&mut self, retry_at: Timestamp, now: Timestamp) {
        if self.accepted < MEASURED_CALLS_MIN {
            let pause = (now.since(self.since) / 2).clamp(PAUSE_MIN, PAUSE_MAX);
            return self.meter.drain(retry_at.max(now + pause));
        }
        let end = retry_at.max(now + PAUSE_MIN);
        let prior = PRIOR_SECONDS.max(PRIOR_CALLS / self.measured);
        let span = end.since(self.since).as_secs_f64() + prior;
        let measured = (self.accepted as f64 + self.measured * prior) / span;
        let agrees = AGREEMENT.contains(&(measured / self.measured));
        self.confidence = if agrees { Confidence::Confirmed } else { Confidence::Unconfirmed };
        self.measured = measured.max(self.measured / FALL_MAX).max(RATE_MIN);
        (self.since, self.accepted, self.stray_refusals) = (end, 0, 0);
        self.meter.drain(end);
    }

    pub fn next_free(&self) -> Timestamp {
        self.meter.next_free()
    }

    pub fn reserve(&mut self, start: Timestamp) {
        let gap = start.since(self.next_free());
        if gap > IDLE_GAP {
            self.since = self.since + gap;
        }
        self.meter.take(1, self.rate(start), false, start);
    }

    /// The pace, in calls a second.
    pub fn rate(&self, now: Timestamp) -> f64 {
        self.measured * RESTART_AT * self.doublings(now).min(OUTGROWN_AFTER_DOUBLINGS).exp2()
    }

    pub fn is_obsolete(&self, now: Timestamp) -> bool {
        now.since(self.next_free()) > UNUSED_MAX || self.doublings(now) >= OUTGROWN_AFTER_DOUBLINGS
    }

    /// A cubic curve up to the first doubling, and a straight line after it. Any steeper, and the
    /// pace would be far past the limit before a refusal told.
    fn doublings(&self, now: Timestamp) -> f64 {
        let (seconds, calls) = self.confidence.doubles_after();
        let by_time = now.since(self.since).as_secs_f64() / seconds;
        let doubt = f64::from(self.stray_refusals) * CALLS_PER_STRAY_REFUSAL;
        let by_calls = (self.accepted.max(0) as f64 + doubt) / calls.max(self.measured * seconds);
        let age = by_time.min(by_calls);
        if age < 1.0 { age.powi(3) } else { 1.0 + 3.0 * (age - 1.0) }
    }
}
