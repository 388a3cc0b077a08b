//! OpenAI's chat completions, which Azure, vLLM, OpenRouter, Groq and many others also speak.

use reqwest::Url;
use reqwest::header::HeaderName;
use serde::Deserialize;
use serde_json::{Value, json};

use super::framing::ServerSentEvents;
use super::{Protocol, chat_messages, check, params_and_cap, parse, schema};
use crate::domain::QuotaHint;
use crate::provider::fault::Fault;
use crate::provider::generation::{Generation, Stop};
use crate::provider::limits::QuotaHeaders;
use crate::provider::pool::Response;
use crate::provider::transport::join;
use crate::provider::{MaxTokensField, Options, Request};

static QUOTA: QuotaHeaders = QuotaHeaders {
    requests_limit: HeaderName::from_static("x-ratelimit-limit-requests"),
    requests_remaining: HeaderName::from_static("x-ratelimit-remaining-requests"),
    tokens_limit: HeaderName::from_static("x-ratelimit-limit-tokens"),
    tokens_remaining: HeaderName::from_static("x-ratelimit-remaining-tokens"),
};

pub struct OpenAi {
    base: Url,
    url: Url,
    cap_field: &'static str,
}

impl OpenAi {
    pub fn new(base: &Url, options: &Options) -> Self {
        let cap_field = match options.max_tokens_field.unwrap_or_else(|| usual_cap_field(base)) {
            MaxTokensField::MaxTokens => "max_tokens",
            MaxTokensField::MaxCompletionTokens => "max_completion_tokens",
        };
        Self { base: base.clone(), url: join(base, &["chat", "completions"]), cap_field }
    }
}

/// OpenAI's reasoning models reject the old name, and some other servers silently ignore the new.
fn usual_cap_field(base: &Url) -> MaxTokensField {
    const HOSTS: [&str; 3] = [".openai.com", ".openai.azure.com", ".cognitiveservices.azure.com"];
    if base.host_str().is_some_and(|host| HOSTS.iter().any(|suffix| host.ends_with(suffix))) {
        MaxTokensField::MaxCompletionTokens
    } else {
        MaxTokensField::MaxTokens
    }
}

impl Protocol for OpenAi {
    type Framing = ServerSentEvents;

    fn url(&self, _request: &Request<'_>) -> Url {
        self.url.clone()
    }

    fn body(&self, request: &Request<'_>) -> Value {
        let (params, cap) = params_and_cap(request);
        let mut body = Value::Object(params);
        body["model"] = request.model.into();
        body["messages"] = chat_messages(request);
        if let Some(cap) = cap {
            body[self.cap_field] = cap;
        }
        if let Some(schema) = request.schema {
            let format =
                json!({"name": "answer", "schema": schema, "strict": schema::is_strict(schema)});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        if request.stream.is_some() {
            body["stream"] = true.into();
            body["stream_options"] = json!({"include_usage": true});
        }
        body
    }

    fn read(json: &[u8], generation: &mut Generation) -> Result<(), Fault> {
        if json == b"[DONE]" {
            generation.stop(Some(Stop::Finished));
            return Ok(());
        }
        let Completion { choices, usage, error } = parse(json)?;
        check(error)?;
        if let Some(usage) = usage {
            generation.count(usage.prompt_tokens, usage.completion_tokens);
        }
        let mut choices = choices.into_iter().flatten();
        let Some(choice) = choices.find(|choice| choice.index.unwrap_or(0) == 0) else {
            return Ok(());
        };
        check(choice.error)?;
        let whole = choice.delta.is_none();
        let Message { content, refusal } = choice.delta.or(choice.message).unwrap_or_default();
        generation.push(text_of(content));
        if let Some(refusal) = refusal.filter(|refusal| !refusal.is_empty()) {
            generation.push(refusal);
            generation.stop(Some(Stop::Refusal));
        }
        generation.stop(choice.finish_reason);
        if whole && !generation.text.is_empty() {
            // Simple servers give no reason for stopping.
            generation.stop(Some(Stop::Finished));
        }
        Ok(())
    }

    fn quota(&self, response: &Response) -> QuotaHint {
        QUOTA.read(response)
    }

    fn relay_base(&self) -> Option<&Url> {
        Some(&self.base)
    }
}

/// Content is a string, or on some servers a list of parts with reasoning among them.
fn text_of(content: Option<Value>) -> String {
    match content {
        Some(Value::String(text)) => text,
        Some(Value::Array(parts)) => {
            parts.iter().filter_map(|part| part["text"].as_str()).collect()
        }
        _ => String::new(),
    }
}

#[derive(Deserialize)]
struct Completion {
    choices: Option<Vec<Choice>>,
    usage: Option<Tokens>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    index: Option<u32>,
    message: Option<Message>,
    delta: Option<Message>,
    finish_reason: Option<Stop>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Message {
    content: Option<Value>,
    refusal: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openai_and_azure_get_the_newer_name_for_the_cap() {
        for (base, field) in [
            ("https://api.openai.com/v1", "max_completion_tokens"),
            ("https://example.openai.azure.com/openai/v1", "max_completion_tokens"),
            ("https://openrouter.ai/api/v1", "max_tokens"),
            ("http://localhost:11434/v1", "max_tokens"),
        ] {
            assert_eq!(OpenAi::new(&base.parse().unwrap(), &Options::default()).cap_field, field);
        }
    }
}
