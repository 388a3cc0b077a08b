//! What a call returns, and the routes that a request in OpenAI's own format may take.

use serde::{Deserialize, Serialize};

use crate::domain::{Failure, Outcome, QuotaHint, code};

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

/// The endpoints that can be passed through. They serialize as a batch line's `url`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    #[serde(rename = "/v1/chat/completions")]
    ChatCompletions,
    #[serde(rename = "/v1/embeddings")]
    Embeddings,
    #[serde(rename = "/v1/responses")]
    Responses,
}

impl std::str::FromStr for Route {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        // Azure's batches leave the version out.
        match url.strip_prefix("/v1").unwrap_or(url) {
            "/chat/completions" => Ok(Self::ChatCompletions),
            "/embeddings" => Ok(Self::Embeddings),
            "/responses" => Ok(Self::Responses),
            _ => Err(format!(
                "the endpoint `{url:.100}` is not supported; use /v1/chat/completions, /v1/embeddings or /v1/responses"
            )),
        }
    }
}

impl Route {
    pub fn path(self) -> &'static str {
        match self {
            Self::ChatCompletions => "/v1/chat/completions",
            Self::Embeddings => "/v1/embeddings",
            Self::Responses => "/v1/responses",
        }
    }

    /// The path below a base URL that ends in `/v1`.
    pub(super) fn segments(self) -> Vec<&'static str> {
        self.path().split('/').skip(2).collect()
    }
}

#[derive(Clone, Debug)]
pub struct PassthroughReply {
    /// As in OpenAI's own batches, a cut-off answer or a tool call is an `Answer`. Its `text` is
    /// empty: the answer is the body of `response`.
    pub reply: Reply,
    /// `None` if no whole reply came.
    pub response: Option<RawResponse>,
}

impl PassthroughReply {
    pub(super) fn unsupported(route: Route) -> Self {
        let path = route.path();
        let message = format!("this provider has no {path}; use one of kind openai or ollama");
        let failure = Failure::new(code::BAD_REQUEST, message);
        Outcome::Permanent { failure, text: None, usage: None }.into()
    }
}

impl From<Outcome> for PassthroughReply {
    fn from(outcome: Outcome) -> Self {
        Self { reply: outcome.into(), response: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawResponse {
    pub status: u16,
    pub request_id: Option<String>,
    /// JSON if the outcome is an answer. An error may be any text, and has keys removed.
    pub body: String,
}
