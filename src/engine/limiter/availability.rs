//! What a provider's limit tells a call that has a choice of targets.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::limit::{Admission, Kind, Limit};
use crate::domain::{Availability, HOLD_MAX, TargetState, Timestamp, TokenEstimate};
use crate::engine::fair::Place;

/// A `Retry-After` of more than this sends calls elsewhere.
const LONG_WAIT: Duration = Duration::from_secs(5);
/// How long a blocked provider is left alone before a call tries it again.
const BLOCKED_FOR: Duration = Duration::from_secs(30);
/// Taken for a provider's latency until it has answered.
const FIRST_LATENCY_SECONDS: f64 = 1.0;
const WATCH_TIME: Duration = Duration::from_secs(10);

impl Limit {
    pub fn target_state(&self, rank: usize) -> TargetState {
        let (now, state) = (self.clock.now(), self.state.lock());
        let next_start = state.quota.next_start(now).max(state.health.refuses_until);
        let availability = if is_blocked(state.health.blocked_at, now) {
            Availability::Blocked
        } else if state.quota.outage.is_some() || next_start.since(now) > LONG_WAIT {
            Availability::Down
        } else {
            Availability::Up
        };
        let calls = state.permits + state.waiters.len();
        let at_once = match &self.kind {
            Kind::Provider { upstream, .. } => upstream.max_concurrency,
            _ => None,
        };
        let rounds = at_once.map_or(1.0, |most| ((calls + 1) as f64 / most as f64).max(1.0));
        let interval = state.quota.call_interval(state.usual_charge.units(), self.rates(), now);
        let wait = interval.unwrap_or_default().as_secs_f64() * state.waiters.len() as f64;
        let latency = state.latency.recent_seconds().unwrap_or(FIRST_LATENCY_SECONDS);
        TargetState { rank, availability, calls, expected_seconds: latency * rounds + wait }
    }

    /// Returns false if it was blocked already.
    pub fn block(&self) -> bool {
        let now = self.clock.now();
        !is_blocked(self.state.lock().health.blocked_at.replace(now), now)
    }

    /// Lets calls try it again if it was last found blocked before `time`.
    pub fn forget_block_before(&self, time: Timestamp) {
        self.state.lock().health.blocked_at.take_if(|at| *at < time);
    }

    /// Returns whether the wait is long enough to send calls elsewhere.
    pub fn note_retry_after(&self, wait: Duration) -> bool {
        let is_long = wait > LONG_WAIT;
        if is_long {
            self.state.lock().health.refuses_until = self.clock.now() + wait.min(HOLD_MAX);
        }
        is_long
    }

    /// True once for each outage, so that it is logged once.
    pub fn is_newly_down(&self, availability: Availability) -> bool {
        let is_down = availability == Availability::Down;
        !mem::replace(&mut self.state.lock().health.was_down, is_down) && is_down
    }

    /// A provider that is down is probed only while some call waits for it. So this waits, for a
    /// permit that it will not use.
    pub fn watch_for_recovery(self: &Arc<Self>, place: Place) {
        let is_unwatched = {
            let state = self.state.lock();
            state.quota.outage.is_some() && state.waiters.is_empty()
        };
        if is_unwatched
            && let Admission::Later(granted) = self.admit(place, TokenEstimate::default(), 1)
        {
            tokio::spawn(tokio::time::timeout(WATCH_TIME, async { drop(granted.await) }));
        }
    }
}

fn is_blocked(blocked_at: Option<Timestamp>, now: Timestamp) -> bool {
    blocked_at.is_some_and(|at| now < at + BLOCKED_FOR)
}
