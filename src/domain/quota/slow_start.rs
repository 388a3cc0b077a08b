//! Slow start: a worker begins with 4 calls in flight, and allows 50% more each round trip.
//!
//! So a bad key or a low limit costs only a few calls. The bound grows with time and not only
//! with answers, so a model that answers slowly does not delay it.

use std::time::Duration;

use crate::domain::Timestamp;

const FIRST_CALLS: usize = 4;

/// The first calls get longer, since they also have to connect.
const FIRST_WAIT_ROUND_TRIPS: u32 = 3;

/// If a step is overdue by more than this, no call was waiting for it.
const IDLE_GAP: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct SlowStart {
    allowed: usize,
    round_trip: Duration,
    next_step: Option<Timestamp>,
}

impl SlowStart {
    /// `round_trip` is about how long a refusal takes to come back.
    pub fn new(round_trip: Duration) -> Self {
        Self { allowed: FIRST_CALLS, round_trip, next_step: None }
    }

    pub fn unbounded() -> Self {
        Self { allowed: usize::MAX, ..Self::new(Duration::ZERO) }
    }

    pub fn allowed(&self) -> usize {
        self.allowed
    }

    /// Raises the bound if its next step is due. For when calls are waiting for it. Returns when the
    /// step after that is due.
    pub fn grow(&mut self, now: Timestamp) -> Timestamp {
        match self.next_step {
            Some(step) if now < step => return step,
            Some(step) if now.since(step) < IDLE_GAP => {
                self.allowed = self.allowed.saturating_add(self.allowed / 2);
            }
            // The calls that have just filled the bound are too new to have been refused.
            _ => {}
        }
        let round_trips = if self.allowed == FIRST_CALLS { FIRST_WAIT_ROUND_TRIPS } else { 1 };
        *self.next_step.insert(now + self.round_trip * round_trips)
    }

    /// Each answer allows one more call, up to twice the calls in flight.
    pub fn call_answered(&mut self, in_flight: usize) {
        self.allowed = self.allowed.max(self.allowed.saturating_add(1).min(in_flight * 2));
    }

    pub fn forget_next_step(&mut self) {
        self.next_step = None;
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.round_trip);
    }
}
