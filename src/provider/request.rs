//! What a caller asks of a model, whatever the protocol.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::domain::{Failure, ToolSpec, Turn, code};

/// Everything that is sent in one call. Its serialized form is hashed to reuse stored answers.
#[derive(Clone, Copy, Debug, Serialize)]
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
    /// What the model may call, under names that every provider accepts. Keep them the same
    /// throughout a conversation.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub tools: &'a [ToolSpec],
    /// The conversation so far, which follows `prompt`. Providers bind their thinking blocks to all
    /// that comes before, so between two calls only append to it, and leave the prompts as they are.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub turns: &'a [Turn],
    /// Asks the provider to cache the system prompt. A cache write costs more than plain input, so
    /// set this only if further calls will share the prompt. Not hashed: the answer is the same.
    #[serde(skip)]
    pub cache_system: bool,
    /// Not hashed: it changes how the answer is delivered, not what it is.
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
            tools: &[],
            turns: &[],
            cache_system: false,
            stream: None,
        }
    }

    /// The cheapest call that shows whether a model answers.
    pub(crate) fn probe(model: &'a str) -> Self {
        Self { max_tokens: Some(1), ..Self::new(model, "Hi") }
    }

    /// Whether `text` occurs in what the model is given to read.
    pub(super) fn mentions(&self, text: &str) -> bool {
        let results = self.turns.iter().flat_map(|turn| &turn.results).map(|it| &*it.content);
        self.system
            .into_iter()
            .chain([self.prompt])
            .chain(results)
            .any(|message| message.contains(text))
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

impl Streaming<'_> {
    pub(super) fn show(&self, delta: &str) {
        if let Some(sink) = self.sink.filter(|_| !delta.is_empty()) {
            sink(delta);
        }
    }
}

impl fmt::Debug for Streaming<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streaming")
            .field("idle_timeout", &self.idle_timeout)
            .finish_non_exhaustive()
    }
}

/// Refuses parameters that would replace what a job sets itself, or offer tools that nothing runs.
pub fn check_params(params: &Map<String, Value>) -> Result<(), Failure> {
    const RESERVED: [&str; 5] = ["model", "messages", "system", "stream", "stream_options"];
    let refusal = params.iter().find_map(|(name, value)| match name.as_str() {
        name if RESERVED.contains(&name) => Some(format!(
            "`{name}` comes from the job's own settings; remove it from the parameters"
        )),
        name if offers_functions(name, value) => Some(format!(
            "nothing would run the functions in the parameter `{name}`; \
             name them in the `tools` of a flow's step instead"
        )),
        _ => None,
    });
    refusal.map_or(Ok(()), |message| Err(Failure::new(code::BAD_REQUEST, message)))
}

/// Tools that the provider runs itself, such as its web search, are not functions.
fn offers_functions(name: &str, value: &Value) -> bool {
    let is_function = |tool: &Value| {
        matches!(tool["type"].as_str(), Some("function" | "custom"))
            || ["function", "input_schema", "toolSpec"]
                .iter()
                .any(|field| tool.get(field).is_some())
    };
    match name {
        "functions" => true,
        "tools" => value.as_array().is_some_and(|tools| tools.iter().any(is_function)),
        "toolConfig" => offers_functions("tools", &value["tools"]),
        _ => false,
    }
}
