//! An error in a provider's own words, and the table that says what to do about it.
//!
//! Gateways relay each other's errors in their own envelopes, so one table serves all protocols.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::reply::RawResponse;
use crate::domain::code;

/// Daily quotas reset within this.
const RETRY_DELAY_MAX: Duration = Duration::from_secs(24 * 60 * 60);

/// What should happen after a failed call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    SlowDown,
    Retry { maybe_billed: bool },
    Pause,
    Fail,
}

pub struct ApiError {
    status: u16,
    /// Whether it came inside a 200, and so perhaps after the model had begun.
    is_late: bool,
    message: String,
    /// Its types, codes and message in lower case, in which the phrases below are looked for.
    searchable: String,
    /// The wait that Google states in the body, where others use `Retry-After`.
    pub retry_delay: Option<Duration>,
}

const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "credit balance is too low",
    "billing_hard_limit_reached",
    "billing_not_active",
    "usage_limit_exceeded",
    "specified api usage limits",
    "specified workspace api usage limits",
    "spend_limit_",
    "credits are depleted",
    "insufficient balance",
    // Google's wording for a model that the account's plan does not include.
    "limit: 0,",
];
const BUSY: &[&str] = &["servicequotaexceeded", "throttlingexception", "maximum pending requests"];
/// Problems with the key or the account that come with status 400.
const NO_ACCESS: &[&str] = &[
    "invalid_api_key",
    "api key not valid",
    "api key expired",
    "pass a valid api key",
    "incorrect api key",
    "account_deactivated",
    "organization has been disabled",
    "organization has been restricted",
    "organization_on_hold",
    "inference_geo_required",
    "cmek_key_disabled",
    "location is not supported",
];
/// Groq reports a model's malformed JSON or tool call with status 400.
const BAD_GENERATION: &[&str] = &["json_validate_failed", "tool_use_failed"];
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

impl ApiError {
    /// From a reply with a failing status.
    pub fn from_reply(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let body = serde_json::from_slice(body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
        // Google wraps its errors in a list.
        let body = body.get(0).unwrap_or(&body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let aws_name = headers.get("x-amzn-errortype").and_then(|name| name.to_str().ok());
        Self::new(status.as_u16(), aws_name, error)
    }

    /// From an error object inside a 200, whether a whole reply or an event of a stream.
    pub fn from_object(error: &Value) -> Self {
        let parsed = Self::new(500, None, error);
        let numbered = match &error["code"] {
            Value::String(code) => code.parse().ok(),
            code => code.as_u64().and_then(|code| code.try_into().ok()),
        };
        let named = || STATUS_BY_NAME.iter().find(|(name, _)| parsed.searchable.contains(name));
        let status = numbered.filter(|code| (400..600).contains(code));
        let status = status.or_else(|| named().map(|(_, status)| *status)).unwrap_or(500);
        Self { status, is_late: true, ..parsed }
    }

    pub fn new(status: u16, name: Option<&str>, error: &Value) -> Self {
        let message = ["message", "Message", "detail"].iter().find_map(|name| error.get(name));
        let mut message = one_line(message.unwrap_or(error));
        // OpenRouter's own message is only "Provider returned error".
        if let Some(cause) = error["metadata"].get("raw").filter(|cause| !cause.is_null()) {
            message = format!("{message}: {}", one_line(cause));
        }
        let names =
            [&error["type"], &error["code"], &error["param"], &error["details"]["error_code"]];
        let searchable: Vec<_> =
            names.into_iter().filter_map(Value::as_str).chain(name).chain([&*message]).collect();
        let searchable = searchable.join(" ").to_lowercase();
        Self { status, is_late: false, searchable, message, retry_delay: retry_delay(error) }
    }

    /// The reply that a live call would have got, for an error that a batch gives without a status.
    pub fn as_response(error: &Value) -> RawResponse {
        let (status, body) = (Self::from_object(error).status, json!({"error": error}).to_string());
        RawResponse { status, request_id: None, body }
    }

    pub fn status(&self) -> u16 {
        self.status
    }

    /// The figure that follows `words`, which are in lower case. It may have commas.
    pub fn number_after(&self, words: &str) -> Option<u64> {
        let figure = self.searchable.split_once(words)?.1.chars().filter(|it| *it != ',');
        figure.take_while(char::is_ascii_digit).collect::<String>().parse().ok()
    }

    /// Whether the error holds any of `phrases`, which are in lower case.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.searchable.contains(phrase))
    }

    /// Whether the server rejected the request's fields, before running the model.
    pub fn rejects_fields(&self) -> bool {
        let is_invalid = self.classify(false) == (Action::Fail, code::BAD_REQUEST);
        // Bedrock refuses a cache marker with status 403.
        is_invalid || self.status == 403
    }

    /// What to do next, and the failure's code.
    pub fn classify(&self, has_retry_after: bool) -> (Action, &'static str) {
        let says = |phrases| self.mentions(phrases);
        match self.status {
            408 | 504 | 524 => (Action::Retry { maybe_billed: true }, code::TIMEOUT),
            400 | 503 if says(BUSY) => (Action::SlowDown, code::RATE_LIMITED),
            // Ollama answers a parameter of the wrong type with status 500.
            500 if says(&["must be of type"]) => (Action::Fail, code::BAD_REQUEST),
            400 if says(BAD_GENERATION) => {
                (Action::Retry { maybe_billed: true }, code::SERVER_ERROR)
            }
            // Groq is out of flex capacity; Anthropic is overloaded.
            498 | 529 => (Action::SlowDown, code::RATE_LIMITED),
            409 | 424 | 425 | 499.. => {
                (Action::Retry { maybe_billed: self.is_late }, code::SERVER_ERROR)
            }
            402 if has_retry_after => (Action::SlowDown, code::RATE_LIMITED),
            402 => (Action::Pause, code::NO_CREDIT),
            _ if says(NO_CREDIT) => (Action::Pause, code::NO_CREDIT),
            // One request above the whole token quota: no wait would let it through.
            413 | 429 if says(&["request too large for"]) => (Action::Fail, code::EXCEEDS_LIMIT),
            429 => (Action::SlowDown, code::RATE_LIMITED),
            401 | 407 => (Action::Pause, code::BAD_KEY),
            _ if says(NO_ACCESS) => (Action::Pause, code::BAD_KEY),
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
    pub fn describe(&self, code: &str, address: &str) -> String {
        let Self { status, message, .. } = self;
        let said = match message.as_bytes() {
            [] | [b'<', ..] => format!("HTTP {status}"),
            _ => format!("HTTP {status}: {message}"),
        };
        let advice = match code {
            code::BAD_KEY => "access was refused; check the API key or credentials",
            code::NO_CREDIT => "the account is out of credit or quota; add some or raise its limit",
            code::UNKNOWN_MODEL => "the provider does not offer this model; check the model's name",
            code::CONTEXT_OVERFLOW => {
                "too long for the model; shorten the prompt, or lower the option `chunk_size` or the option `max_tokens`"
            }
            code::UNREACHABLE => {
                &format!("no API answers at {address}; check the base URL and its /v1")
            }
            _ => return said,
        };
        format!("{advice} ({said})")
    }
}

fn one_line(text: &Value) -> String {
    match text {
        Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

/// From a `google.rpc.RetryInfo` among the details, such as `{"retryDelay": "33s"}`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|item| item["retryDelay"].as_str())?;
    let delay = Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()?;
    Some(delay.min(RETRY_DELAY_MAX))
}
