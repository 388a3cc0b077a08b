//! OpenAI's chat completions, which Azure, vLLM, OpenRouter, Groq and many others also speak.

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::chat_tools::{self, CallFragment};
use super::common::{chat_messages, check, flat_body_and_cap, parse};
use super::framing::ServerSentEvents;
use super::interface::Protocol;
use super::usage::OpenAiUsage;
use super::{caching, schema, tools};
use crate::domain::QuotaHint;
use crate::provider::error::CallError;
use crate::provider::finish_reason::FinishReason;
use crate::provider::generation::Generation;
use crate::provider::http::Response;
use crate::provider::limits;
use crate::provider::options::{MaxTokensField, Options};
use crate::provider::request::Request;
use crate::provider::url::join;
use crate::provider::workarounds::{SchemaMode, Workarounds};

pub struct ChatCompletions {
    base: Url,
    url: Url,
    max_tokens_field: MaxTokensField,
}

impl ChatCompletions {
    pub fn new(base: &Url, options: &Options) -> Self {
        let max_tokens_field = Self::max_tokens_field(base, options);
        Self { base: base.clone(), url: join(base, &["chat", "completions"]), max_tokens_field }
    }

    /// OpenAI's reasoning models reject the old name, and some other servers ignore the new one.
    pub fn max_tokens_field(base: &Url, options: &Options) -> MaxTokensField {
        options.max_tokens_field.unwrap_or(match is_openai_or_azure(base) {
            true => MaxTokensField::MaxCompletionTokens,
            false => MaxTokensField::MaxTokens,
        })
    }
}

fn is_openai_or_azure(base: &Url) -> bool {
    const HOSTS: [&str; 3] = [".openai.com", ".openai.azure.com", ".cognitiveservices.azure.com"];
    base.host_str().is_some_and(|host| HOSTS.iter().any(|suffix| host.ends_with(suffix)))
}

impl Protocol for ChatCompletions {
    type Framing = ServerSentEvents;

    fn url(&self, _request: &Request<'_>) -> Url {
        self.url.clone()
    }

    fn body(&self, request: &Request<'_>, workarounds: Workarounds) -> Value {
        let (mut body, cap) = flat_body_and_cap(request);
        let turns = request.turns.iter().flat_map(chat_tools::messages);
        body["messages"] = chat_messages(request).chain(turns).collect();
        tools::declare(&mut body, request.tools, tools::function);
        control_caching(&mut body, request, workarounds);
        if let Some(cap) = cap {
            let usual = self.max_tokens_field;
            let field = if workarounds.renames_max_tokens { usual.other() } else { usual };
            body[field.name()] = cap;
        }
        if let Some(format) = request.schema.and_then(|it| response_format(it, workarounds.schema))
        {
            body["response_format"] = format;
        }
        if request.stream.is_some() {
            body["stream"] = true.into();
            body["stream_options"] = json!({"include_usage": true});
        }
        body
    }

    fn can_enforce_schema(&self, request: &Request<'_>) -> bool {
        // Servers such as vLLM force the schema from the first token, and so never call a tool.
        let blocks_tools = !request.tools.is_empty() && !is_openai_or_azure(&self.base);
        !blocks_tools && !request.params.contains_key("response_format")
    }

    fn read(json: &[u8], generation: &mut Generation) -> Result<(), CallError> {
        if json.trim_ascii() == b"[DONE]" {
            generation.stop(FinishReason::Complete);
            return Ok(());
        }
        let Completion { choices, usage, error } = parse(json)?;
        generation.usage = usage.and_then(OpenAiUsage::usage).or(generation.usage);
        check(error)?;
        let mut choices = choices.into_iter().flatten();
        let Some(choice) = choices.find(|choice| choice.index.unwrap_or(0) == 0) else {
            return Ok(());
        };
        let is_whole = choice.delta.is_none();
        choice.delta.or(choice.message).unwrap_or_default().add_to(generation, is_whole);
        check(choice.error)?;
        generation.stop_named(choice.finish_reason.as_deref());
        Ok(())
    }

    fn quota(&self, response: &Response) -> QuotaHint {
        limits::openai_quota(response.headers(), response.host())
    }

    fn passthrough_base(&self) -> Option<&Url> {
        Some(&self.base)
    }
}

fn control_caching(body: &mut Value, request: &Request<'_>, workarounds: Workarounds) {
    // Gateways such as OpenRouter pass Anthropic's own marker on.
    let (name, marker) = if request.model.starts_with("anthropic/") {
        ("cache_control", json!({"type": "ephemeral"}))
    } else if caching::takes_breakpoints(request, workarounds) {
        caching::stop_implicit_writes(body, request);
        ("prompt_cache_breakpoint", json!({"mode": "explicit"}))
    } else {
        return;
    };
    if caching::marks_system(request, workarounds) {
        body["messages"][0]["content"] =
            json!([{"type": "text", "text": request.system, name: marker}]);
    }
}

fn response_format(schema: &Value, mode: SchemaMode) -> Option<Value> {
    match mode {
        SchemaMode::Enforced => {
            let format =
                json!({"name": "answer", "schema": schema, "strict": schema::is_strict(schema)});
            Some(json!({"type": "json_schema", "json_schema": format}))
        }
        // This mode forces an object, so it would rule out a schema's list or string.
        SchemaMode::JsonMode if schema["type"] == "object" => Some(json!({"type": "json_object"})),
        SchemaMode::JsonMode | SchemaMode::Prompt => None,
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
    usage: Option<OpenAiUsage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    index: Option<u32>,
    message: Option<Message>,
    delta: Option<Message>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Message {
    content: Option<Value>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallFragment>>,
    /// DeepSeek's.
    reasoning_content: Option<Value>,
    /// vLLM's, Groq's and OpenRouter's.
    reasoning: Option<Value>,
    /// OpenRouter's.
    reasoning_details: Option<Value>,
    /// Gemini's.
    extra_content: Option<Value>,
}

impl Message {
    fn add_to(self, generation: &mut Generation, is_whole: bool) {
        for (field, fragment) in [
            ("reasoning_content", self.reasoning_content),
            ("reasoning", self.reasoning),
            ("reasoning_details", self.reasoning_details),
            ("extra_content", self.extra_content),
        ] {
            chat_tools::read_reasoning(field, fragment, generation);
        }
        generation.push_text(text_of(self.content));
        if let Some(refusal) = self.refusal.filter(|refusal| !refusal.is_empty()) {
            generation.push_text(refusal);
            generation.stop(FinishReason::Refusal);
        }
        for call in self.tool_calls.into_iter().flatten() {
            call.add_to(generation, is_whole);
        }
    }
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
            let protocol = ChatCompletions::new(&base.parse().unwrap(), &Options::default());
            assert_eq!(protocol.max_tokens_field.name(), field);
        }
    }
}
