//! Requests in OpenAI's own format, such as the lines of a batch, passed on unchanged.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reply;
use super::fault::Fault;
use super::pool::Response;
use super::protocol::{check, parse};
use crate::domain::{Failure, Outcome, Usage, code};

/// The endpoints that can be relayed. They serialize as a batch line's `url`.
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
    /// The path below a base URL that ends in `/v1`.
    pub(super) fn segments(self) -> &'static [&'static str] {
        match self {
            Self::ChatCompletions => &["chat", "completions"],
            Self::Embeddings => &["embeddings"],
            Self::Responses => &["responses"],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Relayed {
    /// As in OpenAI's own batches, a cut-off answer or a tool call is an `Answer`. Its `text` is
    /// empty: the answer is the body of `response`.
    pub reply: Reply,
    /// `None` if no whole reply came.
    pub response: Option<RawResponse>,
}

impl Relayed {
    pub(super) fn unsupported(route: Route) -> Self {
        let path = route.segments().join("/");
        let message = format!("this provider has no /v1/{path}; use one of kind openai or ollama");
        let failure = Failure::new(code::BAD_REQUEST, message);
        Outcome::Permanent { failure, text: None, usage: None }.into()
    }
}

impl From<Outcome> for Relayed {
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

impl RawResponse {
    pub(super) fn new(response: &Response, body: &[u8]) -> Self {
        let request_id = ["x-request-id", "apim-request-id"]
            .into_iter()
            .find_map(|name| response.headers().get(name)?.to_str().ok());
        Self {
            status: response.status().as_u16(),
            request_id: request_id.map(str::to_owned),
            body: String::from_utf8_lossy(body).into_owned(),
        }
    }
}

/// Refuses a request whose reply would be billed and could not be kept.
pub(super) fn check_request(body: &[u8]) -> Result<(), Fault> {
    #[derive(Deserialize)]
    struct Delivery {
        stream: Option<bool>,
    }

    let message = match serde_json::from_slice(body) {
        Ok(Delivery { stream: None | Some(false) }) => return Ok(()),
        Ok(_) => "a batch cannot stream; remove `stream` from the request's body".to_owned(),
        Err(error) => format!("the request's body is not a valid JSON object: {error}"),
    };
    Err(Fault::hopeless(code::BAD_REQUEST, message))
}

/// Classifies the body of a reply with a successful status.
pub(super) fn judge(body: &[u8]) -> Result<Outcome, Fault> {
    #[derive(Deserialize)]
    struct Envelope {
        error: Option<Value>,
        usage: Option<Value>,
    }

    let Envelope { error, usage } = parse(body)?;
    check(error)?;
    let usage = usage.and_then(|usage| {
        let count = |names: [&str; 2]| names.iter().find_map(|name| usage[name].as_u64());
        Some(Usage {
            input_tokens: count(["prompt_tokens", "input_tokens"])?,
            output_tokens: count(["completion_tokens", "output_tokens"]).unwrap_or(0),
        })
    });
    Ok(Outcome::Answer { text: String::new(), usage })
}
