//! One call to a model, and its classified outcome.

mod client;
mod endpoint;
mod fault;
mod generation;
mod limits;
mod options;
mod protocol;
mod transport;

use std::sync::LazyLock;

use async_trait::async_trait;
use serde_json::{Map, Value};

pub use self::endpoint::{Endpoint, Kind, SetupError};
pub use self::options::{Headers, MaxTokensField, Options};
use crate::domain::{Failure, Outcome, QuotaHint, code};

/// Everything that is sent for one chunk.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Request<'a> {
    pub model: &'a str,
    pub system: Option<&'a str>,
    pub prompt: &'a str,
    pub max_tokens: Option<u32>,
    /// Further fields of the request body, such as `temperature`.
    pub params: &'a Map<String, Value>,
}

impl<'a> Request<'a> {
    /// A bare request, to fill in with `Request { system, ..Request::new(model, prompt) }`.
    pub fn new(model: &'a str, prompt: &'a str) -> Self {
        static NO_PARAMS: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        Self { model, system: None, prompt, max_tokens: None, params: &NO_PARAMS }
    }
}

/// Refuses parameters that would replace what a job sets itself.
pub fn check_params(params: &Map<String, Value>) -> Result<(), Failure> {
    const RESERVED: [&str; 5] = ["model", "messages", "system", "stream", "stream_options"];
    match params.keys().find(|name| RESERVED.contains(&name.as_str())) {
        Some(name) => Err(Failure::new(
            code::BAD_REQUEST,
            format!("`{name}` comes from the job's own settings; remove it from the parameters"),
        )),
        None => Ok(()),
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub outcome: Outcome,
    pub quota: QuotaHint,
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, quota: QuotaHint::default() }
    }
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Makes one billable call and never retries, so that attempts stay countable.
    ///
    /// The caller bounds the time; dropping the future abandons the call.
    async fn call(&self, request: Request<'_>) -> Reply;
}
