//! One call to the model, and what its outcome makes of the chunk.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;

use super::Worker;
use super::admission::{Detour, Pass};
use crate::domain::{
    Chunk, Digest, Failure, Job, Outcome, Reuse, Settlement, Timestamp, Verdict, code,
    tokens_likely,
};
use crate::engine::board::{Standing, Tracked};
use crate::engine::library::Brief;
use crate::engine::{Result, Upstream};
use crate::provider::{Provider, Reply, Request};

/// A chunk's request, ready to send.
pub(super) struct Call {
    pub upstream: Arc<Upstream>,
    provider: Arc<dyn Provider>,
    brief: Arc<Brief>,
    prompt: String,
    /// What to reserve of a token limit until the usage is known.
    pub tokens: u64,
    /// Of everything sent, and where to. `None` if the job takes no part in reuse.
    pub identity: Option<Digest>,
}

impl Call {
    fn request<'a>(&'a self, job: &'a Job) -> Request<'a> {
        let spec = &self.brief.spec;
        Request {
            system: spec.system.as_deref(),
            max_tokens: job.terms.max_tokens,
            params: &spec.params,
            ..Request::new(&job.terms.model, &self.prompt)
        }
    }
}

impl Worker {
    pub(super) async fn compose(&self, job: &Job, index: u32) -> Result<Result<Call, Detour>> {
        let engine = &self.engine;
        let (brief, plan) = (engine.brief(job).await?, engine.plan(job).await?);
        let connect = || {
            let upstream = engine.setup.upstream(&brief.spec.provider)?;
            Result::<_>::Ok((upstream.clone(), upstream.provider()?.clone()))
        };
        let (upstream, provider) = match connect() {
            Ok(connected) => connected,
            Err(error) => {
                return Ok(Err(Detour::Block(Failure::new(
                    code::UNKNOWN_PROVIDER,
                    error.to_string(),
                ))));
            }
        };
        let row = engine.row(job, &plan, index).await?;
        let prompt = match brief.render(plan.source_of(index).map(|source| source.kind), &row.json)
        {
            Ok(prompt) => prompt,
            Err(error) => return Ok(Err(Detour::Fail(Failure::new(code::BAD_INPUT, error)))),
        };

        let tokens = tokens_likely(brief.request_bytes(&prompt))
            + u64::from(job.terms.max_tokens.unwrap_or(0));
        let mut call = Call { upstream, provider, brief, prompt, tokens, identity: None };
        if job.terms.reuse != Reuse::Off {
            call.identity = Some(Digest::of(&(
                &job.origin.tenant,
                &call.upstream.url,
                call.request(job),
                row.repeat,
            )));
        }
        Ok(Ok(call))
    }

    /// Returns the chunk to commit, and the reason to pause the job, if there is one.
    pub(super) async fn call(
        &self,
        tracked: &Tracked,
        job: &Job,
        call: &Call,
        chunk: Chunk,
        pass: &mut Pass,
    ) -> Result<(Chunk, Option<Failure>)> {
        if tracked.standing() == Standing::Stopped {
            return Ok((chunk.released(), None));
        }
        let (outcome, provider_is_up) = tokio::select! {
            biased;
            outcome = self.ask(job, call, pass) => outcome,
            () = self.interruption(tracked, chunk.deadline(job)) => return Ok((chunk.billed(None, job).released(), None)),
        };

        let now = self.engine.clock.now();
        let chunk = match outcome {
            Outcome::Answer { text, usage } => {
                self.keep(
                    job,
                    chunk.billed(usage, job),
                    Verdict::Answered,
                    Some(text),
                    call.identity,
                )
                .await?
            }
            Outcome::Permanent { failure, text, usage } => {
                let chunk = if usage.is_some() || text.is_some() {
                    chunk.billed(usage, job)
                } else {
                    chunk
                };
                let will_do = call.brief.spec.allow_truncated
                    && failure.code == code::TRUNCATED
                    && text.is_some();
                let verdict = if will_do { Verdict::Answered } else { Verdict::Failed(failure) };
                self.keep(job, chunk, verdict, text, None).await?
            }
            Outcome::Throttled { failure, .. } => chunk.noting(failure).throttled(now),
            Outcome::Transient { failure, retry_after, maybe_billed } => {
                let chunk =
                    if maybe_billed { chunk.billed(None, job) } else { chunk }.noting(failure);
                if provider_is_up {
                    chunk.failed_attempt(retry_after, self.engine.dice.fraction(), now)
                } else {
                    chunk.released()
                }
            }
            Outcome::Blocked(reason) => return Ok((chunk.released(), Some(reason))),
        };
        Ok((chunk, None))
    }

    /// The outcome, and whether the provider as a whole is up.
    async fn ask(&self, job: &Job, call: &Call, pass: &mut Pass) -> (Outcome, bool) {
        let began = self.engine.clock.now();
        pass.permits.iter_mut().for_each(|permit| permit.call_begins(began));
        let reply =
            tokio::time::timeout(job.terms.timeout, call.provider.call(call.request(job))).await;
        let reply = reply.unwrap_or_else(|_| timed_out(job));
        pass.permits.iter_mut().for_each(|permit| permit.call_ended(&reply, began));

        if !matches!(reply.outcome, Outcome::Transient { .. }) {
            return (reply.outcome, true);
        }
        let verdicts =
            Box::pin(join_all(pass.permits.iter().map(|permit| permit.provider_is_up(began))))
                .await;
        (reply.outcome, !verdicts.contains(&false))
    }

    /// A cancel, the end of the grace period, or the chunk's deadline.
    async fn interruption(&self, tracked: &Tracked, deadline: Option<Timestamp>) {
        tokio::select! {
            biased;
            () = tracked.until(|standing| standing == Standing::Stopped) => {}
            () = self.abort.cancelled() => {}
            () = self.until_deadline(deadline) => {}
        }
    }

    async fn keep(
        &self,
        job: &Job,
        chunk: Chunk,
        verdict: Verdict,
        text: Option<String>,
        offered_as: Option<Digest>,
    ) -> Result<Chunk> {
        let text = match text.map(Bytes::from) {
            Some(text) => {
                Some(self.persist(|| self.engine.records.stash(job.nonce, text.clone())).await?)
            }
            None => None,
        };
        Ok(chunk.settled(Settlement { verdict, text, offered_as }))
    }
}

fn timed_out(job: &Job) -> Reply {
    let message = format!(
        "no answer within {} s; raise the timeout if the model needs longer",
        job.terms.timeout.as_secs_f64()
    );
    Outcome::Transient {
        failure: Failure::new(code::TIMEOUT, message),
        retry_after: None,
        maybe_billed: true,
    }
    .into()
}
