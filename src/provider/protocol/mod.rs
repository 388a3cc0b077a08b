//! The wire formats. Each only translates; sending and classifying are shared.

mod openai;

use reqwest::{Response, Url};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::openai::OpenAi;
use super::Request;
use super::fault::{Fault, Report};
use super::generation::Generation;
use crate::domain::QuotaHint;

pub trait Protocol: Send + Sync {
    fn url(&self, request: &Request<'_>) -> Url;

    fn body(&self, request: &Request<'_>) -> Value;

    /// Adds what a successful reply holds to `generation`.
    fn read(json: &[u8], generation: &mut Generation) -> Result<(), Fault>;

    fn quota(&self, _response: &Response) -> QuotaHint {
        QuotaHint::default()
    }
}

/// The request's parameters, and apart from them its cap on output, whichever way that was given.
fn params_and_cap(request: &Request<'_>) -> (Map<String, Value>, Option<Value>) {
    let mut params = request.params.clone();
    let given = ["max_tokens", "max_completion_tokens"].map(|name| params.shift_remove(name));
    (params, request.max_tokens.map(Value::from).or(given.into_iter().flatten().next()))
}

fn chat_messages(request: &Request<'_>) -> Value {
    let system = request.system.map(|system| json!({"role": "system", "content": system}));
    system.into_iter().chain([json!({"role": "user", "content": request.prompt})]).collect()
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Fault> {
    serde_json::from_slice(json).map_err(|error| Fault::unreadable(&error, json))
}

/// A 200 is no proof of success: its body may hold an error.
fn check(error: Option<Value>) -> Result<(), Fault> {
    error.map_or(Ok(()), |error| Err(Fault::Reported(Report::from_object(&error))))
}
