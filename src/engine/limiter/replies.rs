//! What a limit learns from each call: its tokens, its latency, and whether it was refused.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::MutexGuard;

use super::limit::{Kind, Limit, LimitState, Permit, StartedCall};
use crate::domain::{
    AnsweredCall, CONCURRENCY_DEFAULT, Failure, Outcome, PerResource, Slowdown, Timestamp,
};
use crate::provider::Reply;

/// The longest that this process pauses by itself after a refusal, while the store is being told.
const LOCAL_PAUSE_MAX: Duration = Duration::from_secs(1);

/// Long enough for the pause to reach the job, so that its other chunks do not try as well.
const PAUSE_AFTER_BLOCKED_CALL: Duration = Duration::from_millis(500);

/// The first refusal after this long is taken at its word: all workers wait for its `Retry-After`.
const REFUSAL_FREE_TIME: Duration = Duration::from_secs(300);

/// A `Retry-After` in whole seconds cannot say less than this, so it may mean a few milliseconds.
const RETRY_AFTER_RESOLUTION: Duration = Duration::from_secs(1);

/// How long the start time of a stray refusal stays free for another call.
const SPARE_START_LIFETIME: Duration = Duration::from_secs(1);

impl Permit {
    pub fn call_begins(&mut self, now: Timestamp) {
        let mut state = self.limit.state.lock();
        self.charged = state.reservation(self.estimate);
        state.feedback.accepted += 1;
        state.accepted.call_started(now);
        self.call = Some(StartedCall {
            number: state.refusals.call_started(),
            is_baseline_candidate: state.latency.call_started(),
        });
    }

    /// `timeout` is the job's, if it finds its own concurrency.
    pub fn call_ended(&mut self, reply: &Reply, began: Timestamp, timeout: Option<Duration>) {
        let Some(call) = self.call.take() else { return };
        let (limit, now) = (&self.limit, self.limit.clock.now());
        let mut state = limit.state.lock();
        let is_provider = matches!(limit.kind, Kind::Provider { .. });
        state.latency.call_ended();

        match reply.outcome {
            Outcome::Answer { usage: Some(usage), .. }
            | Outcome::ToolCalls { usage: Some(usage), .. }
            | Outcome::Permanent { usage: Some(usage), .. } => {
                let stated = reply.quota.counting.filter(|_| is_provider);
                self.charged =
                    self.estimate.charge(stated.unwrap_or(state.quota.counting()), usage);
                state.usual_charge.add(self.charged);
            }
            Outcome::Answer { .. } | Outcome::ToolCalls { .. } => {
                state.usual_charge.add(self.charged)
            }
            Outcome::Permanent { .. } | Outcome::Transient { maybe_billed: true, .. } => {}
            Outcome::Transient { .. } | Outcome::Throttled { .. } | Outcome::Blocked(_) => {
                self.charged = PerResource::default();
            }
        }
        if !is_provider {
            return;
        }

        state.feedback.hint = state.feedback.hint.updated_by(reply.quota);
        if state.quota.is_changed_by(&reply.quota) {
            limit.stop_until_synced(&mut state);
        }
        match &reply.outcome {
            Outcome::Answer { usage, .. } | Outcome::ToolCalls { usage, .. } => {
                let text = match &reply.outcome {
                    Outcome::Answer { text, .. } => text,
                    _ => "",
                };
                let answered = AnsweredCall {
                    is_baseline_candidate: call.is_baseline_candidate,
                    latency: now.since(began),
                    timeout,
                    usage: usage.unwrap_or_else(|| self.estimate.usage_for(text)),
                };
                state.latency.call_answered(answered, now);
                limit.note_answer(&mut state, began);
            }
            Outcome::Throttled { failure, retry_after } => {
                let is_stray = self.note_refusal(&mut state, call, failure, *retry_after);
                state.feedback.stray_refusals += u32::from(is_stray);
                // A configured rate caps the calls that are sent, whatever becomes of them.
                if is_stray && limit.rates().is_unlimited() && !reply.quota.is_exhausted() {
                    limit.replace_refused_call(state);
                }
            }
            Outcome::Blocked(_) => {
                state.paused_until = now + PAUSE_AFTER_BLOCKED_CALL;
                state.health.blocked_calls += 1;
                state.slow_start.restart();
            }
            Outcome::Transient { .. } | Outcome::Permanent { .. } => {}
        }
    }

    /// Returns whether the refusal counts as a stray one, which changes nothing for other calls.
    fn note_refusal(
        &self,
        state: &mut LimitState,
        call: StartedCall,
        refusal: &Failure,
        retry_after: Option<Duration>,
    ) -> bool {
        let now = self.limit.clock.now();
        state.feedback.accepted -= 1;
        state.accepted.call_refused();
        let earlier = state.last_refusal.replace(now);
        let is_first = earlier.is_none_or(|earlier| now.since(earlier) > REFUSAL_FREE_TIME);
        let is_of_old_pace = self.epoch != state.quota.epoch() || state.feedback.slowdown.is_some();
        let shows_limit = !is_of_old_pace
            && state.refusals.shows_limit(call.number, state.accepted.per_second(now));
        if shows_limit {
            state.feedback.slowdown =
                Some(Slowdown { epoch: self.epoch, refusal: refusal.clone() });
        }
        let holds_all =
            |wait: &Duration| is_first || (shows_limit && *wait > RETRY_AFTER_RESOLUTION);
        let hold = retry_after.filter(holds_all);
        if let Some(wait) = hold {
            state.feedback.hold = Some((refusal.clone(), now + wait));
            state.paused_until = state.paused_until.max(now + wait.min(LOCAL_PAUSE_MAX));
        }
        if shows_limit || hold.is_some() {
            self.limit.stop_until_synced(state);
        }
        !is_of_old_pace && !shows_limit && hold.is_none()
    }

    /// When this call's timeout began to run, if later than the call itself.
    pub fn timeout_runs_from(&self) -> Timestamp {
        self.limit.state.lock().latency.timeouts_run_from()
    }

    /// The concurrency at which a job would reach the tightest stated or configured rate of these
    /// permits. `None` if one of the limits is what holds calls back already.
    pub fn useful_concurrency(permits: &[Self]) -> Option<u32> {
        let (mut rate, mut provider, mut is_stated) = (f64::INFINITY, None, false);
        for Self { limit, .. } in permits {
            let state = limit.state.lock();
            let is_paced = state.unlimited_until <= limit.clock.now();
            if state.latency.in_flight_max().is_some_and(|most| most <= state.permits)
                || (is_paced && state.is_backlogged(limit))
            {
                return None;
            }
            let allowed = state.quota.calls_per_second(state.usual_charge.units(), limit.rates());
            rate = rate.min(allowed.unwrap_or(f64::INFINITY));
            // A tenant's rate caps a job, but says nothing about what the provider can take.
            is_stated |= allowed.is_some() && !matches!(limit.kind, Kind::Tenant { .. });
            provider = provider.or(matches!(limit.kind, Kind::Provider { .. }).then_some(limit));
        }
        let latency = &provider?.state.lock().latency;
        Some(if is_stated { latency.concurrency_to_fill(rate) } else { CONCURRENCY_DEFAULT })
    }
}

impl LimitState {
    /// Whether more calls are waiting than the limit lets through in a moment.
    fn is_backlogged(&self, limit: &Limit) -> bool {
        const MOMENT: Duration = Duration::from_millis(500);
        let (now, waiting) = (limit.clock.now(), self.waiters.len() as u32);
        match self.quota.call_interval(self.usual_charge.units(), limit.rates(), now) {
            Some(interval) => interval.saturating_mul(waiting) > MOMENT,
            None => waiting > 0 && matches!(limit.kind, Kind::Concurrency(_)),
        }
    }
}

impl Limit {
    /// No call starts without a reservation until the store has this process's feedback.
    pub(super) fn stop_until_synced(&self, state: &mut LimitState) {
        state.unlimited_until = Timestamp(0);
        state.spare_starts.0 = 0;
        self.sync_soon(state);
    }

    pub(super) fn note_answer(&self, state: &mut LimitState, began: Timestamp) {
        let now = self.clock.now();
        state.slow_start.call_answered(state.permits);
        state.health.last_answer = Some(now);
        state.feedback.answered = state.feedback.answered.max(Some(began));
        if state.health.is_probing {
            state.health.in_doubt_until = Timestamp(0);
            self.health_changed.notify_waiters();
            self.wake.notify_one();
        }
        if !state.quota.has_answered || state.quota.outage.is_some() {
            self.stop_until_synced(state);
        }
    }

    /// Gives a refused call's start time to another call, so that stray refusals cost none of the
    /// pace.
    fn replace_refused_call(self: &Arc<Self>, mut state: MutexGuard<LimitState>) {
        let now = self.clock.now();
        if state.quota.is_unlimited(self.rates(), now) || now < state.resumes_at() {
            return;
        }
        let Some((_, waiter)) = state.next_waiter() else {
            let (count, until) = state.spare_starts;
            let count = if now < until { count } else { 0 };
            state.spare_starts = (count + 1, now + SPARE_START_LIFETIME);
            return;
        };
        let permit = self.permit(&mut state, waiter.estimate, PerResource::default());
        // A permit that nobody receives is dropped, which takes the lock.
        drop(state);
        waiter.grant.send(permit).ok();
    }
}
