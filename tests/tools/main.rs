//! Single calls to tools, from the settings down: over HTTP, and to servers made with MCP's official
//! Python SDK.

mod http;
mod mcp;
mod settings;
#[path = "../support/venv.rs"]
mod venv;

use std::sync::Arc;

use promptmill::domain::ToolOutcome;
use promptmill::tools::{Tool, Toolbox};
use promptmill::{Failure, Settings, SettingsError};

const KEY: &str = "shop-key/0123456789";

fn load(text: &str) -> Result<Settings, SettingsError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Settings::load(Some(file.path()))
}

/// The only variable that is set is `SHOP_KEY`.
fn toolbox(text: &str) -> Toolbox {
    load(text).unwrap().toolbox(&|name| (name == "SHOP_KEY").then(|| KEY.to_owned()))
}

async fn tool(toolbox: &Toolbox, name: &str) -> Arc<Tool> {
    let [tool] = toolbox.resolve(name).await.unwrap().try_into().unwrap();
    tool
}

fn result(text: &str) -> ToolOutcome {
    ToolOutcome::Result(text.into())
}

#[track_caller]
fn error(outcome: ToolOutcome) -> String {
    let ToolOutcome::Error(text) = outcome else { panic!("not an error: {outcome:?}") };
    text
}

#[track_caller]
fn unknown(outcome: ToolOutcome) -> Failure {
    let ToolOutcome::Unknown(failure) = outcome else { panic!("not unknown: {outcome:?}") };
    failure
}

#[track_caller]
fn not_sent(outcome: ToolOutcome) -> Failure {
    let ToolOutcome::NotSent(failure) = outcome else { panic!("sent: {outcome:?}") };
    failure
}

/// A port that is ours but refuses connections, for as long as the socket lives.
fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}
