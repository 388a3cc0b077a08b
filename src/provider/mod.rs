//! One call to a model, and its classified outcome.

mod aws;
mod client;
mod connection;
mod detect;
mod dialer;
mod endpoint;
mod fault;
mod generation;
mod limits;
mod options;
mod pool;
mod protocol;
mod relay;
mod report;
mod secrets;
mod stream;
mod transport;

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::{Map, Value};

pub use self::aws::Region;
#[cfg(feature = "aws")]
pub use self::aws::sign_for_aws;
pub use self::endpoint::{Endpoint, Kind, SetupError};
pub use self::options::{Headers, MaxTokensField, Options};
pub use self::relay::{RawResponse, Relayed, Route};
pub(crate) use self::transport::is_loopback;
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
    /// A JSON schema for the provider's structured output. The answer still needs validating.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<&'a Value>,
    /// Changes how the answer travels and not what it is, so it is no part of the identity.
    #[serde(skip)]
    pub stream: Option<Streaming<'a>>,
}

impl<'a> Request<'a> {
    /// A bare request, to fill in with `Request { system, ..Request::new(model, prompt) }`.
    pub fn new(model: &'a str, prompt: &'a str) -> Self {
        static NO_PARAMS: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        Self {
            model,
            system: None,
            prompt,
            max_tokens: None,
            params: &NO_PARAMS,
            schema: None,
            stream: None,
        }
    }

    /// The cheapest call that shows whether a model answers.
    pub(crate) fn probe(model: &'a str) -> Self {
        Self { max_tokens: Some(1), ..Self::new(model, "Hi") }
    }
}

/// Receives each piece of text as it is generated.
pub type Sink<'a> = &'a (dyn Fn(&str) + Sync);

/// Asks for the answer piece by piece.
#[derive(Clone, Copy)]
pub struct Streaming<'a> {
    /// The longest silence once the reply's body has begun. Until then a healthy server may be
    /// queueing or reasoning, and only the caller's own timeout applies.
    pub idle_timeout: Duration,
    /// A preview: the call may still fail afterwards.
    pub sink: Option<Sink<'a>>,
}

impl fmt::Debug for Streaming<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streaming")
            .field("idle_timeout", &self.idle_timeout)
            .finish_non_exhaustive()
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

    /// Like `call`, for a request in OpenAI's own format: `body` goes out unchanged.
    async fn relay(&self, route: Route, _body: Bytes) -> Relayed {
        Relayed::unsupported(route)
    }
}
