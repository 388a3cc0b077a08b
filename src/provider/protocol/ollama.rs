//! Ollama's own chat API, the only one through which it can refuse an overlong prompt.

use reqwest::Url;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::common::{
    as_list, chat_messages, check, enforced_schema, params_and_cap, parse, section, split_params,
};
use super::framing::JsonLines;
use super::interface::Protocol;
use super::tools;
use crate::domain::{Turn, Usage};
use crate::provider::error::CallError;
use crate::provider::finish_reason::FinishReason;
use crate::provider::generation::Generation;
use crate::provider::reply::Route;
use crate::provider::request::Request;
use crate::provider::url::join;
use crate::provider::workarounds::Workarounds;

const PROTOCOL: &str = "ollama";

/// Parameters that are the request's own. Any others are options of the model.
const REQUEST_FIELDS: [&str; 4] = ["format", "keep_alive", "options", "think"];

pub struct Ollama {
    chat: Url,
    v1: Url,
}

impl Ollama {
    pub fn new(root: &Url) -> Self {
        Self { chat: join(root, &["api", "chat"]), v1: join(root, &["v1"]) }
    }
}

impl Protocol for Ollama {
    type Framing = JsonLines;

    fn url(&self, _request: &Request<'_>) -> Url {
        self.chat.clone()
    }

    fn body(&self, request: &Request<'_>, workarounds: Workarounds) -> Value {
        let (params, cap) = params_and_cap(request);
        let (mut body, others) = split_params(params, &REQUEST_FIELDS);
        // A job may have been written for another protocol that Ollama imitates.
        for (name, value) in others {
            match name.as_str() {
                "response_format" if value["type"] == "json_object" => {
                    body["format"] = "json".into()
                }
                "response_format" => body["format"] = value["json_schema"]["schema"].clone(),
                "reasoning_effort" if value == "none" => body["think"] = false.into(),
                "reasoning_effort" => body["think"] = value,
                "thinking" => body["think"] = (value["type"] != "disabled").into(),
                "stop" | "stop_sequences" => section(&mut body, "options")["stop"] = as_list(value),
                _ => section(&mut body, "options")[name] = value,
            }
        }
        body["model"] = request.model.into();
        body["messages"] =
            chat_messages(request).chain(request.turns.iter().flat_map(messages)).collect();
        tools::declare(&mut body, request.tools, tools::function);
        body["stream"] = request.stream.is_some().into();
        if let Some(cap) = cap {
            section(&mut body, "options")["num_predict"] = cap;
        }
        if let Some(schema) = enforced_schema(request, workarounds) {
            body["format"] = schema.clone();
        }
        without_truncation(body)
    }

    /// `format` applies from the first token, so the model could never call a tool.
    fn can_enforce_schema(&self, request: &Request<'_>) -> bool {
        request.tools.is_empty()
    }

    fn read(json: &[u8], generation: &mut Generation) -> Result<(), CallError> {
        let chat: Chat = parse(json)?;
        check(chat.error)?;
        chat.message.unwrap_or_default().add_to(generation);
        generation.stop_named(chat.done_reason.as_deref());
        if chat.done == Some(true) {
            generation.stop(FinishReason::Complete);
        }
        if chat.prompt_eval_count.or(chat.eval_count).is_some() {
            let (input, output) = (chat.prompt_eval_count, chat.eval_count);
            generation.usage = Some(Usage::new(input.unwrap_or(0), output.unwrap_or(0)));
        }
        Ok(())
    }

    fn passthrough_base(&self) -> Option<&Url> {
        Some(&self.v1)
    }

    fn overflow_trial(&self, route: Route, body: &[u8]) -> Option<(Url, Value)> {
        if route == Route::Embeddings {
            return None;
        }
        let body: Value = serde_json::from_slice(body).ok()?;
        let trial = json!({
            "model": body["model"],
            "messages": plain_messages(&body),
            "stream": false,
            "options": {"num_predict": 1},
        });
        Some((self.chat.clone(), without_truncation(trial)))
    }
}

/// The assistant's message, and one for each result.
fn messages(turn: &Turn) -> impl Iterator<Item = Value> {
    let mut message = tools::assistant_message(turn, PROTOCOL);
    let calls = turn.tool_calls().map(|call| {
        let function = json!({"name": call.name, "arguments": tools::arguments_object(call)});
        json!({"id": call.id, "function": function})
    });
    message["tool_calls"] = calls.collect();
    let results = turn.results.iter().map(|result| {
        let call = turn.tool_calls().find(|call| call.id == result.call_id);
        json!({
            "role": "tool",
            "tool_call_id": result.call_id,
            "tool_name": call.map(|call| &call.name),
            "content": tools::result_text(result),
        })
    });
    [message].into_iter().chain(results)
}

/// Ollama cuts a prompt that is too long, and drops more of it when the answer needs room.
fn without_truncation(mut body: Value) -> Value {
    body["truncate"] = false.into();
    body["shift"] = false.into();
    body
}

/// The text of a chat completion or a response request, as messages that `/api/chat` takes.
fn plain_messages(body: &Value) -> Vec<Value> {
    let message = |role: &Value, content: &Value| {
        let parts = content.as_array().into_iter().flatten().map(|part| &part["text"]);
        let text: String = parts.chain([content]).filter_map(Value::as_str).collect();
        (!text.is_empty()).then(|| json!({"role": role, "content": text}))
    };
    let turns = body.get("messages").unwrap_or(&body["input"]);
    let conversation = match turns.as_array() {
        Some(turns) => turns.iter().map(|turn| message(&turn["role"], &turn["content"])).collect(),
        None => vec![message(&"user".into(), turns)],
    };
    let instructions = message(&"system".into(), &body["instructions"]);
    [instructions].into_iter().chain(conversation).flatten().collect()
}

/// A whole reply, or one line of a stream.
#[derive(Deserialize)]
struct Chat {
    message: Option<Message>,
    done: Option<bool>,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Message {
    content: Option<String>,
    thinking: Option<String>,
    /// Even in a stream, each comes whole.
    tool_calls: Option<Vec<Call>>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: Option<Box<RawValue>>,
}

impl Message {
    fn add_to(self, generation: &mut Generation) {
        if let Some(thinking) = self.thinking.filter(|_| generation.keeps_opaque) {
            tools::append(&mut generation.opaque(PROTOCOL, 0)["thinking"], &thinking);
        }
        generation.push_text(self.content.unwrap_or_default());
        for Call { id, function } in self.tool_calls.into_iter().flatten() {
            let call = generation.call(generation.call_count());
            (call.id, call.name) = (id.unwrap_or_default(), function.name);
            call.arguments.extend(function.arguments.as_deref().map(tools::arguments_text));
        }
    }
}
