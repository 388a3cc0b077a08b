//! An error in a provider's own words, and the table that says what to do about it.
//!
//! Gateways relay each other's errors in their own envelopes, so one table serves all protocols.

use serde_json::Value;

use super::fault::Action;
use super::pool::Response;
use crate::domain::code;

pub struct Report {
    status: u16,
    /// Whether it came inside a 200, and so perhaps after the model had begun.
    late: bool,
    message: String,
    /// Its types, codes and message in lower case: what the phrases below are looked for in.
    clues: String,
}

const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "credit balance is too low",
    "billing_hard_limit_reached",
    "billing_not_active",
    "usage_limit_exceeded",
    "specified api usage limits",
    "spend_limit_",
];
const BUSY: &[&str] = &["servicequotaexceeded", "throttlingexception", "maximum pending requests"];
const BAD_KEY: &[&str] = &["invalid_api_key", "api key not valid", "incorrect api key"];
const UNKNOWN_MODEL: &[&str] = &[
    "model_not_found",
    "model_decommissioned",
    "deploymentnotfound",
    "resourcenotfoundexception",
    "invalid model",
    "not a valid model",
    "model identifier is invalid",
    "on-demand throughput",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context length",
    "context size",
    "context window",
    "context limit",
    "maximum model length",
    "prompt is too long",
    "input is too long",
];
const FILTERED: &[&str] = &["content_filter", "content_policy", "invalid_prompt", "flagged"];

/// The status that a named error stands for, where it arrives without one of its own.
const STATUS_BY_NAME: &[(&str, u16)] = &[
    ("rate_limit", 429),
    ("slow_down", 429),
    ("throttling", 429),
    ("overloaded", 529),
    ("insufficient_quota", 402),
    ("billing_error", 402),
    ("invalid_api_key", 401),
    ("authentication_error", 401),
    ("permission_error", 403),
    ("model_not_found", 404),
    ("context_length_exceeded", 400),
    ("content_filter", 400),
    ("invalid_request_error", 400),
    ("validationexception", 400),
];

impl Report {
    /// From a reply with a failing status.
    pub fn from_reply(response: &Response, body: &[u8]) -> Self {
        let body = serde_json::from_slice(body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
        // Google wraps its errors in a list.
        let body = body.get(0).unwrap_or(&body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let aws_name =
            response.headers().get("x-amzn-errortype").and_then(|name| name.to_str().ok());
        Self::new(response.status().as_u16(), aws_name, error)
    }

    /// From an error object inside a 200, whether a whole reply or an event of a stream.
    pub fn from_object(error: &Value) -> Self {
        let report = Self::new(500, None, error);
        let numbered = match &error["code"] {
            Value::String(code) => code.parse().ok(),
            code => code.as_u64().and_then(|code| code.try_into().ok()),
        };
        let named = || STATUS_BY_NAME.iter().find(|(name, _)| report.clues.contains(name));
        let status = numbered.filter(|code| (400..600).contains(code));
        let status = status.or_else(|| named().map(|(_, status)| *status)).unwrap_or(500);
        Self { status, late: true, ..report }
    }

    fn new(status: u16, name: Option<&str>, error: &Value) -> Self {
        let message = ["message", "Message", "detail"].iter().find_map(|name| error.get(name));
        let message = match message.unwrap_or(error) {
            Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
            other => other.to_string(),
        };
        let names = [&error["type"], &error["code"], &error["details"]["error_code"]];
        let clues: Vec<_> =
            names.into_iter().filter_map(Value::as_str).chain(name).chain([&*message]).collect();
        Self { status, late: false, clues: clues.join(" ").to_lowercase(), message }
    }

    pub fn verdict(&self, has_retry_after: bool) -> (Action, &'static str) {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| self.clues.contains(phrase));
        match self.status {
            408 | 504 | 524 => (Action::Retry { maybe_billed: true }, code::TIMEOUT),
            400 | 503 if says(BUSY) => (Action::Slow, code::RATE_LIMITED),
            // Ollama blames itself for a mistyped parameter.
            500 if says(&["must be of type"]) => (Action::Fail, code::BAD_REQUEST),
            529 => (Action::Slow, code::RATE_LIMITED),
            409 | 424 | 425 | 499.. => {
                (Action::Retry { maybe_billed: self.late }, code::SERVER_ERROR)
            }
            402 if has_retry_after => (Action::Slow, code::RATE_LIMITED),
            402 => (Action::Pause, code::NO_CREDIT),
            _ if says(NO_CREDIT) => (Action::Pause, code::NO_CREDIT),
            // One request above the whole token quota: no wait would let it through.
            413 | 429 if says(&["request too large for"]) => (Action::Fail, code::EXCEEDS_LIMIT),
            429 => (Action::Slow, code::RATE_LIMITED),
            401 | 407 => (Action::Pause, code::BAD_KEY),
            _ if says(BAD_KEY) => (Action::Pause, code::BAD_KEY),
            _ if says(UNKNOWN_MODEL) => (Action::Pause, code::UNKNOWN_MODEL),
            400 | 403 if says(FILTERED) => (Action::Fail, code::REFUSED),
            403 => (Action::Pause, code::BAD_KEY),
            404 if says(&["model", "no endpoints"]) => (Action::Pause, code::UNKNOWN_MODEL),
            ..400 | 404 | 405 => (Action::Pause, code::UNREACHABLE),
            413 => (Action::Fail, code::CONTEXT_OVERFLOW),
            _ if says(OVERFLOW) => (Action::Fail, code::CONTEXT_OVERFLOW),
            _ => (Action::Fail, code::BAD_REQUEST),
        }
    }

    /// Our remedy comes before the provider's words, which may be cut for length.
    pub fn describe(&self, code: &str, place: &str) -> String {
        let Self { status, message, .. } = self;
        let said = match message.as_bytes() {
            [] | [b'<', ..] => format!("HTTP {status}"),
            _ => format!("HTTP {status}: {message}"),
        };
        let advice = match code {
            code::BAD_KEY => "access was refused; check the API key or credentials",
            code::NO_CREDIT => "the account is out of credit; add some or raise its limit",
            code::UNKNOWN_MODEL => "the provider does not offer this model; check --model",
            code::CONTEXT_OVERFLOW => "too long for the model; lower --chunk-size or --max-tokens",
            code::UNREACHABLE => {
                &format!("no API answers at {place}; check the base URL and its /v1")
            }
            _ => return said,
        };
        format!("{advice} ({said})")
    }
}
