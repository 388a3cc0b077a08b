//! The record of one limit, which all workers share: when the next call may start, and whether any may.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::breaker::Outage;
use super::feedback::{Feedback, Slowdown};
use super::hint::QuotaHint;
use super::holders::Holders;
use super::learned::LearnedLimit;
use super::meter::Meter;
use super::rates::{PerResource, Rates, Resource, lower};
use super::tokens::{TokenCounting, TokenEstimate};
use crate::domain::{Failure, Timestamp, code};

/// Clocks and networks jitter, so pacing at the very limit would draw refusals.
const SHARE_OF_LIMIT: f64 = 0.99;

/// A longer `Retry-After` is more likely a fault than a plan, so calls resume by then.
pub const HOLD_MAX: Duration = Duration::from_secs(3600);

/// Workers' clocks differ by less. A record from further ahead was written before a clock was set back.
const CLOCK_SKEW_MAX: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    /// The limits a minute that the provider's headers state.
    stated: PerResource<Option<u64>>,
    counting: TokenCounting,
    /// They pace the stated and the configured limits.
    meters: PerResource<Meter>,
    learned: Option<LearnedLimit>,
    /// Counts the changes of pace. A refusal says nothing about a pace that began after its call.
    epoch: u64,
    /// No call starts before this, because of a `Retry-After`.
    held_until: Timestamp,
    /// The refusal that last slowed or held the calls.
    refusal: Option<Failure>,
    /// When a time in this record was last set.
    scheduled_at: Timestamp,
    pub outage: Option<Outage>,
    pub has_answered: bool,
    pub holders: Holders,
}

impl Quota {
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn has_learned_limit(&self) -> bool {
        self.learned.is_some()
    }

    pub fn counting(&self) -> TokenCounting {
        self.counting
    }

    /// Whether `hint` states anything that this record does not have yet.
    pub fn is_changed_by(&self, hint: &QuotaHint) -> bool {
        self.stated_after(hint) != self.stated
            || hint.counting.is_some_and(|counting| counting != self.counting)
    }

    fn stated_after(&self, hint: &QuotaHint) -> PerResource<Option<u64>> {
        PerResource::from_fn(|r| hint.per_minute[r].filter(|limit| *limit > 0).or(self.stated[r]))
    }

    pub fn apply(&mut self, feedback: &Feedback, configured: Rates, now: Timestamp) {
        if self.scheduled_at.since(now) > CLOCK_SKEW_MAX {
            self.forget_times();
        }
        self.learned.take_if(|learned| learned.is_obsolete(now));
        if self.learned.is_none() && self.held_until <= now {
            self.refusal = None;
        }
        self.apply_hint(&feedback.hint, now);
        if let Some(learned) = &mut self.learned {
            learned.count_calls(feedback.accepted, feedback.stray_refusals);
            learned.add_to_guess(feedback.unpaced_rate);
        }
        if let Some((refusal, until)) = &feedback.hold {
            self.hold(refusal, *until, now);
        }
        // Under a later epoch, another worker has already reported the same limit.
        if let Some(slowdown) = feedback.slowdown.as_ref().filter(|run| run.epoch == self.epoch) {
            self.slow_down(slowdown, feedback.unpaced_rate, now);
        }
        self.correct_meters(feedback, configured, now);
        if let Some(call_began) = feedback.answered {
            self.has_answered = true;
            self.outage.take_if(|outage| outage.since <= call_began);
        }
        if let Some(failure) = &feedback.failed_probe {
            self.note_failed_probe(failure, now);
        }
    }

    pub fn note_failed_probe(&mut self, failure: &Failure, now: Timestamp) {
        self.outage = Some(Outage::after_failed_probe(self.outage.take(), failure.clone(), now));
        self.scheduled_at = now;
    }

    fn forget_times(&mut self) {
        let Self { stated, counting, epoch, has_answered, holders, .. } = std::mem::take(self);
        *self = Self { stated, counting, epoch, has_answered, holders, ..Self::default() };
    }

    fn apply_hint(&mut self, hint: &QuotaHint, now: Timestamp) {
        self.counting = hint.counting.unwrap_or(self.counting);
        let stated = self.stated_after(hint);
        if stated != self.stated {
            (self.stated, self.learned, self.scheduled_at) = (stated, None, now);
            self.epoch += 1;
            Resource::ALL.into_iter().for_each(|resource| self.meters[resource].restart(now));
        }
        for resource in Resource::ALL {
            self.meters[resource].saw_remaining(hint.remaining[resource]);
        }
    }

    fn hold(&mut self, refusal: &Failure, until: Timestamp, now: Timestamp) {
        self.held_until = self.held_until.max(until.min(now + HOLD_MAX));
        (self.refusal, self.scheduled_at) = (Some(refusal.clone()), now);
        for resource in Resource::ALL {
            self.meters[resource].drain(self.held_until);
        }
    }

    fn slow_down(&mut self, slowdown: &Slowdown, unpaced_rate: f64, now: Timestamp) {
        self.epoch += 1;
        self.hold(&slowdown.refusal, now, now);
        match &mut self.learned {
            Some(learned) => learned.remeasure(self.held_until, now),
            None => {
                // A stated limit is a better start than what one worker has seen.
                let stated = self.stated[Resource::Requests].map_or(0.0, |rpm| rpm as f64 / 60.0);
                let rate = unpaced_rate.max(stated);
                self.learned = Some(LearnedLimit::guess(rate, self.held_until, now));
            }
        }
    }

    /// Gives back what calls reserved and were not charged, and takes what they were charged on top.
    fn correct_meters(&mut self, feedback: &Feedback, configured: Rates, now: Timestamp) {
        for resource in Resource::TOKENS {
            let Some(rate) = self.per_second(resource, configured) else { continue };
            let (meter, unused) = (&mut self.meters[resource], feedback.unused[resource]);
            // A provider whose bucket is draining at this pace evidently gives nothing back itself.
            if unused < 0 || !meter.is_running_low(feedback.hint.remaining[resource]) {
                meter.correct(unused, rate, now);
            }
        }
    }

    /// The lower of the configured and the stated limit a minute.
    pub fn limit(&self, resource: Resource, configured: Rates) -> Option<u64> {
        lower(configured.of(resource), self.stated[resource])
    }

    fn per_second(&self, resource: Resource, configured: Rates) -> Option<f64> {
        self.limit(resource, configured).map(|limit| limit as f64 / 60.0 * SHARE_OF_LIMIT)
    }

    /// How many calls a second the configured and stated limits allow, if each call takes `units`.
    pub fn calls_per_second(&self, units: PerResource<f64>, configured: Rates) -> Option<f64> {
        let rate = |r| Some(self.per_second(r, configured)? / units[r].max(1.0));
        Resource::ALL.into_iter().filter_map(rate).reduce(f64::min)
    }

    /// Whether calls may start as they come, with no reservation.
    pub fn is_unlimited(&self, configured: Rates, now: Timestamp) -> bool {
        configured.is_unlimited()
            && self.stated == PerResource::default()
            && self.learned.is_none()
            && self.held_until <= now
            && self.outage.is_none()
    }

    /// Why a request of this size could wait for ever, if it could.
    pub fn never_fits(&self, estimate: TokenEstimate, configured: Rates) -> Option<Failure> {
        let needed = estimate.reservation(self.counting, 0);
        [Resource::Tokens, Resource::InputTokens].into_iter().find_map(|resource| {
            let (needed, unit) = (needed[resource], resource.unit());
            let limit = self.limit(resource, configured).filter(|limit| *limit < needed)?;
            let message = format!(
                "the request needs about {needed} {unit}, but the limit is {limit} {unit} a minute; shorten the prompt, lower the option `max_tokens` or raise the limit"
            );
            Some(Failure::new(code::EXCEEDS_LIMIT, message))
        })
    }

    pub fn next_start(&self, now: Timestamp) -> Timestamp {
        let meters = Resource::ALL.map(|resource| self.meters[resource].next_free());
        meters.into_iter().fold(now.max(self.refused_until()), Timestamp::max)
    }

    /// The next start that the provider's refusals allow.
    fn refused_until(&self) -> Timestamp {
        self.learned.map(|learned| learned.next_free()).unwrap_or_default().max(self.held_until)
    }

    /// Reserves `units` for one call, and returns when it may start.
    pub fn reserve(
        &mut self,
        units: PerResource<u64>,
        configured: Rates,
        now: Timestamp,
    ) -> Timestamp {
        let start = self.next_start(now);
        if let Some(learned) = &mut self.learned {
            learned.reserve(start);
            self.scheduled_at = now;
        }
        for resource in Resource::ALL {
            let Some(rate) = self.per_second(resource, configured) else { continue };
            // What the provider has to spare says nothing about a limit that someone else has set.
            let is_stated = self.limit(resource, configured) == self.stated[resource];
            let may_burst = is_stated && self.learned.is_none();
            self.meters[resource].take(units[resource], rate, may_burst, start);
            self.scheduled_at = now;
        }
        start
    }

    /// The time between calls that each take `units`, if there is a pace.
    pub fn call_interval(
        &self,
        units: PerResource<f64>,
        configured: Rates,
        now: Timestamp,
    ) -> Option<Duration> {
        let learned = self.learned.map(|learned| learned.rate(now));
        let rates = self.calls_per_second(units, configured).into_iter().chain(learned);
        Duration::try_from_secs_f64(1.0 / rates.reduce(f64::min)?).ok()
    }

    /// What the next call has to wait for, if this record limits it at all.
    pub fn bottleneck(&self, configured: Rates) -> Option<Failure> {
        if let Some(outage) = &self.outage {
            return Some(outage.reason(self.has_answered));
        }
        let limits = Resource::ALL.into_iter().filter_map(|resource| {
            let limit = self.limit(resource, configured)?;
            Some((self.meters[resource].next_free(), limit_reason(resource, limit)))
        });
        let refusal =
            self.refusal.as_ref().map(|words| (self.refused_until(), asked_to_slow_down(words)));
        limits.chain(refusal).max_by_key(|(until, _)| *until).map(|(_, reason)| reason)
    }
}

fn limit_reason(resource: Resource, limit: u64) -> Failure {
    let (code, abbreviation) = match resource {
        Resource::Requests => (code::RPM, "RPM"),
        Resource::Tokens => (code::TPM, "TPM"),
        Resource::InputTokens => (code::TPM, "ITPM"),
        Resource::OutputTokens => (code::TPM, "OTPM"),
    };
    let unit = resource.unit();
    Failure::new(code, format!("the limit of {limit} {unit} a minute ({abbreviation})"))
}

/// What a job says that it waits for after `refusal`.
pub fn asked_to_slow_down(refusal: &Failure) -> Failure {
    let message = format!("the provider has asked to slow down ({})", refusal.message);
    Failure::new(code::RATE_LIMITED, message)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NOW: Timestamp = Timestamp(1_800_000_000_000);
    const NO_RATES: Rates = Rates { rpm: None, tpm: None };

    fn seconds(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn refusal() -> Failure {
        Failure::new(code::RATE_LIMITED, "try later")
    }

    fn run_of_refusals(epoch: u64, accepted: i64, unpaced_rate: f64) -> Feedback {
        let slowdown = Some(Slowdown { epoch, refusal: refusal() });
        Feedback { accepted, unpaced_rate, slowdown, ..Feedback::default() }
    }

    fn pace(quota: &Quota, now: Timestamp) -> f64 {
        1.0 / quota.call_interval(PerResource::default(), NO_RATES, now).unwrap().as_secs_f64()
    }

    #[test]
    fn the_pace_restarts_just_below_what_was_accepted_between_two_runs_of_refusals() {
        let mut quota = Quota::default();
        quota.apply(&run_of_refusals(0, 30, 30.0), NO_RATES, NOW);
        let later = NOW + seconds(10);
        quota.apply(&run_of_refusals(1, 200, 0.0), NO_RATES, later);
        assert!((19.0..20.0).contains(&pace(&quota, later)));
        assert!(quota.bottleneck(NO_RATES).unwrap().message.contains("try later"));
    }

    #[test]
    fn workers_that_meet_the_same_limit_add_up_their_shares() {
        let mut quota = Quota::default();
        (0..4).for_each(|_| quota.apply(&run_of_refusals(0, 10, 10.0), NO_RATES, NOW));
        assert_eq!((quota.epoch(), pace(&quota, NOW).round()), (1, 39.0));
    }

    #[test]
    fn a_learned_limit_that_is_not_used_is_forgotten() {
        let mut quota = Quota::default();
        quota.apply(&run_of_refusals(0, 1, 1.0), NO_RATES, NOW);
        quota.apply(&Feedback::default(), NO_RATES, NOW + seconds(20));
        assert!(quota.is_unlimited(NO_RATES, NOW + seconds(20)));
    }

    #[test]
    fn a_hold_lasts_an_hour_at_most_and_no_hold_or_outage_survives_a_clock_that_is_set_back() {
        let feedback = Feedback {
            hold: Some((refusal(), NOW + seconds(86_400))),
            failed_probe: Some(refusal()),
            ..Feedback::default()
        };
        let mut quota = Quota::default();
        quota.apply(&feedback, NO_RATES, NOW);
        assert_eq!(quota.next_start(NOW), NOW + HOLD_MAX);

        let earlier = Timestamp(NOW.0 - 3_600_000);
        quota.apply(&Feedback::default(), NO_RATES, earlier);
        assert!(quota.is_unlimited(NO_RATES, earlier) && quota.next_start(earlier) == earlier);
    }

    #[test]
    fn the_tightest_limit_sets_the_pace_and_is_named() {
        let hint = QuotaHint::default().stating(Resource::InputTokens, 2_000_000, 0).stating(
            Resource::OutputTokens,
            60_000,
            0,
        );
        let mut quota = Quota::default();
        quota.apply(&Feedback { hint, ..Feedback::default() }, NO_RATES, NOW);
        let estimate = TokenEstimate { input: 1000, max_output: Some(100_000) };
        quota.reserve(estimate.reservation(quota.counting(), 990), NO_RATES, NOW);
        assert_eq!(quota.next_start(NOW), NOW + seconds(1));
        assert!(quota.bottleneck(NO_RATES).unwrap().message.contains("60000 output tokens"));
        assert_eq!(quota.never_fits(estimate, NO_RATES), None);
    }

    proptest! {
        /// Each step passes some time, brings arbitrary feedback, and reserves one call.
        #[test]
        fn no_feedback_makes_calls_pass_a_configured_rate_or_stop_for_good(
            rpm in 1..100_000_u64,
            steps in prop::collection::vec((0..3000_u64, -50..500_i64, any::<bool>()), 1..200),
        ) {
            let configured = Rates { rpm: Some(rpm), tpm: None };
            let (mut quota, mut now, mut starts) = (Quota::default(), NOW, Vec::new());
            for (millis, accepted, is_refused) in steps {
                now = quota.next_start(now + Duration::from_millis(millis));
                let epoch = if is_refused { quota.epoch() } else { u64::MAX };
                quota.apply(&run_of_refusals(epoch, accepted, 0.0), configured, now);
                let units = TokenEstimate::default().reservation(TokenCounting::Used, 0);
                starts.push(quota.reserve(units, configured, now));
                prop_assert!(quota.next_start(now).since(now) < seconds(90));
            }
            for (calls_between, start) in starts.iter().enumerate() {
                let seconds = start.since(starts[0]).as_secs_f64() + 0.101;
                prop_assert!(calls_between as f64 <= seconds * rpm as f64 / 60.0);
            }
        }
    }
}
