//! What this process has found out by calling: how hard it dares to push, and how hard it does.

use std::time::Duration;

use crate::domain::Timestamp;

const FIRST_CALLS: usize = 4;

/// The first calls get longer: they also have to connect.
const FIRST_WAIT_ROUND_TRIPS: u32 = 3;

/// Bounds the calls in flight, and raises the bound by half for each round trip without a refusal.
/// A bad key or a low limit so costs a handful of calls, and slow answers hold nothing up.
pub struct Ramp {
    allowed: usize,
    round_trip: Duration,
    next_step: Option<Timestamp>,
}

impl Ramp {
    pub fn new(round_trip: Duration) -> Self {
        Self { allowed: FIRST_CALLS, round_trip, next_step: None }
    }

    pub fn unbounded() -> Self {
        Self { allowed: usize::MAX, ..Self::new(Duration::ZERO) }
    }

    pub fn room(&self, in_flight: usize) -> usize {
        self.allowed.saturating_sub(in_flight)
    }

    /// For when calls are kept waiting. Returns when to ask again.
    pub fn press(&mut self, now: Timestamp) -> Timestamp {
        match self.next_step {
            Some(step) if now < step => return step,
            // After a lull, the calls that have filled the bound are too new to prove anything.
            Some(step) if now.since(step) < Duration::from_secs(1) => {
                self.allowed = self.allowed.saturating_add(self.allowed / 2);
            }
            _ => {}
        }
        let round_trips = if self.allowed == FIRST_CALLS { FIRST_WAIT_ROUND_TRIPS } else { 1 };
        *self.next_step.insert(now + self.round_trip * round_trips)
    }

    pub fn answered(&mut self, in_flight: usize) {
        self.allowed = self.allowed.max(self.allowed.saturating_add(1).min(in_flight * 2));
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.round_trip);
    }
}

/// Calls a second that were started and not refused, over the last few seconds.
#[derive(Default)]
pub struct AcceptedRate {
    since: Timestamp,
    last: Timestamp,
    calls: f64,
}

impl AcceptedRate {
    const SPAN: Duration = Duration::from_secs(4);

    pub fn started(&mut self, now: Timestamp) {
        if now.since(self.last) > Self::SPAN {
            (self.since, self.calls) = (now, 0.0);
        } else if now.since(self.since) > Self::SPAN {
            (self.since, self.calls) = (self.since + now.since(self.since) / 2, self.calls / 2.0);
        }
        self.last = now;
        self.calls += 1.0;
    }

    pub fn refused(&mut self) {
        self.calls -= 1.0;
    }

    /// A burst that was accepted in under a second is taken for a second's worth.
    pub fn per_second(&self, now: Timestamp) -> f64 {
        self.calls / now.since(self.since).as_secs_f64().max(1.0)
    }
}
