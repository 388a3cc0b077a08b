//! One tool: how it is described to a model, and the limits that every call to it keeps.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::{Failure, JsonSchema, ToolOutcome, code};
use crate::provider::tool_names::{NAME_BYTES_MAX, accepted, plain};

/// A longer error is cut. It leaves room for a deep traceback.
const ERROR_BYTES_MAX: usize = 64 * 1024;

/// Carries a call to wherever the tool runs.
#[async_trait]
pub trait ToolBackend: Send + Sync {
    /// Does what must come before a call, such as starting a server. The tool does not act here, so
    /// this is outside the call's timeout, and has to bound its own time.
    async fn prepare(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// The future is dropped when the tool's timeout passes.
    async fn call(&self, call: ToolCall<'_>) -> ToolOutcome;
}

#[derive(Clone, Copy, Debug)]
pub struct ToolCall<'a> {
    pub arguments: &'a Value,
    /// The same each time that this call is repeated.
    pub idempotency_key: &'a str,
    /// A longer reply is refused, so a back end may stop reading once it has more than this.
    pub reply_bytes_max: usize,
}

/// What a tool is, apart from how it is reached.
#[derive(Clone, Debug)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    /// A JSON Schema of the arguments, which are an object.
    pub parameters: Value,
    pub is_idempotent: bool,
    pub version: Option<String>,
}

impl ToolDefinition {
    /// A tool that takes any arguments, and is not safe to call twice.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            parameters: json!({"type": "object", "properties": {}}),
            is_idempotent: false,
            version: None,
        }
    }

    /// Whether a user may give this name to a tool or an MCP server.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=NAME_BYTES_MAX).contains(&name.len()) && plain(name) == name
    }
}

/// Clones share one concurrency limit, as the tools of an MCP server do.
#[derive(Clone, Debug)]
pub struct ToolLimits {
    pub timeout: Duration,
    pub reply_bytes_max: usize,
    max_concurrency: usize,
    permits: Arc<Semaphore>,
}

impl ToolLimits {
    pub const TIMEOUT: Duration = Duration::from_secs(60);
    pub const REPLY_BYTES_MAX: usize = 1 << 20;
    pub const MAX_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(64).unwrap();

    pub fn new(timeout: Duration, reply_bytes_max: usize, max_concurrency: NonZeroUsize) -> Self {
        let max_concurrency = max_concurrency.get().min(Semaphore::MAX_PERMITS);
        let permits = Arc::new(Semaphore::new(max_concurrency));
        Self { timeout, reply_bytes_max, max_concurrency, permits }
    }

    pub fn max_concurrency(&self) -> usize {
        self.max_concurrency
    }
}

impl Default for ToolLimits {
    fn default() -> Self {
        Self::new(Self::TIMEOUT, Self::REPLY_BYTES_MAX, Self::MAX_CONCURRENCY)
    }
}

pub struct Tool {
    /// As jobs name it: `find_order`, or `manuals.search` for a tool of an MCP server.
    pub name: String,
    /// As models see it: `name`, in the characters and the length that every provider accepts.
    pub name_for_model: String,
    pub description: String,
    /// A JSON Schema of the arguments.
    pub parameters: Value,
    /// Whether it is safe to call again when a call's outcome is unknown.
    pub is_idempotent: bool,
    /// Changes when the tool's code does, where that is known, as for a Python function.
    pub version: Option<String>,
    pub timeout: Duration,
    /// The most bytes that a result can have.
    pub reply_bytes_max: usize,
    schema: JsonSchema,
    permits: Arc<Semaphore>,
    backend: Box<dyn ToolBackend>,
}

impl Tool {
    /// Fails if the definition's `parameters` are not a usable schema.
    pub fn new(
        definition: ToolDefinition,
        limits: ToolLimits,
        backend: Box<dyn ToolBackend>,
    ) -> Result<Self, String> {
        let ToolDefinition { name, description, parameters, is_idempotent, version } = definition;
        if parameters["type"] != "object" {
            return Err(r#"`parameters` must be a JSON Schema whose `type` is "object""#.into());
        }
        Ok(Self {
            name_for_model: portable_name(&name),
            schema: JsonSchema::new(&parameters)?,
            name,
            description,
            parameters,
            is_idempotent,
            version,
            timeout: limits.timeout,
            reply_bytes_max: limits.reply_bytes_max,
            permits: limits.permits,
            backend,
        })
    }

    /// The error is fit to send back to the model that chose the arguments.
    pub fn check_arguments(&self, arguments: &Value) -> Result<(), String> {
        (self.schema.check(arguments))
            .map_err(|faults| format!("the arguments do not fit the tool's parameters: {faults}"))
    }

    /// Waits until this process has fewer calls in flight than the tool's `max_concurrency`. Hold
    /// the permit during [`Tool::call`].
    pub async fn acquire(&self) -> OwnedSemaphorePermit {
        self.permits.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Calls the tool once, within its timeout and the bound on its reply.
    pub async fn call(&self, arguments: &Value, idempotency_key: &str) -> ToolOutcome {
        if let Err(failure) = self.backend.prepare().await {
            return ToolOutcome::NotSent(self.with_name(failure));
        }
        let call = ToolCall { arguments, idempotency_key, reply_bytes_max: self.reply_bytes_max };
        let outcome = tokio::time::timeout(self.timeout, self.backend.call(call)).await;
        match outcome.unwrap_or_else(|_| self.timed_out()) {
            ToolOutcome::Result(text) if text.len() > self.reply_bytes_max => {
                oversized_reply(self.reply_bytes_max)
            }
            ToolOutcome::Result(text) => ToolOutcome::Result(text),
            ToolOutcome::Error(mut text) => {
                text.truncate(text.floor_char_boundary(ERROR_BYTES_MAX));
                ToolOutcome::Error(text)
            }
            ToolOutcome::NotSent(failure) => ToolOutcome::NotSent(self.with_name(failure)),
            ToolOutcome::Unknown(failure) => ToolOutcome::Unknown(self.with_name(failure)),
        }
    }

    fn timed_out(&self) -> ToolOutcome {
        let timeout = humantime::format_duration(self.timeout);
        let message = format!("no reply within {timeout}; if it needs longer, raise its `timeout`");
        ToolOutcome::Unknown(Failure::new(code::TIMEOUT, message))
    }

    fn with_name(&self, failure: Failure) -> Failure {
        Failure::new(&failure.code, format!("tool `{}`: {}", self.name, failure.message))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The error says that the tool ran, so that a model does not take it as a reason to call again.
pub(super) fn oversized_reply(bytes_max: usize) -> ToolOutcome {
    ToolOutcome::Error(format!(
        "the tool ran, but its reply is over {bytes_max} bytes; ask for less, or raise its `max_reply_bytes`"
    ))
}

/// `manuals.search` becomes `manuals__search`. A name that needs more changes than that ends in a
/// hash, which keeps it apart from similar ones.
fn portable_name(name: &str) -> String {
    const HASH_CHARS: usize = 8;
    let joined = name.replacen('.', "__", 1);
    let mut stem = accepted(&joined);
    if stem == joined {
        return joined;
    }
    stem.truncate(NAME_BYTES_MAX - HASH_CHARS - 1);
    format!("{stem}_{}", &blake3::hash(name.as_bytes()).to_hex()[..HASH_CHARS])
}
