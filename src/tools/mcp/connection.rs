//! The connection to an MCP server: made when first needed, and made again after it is lost.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation, ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::child::{McpCommand, ServerProcess};
use super::reply;
use crate::domain::{Failure, ToolOutcome, code, root_cause};
use crate::tools::endpoint::ToolEndpoint;
use crate::tools::tool::{ToolLimits, oversized_reply};

/// Long enough for a launcher such as `npx` to fetch the server first.
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// For this long after a failure to connect, callers get that failure, so that a thousand waiting
/// rows do not each start the server.
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// The size limit on one message is at least this, whatever the limit on replies. A list of tools
/// may be far longer than a reply, and a reply may hold images, which are dropped.
const MESSAGE_BYTES_MIN: usize = 16 << 20;

type Service = RunningService<RoleClient, ClientConfig>;

pub enum McpTransport {
    Stdio(McpCommand),
    Http(ToolEndpoint),
}

pub(super) struct Connection {
    service: Service,
    process: Option<ServerProcess>,
}

enum State {
    Idle,
    Connected(Arc<Connection>),
    Failed { failure: Failure, at: Instant },
}

pub(super) struct Connector {
    server: String,
    transport: McpTransport,
    limits: ToolLimits,
    state: Mutex<State>,
}

impl Connector {
    pub fn new(server: &str, transport: McpTransport, limits: ToolLimits) -> Self {
        Self { server: server.to_owned(), transport, limits, state: Mutex::new(State::Idle) }
    }

    pub async fn connect(&self) -> Result<Arc<Connection>, Failure> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Connected(connection) if !connection.service.is_transport_closed() => {
                return Ok(connection.clone());
            }
            State::Failed { failure, at } if at.elapsed() < RECONNECT_PAUSE => {
                return Err(failure.clone());
            }
            _ => {}
        }
        let opened = in_time(Box::pin(self.open())).await;
        let opened = opened.map(Arc::new).map_err(|cause| self.unavailable(&cause));
        *state = match &opened {
            Ok(connection) => State::Connected(connection.clone()),
            Err(failure) => State::Failed { failure: failure.clone(), at: Instant::now() },
        };
        opened
    }

    pub async fn list_tools(&self) -> Result<Vec<rmcp::model::Tool>, Failure> {
        let connection = self.connect().await?;
        let list = async {
            let listed = connection.service.peer().list_all_tools().await;
            listed.map_err(|error| format!("cannot list its tools: {}", root_cause(&error)))
        };
        in_time(list).await.map_err(|cause| self.unavailable(&cause))
    }

    pub async fn call_tool(&self, name: &str, arguments: &Value) -> ToolOutcome {
        let connection = match self.connect().await {
            Ok(connection) => connection,
            Err(failure) => return ToolOutcome::NotSent(failure),
        };
        let mut request = CallToolRequestParams::new(name.to_owned());
        request.arguments = arguments.as_object().cloned();
        match connection.service.call_tool(request).await {
            Ok(result) if result.is_error == Some(true) => {
                ToolOutcome::Error(self.hide_key(reply::text_of(result)))
            }
            Ok(result) => ToolOutcome::Result(self.hide_key(reply::text_of(result))),
            Err(error) => self.outcome_of(&error, &connection).await,
        }
    }

    async fn open(&self) -> Result<Connection, String> {
        let message_bytes_max =
            MESSAGE_BYTES_MIN.max(self.limits.reply_bytes_max.saturating_mul(4));
        match &self.transport {
            McpTransport::Stdio(command) => {
                let (process, output, input) = command.start(&self.server).await?;
                let pipes = AsyncRwTransport::new_client(output, input);
                match handshake(pipes.with_max_line_length(message_bytes_max)).await {
                    Ok(service) => Ok(Connection { service, process: Some(process) }),
                    Err(cause) => Err(format!("{cause}{}", process.log_ending().await)),
                }
            }
            McpTransport::Http(endpoint) => {
                let client = endpoint.client(self.limits.timeout).map_err(|error| error.message)?;
                let mut config =
                    StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str())
                        .max_concurrent_requests(self.limits.max_concurrency())
                        .max_json_response_size(message_bytes_max)
                        .max_sse_event_size(message_bytes_max);
                config.auth_header.clone_from(&endpoint.api_key);
                match handshake(StreamableHttpClientTransport::with_client(client, config)).await {
                    Ok(service) => Ok(Connection { service, process: None }),
                    Err(cause) => Err(format!("cannot connect to {}: {cause}", endpoint.origin())),
                }
            }
        }
    }

    async fn outcome_of(&self, error: &ServiceError, connection: &Connection) -> ToolOutcome {
        match (error, http_error(error), &self.transport) {
            (ServiceError::McpError(error), ..) => {
                reply::outcome_of_error(error.code, self.hide_key(error.message.to_string()))
            }
            (ServiceError::ResponseTooLarge { .. }, ..)
            | (_, Some(StreamableHttpError::ResponseBodyTooLarge { .. }), _) => {
                oversized_reply(self.limits.reply_bytes_max)
            }
            (_, Some(StreamableHttpError::Client(error)), McpTransport::Http(endpoint)) => {
                endpoint.outcome_of(error)
            }
            (_, Some(error), _) if is_refusal(error) => {
                ToolOutcome::NotSent(self.unavailable(&describe_http(error)))
            }
            _ => {
                let log_ending = match &connection.process {
                    Some(process) => process.log_ending().await,
                    None => String::new(),
                };
                let message = format!(
                    "the MCP server failed during the call: {}{log_ending}",
                    root_cause(error)
                );
                ToolOutcome::Unknown(Failure::new(code::CONNECTION, self.hide_key(message)))
            }
        }
    }

    fn unavailable(&self, cause: &str) -> Failure {
        let server = &self.server;
        let message =
            format!("MCP server `{server}`: {cause}; check [mcp.{server}] in the settings");
        Failure::new(code::TOOL_UNAVAILABLE, self.hide_key(message))
    }

    fn hide_key(&self, text: String) -> String {
        match &self.transport {
            McpTransport::Stdio(_) => text,
            McpTransport::Http(endpoint) => endpoint.hide_key(text),
        }
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| Err(format!("it did not answer within {} s", START_TIMEOUT.as_secs()));
    tokio::time::timeout(START_TIMEOUT, work).await.unwrap_or_else(late)
}

/// Tries the current protocol, and falls back to the one that begins with `initialize`.
async fn handshake<E, A>(transport: impl IntoTransport<RoleClient, E, A>) -> Result<Service, String>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let identity = Implementation::new("promptmill", env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let client = ClientConfig::new(ClientCapabilities::default(), identity);
    client.serve_with_lifecycle(transport, lifecycle).await.map_err(|error| describe(&error))
}

fn describe(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => describe(fallback),
        ClientInitializeError::ConnectionClosed(_) => "it closed the connection".into(),
        ClientInitializeError::TransportError { error, .. } => {
            error.error.downcast_ref().map_or_else(|| root_cause(error), describe_http)
        }
        other => root_cause(other),
    }
}

type HttpError = StreamableHttpError<reqwest::Error>;

fn http_error(error: &ServiceError) -> Option<&HttpError> {
    match error {
        ServiceError::TransportSend(error) => error.error.downcast_ref(),
        _ => None,
    }
}

/// Whether the server turned the request away without running the tool.
fn is_refusal(error: &HttpError) -> bool {
    match error {
        StreamableHttpError::HttpStatus(error) => (400..500).contains(&error.status),
        StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_) => true,
        _ => false,
    }
}

fn describe_http(error: &HttpError) -> String {
    match error {
        StreamableHttpError::Client(error) => root_cause(error),
        StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_) => {
            "it wants a valid key in `api_key_env`".into()
        }
        other => root_cause(other),
    }
}
