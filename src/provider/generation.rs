//! What a model has produced so far, and the outcome that this makes.

use serde_json::Value;

use super::blocks::Blocks;
use super::finish_reason::FinishReason;
use super::request::Request;
use super::think_tags;
use crate::domain::{Failure, Outcome, ToolCall, Usage, code};

pub struct Generation {
    pub text: String,
    pub finish_reason: Option<FinishReason>,
    pub usage: Option<Usage>,
    /// Set while a stream is under way: its usage is only a running count, and not the bill.
    is_usage_partial: bool,
    /// Whether reasoning may have to be sent back, which is only so after a tool call.
    pub keeps_opaque: bool,
    /// Boxed and made on demand, since most replies have nothing but text.
    blocks: Option<Box<Blocks>>,
}

impl Generation {
    pub fn new(request: &Request<'_>) -> Self {
        Self {
            text: String::new(),
            finish_reason: None,
            usage: None,
            is_usage_partial: false,
            keeps_opaque: !request.tools.is_empty(),
            blocks: None,
        }
    }

    pub fn call_count(&self) -> usize {
        self.blocks.as_ref().map_or(0, |blocks| blocks.call_count())
    }

    pub fn has_call(&self, index: usize) -> bool {
        self.blocks.as_ref().is_some_and(|blocks| blocks.has_call(index))
    }

    /// The tool call with this index, to fill in. A new one follows the text so far.
    pub fn call(&mut self, index: usize) -> &mut ToolCall {
        self.blocks.get_or_insert_default().call(index, self.text.len())
    }

    /// The opaque block with this index, an object to fill in. A new one follows the text so far.
    pub fn opaque(&mut self, protocol: &'static str, index: usize) -> &mut Value {
        self.blocks.get_or_insert_default().opaque(protocol, index, self.text.len())
    }

    /// Adds a whole opaque block, if it may have to be sent back.
    pub fn keep_opaque(&mut self, protocol: &'static str, index: usize, block: Value) {
        if self.keeps_opaque && block.is_object() {
            *self.opaque(protocol, index) = block;
        }
    }

    pub fn push_text(&mut self, text: String) {
        if self.text.is_empty() {
            self.text = text;
        } else {
            self.text.push_str(&text);
        }
    }

    /// The first reason holds, since a refusal is followed by an ordinary `stop`.
    pub fn stop(&mut self, reason: FinishReason) {
        self.finish_reason.get_or_insert(reason);
    }

    /// Like `stop`, with the provider's name for the reason, if it gave one.
    pub fn stop_named(&mut self, name: Option<&str>) {
        if let Some(reason) = name.and_then(FinishReason::parse) {
            self.stop(reason);
        }
    }

    /// Adds one event of a stream. The usage so far counts as partial, unless this event is an
    /// error that brings its own usage.
    pub fn read_event<E>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let before = self.usage;
        let result = read(self);
        self.is_usage_partial = result.is_ok() || self.usage == before;
        result
    }

    /// Whether anything shows that the model has run.
    pub fn has_begun(&self) -> bool {
        !self.text.is_empty()
            || self.blocks.as_ref().is_some_and(|blocks| !blocks.is_empty())
            || self.usage.is_some_and(|usage| usage.total() > 0)
    }

    /// The outcome of a reply that was read without an error.
    pub fn finish(self, request: &Request<'_>) -> Outcome {
        let Self { mut text, mut finish_reason, usage, blocks, .. } = self;
        if let Some(blocks) = blocks.filter(|blocks| blocks.call_count() > 0) {
            // Gemini and Ollama end a reply that calls tools with an ordinary `stop`.
            if matches!(finish_reason, Some(FinishReason::Complete | FinishReason::ToolCalls)) {
                if !request.tools.is_empty() {
                    let parts = blocks.into_parts(&text, request.turns.len());
                    return Outcome::ToolCalls { parts, usage };
                }
                finish_reason = Some(FinishReason::ToolCalls);
            }
            // What leads up to an unfinished call must not pass as a truncated answer.
            text.clear();
        }
        text.drain(..text.len() - think_tags::answer(&text, request).len());
        let is_blank = text.trim().is_empty();
        let retry = |code, message, usage| Outcome::Transient {
            failure: Failure::new(code, message),
            retry_after: None,
            maybe_billed: true,
            usage,
        };
        match finish_reason {
            Some(FinishReason::Complete) if !is_blank => Outcome::Answer { text, usage },
            Some(FinishReason::Error) => {
                retry(code::SERVER_ERROR, "the model failed while answering", usage)
            }
            Some(FinishReason::ToolCalls) if !request.tools.is_empty() => {
                retry(code::BAD_RESPONSE, "the model's tool call could not be read", usage)
            }
            Some(reason) => {
                let failure = explain(&reason, is_blank);
                Outcome::Permanent { failure, text: (!is_blank).then_some(text), usage }
            }
            // Any usage so far is only a running count.
            None => retry(code::BAD_RESPONSE, "the reply ended without a whole answer", None),
        }
    }

    /// Corrects the outcome of an error that came after the model had begun, and so costs money.
    pub fn interrupted(self, outcome: Outcome) -> Outcome {
        if !self.has_begun() {
            return outcome;
        }
        let (text, usage) = (self.text, self.usage.filter(|_| !self.is_usage_partial));
        match outcome {
            // A throttled call spends no attempt, so a billed one could be paid for without end.
            Outcome::Throttled { failure, retry_after }
            | Outcome::Transient { failure, retry_after, .. } => {
                Outcome::Transient { failure, retry_after, maybe_billed: true, usage }
            }
            Outcome::Permanent { failure, .. } => {
                Outcome::Permanent { failure, text: Some(text), usage }
            }
            other => other,
        }
    }
}

/// Why a generation that ended for `reason` is no answer.
fn explain(reason: &FinishReason, is_blank: bool) -> Failure {
    let (code, message): (_, &str) = match reason {
        FinishReason::Complete | FinishReason::Error => {
            (code::BAD_RESPONSE, "the model's answer was empty; have the prompt ask for some text")
        }
        FinishReason::MaxTokens if is_blank => (
            code::TRUNCATED,
            "the model ran out of tokens before answering; raise the option `max_tokens`",
        ),
        FinishReason::MaxTokens => (
            code::TRUNCATED,
            "the answer was cut off at the token limit; raise the option `max_tokens`, or set the option `allow_truncated`",
        ),
        FinishReason::ContextFull => (
            code::TRUNCATED,
            "the answer was cut off by a full context; lower the option `chunk_size`",
        ),
        FinishReason::Refusal => {
            (code::REFUSED, "the model or its content filter refused to answer")
        }
        FinishReason::ToolCalls => (
            code::BAD_RESPONSE,
            "the model called a tool that the job does not offer; check the prompt and the parameters",
        ),
        FinishReason::Filtered(name) if is_blank => {
            (code::REFUSED, &format!("the provider's content filter withheld the answer ({name})"))
        }
        FinishReason::Other(name) if is_blank => {
            (code::BAD_RESPONSE, &format!("the model stopped before answering ({name})"))
        }
        FinishReason::Filtered(name) | FinishReason::Other(name) => (
            code::TRUNCATED,
            &format!(
                "the provider ended the answer early ({name}); to accept it, set the option `allow_truncated`"
            ),
        ),
    };
    Failure::new(code, message)
}
