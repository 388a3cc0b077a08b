//! Sends a call to the best of its targets, and on to the next when that one is down or blocked.

use std::sync::Arc;
use std::time::Duration;

use super::Worker;
use super::request::{ModelRequest, Row};
use crate::domain::{Attempt, Availability, Failure, Job, Outcome, TargetState, pick};
use crate::engine::fair::Place;
use crate::engine::limiter::Limit;

/// How often a call that waits for one target looks whether it had better use another.
const RECHECK: Duration = Duration::from_millis(100);

impl Worker {
    /// Points the request at the target to use now.
    pub(super) fn route(&self, row: &Row, request: &mut ModelRequest) {
        if !request.may_fail_over() {
            return;
        }
        let limits = self.limits_of_targets(request);
        let states = states(request, &limits);
        request.switch_to(pick(&states), &row.job.options);
        for (((target, _), limit), state) in request.targets.iter().zip(&limits).zip(&states) {
            if limit.is_newly_down(state.availability) {
                tracing::warn!(
                    "`{}` is down or asks for a long wait, so its calls go to another provider",
                    target.provider
                );
            }
            limit.watch_for_recovery(Place::of(&row.job, row.index));
        }
    }

    /// Completes once another target is more available than the request's own.
    pub(super) async fn until_better_target(&self, request: &ModelRequest<'_>) {
        let limits = self.limits_of_targets(request);
        loop {
            tokio::time::sleep(RECHECK).await;
            let states = states(request, &limits);
            if states[pick(&states)].availability < states[request.chosen].availability {
                return;
            }
        }
    }

    /// Has the call made again at once, if its target has refused it and another may not.
    pub(super) fn fail_over(&self, job: &Job, request: &ModelRequest, attempt: &mut Attempt) {
        if !request.may_fail_over() {
            return;
        }
        match &mut attempt.outcome {
            Outcome::Throttled { retry_after, .. } => {
                retry_after.take_if(|wait| self.can_skip_wait(request, *wait));
            }
            Outcome::Blocked(reason) if self.can_avoid_block(job, request, reason) => {
                attempt.outcome = Outcome::Transient {
                    failure: reason.clone(),
                    retry_after: None,
                    maybe_billed: false,
                    usage: None,
                };
                attempt.provider_is_up = false;
            }
            _ => {}
        }
    }

    fn can_skip_wait(&self, request: &ModelRequest, wait: Duration) -> bool {
        let limits = self.limits_of_targets(request);
        limits[request.chosen].note_retry_after(wait)
            && states(request, &limits).iter().any(|state| state.availability == Availability::Up)
    }

    /// A job pauses only if all its targets have been found blocked since it began or was resumed:
    /// any of them may have been mended before that.
    fn can_avoid_block(&self, job: &Job, request: &ModelRequest, reason: &Failure) -> bool {
        let limits = self.limits_of_targets(request);
        let are_all_blocked = || {
            states(request, &limits).iter().all(|state| state.availability == Availability::Blocked)
        };
        let is_newly_blocked = limits[request.chosen].block();
        if are_all_blocked() {
            let began = job.origin.created_at.max(job.resumed.at);
            limits.iter().for_each(|limit| limit.forget_block_before(began));
        }
        if are_all_blocked() {
            return false;
        }
        if is_newly_blocked {
            tracing::warn!(
                "`{}` is blocked, so its calls go to another provider: {reason}",
                request.provider_name()
            );
        }
        true
    }

    fn limits_of_targets(&self, request: &ModelRequest) -> Vec<Arc<Limit>> {
        let limit = |place: usize| {
            let (upstream, model) = (request.targets[place].0.upstream, request.model_at(place));
            self.engine.limiter.provider_limit(upstream, model, upstream.quota_of(model))
        };
        (0..request.targets.len()).map(limit).collect()
    }
}

fn states(request: &ModelRequest, limits: &[Arc<Limit>]) -> Vec<TargetState> {
    request
        .targets
        .iter()
        .zip(limits)
        .map(|((target, _), limit)| limit.target_state(target.rank))
        .collect()
}
