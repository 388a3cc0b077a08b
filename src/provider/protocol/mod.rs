//! The wire formats. Each only translates; sending and classifying are shared.

mod anthropic;
mod bedrock;
mod framing;
mod ollama;
mod openai;
mod schema;

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::anthropic::Anthropic;
pub use self::bedrock::Bedrock;
pub use self::framing::Framing;
pub use self::ollama::Ollama;
pub use self::openai::OpenAi;
use super::fault::Fault;
use super::generation::Generation;
use super::report::Report;
use super::{Request, Route};
use crate::domain::QuotaHint;
use crate::provider::pool::Response;

/// The cap on output where none is given. Anthropic requires one, and without one Bedrock
/// reserves the model's maximum from the quota.
const MAX_TOKENS_DEFAULT: u32 = 4096;

pub trait Protocol: Send + Sync {
    /// How a streamed reply is cut into events.
    type Framing: Framing;

    fn url(&self, request: &Request<'_>) -> Url;

    fn body(&self, request: &Request<'_>) -> Value;

    /// Adds what a successful reply, or one event of a stream, holds to `generation`.
    fn read(json: &[u8], generation: &mut Generation) -> Result<(), Fault>;

    fn quota(&self, _response: &Response) -> QuotaHint {
        QuotaHint::default()
    }

    /// Where the server takes requests in OpenAI's format, if it does.
    fn relay_base(&self) -> Option<&Url> {
        None
    }

    /// For a server that would silently cut a relayed prompt: a cheap request that fails instead.
    fn overflow_trial(&self, _route: Route, _body: &[u8]) -> Option<(Url, Value)> {
        None
    }
}

/// The request's parameters, and apart from them its cap on output, whichever way that was given.
fn params_and_cap(request: &Request<'_>) -> (Map<String, Value>, Option<Value>) {
    let mut params = request.params.clone();
    let given = ["max_tokens", "max_completion_tokens"].map(|name| params.shift_remove(name));
    (params, request.max_tokens.map(Value::from).or(given.into_iter().flatten().next()))
}

/// A body holding the parameters named in `top_level`, and the rest, which belong further down.
fn split_params(params: Map<String, Value>, top_level: &[&str]) -> (Value, Map<String, Value>) {
    let (body, rest) = params.into_iter().partition(|(name, _)| top_level.contains(&name.as_str()));
    (Value::Object(body), rest)
}

fn chat_messages(request: &Request<'_>) -> Value {
    let system = request.system.map(|system| json!({"role": "system", "content": system}));
    system.into_iter().chain([json!({"role": "user", "content": request.prompt})]).collect()
}

/// The object under `name`, put there if the user's parameters left it out or made it a scalar.
fn section<'a>(body: &'a mut Value, name: &str) -> &'a mut Value {
    let section = &mut body[name];
    if !section.is_object() {
        *section = json!({});
    }
    section
}

/// OpenAI takes one stop sequence or a list; the others take only a list.
fn as_list(value: Value) -> Value {
    if value.is_string() { json!([value]) } else { value }
}

/// Input tokens including cached ones, which Anthropic and Bedrock count apart.
fn with_cached(fresh: Option<u64>, cached: [Option<u64>; 2]) -> Option<u64> {
    Some(cached.into_iter().flatten().fold(fresh?, u64::saturating_add))
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Fault> {
    serde_json::from_slice(json).map_err(|error| Fault::unreadable(&error, json))
}

/// A 200 is no proof of success: its body may hold an error.
pub fn check(error: Option<Value>) -> Result<(), Fault> {
    error.map_or(Ok(()), |error| Err(Fault::Reported(Report::from_object(&error))))
}
