//! One limit as the calls of this process meet it: its queue of waiting calls, and their permits.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};

use crate::domain::{
    AcceptedRate, Digest, Failure, Feedback, LatencyTracker, PerResource, Quota, Rates,
    RefusalDetector, Resource, SlowStart, Timestamp, TokenEstimate, UsualCharge, code,
};
use crate::engine::fair::{FairQueue, Place};
use crate::engine::upstream::Upstream;
use crate::ports::Clock;

/// How long a permit is sure to hold. After that, see [`Permit::try_use`].
const PERMIT_LIFETIME: Duration = Duration::from_secs(1);

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Kind {
    Job(Rates),
    Tenant {
        name: String,
        rates: Rates,
    },
    /// A provider's `max_concurrency`.
    Concurrency(usize),
    /// A provider's configured rates, and whatever its replies show.
    Provider {
        upstream: Arc<Upstream>,
        model: String,
    },
}

pub struct Limit {
    pub(super) key: Digest,
    pub(super) kind: Kind,
    pub(super) clock: Clock,
    pub(super) state: Mutex<LimitState>,
    /// Wakes the grant loop.
    pub(super) wake: Notify,
    /// Wakes the failed calls that wait to learn whether the provider is up.
    pub(super) health_changed: Notify,
    /// Whether the store has all urgent feedback.
    pub(super) in_sync: watch::Sender<bool>,
}

pub(super) struct LimitState {
    pub waiters: FairQueue<Waiter>,
    /// Granted and not yet dropped.
    pub permits: usize,
    /// As last read, plus what this process has seen of an outage since.
    pub quota: Quota,
    pub feedback: Feedback,
    pub has_urgent_feedback: bool,
    /// Until then, calls need no reservation.
    pub unlimited_until: Timestamp,
    /// Until then, no call starts: this process has seen trouble that the store may not know of.
    pub paused_until: Timestamp,
    /// When the pace allows a call after the one that started last.
    next_call_due: Timestamp,
    /// Stray refusals whose start times other calls may still take, and until when.
    pub spare_starts: (usize, Timestamp),

    pub slow_start: SlowStart,
    pub refusals: RefusalDetector,
    pub last_refusal: Option<Timestamp>,
    pub accepted: AcceptedRate,
    pub latency: LatencyTracker,
    pub usual_charge: UsualCharge,
    pub health: Health,
}

/// What this process has lately seen of whether the provider is up.
#[derive(Default)]
pub(super) struct Health {
    pub last_answer: Option<Timestamp>,
    /// Set while a failed call's probe is in flight.
    pub is_probing: bool,
    /// Until then, or until the next answer, no call starts.
    pub in_doubt_until: Timestamp,
    pub probes_passed: u64,
    /// How many calls were refused for a bad key or the like.
    pub blocked_calls: u64,
    /// When it last refused a call that had other targets, for a bad key or the like.
    pub blocked_at: Option<Timestamp>,
    /// The end of the last long wait that it asked of such a call.
    pub refuses_until: Timestamp,
    /// Whether it was down when a call last chose among its targets.
    pub was_down: bool,
}

pub(super) struct Waiter {
    pub estimate: TokenEstimate,
    pub grant: oneshot::Sender<Permit>,
}

pub enum Admission {
    Now(Permit),
    Later(oneshot::Receiver<Permit>),
    /// Too many calls of the same tenant and queue are waiting already.
    QueueFull,
}

impl LimitState {
    /// How many more permits slow start and a server that queues calls allow.
    pub fn room(&self) -> usize {
        let most = self.latency.in_flight_max().unwrap_or(usize::MAX);
        self.slow_start.allowed().min(most).saturating_sub(self.permits)
    }

    /// For when the clock has been set back, which has put all these times far into the future.
    pub fn forget_times(&mut self) {
        let never = Timestamp(0);
        (self.unlimited_until, self.paused_until, self.next_call_due) = (never, never, never);
        (self.spare_starts, self.last_refusal) = ((0, never), None);
        (self.health.in_doubt_until, self.health.last_answer) = (never, None);
        self.accepted = AcceptedRate::default();
        self.slow_start.forget_next_step();
    }

    pub fn resumes_at(&self) -> Timestamp {
        self.paused_until.max(self.health.in_doubt_until)
    }

    /// The next waiter that has not left.
    pub fn next_waiter(&mut self) -> Option<(Place, Waiter)> {
        std::iter::from_fn(|| self.waiters.pop()).find(|(_, waiter)| !waiter.grant.is_closed())
    }

    pub fn reservation(&self, estimate: TokenEstimate) -> PerResource<u64> {
        estimate.reservation(self.quota.counting(), self.usual_charge.output_tokens())
    }

    fn take_spare_start(&mut self, now: Timestamp) -> bool {
        let (count, until) = &mut self.spare_starts;
        let has_one = *count > 0 && now < *until;
        *count = if has_one { *count - 1 } else { 0 };
        has_one
    }

    fn is_bound_by_server_queue(&self) -> bool {
        self.latency.in_flight_max().is_some_and(|most| self.permits >= most)
    }
}

impl Limit {
    pub(super) fn new(key: Digest, kind: Kind, clock: Clock) -> Self {
        let slow_start = match &kind {
            Kind::Provider { upstream, .. } => SlowStart::new(upstream.round_trip),
            Kind::Job(_) | Kind::Tenant { .. } | Kind::Concurrency(_) => SlowStart::unbounded(),
        };
        let state = LimitState {
            waiters: FairQueue::default(),
            permits: 0,
            quota: Quota::default(),
            feedback: Feedback::default(),
            has_urgent_feedback: false,
            unlimited_until: Timestamp(0),
            paused_until: Timestamp(0),
            next_call_due: Timestamp(0),
            spare_starts: (0, Timestamp(0)),
            slow_start,
            refusals: RefusalDetector::default(),
            last_refusal: None,
            accepted: AcceptedRate::default(),
            latency: LatencyTracker::default(),
            usual_charge: UsualCharge::default(),
            health: Health::default(),
        };
        Self {
            key,
            kind,
            clock,
            state: Mutex::new(state),
            wake: Notify::new(),
            health_changed: Notify::new(),
            in_sync: watch::Sender::new(true),
        }
    }

    /// The configured rates.
    pub(super) fn rates(&self) -> Rates {
        match &self.kind {
            Kind::Job(rates) | Kind::Tenant { rates, .. } => *rates,
            Kind::Provider { upstream, .. } => upstream.rates,
            Kind::Concurrency(_) => Rates::default(),
        }
    }

    /// Whether at most slow start holds calls back.
    pub fn is_unlimited(&self) -> bool {
        let state = self.state.lock();
        !matches!(self.kind, Kind::Concurrency(_))
            && state.quota.is_unlimited(self.rates(), self.clock.now())
            && !state.is_bound_by_server_queue()
    }

    /// Whether calls wait only for slow start, which is over too soon to be worth reporting.
    pub fn is_in_slow_start(&self) -> bool {
        let state = self.state.lock();
        state.permits >= state.slow_start.allowed() && state.quota.outage.is_none()
    }

    pub fn never_fits(&self, estimate: TokenEstimate) -> Option<Failure> {
        self.state.lock().quota.never_fits(estimate, self.rates())
    }

    pub fn admit(
        self: &Arc<Self>,
        place: Place,
        estimate: TokenEstimate,
        lane_max: usize,
    ) -> Admission {
        let (now, mut state) = (self.clock.now(), self.state.lock());
        let may_go = state.resumes_at() <= now && state.waiters.is_empty() && state.room() > 0;
        if may_go && (now < state.unlimited_until || state.take_spare_start(now)) {
            return Admission::Now(self.permit(&mut state, estimate, PerResource::default()));
        }
        if state.waiters.len_of_lane(place) >= lane_max {
            return Admission::QueueFull;
        }
        let (grant, granted) = oneshot::channel();
        state.waiters.push(place, Waiter { estimate, grant });
        self.wake.notify_one();
        Admission::Later(granted)
    }

    /// What calls are waiting for, and about how long the last one in this lane has to wait.
    pub fn bottleneck(&self, place: Place) -> (Failure, Duration) {
        let (now, state) = (self.clock.now(), self.state.lock());
        let reason = if state.is_bound_by_server_queue() && state.quota.outage.is_none() {
            let message = "the server only queues further calls, so fewer are sent at once";
            Failure::new(code::PROVIDER_BUSY, message)
        } else {
            let at_once =
                || Failure::new(code::CONCURRENCY, "the provider's limit of calls at once");
            state.quota.bottleneck(self.rates()).unwrap_or_else(at_once)
        };
        let interval = state.quota.call_interval(state.usual_charge.units(), self.rates(), now);
        let ahead = state.waiters.len_of_lane(place) as u32;
        let queue = interval.unwrap_or(Duration::from_secs(1)).saturating_mul(ahead);
        (reason, state.quota.next_start(now).since(now).saturating_add(queue))
    }

    pub(super) fn permit(
        self: &Arc<Self>,
        state: &mut LimitState,
        estimate: TokenEstimate,
        reserved: PerResource<u64>,
    ) -> Permit {
        state.permits += 1;
        Permit {
            limit: self.clone(),
            granted_at: self.clock.now(),
            epoch: state.quota.epoch(),
            blocked_calls_before: state.health.blocked_calls,
            estimate,
            reserved,
            charged: PerResource::default(),
            call: None,
        }
    }

    /// Has the grant loop write the feedback to the store now.
    pub(super) fn sync_soon(&self, state: &mut LimitState) {
        state.has_urgent_feedback = true;
        self.in_sync.send_replace(false);
        self.wake.notify_one();
    }

    pub(super) fn is_in_sync(&self) -> bool {
        *self.in_sync.borrow()
    }

    pub(super) async fn flush(&self) {
        let in_sync = async { self.in_sync.subscribe().wait_for(|in_sync| *in_sync).await.is_ok() };
        tokio::time::timeout(FLUSH_TIMEOUT, in_sync).await.ok();
    }
}

/// Permission to make one call. Dropping it gives back the tokens that were not charged.
pub struct Permit {
    pub(super) limit: Arc<Limit>,
    granted_at: Timestamp,
    pub(super) epoch: u64,
    blocked_calls_before: u64,
    pub(super) estimate: TokenEstimate,
    reserved: PerResource<u64>,
    pub(super) charged: PerResource<u64>,
    /// Set while the call is in flight.
    pub(super) call: Option<StartedCall>,
}

#[derive(Clone, Copy)]
pub(super) struct StartedCall {
    pub number: u64,
    pub is_baseline_candidate: bool,
}

impl Permit {
    /// Whether the call may go ahead now. It may not if trouble has turned up since the permit was
    /// granted, or if the permit has expired.
    ///
    /// Permits pile up while their calls wait for something else, such as the end of an outage. So
    /// an old permit holds only if its call keeps the limit's distance from the call before.
    pub fn try_use(&self) -> bool {
        let (now, mut state) = (self.limit.clock.now(), self.limit.state.lock());
        let has_expired = now.since(self.granted_at) > PERMIT_LIFETIME && now < state.next_call_due;
        let would_queue = state.latency.in_flight_max().is_some_and(|most| state.permits > most);
        if has_expired || would_queue || now < state.resumes_at() || state.quota.outage.is_some() {
            return false;
        }
        let units = PerResource::from_fn(|resource| self.reserved[resource] as f64);
        let interval = state.quota.call_interval(units, self.limit.rates(), now);
        state.next_call_due = now + interval.unwrap_or_default();
        true
    }

    /// Whether another call was refused for a bad key or the like since this permit was granted.
    /// Slow start grants permits while claims are being written, before their calls have gone out.
    pub fn is_revoked(&self) -> bool {
        self.limit.state.lock().health.blocked_calls != self.blocked_calls_before
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (limit, mut state) = (&self.limit, self.limit.state.lock());
        state.permits -= 1;
        if self.call.is_some() {
            state.latency.call_ended();
        }
        let mut is_urgent = matches!(limit.kind, Kind::Concurrency(_));
        for resource in Resource::TOKENS {
            let unused = self.reserved[resource].checked_signed_diff(self.charged[resource]);
            if let Some(unused) = unused.filter(|unused| *unused != 0)
                && state.quota.limit(resource, limit.rates()).is_some()
            {
                state.feedback.unused[resource] += unused;
                is_urgent = true;
            }
        }
        if is_urgent {
            limit.sync_soon(&mut state);
        } else if !state.waiters.is_empty() {
            limit.wake.notify_one();
        }
    }
}
