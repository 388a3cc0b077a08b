//! The tools that jobs may name: those of `[tools.NAME]`, and the servers of `[mcp.NAME]`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Settings, SettingsError, Variables, duration, quotable};
use crate::domain::{Failure, code};
use crate::tools::{
    HttpTool, McpCommand, McpServer, McpTransport, Tool, ToolDefinition, ToolEndpoint, ToolLimits,
    Toolbox,
};

const TIMEOUT_MAX: Duration = Duration::from_secs(3600);
const REPLY_BYTES_MAX: usize = 16 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolSettings {
    url: String,
    #[serde(default)]
    description: String,
    parameters: Option<Value>,
    #[serde(default)]
    idempotent: bool,
    /// The variable that holds the key. The key itself is never part of the settings.
    api_key_env: Option<String>,
    #[serde(default, deserialize_with = "some_duration")]
    timeout: Option<Duration>,
    max_reply_bytes: Option<NonZeroUsize>,
    max_concurrency: Option<NonZeroUsize>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    command: Option<Vec<String>>,
    /// Variables to set for the command.
    env: BTreeMap<String, String>,
    /// Variables of ours to pass on to the command, by name.
    pass_env: Vec<String>,
    url: Option<String>,
    api_key_env: Option<String>,
    idempotent: Option<bool>,
    #[serde(deserialize_with = "some_duration")]
    timeout: Option<Duration>,
    max_reply_bytes: Option<NonZeroUsize>,
    max_concurrency: Option<NonZeroUsize>,
}

impl ToolSettings {
    fn build(&self, name: &str, variables: Variables) -> Result<Tool, String> {
        let limits = limits(self.timeout, self.max_reply_bytes, self.max_concurrency)?;
        let endpoint = endpoint(&self.url, self.api_key_env.as_deref(), variables)?;
        let mut definition = ToolDefinition::named(name);
        definition.description.clone_from(&self.description);
        definition.is_idempotent = self.idempotent;
        if let Some(parameters) = &self.parameters {
            definition.parameters = parameters.clone();
        }
        let backend = HttpTool::new(endpoint, limits.timeout);
        Tool::new(definition, limits, Box::new(backend))
    }
}

impl McpSettings {
    fn build(&self, name: &str, variables: Variables) -> Result<McpServer, String> {
        let limits = limits(self.timeout, self.max_reply_bytes, self.max_concurrency)?;
        Ok(McpServer::new(name, self.transport(variables)?, limits, self.idempotent))
    }

    fn transport(&self, variables: Variables) -> Result<McpTransport, String> {
        match (self.command.as_deref(), &self.url) {
            (Some(_), None) if self.api_key_env.is_some() => {
                Err("`api_key_env` goes with `url`; give a command its key by `pass_env`".into())
            }
            (Some([program, arguments @ ..]), None) => {
                let mut environment = self.env.clone();
                for name in &self.pass_env {
                    environment.insert(name.clone(), required(name, variables)?);
                }
                let (program, arguments) = (program.clone(), arguments.to_vec());
                Ok(McpTransport::Stdio(McpCommand { program, arguments, environment }))
            }
            (None, Some(_)) if !self.env.is_empty() || !self.pass_env.is_empty() => {
                Err("`env` and `pass_env` go with `command`; give a URL its key by `api_key_env`"
                    .into())
            }
            (None, Some(url)) => {
                Ok(McpTransport::Http(endpoint(url, self.api_key_env.as_deref(), variables)?))
            }
            _ => Err(r#"give either `command = ["program", "argument"]` or `url`"#.into()),
        }
    }
}

impl Settings {
    /// Ignores environment variables: a process that calls no tool needs no tool's key.
    pub(super) fn check_tools(&self) -> Result<(), SettingsError> {
        let mut names = self.tools.keys().chain(self.mcp.keys());
        if let Some(name) = names.find(|name| !ToolDefinition::is_valid_name(name)) {
            return Err(SettingsError(format!(
                "`{name}` cannot name a tool or an MCP server; use up to 64 letters, digits, `-` and `_`"
            )));
        }
        if let Some(name) = self.tools.keys().find(|name| self.mcp.contains_key(*name)) {
            return Err(SettingsError(format!(
                "[tools.{name}] and [mcp.{name}] have the same name; rename one"
            )));
        }
        let all_set = |_: &str| Some(String::new());
        for (name, tool) in &self.tools {
            (tool.build(name, &all_set))
                .map_err(|why| SettingsError(format!("[tools.{name}]: {why}")))?;
        }
        for (name, server) in &self.mcp {
            (server.build(name, &all_set))
                .map_err(|why| SettingsError(format!("[mcp.{name}]: {why}")))?;
        }
        Ok(())
    }

    #[doc(hidden)]
    pub fn toolbox(&self, variables: Variables) -> Toolbox {
        let toolbox = Toolbox::default();
        let unavailable = |name: &str, why: String| {
            let failure = Failure::new(code::TOOL_UNAVAILABLE, format!("tool `{name}`: {why}"));
            toolbox.insert_unavailable(name, failure);
        };
        for (name, tool) in &self.tools {
            match tool.build(name, variables) {
                Ok(tool) => toolbox.insert(name, Arc::new(tool)),
                Err(why) => unavailable(name, why),
            }
        }
        for (name, server) in &self.mcp {
            match server.build(name, variables) {
                Ok(server) => toolbox.insert_server(name, server),
                Err(why) => unavailable(name, why),
            }
        }
        toolbox
    }
}

fn limits(
    timeout: Option<Duration>,
    reply_bytes: Option<NonZeroUsize>,
    concurrency: Option<NonZeroUsize>,
) -> Result<ToolLimits, String> {
    let timeout = timeout.unwrap_or(ToolLimits::TIMEOUT);
    if timeout.is_zero() || timeout > TIMEOUT_MAX {
        return Err(r#"`timeout` must be above 0 and at most 1h, such as "30s""#.into());
    }
    let reply_bytes = reply_bytes.map_or(ToolLimits::REPLY_BYTES_MAX, Into::into);
    if reply_bytes > REPLY_BYTES_MAX {
        return Err(format!("`max_reply_bytes` can be at most {REPLY_BYTES_MAX}"));
    }
    Ok(ToolLimits::new(timeout, reply_bytes, concurrency.unwrap_or(ToolLimits::MAX_CONCURRENCY)))
}

/// No message quotes the URL or the key.
fn endpoint(
    url: &str,
    key_variable: Option<&str>,
    variables: Variables,
) -> Result<ToolEndpoint, String> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("`url` must be a whole address that starts with http:// or https://")?;
    let api_key = key_variable.map(|name| required(name, variables)).transpose()?;
    Ok(ToolEndpoint { url, api_key: api_key.map(|key| key.trim().to_owned()) })
}

fn required(name: &str, variables: Variables) -> Result<String, String> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("`api_key_env` and `pass_env` take names of variables, such as SHOP_KEY".into());
    }
    variables(name).ok_or_else(|| match quotable(name) {
        Some(name) => format!("the variable {name} is not set; set it"),
        None => "a variable in `api_key_env` or `pass_env` is not set; give its name, not the key"
            .into(),
    })
}

fn some_duration<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Duration>, D::Error> {
    duration(text).map(Some)
}
