//! What a model produced, and whether that makes an answer.

use serde::Deserialize;

use super::fault::Fault;
use crate::domain::{Failure, Outcome, Usage, code};

/// Why a model stopped, under every name that a provider gives it.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[serde(alias = "length")]
    MaxTokens,
    #[serde(alias = "model_length")]
    ModelContextWindowExceeded,
    #[serde(alias = "content_filter", alias = "content_filtered", alias = "guardrail_intervened")]
    Refusal,
    #[serde(alias = "function_call", alias = "tool_calls", alias = "pause_turn")]
    ToolUse,
    #[serde(alias = "abort", alias = "insufficient_system_resource")]
    #[serde(alias = "malformed_model_output", alias = "malformed_tool_use")]
    #[serde(alias = "schema_enforcement_failed")]
    Error,
    /// What some servers write, in place of null, while they are still generating.
    #[serde(rename = "")]
    NotYet,
    /// Servers have many words for a normal end: `stop`, `end_turn`, `eos` and more.
    #[serde(other)]
    Finished,
}

#[derive(Default)]
pub struct Generation {
    pub text: String,
    pub stop: Option<Stop>,
    pub usage: Option<Usage>,
}

impl Generation {
    pub fn push(&mut self, text: String) {
        if self.text.is_empty() {
            self.text = text;
        } else {
            self.text.push_str(&text);
        }
    }

    /// The first reason holds: a refusal is followed by an ordinary `stop`.
    pub fn stop(&mut self, stop: Option<Stop>) {
        self.stop = self.stop.or(stop.filter(|&stop| stop != Stop::NotYet));
    }

    /// Records the counts that are given, and keeps the others.
    pub fn count(&mut self, input_tokens: Option<u64>, output_tokens: Option<u64>) {
        if input_tokens.or(output_tokens).is_some() {
            let usage = self.usage.get_or_insert_default();
            usage.input_tokens = input_tokens.unwrap_or(usage.input_tokens);
            usage.output_tokens = output_tokens.unwrap_or(usage.output_tokens);
        }
    }

    pub fn finish(self) -> Result<Outcome, Fault> {
        let Self { text, stop, usage } = self;
        let blank = text.trim().is_empty();
        let (code, message) = match stop {
            Some(Stop::Finished) if !blank => return Ok(Outcome::Answer { text, usage }),
            None | Some(Stop::NotYet) => {
                return Err(Fault::broken(
                    code::BAD_RESPONSE,
                    "the reply ended without a whole answer",
                ));
            }
            Some(Stop::Error) => {
                return Err(Fault::broken(code::SERVER_ERROR, "the model failed while answering"));
            }
            Some(Stop::Finished) => (
                code::BAD_RESPONSE,
                "the model's answer was empty; have the prompt ask for some text",
            ),
            Some(Stop::MaxTokens) if blank => (
                code::TRUNCATED,
                "the model ran out of tokens before answering; raise --max-tokens",
            ),
            Some(Stop::MaxTokens) => (
                code::TRUNCATED,
                "the answer was cut off at the token limit; raise --max-tokens or pass --allow-truncated",
            ),
            Some(Stop::ModelContextWindowExceeded) => {
                (code::TRUNCATED, "the answer was cut off by a full context; lower --chunk-size")
            }
            Some(Stop::Refusal) => {
                (code::REFUSED, "the model or its content filter refused to answer")
            }
            Some(Stop::ToolUse) => {
                (code::BAD_RESPONSE, "the model called a tool; remove `tools` from the parameters")
            }
        };
        let text = (!blank).then_some(text);
        Ok(Outcome::Permanent { failure: Failure::new(code, message), text, usage })
    }
}
