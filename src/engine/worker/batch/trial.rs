//! Tries one call of each kind live before any goes into a batch.
//!
//! A mistake then shows in seconds, and not when the batch ends. The call also shows which form of
//! the request the server accepts, and how long the job would take live.

use std::time::Duration;

use super::park::BatchedCall;
use crate::domain::{BatchTarget, Billing, CallId, Digest, Failure, LivePace, Outcome, Usage};
use crate::engine::batch_support::{batch_api, check_batch_api};
use crate::engine::error::Result;
use crate::engine::worker::Worker;
use crate::engine::worker::request::{Body, Call, ModelRequest, Request, Row};
use crate::ports::Expect;
use crate::provider::{Form, Reply};
use crate::records::{BatchTrial, PassedTrial, keys, unchanged};

/// How long other workers leave a trial to the one that began it. Past that, a second live call is
/// cheaper than the wait.
const TRIAL_TIME: Duration = Duration::from_secs(30);

/// Where a call to a model goes, in a job that sends batches.
pub(in crate::engine::worker) enum Routed {
    Batch(BatchedCall),
    /// It is the trial, or has to ask for the money to become it.
    Live,
    /// Another call is the trial.
    Later,
    PauseJob(Failure),
}

impl Worker {
    /// Only a call that `is_funded` at the live price can become the trial.
    pub(in crate::engine::worker) async fn route_to_batch(
        &self,
        row: &Row,
        call: &mut Call<'_>,
        is_funded: bool,
    ) -> Result<Routed> {
        let Request::Model(request) = &mut call.request else { return Ok(Routed::Live) };
        let key = trial_key(row, call.id, request);
        let Some(PassedTrial { form, pace }) = self.passed_trial(row, key).await? else {
            let Ok(turn) = row.handle.batch_trial_turn.clone().try_lock_owned() else {
                return Ok(Routed::Later);
            };
            // The trial may have passed while its record was being read.
            if row.handle.batch_trials.lock().contains_key(&key) {
                return Ok(Routed::Later);
            }
            let routed =
                if is_funded { self.begin_trial(row, key, request).await? } else { Routed::Live };
            request.trial = matches!(routed, Routed::Live).then(|| Box::new((key, turn)));
            return Ok(routed);
        };
        let (worst_case, cache_key) = (request.quote.in_batch().worst_case, call.cache_key);
        Ok(batch_target(request, form).map_or_else(Routed::PauseJob, |target| {
            Routed::Batch(BatchedCall { target, worst_case, cache_key, pace })
        }))
    }

    async fn begin_trial(
        &self,
        row: &Row,
        key: Digest,
        request: &ModelRequest<'_>,
    ) -> Result<Routed> {
        let (records, me) = (&self.engine.shared.records, self.engine.liveness.me);
        let address = keys::batch_trials(row.job.nonce).at(key);
        let stored = records.get(&address).await?;
        let (now, until) = (self.now(), self.now() + TRIAL_TIME);
        let is_anothers = match stored.as_ref().map(|stored| stored.value) {
            Some(BatchTrial::Begun { by, until: theirs }) => {
                by != me
                    && (now..=until).contains(&theirs)
                    && self.engine.liveness.alive_until(by).await?.is_some()
            }
            Some(BatchTrial::Passed(_)) => true,
            None => false,
        };
        if is_anothers {
            return Ok(Routed::Later);
        }
        if let Err(reason) = check_batch_api(request.provider_name(), request.provider).await {
            return Ok(Routed::PauseJob(reason));
        }
        let begun = BatchTrial::Begun { by: me, until };
        let is_mine = records.put(address, &begun, unchanged(stored.as_ref())).await?;
        Ok(if is_mine { Routed::Live } else { Routed::Later })
    }

    /// The trial has passed if the model ran, whatever becomes of its answer.
    pub(in crate::engine::worker) async fn finish_trial(
        &self,
        row: &Row,
        key: Digest,
        request: &ModelRequest<'_>,
        reply: &Reply,
        latency: Duration,
    ) {
        let usage = match (reply.outcome.billing(), &reply.outcome) {
            (Billing::Billed(Some(usage)), _) => usage,
            (_, Outcome::Answer { .. } | Outcome::ToolCalls { .. }) => Usage::default(),
            _ => return,
        };
        let form = match (&request.body, request.provider.batches()) {
            (Body::Prompt(prompt), Some(api)) => api.form_of(&request.for_provider(prompt)),
            _ => Form::default(),
        };
        let rates = request.upstream.rates.tightest(row.job.options.rates);
        let passed =
            PassedTrial { form, pace: LivePace::measure(latency, usage, rates, reply.quota) };
        let address = keys::batch_trials(row.job.nonce).at(key);
        let records = &self.engine.shared.records;
        let write = records.prepare(address, &BatchTrial::Passed(passed), Expect::Anything).write;
        if self.persist(|| records.apply(&write)).await.is_ok() {
            row.handle.batch_trials.lock().insert(key, passed);
        }
    }

    /// `None` if no call of this kind has passed its trial.
    pub(super) async fn passed_trial(&self, row: &Row, key: Digest) -> Result<Option<PassedTrial>> {
        if let Some(passed) = row.handle.batch_trials.lock().get(&key) {
            return Ok(Some(*passed));
        }
        let address = keys::batch_trials(row.job.nonce).at(key);
        let Some(BatchTrial::Passed(passed)) = self.engine.shared.records.value(&address).await?
        else {
            return Ok(None);
        };
        row.handle.batch_trials.lock().insert(key, passed);
        Ok(Some(passed))
    }
}

/// Calls are of one kind if they are of the same step, or of the reduce, and have the same target.
pub(super) fn trial_key(row: &Row, id: CallId, request: &ModelRequest) -> Digest {
    let step = row.kind.map(|_| id.step);
    Digest::of(&(request.provider_name(), &request.model, request.route(), step))
}

pub(super) fn batch_target(request: &ModelRequest, form: Form) -> Result<BatchTarget, Failure> {
    let api = batch_api(request.provider_name(), request.provider)?;
    Ok(BatchTarget {
        provider: request.provider_name().into(),
        model: request.model.to_string(),
        endpoint: request.route().map_or(api.endpoint(form), |route| route.path()).into(),
    })
}
