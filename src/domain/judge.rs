//! Decides what a call's outcome means for its chunk: what is billed, and whether to try again.

use std::time::Duration;

use super::open_call::BACKOFF_FIRST;
use super::{CallId, Chunk, Failure, Outcome, Output, Quote, Timestamp, ToolOutcome, Usage, code};

/// A call to a model that has come back.
#[derive(Debug)]
pub struct Attempt {
    pub outcome: Outcome,
    /// The provider's whole reply, if the request was a line of an OpenAI batch file.
    pub response: Option<String>,
    /// False if the call failed during an outage, in which case it does not count as an attempt.
    pub provider_is_up: bool,
    pub latency: Duration,
    /// The cost of the trivial request, if any, that followed this call to test the job's settings.
    pub test_request: Billing,
}

/// Whether a call costs money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Billing {
    Free,
    /// With no usage, it may have been billed, and counts at its worst case.
    Billed(Option<Usage>),
}

impl Outcome {
    pub fn billing(&self) -> Billing {
        match self {
            Self::Permanent { text: None, usage: None, .. }
            | Self::Transient { maybe_billed: false, .. }
            | Self::Throttled { .. }
            | Self::Blocked(_) => Billing::Free,
            Self::Answer { usage, .. }
            | Self::ToolCalls { usage, .. }
            | Self::Permanent { usage, .. }
            | Self::Transient { usage, .. } => Billing::Billed(*usage),
        }
    }
}

/// Checks an answer against the job's schema or choices. It may give a cleaned-up text to store.
pub type Validate<'a> = &'a dyn Fn(&str) -> Result<Option<String>, Failure>;

#[derive(Clone, Copy)]
pub struct RetryRules {
    pub max_attempts: u32,
    /// Between 0 and 1. It spreads out the retries of calls that failed together.
    pub jitter: f64,
    pub now: Timestamp,
}

pub struct Rules<'a> {
    pub quote: Quote,
    pub allow_truncated: bool,
    pub has_tools: bool,
    pub validate: Validate<'a>,
    pub retry: RetryRules,
}

#[derive(Debug, PartialEq)]
pub enum Judgement {
    /// The call is done.
    Keep {
        output: Output,
        /// Whether later jobs may reuse this output.
        is_reusable: bool,
    },
    /// The row fails, and keeps whatever was generated.
    Fail {
        failure: Failure,
        text: Option<String>,
    },
    /// Try again, at the `not_before` of the chunk's [`OpenCall`](super::OpenCall).
    Retry,
    PauseJob(Failure),
}

/// Bills the call to the chunk, and counts its attempt.
pub fn judge(chunk: &mut Chunk, id: CallId, attempt: Attempt, rules: &Rules) -> Judgement {
    let Attempt { outcome, response, provider_is_up, test_request, .. } = attempt;
    for billing in [outcome.billing(), test_request] {
        if let Billing::Billed(usage) = billing {
            chunk.bill.add_call(rules.quote, usage);
        }
    }
    match outcome {
        Outcome::Answer { text, .. } => {
            let text = response.unwrap_or(text);
            match (rules.validate)(&text) {
                Ok(cleaned) => Judgement::Keep {
                    output: Output::Answer(cleaned.unwrap_or(text)),
                    is_reusable: true,
                },
                Err(failure) => {
                    chunk.call_mut(id).reject(&failure);
                    retry_or_fail(chunk, id, failure, Some(text), rules.retry)
                }
            }
        }
        Outcome::ToolCalls { parts, .. } => {
            if rules.has_tools {
                return Judgement::Keep { output: Output::ToolCalls(parts), is_reusable: true };
            }
            let message = "the model called a tool, but has none; give its step `tools`";
            Judgement::Fail { failure: Failure::new(code::BAD_RESPONSE, message), text: None }
        }
        Outcome::Permanent { failure, text, .. } => {
            judge_failure(failure, text.or(response), rules)
        }
        Outcome::Throttled { failure, retry_after } => {
            chunk.backoffs += u32::from(retry_after >= Some(BACKOFF_FIRST));
            let call = chunk.call_mut(id);
            call.throttle(retry_after, rules.retry.now);
            call.last_failure = Some(failure.into());
            Judgement::Retry
        }
        Outcome::Transient { failure, retry_after, .. } => {
            if provider_is_up {
                return back_off_or_fail(chunk, id, failure, retry_after, response, rules.retry);
            }
            chunk.call_mut(id).last_failure = Some(failure.into());
            Judgement::Retry
        }
        Outcome::Blocked(reason) => Judgement::PauseJob(reason),
    }
}

/// With `allow_truncated`, an answer that was cut off succeeds, but no other job reuses it.
fn judge_failure(failure: Failure, text: Option<String>, rules: &Rules) -> Judgement {
    let is_allowed = rules.allow_truncated && failure.code == code::TRUNCATED;
    match text.as_deref().filter(|_| is_allowed).map(rules.validate) {
        Some(Ok(cleaned)) => Judgement::Keep {
            output: Output::Answer(cleaned.or(text).unwrap_or_default()),
            is_reusable: false,
        },
        _ => Judgement::Fail { failure, text },
    }
}

/// A tool's error goes back to the model that called it. In a `tool` step it fails the row.
pub fn judge_tool(
    chunk: &mut Chunk,
    id: CallId,
    outcome: ToolOutcome,
    retry: RetryRules,
) -> Judgement {
    let has_side_effects = std::mem::take(&mut chunk.call_mut(id).may_have_acted);
    let keep = |content, is_error| Judgement::Keep {
        output: Output::ToolResult { content, is_error },
        is_reusable: true,
    };
    match outcome {
        ToolOutcome::Result(content) => keep(content, false),
        ToolOutcome::Error(content) if id.tool_call.is_some() => keep(content, true),
        ToolOutcome::Error(content) => Judgement::Fail {
            failure: Failure::new(code::TOOL_ERROR, content.as_str()),
            text: Some(content),
        },
        ToolOutcome::Unknown(failure) if has_side_effects => {
            chunk.call_mut(id).may_have_acted = true;
            Judgement::Fail { failure: unknown_outcome(&failure.message), text: None }
        }
        ToolOutcome::Unknown(failure) | ToolOutcome::NotSent(failure) => {
            back_off_or_fail(chunk, id, failure, None, None, retry)
        }
    }
}

pub fn unknown_outcome(cause: &str) -> Failure {
    let message = format!(
        "a tool that is not idempotent may or may not have acted ({cause:.300}); check that, and then retry the job to call it again"
    );
    Failure::new(code::TOOL_OUTCOME_UNKNOWN, message)
}

fn back_off_or_fail(
    chunk: &mut Chunk,
    id: CallId,
    failure: Failure,
    retry_after: Option<Duration>,
    text: Option<String>,
    retry: RetryRules,
) -> Judgement {
    chunk.backoffs += 1;
    chunk.call_mut(id).back_off(retry_after, retry.jitter, retry.now);
    retry_or_fail(chunk, id, failure, text, retry)
}

/// For a call that has just spent an attempt.
fn retry_or_fail(
    chunk: &mut Chunk,
    id: CallId,
    failure: Failure,
    text: Option<String>,
    retry: RetryRules,
) -> Judgement {
    chunk.attempts += 1;
    let call = chunk.call_mut(id);
    if call.attempts >= retry.max_attempts {
        return Judgement::Fail { failure, text };
    }
    call.last_failure = Some(failure.into());
    Judgement::Retry
}
