//! How many calls should be in flight, judged by how long they take.
//!
//! Both directions use Little's law: calls in flight = calls a second × seconds a call. To fill a
//! stated quota takes its rate times the mean latency. A server at which calls only queue should
//! get no more than it answers in an acceptable time.

use std::collections::VecDeque;
use std::time::Duration;

use crate::domain::{Timestamp, Usage};

/// Where a job with no given concurrency starts, and the most that it grows to.
pub const CONCURRENCY_DEFAULT: u32 = 64;
pub const CONCURRENCY_MAX: u32 = 1024;

/// The mean latency follows about this many answers.
const MEAN_OF_CALLS: u32 = 64;

/// The recent latency follows about this many, so that a pool reacts soon to a member that slows.
const RECENT_CALLS: f64 = 8.0;

/// A job keeps this many times the calls that its quota needs, since latency varies.
const HEADROOM: f64 = 1.3;

/// About how long a job takes to replace a finished call on a remote store.
const TURNAROUND_SECONDS: f64 = 0.5;

/// Latency beyond this many times the baseline is queueing, which more calls would only lengthen.
const GROWTH_SLOWDOWN_MAX: f64 = 8.0;

/// The baseline is the first answer to one of this many calls after the worker was idle.
const BASELINE_CALLS: u32 = 4;

/// A call has queued for too long if it took both this share of its timeout, and this many times
/// what the baseline predicts for its size.
const ACCEPTABLE_SHARE_OF_TIMEOUT: f64 = 0.25;
const ACCEPTABLE_SLOWDOWN: f64 = 2.5;

#[derive(Clone, Copy, Debug)]
pub struct AnsweredCall {
    /// What [`LatencyTracker::call_started`] returned.
    pub is_baseline_candidate: bool,
    pub latency: Duration,
    /// `None` if the job's concurrency was given, and so is not to be lowered.
    pub timeout: Option<Duration>,
    pub usage: Usage,
}

/// What one worker has seen of one model's latency.
#[derive(Debug, Default)]
pub struct LatencyTracker {
    in_flight: usize,
    started_since_idle: u32,
    needs_baseline: bool,
    /// A call that met no queue of this worker's making.
    baseline: Option<AnsweredCall>,
    answers: u32,
    /// With most queueing left out, since more calls would only lengthen it.
    mean_seconds: f64,
    recent_seconds: Option<f64>,
    /// When the latest answers came, oldest first.
    answered_at: VecDeque<Timestamp>,
    /// Set once calls have queued for too long.
    in_flight_max: Option<usize>,
    timeouts_run_from: Timestamp,
}

impl LatencyTracker {
    /// Returns whether the call starts early enough to serve as the baseline.
    pub fn call_started(&mut self) -> bool {
        if self.in_flight == 0 {
            (self.started_since_idle, self.needs_baseline) = (0, true);
        }
        self.in_flight += 1;
        self.started_since_idle = self.started_since_idle.saturating_add(1);
        self.started_since_idle <= BASELINE_CALLS
    }

    /// For every call that was started, answered or not.
    pub fn call_ended(&mut self) {
        self.in_flight -= 1;
    }

    pub fn call_answered(&mut self, call: AnsweredCall, now: Timestamp) {
        if call.is_baseline_candidate && std::mem::take(&mut self.needs_baseline) {
            self.baseline = Some(call);
        }
        if self.answered_at.len() == CONCURRENCY_MAX as usize {
            self.answered_at.pop_front();
        }
        self.answered_at.push_back(now);

        let (seconds, unqueued) = (call.latency.as_secs_f64(), self.unqueued_seconds(call));
        self.answers = MEAN_OF_CALLS.min(self.answers + 1);
        self.mean_seconds += (seconds.min(unqueued * GROWTH_SLOWDOWN_MAX) - self.mean_seconds)
            / f64::from(self.answers);
        let recent = self.recent_seconds.get_or_insert(seconds);
        *recent += (seconds - *recent) / RECENT_CALLS;

        if let Some(timeout) = call.timeout {
            let acceptable = (timeout.as_secs_f64() * ACCEPTABLE_SHARE_OF_TIMEOUT)
                .max(unqueued * ACCEPTABLE_SLOWDOWN);
            self.limit_queue(seconds > acceptable, acceptable, now);
        }
    }

    /// The most that the baseline can explain: longer prompts and answers take longer.
    fn unqueued_seconds(&self, call: AnsweredCall) -> f64 {
        let baseline = self.baseline.unwrap_or(call);
        let ratio = |tokens: u64, of_baseline: u64| tokens as f64 / of_baseline.max(1) as f64;
        let size = ratio(call.usage.input_tokens, baseline.usage.input_tokens)
            .max(ratio(call.usage.output_tokens, baseline.usage.output_tokens));
        baseline.latency.as_secs_f64() * size.max(1.0)
    }

    /// Allows as many calls in flight as were answered in the last `acceptable` seconds.
    fn limit_queue(&mut self, was_too_slow: bool, acceptable: f64, now: Timestamp) {
        let older =
            self.answered_at.partition_point(|at| now.since(*at).as_secs_f64() > acceptable);
        let answered = self.answered_at.len() - older;
        self.in_flight_max = match self.in_flight_max {
            _ if answered >= CONCURRENCY_MAX as usize => None,
            None if !was_too_slow || self.in_flight <= answered => None,
            Some(most) if !was_too_slow => Some(most.max(answered)),
            _ => Some(answered),
        };
        if self.in_flight_max.is_some_and(|most| self.in_flight > most) {
            self.timeouts_run_from = now;
        }
    }

    /// How long the last few answers took, with their queueing. It is never zero, so that the work of
    /// two servers can be compared.
    pub fn recent_seconds(&self) -> Option<f64> {
        self.recent_seconds.map(|seconds| seconds.max(0.001))
    }

    /// The bound on this worker's calls in flight, if the server has been seen to queue them.
    pub fn in_flight_max(&self) -> Option<usize> {
        self.in_flight_max
    }

    /// Calls that were sent before the queue was noticed only wait their turn, and the server will
    /// do their work either way. While it works them off, each answer restarts their timeouts.
    pub fn timeouts_run_from(&self) -> Timestamp {
        self.timeouts_run_from
    }

    /// The concurrency that fills a quota of `calls_per_second`.
    pub fn concurrency_to_fill(&self, calls_per_second: f64) -> u32 {
        let calls = calls_per_second * (self.mean_seconds * HEADROOM + TURNAROUND_SECONDS);
        (calls as u32).clamp(CONCURRENCY_DEFAULT, CONCURRENCY_MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts 64 calls at once, and answers the first of them after these seconds, with these tokens.
    fn after_answers(answers: impl IntoIterator<Item = (u64, u64)>) -> LatencyTracker {
        let mut tracker = LatencyTracker::default();
        let started: Vec<_> = (0..64).map(|_| tracker.call_started()).collect();
        for (is_baseline_candidate, (seconds, tokens)) in started.into_iter().zip(answers) {
            let call = AnsweredCall {
                is_baseline_candidate,
                latency: Duration::from_secs(seconds),
                timeout: Some(Duration::from_secs(300)),
                usage: Usage::new(100, tokens),
            };
            tracker.call_ended();
            tracker.call_answered(call, Timestamp(seconds * 1000));
        }
        tracker
    }

    #[test]
    fn a_server_that_takes_one_call_at_a_time_gets_what_it_answers_in_a_quarter_of_the_timeout() {
        let tracker = after_answers((1..=20).map(|call| (call * 10, 100)));
        assert_eq!(tracker.in_flight_max(), Some(8));
        assert_eq!(tracker.timeouts_run_from(), Timestamp(200_000));
    }

    #[test]
    fn longer_answers_and_a_slow_model_are_not_queueing() {
        assert_eq!(after_answers((1..=20).map(|n| (n * 10, n * 100))).in_flight_max(), None);
        assert_eq!(after_answers((1..=64).map(|n| (200 + n, 100))).in_flight_max(), None);
    }

    #[test]
    fn one_straggler_is_not_queueing() {
        let answers = (0..63).map(|_| (3, 100)).chain([(250, 100)]);
        assert_eq!(after_answers(answers).in_flight_max(), None);
    }

    #[test]
    fn the_concurrency_that_fills_a_quota_lies_between_64_and_1024() {
        let tracker = after_answers([(3, 100); 10]);
        let to_fill = [1.0, 150.0, 1e9].map(|rate| tracker.concurrency_to_fill(rate));
        assert_eq!(to_fill, [64, 660, 1024]);
    }
}
