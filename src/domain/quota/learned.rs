//! Finds a limit that nobody states, from refusals alone.
//!
//! A refusal means that the provider's bucket is empty, so what it accepted between two refusals
//! is its rate. The pace restarts just below that, and climbs, slowly at first, until the next
//! refusal measures it again. It so follows a limit that moves, and forgets one that is gone.
//!
//! An overloaded provider also refuses a few calls at any pace. Each of those measures a little
//! less, with no end, whereas a real limit is found in a few steps. So a long slide ends in a leap.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::Timestamp;

const RESTART_AT: f64 = 0.97;

/// The pace has doubled after this long, or after this many calls if they take longer.
const DOUBLING_SECONDS: f64 = 4.0;
const DOUBLING_CALLS: f64 = 40.0;

/// A measurement of under half the one before may have caught a stall, so the pace leaves it sooner.
const DOUBLING_CALLS_AFTER_PLUNGE: f64 = 12.0;

/// By then the pace is 64 times what was measured.
const OUTGROWN_AFTER_DOUBLINGS: f64 = 6.0;

/// A short span measures noise, so the measurement before counts for this much of the next.
const PRIOR_SECONDS: f64 = 0.2;
const PRIOR_CALLS: f64 = 3.0;

/// A longer gap between calls is a lack of work, which says nothing about the provider.
const LULL: Duration = Duration::from_secs(1);

/// A refusal after fewer accepted calls is part of a plunge, and not of a slide.
const SLIDE_CALLS_MIN: u64 = 4;
/// A larger fall adds only this much to a slide.
const SLIDE_STEP_MAX: f64 = 1.1;

/// Once the pace has slid down by the first factor, it goes up by the second.
const SLIDE_MAX: f64 = 2.0;
const LEAP: f64 = 6.0;

const FIRST_GUESS_MIN: f64 = 1.0;

/// The pace climbs by calls, so from any lower it would take minutes. `Retry-After` can hold it lower.
const RATE_MIN: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Learned {
    /// Calls a second.
    measured: f64,
    since: Timestamp,
    booked: u64,
    /// The seconds that were measured. `None` for a first guess.
    span: Option<f64>,
    has_plunged: bool,
    /// By what factor the pace has come down in small steps.
    slide: f64,
}

impl Learned {
    pub fn guess(accepted_rate: f64, since: Timestamp) -> Self {
        Self {
            measured: accepted_rate.max(FIRST_GUESS_MIN),
            since,
            booked: 0,
            span: None,
            has_plunged: false,
            slide: 1.0,
        }
    }

    pub fn rate(&self, now: Timestamp) -> f64 {
        self.measured * RESTART_AT * self.doublings(now).min(OUTGROWN_AFTER_DOUBLINGS).exp2()
    }

    pub fn is_outgrown(&self, now: Timestamp) -> bool {
        self.doublings(now) >= OUTGROWN_AFTER_DOUBLINGS
    }

    /// It gets no steeper after the first, or it would be far past the limit before a refusal told.
    fn doublings(&self, now: Timestamp) -> f64 {
        let age = self.age(now);
        if age < 1.0 { age.powi(3) } else { 1.0 + 3.0 * (age - 1.0) }
    }

    /// In doubling times. Only a pace that is used gets any older.
    fn age(&self, now: Timestamp) -> f64 {
        let by_time = now.since(self.since).as_secs_f64() / DOUBLING_SECONDS;
        let calls = if self.has_plunged { DOUBLING_CALLS_AFTER_PLUNGE } else { DOUBLING_CALLS };
        let by_calls = self.booked as f64 / calls.max(self.measured * DOUBLING_SECONDS);
        by_time.min(by_calls)
    }

    pub fn count_booking(&mut self, gap: Duration) {
        self.booked += 1;
        if gap > LULL {
            self.since = self.since + gap;
        }
    }

    /// The next measurement, which takes every call that is booked so far for accepted.
    pub fn remeasured(&self, refusals: u64, booked_until: Timestamp) -> Self {
        let prior = PRIOR_SECONDS.max(PRIOR_CALLS / self.measured);
        let span = booked_until.since(self.since).as_secs_f64() + prior;
        let accepted = self.booked.saturating_sub(refusals);
        // A request that is refused every time must not bring the pace to a stop.
        let least = if accepted == 0 { self.measured.min(FIRST_GUESS_MIN) } else { RATE_MIN };
        let measured = ((accepted as f64 + self.measured * prior) / span).max(least);
        // What follows a plunge at once is as doubtful.
        let has_plunged =
            measured < self.measured / 2.0 || (self.has_plunged && measured < self.measured);
        let step = if accepted < SLIDE_CALLS_MIN { 1.0 } else { self.measured / measured };
        let (measured, slide) = match self.slide * step.min(SLIDE_STEP_MAX) {
            SLIDE_MAX.. => (measured * LEAP, 1.0),
            slide => (measured, slide.max(1.0)),
        };
        Self { measured, since: booked_until, booked: 0, span: Some(span), has_plunged, slide }
    }

    /// For refusals of calls that were let through before the measurement. A first guess is one
    /// process's share, and the others add theirs.
    pub fn revise(&mut self, refusals: u64, accepted_rate: f64) {
        let change = self.span.map_or(accepted_rate.max(0.0), |span| -(refusals as f64) / span);
        self.measured = (self.measured + change).max(self.measured / 2.0).max(RATE_MIN);
        // Refusals that come so close together speak of a real limit.
        self.slide = 1.0;
    }
}
