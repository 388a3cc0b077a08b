//! Pieces of requests and replies that several protocols share.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::provider::api_error::ApiError;
use crate::provider::error::CallError;
use crate::provider::request::Request;
use crate::provider::workarounds::{SchemaMode, Workarounds};

/// The cap on output where none is given. Anthropic requires one, and without one Bedrock
/// reserves the model's maximum from the quota.
pub const MAX_TOKENS_DEFAULT: u32 = 4096;

/// The schema, unless it has gone into the prompt.
pub fn enforced_schema<'a>(request: &Request<'a>, workarounds: Workarounds) -> Option<&'a Value> {
    request.schema.filter(|_| workarounds.schema == SchemaMode::Enforced)
}

/// The request's parameters, and apart from them its cap on output, whichever way that was given.
pub fn params_and_cap(request: &Request<'_>) -> (Map<String, Value>, Option<Value>) {
    let mut params = request.params.clone();
    let given = ["max_tokens", "max_completion_tokens"].map(|name| params.shift_remove(name));
    (params, request.max_tokens.map(Value::from).or(given.into_iter().flatten().next()))
}

/// Starts a body that takes the model and all parameters at its top level. Also returns the cap.
pub fn flat_body_and_cap(request: &Request<'_>) -> (Value, Option<Value>) {
    let (params, cap) = params_and_cap(request);
    let mut body = Value::Object(params);
    body["model"] = request.model.into();
    (body, cap)
}

/// A body holding the parameters named in `top_level`, and the rest, which belong further down.
pub fn split_params(params: Map<String, Value>, top_level: &[&str]) -> (Value, Map<String, Value>) {
    let (body, rest) = params.into_iter().partition(|(name, _)| top_level.contains(&name.as_str()));
    (Value::Object(body), rest)
}

/// The system prompt, if there is one, and the user's.
pub fn chat_messages(request: &Request<'_>) -> impl Iterator<Item = Value> {
    let system = request.system.map(|system| json!({"role": "system", "content": system}));
    system.into_iter().chain([json!({"role": "user", "content": request.prompt})])
}

/// The object under `name`, put there if the user's parameters left it out or made it a scalar.
pub fn section<'a>(body: &'a mut Value, name: &str) -> &'a mut Value {
    let section = &mut body[name];
    if !section.is_object() {
        *section = json!({});
    }
    section
}

/// OpenAI takes one stop sequence or a list; the others take only a list.
pub fn as_list(value: Value) -> Value {
    if value.is_string() { json!([value]) } else { value }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, CallError> {
    serde_json::from_slice(json).map_err(|error| CallError::unreadable(&error, json))
}

/// A 200 is no proof of success: its body may hold an error.
pub fn check(error: Option<Value>) -> Result<(), CallError> {
    error.map_or(Ok(()), |error| Err(ApiError::from_object(&error).into()))
}
