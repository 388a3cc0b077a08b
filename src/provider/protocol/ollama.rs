//! Ollama's own chat API, the only one through which it can refuse an overlong prompt.

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::framing::JsonLines;
use super::{
    Protocol, as_list, chat_messages, check, params_and_cap, parse, section, split_params,
};
use crate::provider::fault::Fault;
use crate::provider::generation::{Generation, Stop};
use crate::provider::transport::join;
use crate::provider::{Request, Route};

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

    fn body(&self, request: &Request<'_>) -> Value {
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
        body["messages"] = chat_messages(request);
        body["stream"] = request.stream.is_some().into();
        if let Some(cap) = cap {
            section(&mut body, "options")["num_predict"] = cap;
        }
        if let Some(schema) = request.schema {
            body["format"] = schema.clone();
        }
        keeping_the_prompt(body)
    }

    fn read(json: &[u8], generation: &mut Generation) -> Result<(), Fault> {
        let chat: Chat = parse(json)?;
        check(chat.error)?;
        generation.push(chat.message.map(|message| message.content).unwrap_or_default());
        generation.stop(chat.done_reason);
        generation.count(chat.prompt_eval_count, chat.eval_count);
        Ok(())
    }

    fn relay_base(&self) -> Option<&Url> {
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
        Some((self.chat.clone(), keeping_the_prompt(trial)))
    }
}

/// Ollama cuts a prompt that is too long, and drops more of it when the answer needs room.
fn keeping_the_prompt(mut body: Value) -> Value {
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
    done_reason: Option<Stop>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    content: String,
}
