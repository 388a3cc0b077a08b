//! The tools of an MCP server, reached over a child's pipes or over HTTP.

mod child;
mod connection;
mod reply;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::OnceCell;

pub use self::child::McpCommand;
use self::connection::Connector;
pub use self::connection::McpTransport;
use super::tool::{Tool, ToolBackend, ToolCall, ToolDefinition, ToolLimits};
use crate::domain::{Failure, ToolOutcome, code};

pub struct McpServer {
    name: String,
    limits: ToolLimits,
    /// The setting `idempotent`, which overrides the server's hints for all its tools.
    is_idempotent: Option<bool>,
    connector: Arc<Connector>,
    /// Listed once, so that an agent is offered the same tools in each turn.
    tools: OnceCell<Vec<Arc<Tool>>>,
}

impl McpServer {
    /// Nothing is started or contacted until a tool is needed.
    pub fn new(
        name: &str,
        transport: McpTransport,
        limits: ToolLimits,
        is_idempotent: Option<bool>,
    ) -> Self {
        let connector = Arc::new(Connector::new(name, transport, limits.clone()));
        Self { name: name.to_owned(), limits, is_idempotent, connector, tools: OnceCell::new() }
    }

    pub(super) async fn tools(&self) -> Result<&[Arc<Tool>], Failure> {
        Ok(self.tools.get_or_try_init(|| Box::pin(self.list())).await?)
    }

    /// `name` is in the form `server.tool`.
    pub(super) async fn tool(&self, name: &str) -> Result<Arc<Tool>, Failure> {
        let tools = self.tools().await?;
        tools.iter().find(|tool| tool.name == name).cloned().ok_or_else(|| {
            let known: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            let message = format!("unknown tool `{name:.80}`; use one of {}", known.join(", "));
            Failure::new(code::UNKNOWN_TOOL, message)
        })
    }

    async fn list(&self) -> Result<Vec<Arc<Tool>>, Failure> {
        let mut tools = Vec::new();
        for listed in self.connector.list_tools().await? {
            match self.adopt(&listed) {
                Ok(tool) => tools.push(Arc::new(tool)),
                Err(why) => {
                    tracing::warn!("tool `{}.{}` is left out: {why}", self.name, listed.name)
                }
            }
        }
        if tools.is_empty() {
            let message = format!("MCP server `{}` offers no tools", self.name);
            return Err(Failure::new(code::TOOL_UNAVAILABLE, message));
        }
        // Servers need not keep an order, and the order is part of each request to a model.
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tools)
    }

    fn adopt(&self, listed: &rmcp::model::Tool) -> Result<Tool, String> {
        let is_safe_to_repeat = listed.annotations.as_ref().is_some_and(|hints| {
            hints.read_only_hint == Some(true) || hints.idempotent_hint == Some(true)
        });
        let definition = ToolDefinition {
            name: format!("{}.{}", self.name, listed.name),
            description: listed.description.as_deref().unwrap_or_default().to_owned(),
            parameters: Value::Object(listed.input_schema.as_ref().clone()),
            is_idempotent: self.is_idempotent.unwrap_or(is_safe_to_repeat),
            version: None,
        };
        let backend = McpTool { name: listed.name.to_string(), connector: self.connector.clone() };
        Tool::new(definition, self.limits.clone(), Box::new(backend))
    }
}

struct McpTool {
    /// As the server names it.
    name: String,
    connector: Arc<Connector>,
}

#[async_trait]
impl ToolBackend for McpTool {
    async fn prepare(&self) -> Result<(), Failure> {
        self.connector.connect().await.map(drop)
    }

    async fn call(&self, call: ToolCall<'_>) -> ToolOutcome {
        self.connector.call_tool(&self.name, call.arguments).await
    }
}
