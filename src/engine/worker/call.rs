//! One call to a model or a tool, with its timeout, and what the limiter and the metrics learn from it.

use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;

use super::admission::Admitted;
use super::request::{Call, ModelRequest, Request, Row, ToolRequest};
use super::send::Received;
use super::{Worker, repeated_errors};
use crate::domain::{
    Attempt, Billing, CallId, Digest, Failure, Job, Outcome, Timestamp, ToolOutcome, code,
};
use crate::engine::job_cache::{JobHandle, RunState};
use crate::engine::limiter::Permit;
use crate::provider::Reply;

pub(super) struct Finished<'a> {
    pub call: Box<Call<'a>>,
    pub admitted: Admitted,
    pub ending: Ending,
}

pub(super) enum Ending {
    /// Its job was stopped, or its provider blocked, while the chunk was being claimed.
    NeverBegan,
    /// It was given up in flight.
    Interrupted,
    Answered(Attempt),
    ToolEnded(ToolOutcome),
}

impl Worker {
    pub(super) async fn call<'a>(
        &self,
        row: &Row,
        call: Box<Call<'a>>,
        mut admitted: Admitted,
        deadline: Option<Timestamp>,
    ) -> Finished<'a> {
        if !row.handle.run_state().is_active() || admitted.permits.iter().any(Permit::is_revoked) {
            return Finished { call, admitted, ending: Ending::NeverBegan };
        }
        let work = async {
            match &call.request {
                Request::Model(request) => {
                    let began = self.now();
                    admitted.permits.iter_mut().for_each(|permit| permit.call_begins(began));
                    let received = self
                        .within_timeout(
                            &row.job,
                            &admitted.permits,
                            began,
                            pin!(self.send(row, request)),
                        )
                        .await;
                    // Boxed, so that calls in flight carry none of its state.
                    let attempt = Box::pin(self.assess(
                        row,
                        call.id,
                        request,
                        &mut admitted,
                        began,
                        received,
                    ));
                    Ending::Answered(attempt.await)
                }
                Request::Tool(request) => {
                    Ending::ToolEnded(Box::pin(call_tool(row, call.id, request)).await)
                }
            }
        };
        let ending = tokio::select! {
        biased;
        ending = work => ending,
        () = self.interruption(&row.handle, deadline) => Ending::Interrupted,
        };
        Finished { call, admitted, ending }
    }

    pub(super) fn timeout_of(&self, job: &Job, call: &Call) -> Duration {
        match &call.request {
            Request::Model(_) => self.call_time_max(job),
            Request::Tool(request) => request.tool.timeout,
        }
    }

    /// Passes what came back to the limiter and the metrics, and finds out whether a failure is the
    /// row's. `received` is `None` after a timeout.
    async fn assess(
        &self,
        row: &Row,
        id: CallId,
        request: &ModelRequest<'_>,
        admitted: &mut Admitted,
        began: Timestamp,
        received: Option<Received>,
    ) -> Attempt {
        let (job, timeout) = (&row.job, self.call_timeout(&row.job));
        let (reply, response) = received.unwrap_or_else(|| (timed_out(job, timeout), None));
        let own_timeout = job.options.is_concurrency_automatic.then_some(timeout);
        admitted
            .permits
            .iter_mut()
            .for_each(|permit| permit.call_ended(&reply, began, own_timeout));
        let latency = self.now().since(began);
        let provider = request.provider_name();
        self.engine.observer.called(provider, &reply.outcome, Some(latency), request.quote.price);
        self.engine.activity.count(&job.origin.tenant, provider, &request.model, &reply.outcome);
        if matches!(reply.outcome, Outcome::Answer { .. } | Outcome::ToolCalls { .. }) {
            self.review_concurrency(&row.handle, &admitted.permits, request.pool_size(), latency);
        }

        if let Some((kind, _)) = request.trial.as_deref() {
            Box::pin(self.finish_trial(row, *kind, request, &reply, latency)).await;
        }

        let mut attempt = Attempt {
            outcome: reply.outcome,
            response,
            provider_is_up: true,
            latency,
            test_request: Billing::Free,
        };
        if matches!(attempt.outcome, Outcome::Transient { .. }) {
            let checks = admitted.permits.iter().map(|permit| permit.provider_is_up(began));
            attempt.provider_is_up = !Box::pin(join_all(checks)).await.contains(&false);
        }
        repeated_errors::check(row, id.step, request, &mut attempt).await;
        self.fail_over(job, request, &mut attempt);
        attempt
    }

    /// Completes on a cancel, at the end of the grace period, or at the chunk's deadline.
    async fn interruption(&self, handle: &JobHandle, deadline: Option<Timestamp>) {
        tokio::select! {
            biased;
            () = handle.until(|state| state == RunState::Stopped) => {}
            () = self.abort.cancelled() => {}
            () = self.until_deadline(deadline) => {}
        }
    }
}

async fn call_tool(row: &Row, id: CallId, request: &ToolRequest<'_>) -> ToolOutcome {
    let key = Digest::of(&(row.job.nonce, row.index, id.step, id.item, id.turn, id.tool_call));
    request.tool.call(&request.arguments, &key.to_string()).await
}

fn timed_out(job: &Job, after: Duration) -> Reply {
    let message = if after < job.options.timeout {
        format!(
            "no answer within the {} s that the Lambda function allows; use `promptmill worker` for longer calls",
            after.as_secs()
        )
    } else {
        format!(
            "no answer within {} s; raise the timeout if the model needs longer",
            after.as_secs_f64()
        )
    };
    Outcome::Transient {
        failure: Failure::new(code::TIMEOUT, message),
        retry_after: None,
        maybe_billed: true,
        usage: None,
    }
    .into()
}
