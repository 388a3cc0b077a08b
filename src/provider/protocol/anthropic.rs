//! Anthropic's Messages API.

use reqwest::Url;
use reqwest::header::HeaderName;
use serde::Deserialize;
use serde_json::{Value, json};

use super::framing::ServerSentEvents;
use super::{
    MAX_TOKENS_DEFAULT, Protocol, check, params_and_cap, parse, schema, section, with_cached,
};
use crate::domain::QuotaHint;
use crate::provider::Request;
use crate::provider::fault::Fault;
use crate::provider::generation::{Generation, Stop};
use crate::provider::limits::QuotaHeaders;
use crate::provider::pool::Response;
use crate::provider::transport::join;

static QUOTA: QuotaHeaders = QuotaHeaders {
    requests_limit: HeaderName::from_static("anthropic-ratelimit-requests-limit"),
    requests_remaining: HeaderName::from_static("anthropic-ratelimit-requests-remaining"),
    tokens_limit: HeaderName::from_static("anthropic-ratelimit-tokens-limit"),
    tokens_remaining: HeaderName::from_static("anthropic-ratelimit-tokens-remaining"),
};

pub struct Anthropic {
    url: Url,
}

impl Anthropic {
    /// The version that gateways and imitations also understand.
    pub const VERSION: &str = "2023-06-01";

    pub fn new(root: &Url) -> Self {
        Self { url: join(root, &["v1", "messages"]) }
    }
}

impl Protocol for Anthropic {
    type Framing = ServerSentEvents;

    fn url(&self, _request: &Request<'_>) -> Url {
        self.url.clone()
    }

    fn body(&self, request: &Request<'_>) -> Value {
        let (params, cap) = params_and_cap(request);
        let mut body = Value::Object(params);
        body["model"] = request.model.into();
        body["max_tokens"] = cap.unwrap_or(MAX_TOKENS_DEFAULT.into());
        body["messages"] = json!([{"role": "user", "content": request.prompt}]);
        if let Some(system) = request.system {
            body["system"] = system.into();
        }
        if let Some(schema) = request.schema {
            let format = json!({"type": "json_schema", "schema": schema::simplified(schema)});
            section(&mut body, "output_config")["format"] = format;
        }
        if request.stream.is_some() {
            body["stream"] = true.into();
        }
        body
    }

    fn read(json: &[u8], generation: &mut Generation) -> Result<(), Fault> {
        parse::<Part>(json)?.add_to(generation)
    }

    fn quota(&self, response: &Response) -> QuotaHint {
        QUOTA.read(response)
    }
}

/// A message, an event, a content block or a delta: they nest, and use the same names throughout.
/// Thinking has no `text`, and so stays out of the answer.
#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    stop_reason: Option<Stop>,
    usage: Option<Tokens>,
    error: Option<Value>,
    content: Option<Vec<Part>>,
    message: Option<Box<Part>>,
    delta: Option<Box<Part>>,
}

impl Part {
    fn add_to(self, generation: &mut Generation) -> Result<(), Fault> {
        check(self.error)?;
        generation.push(self.text.unwrap_or_default());
        generation.stop(self.stop_reason);
        if let Some(usage) = self.usage {
            let cached = [usage.cache_creation_input_tokens, usage.cache_read_input_tokens];
            generation.count(with_cached(usage.input_tokens, cached), usage.output_tokens);
        }
        let nested = [self.message, self.delta].into_iter().flatten().map(|part| *part);
        nested
            .chain(self.content.into_iter().flatten())
            .try_for_each(|part| part.add_to(generation))
    }
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}
