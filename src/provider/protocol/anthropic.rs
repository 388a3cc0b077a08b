//! Anthropic's Messages API.

use reqwest::Url;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::common::{
    MAX_TOKENS_DEFAULT, check, enforced_schema, flat_body_and_cap, parse, section,
};
use super::framing::ServerSentEvents;
use super::interface::Protocol;
use super::usage::SplitUsage;
use super::{caching, schema, tools};
use crate::domain::{Part, QuotaHint, Turn};
use crate::provider::error::CallError;
use crate::provider::finish_reason::FinishReason;
use crate::provider::generation::Generation;
use crate::provider::http::Response;
use crate::provider::limits;
use crate::provider::request::Request;
use crate::provider::tool_names::plain;
use crate::provider::url::join;
use crate::provider::workarounds::Workarounds;

const PROTOCOL: &str = "anthropic";

/// Where an opaque block collects the fragments of its `input`.
const STREAMED_INPUT: &str = "partial_json";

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

    fn body(&self, request: &Request<'_>, workarounds: Workarounds) -> Value {
        let (mut body, cap) = flat_body_and_cap(request);
        body["max_tokens"] = cap.unwrap_or(MAX_TOKENS_DEFAULT.into());
        let prompt = json!({"role": "user", "content": request.prompt});
        body["messages"] =
            [prompt].into_iter().chain(request.turns.iter().flat_map(messages)).collect();
        tools::declare(&mut body, request.tools, |tool| tools::signature(tool, "input_schema"));
        if caching::marks_system(request, workarounds) {
            let marker = json!({"type": "ephemeral"});
            body["system"] =
                json!([{"type": "text", "text": request.system, "cache_control": marker}]);
        } else if let Some(system) = request.system {
            body["system"] = system.into();
        }
        if let Some(schema) = enforced_schema(request, workarounds) {
            let format = json!({"type": "json_schema", "schema": schema::simplified(schema)});
            section(&mut body, "output_config")["format"] = format;
        }
        if request.stream.is_some() {
            body["stream"] = true.into();
        }
        body
    }

    fn read(json: &[u8], generation: &mut Generation) -> Result<(), CallError> {
        parse::<Event>(json)?.add_to(generation)
    }

    fn quota(&self, response: &Response) -> QuotaHint {
        limits::anthropic_quota(response.headers())
    }
}

/// The assistant's message, and the user's with all the results.
fn messages(turn: &Turn) -> [Value; 2] {
    // An id from another provider may have characters that are refused here, as is blank text.
    let blocks = turn.parts.iter().filter_map(|part| match part {
        Part::Text(text) => {
            (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
        }
        Part::ToolCall(call) => {
            let (id, input) = (plain(&call.id), tools::arguments_object(call));
            Some(json!({"type": "tool_use", "id": id, "name": call.name, "input": input}))
        }
        Part::Opaque(opaque) => tools::own_block(opaque, PROTOCOL).map(with_parsed_input),
    });
    let results = turn.results.iter().map(|result| {
        json!({
            "type": "tool_result",
            "tool_use_id": plain(&result.call_id),
            "content": tools::never_blank(&result.content),
            "is_error": result.is_error,
        })
    });
    [
        json!({"role": "assistant", "content": Value::from_iter(blocks)}),
        json!({"role": "user", "content": Value::from_iter(results)}),
    ]
}

/// A whole message, or one event of a stream. The first event holds a message that is still empty.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    content: Option<Vec<Box<RawValue>>>,
    stop_reason: Option<String>,
    usage: Option<SplitUsage>,
    error: Option<Value>,
    message: Option<Box<Event>>,
    /// Of the content block that the event is about.
    #[serde(default)]
    index: usize,
    content_block: Option<Box<RawValue>>,
    delta: Option<Delta>,
}

impl Event {
    fn add_to(self, generation: &mut Generation) -> Result<(), CallError> {
        if let Some(usage) = self.usage {
            generation.usage = usage.updating(generation.usage);
        }
        check(self.error)?;
        if let Some(message) = self.message {
            message.add_to(generation)?;
        }
        for (index, block) in self.content.iter().flatten().enumerate() {
            read_block(index, block, generation)?;
        }
        if let Some(block) = self.content_block {
            read_block(self.index, &block, generation)?;
        }
        if let Some(delta) = self.delta {
            delta.add_to(self.index, generation);
        }
        generation.stop_named(self.stop_reason.as_deref());
        if self.kind.as_deref() == Some("message_stop") {
            generation.stop(FinishReason::Complete);
        }
        Ok(())
    }
}

fn read_block(index: usize, json: &RawValue, generation: &mut Generation) -> Result<(), CallError> {
    #[derive(Deserialize)]
    struct Block {
        #[serde(rename = "type")]
        kind: Option<String>,
        text: Option<String>,
        id: Option<String>,
        name: Option<String>,
        input: Option<Box<RawValue>>,
    }

    let Block { kind, text, id, name, input } = parse(json.get().as_bytes())?;
    if let Some(text) = text {
        generation.push_text(text);
    } else if kind.as_deref() == Some("tool_use") {
        let call = generation.call(index);
        (call.id, call.name) = (id.unwrap_or_default(), name.unwrap_or_default());
        // In a stream the block starts with `{}`, and its deltas then give the whole text.
        call.arguments.extend(input.as_deref().map(RawValue::get).filter(|&input| input != "{}"));
    } else if generation.keeps_opaque {
        generation.keep_opaque(PROTOCOL, index, parse(json.get().as_bytes())?);
    }
    Ok(())
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

impl Delta {
    fn add_to(self, index: usize, generation: &mut Generation) {
        generation.push_text(self.text.unwrap_or_default());
        generation.stop_named(self.stop_reason.as_deref());
        if generation.has_call(index) {
            generation.call(index).arguments.extend(self.partial_json);
        } else if generation.keeps_opaque {
            for (field, fragment) in [
                ("thinking", self.thinking),
                ("signature", self.signature),
                (STREAMED_INPUT, self.partial_json),
            ] {
                if let Some(fragment) = fragment {
                    tools::append(&mut generation.opaque(PROTOCOL, index)[field], &fragment);
                }
            }
        }
    }
}

/// A tool that Anthropic runs itself streams its input as text, but wants it back as an object.
fn with_parsed_input(mut block: Value) -> Value {
    let streamed = block.as_object_mut().and_then(|fields| fields.shift_remove(STREAMED_INPUT));
    if let Some(input) = streamed.and_then(|text| serde_json::from_str(text.as_str()?).ok()) {
        block["input"] = input;
    }
    block
}
