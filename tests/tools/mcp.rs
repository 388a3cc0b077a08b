//! MCP servers, over their pipes and over HTTP.

use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use promptmill::domain::ToolOutcome;
use promptmill::tools::Toolbox;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::{KEY, closed_port, error, not_sent, result, tool, toolbox, unknown, venv};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/mcp_server.py");

static PYTHON: LazyLock<String> =
    LazyLock::new(|| venv::python("mcp", "tests/tools/requirements.txt"));

fn over_pipes(settings: &str) -> Toolbox {
    toolbox(&format!("[mcp.manuals]\ncommand = ['{}', '{SERVER}']\n{settings}", *PYTHON))
}

/// The server, and the settings that reach it but for the key.
async fn http_server() -> (Child, String) {
    let mut command = Command::new(&*PYTHON);
    let mut server =
        command.args([SERVER, KEY]).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap();
    (server, format!("[mcp.manuals]\nurl = 'http://127.0.0.1:{}/mcp'\n", port.unwrap()))
}

async fn call(toolbox: &Toolbox, name: &str, arguments: Value) -> ToolOutcome {
    tool(toolbox, &format!("manuals.{name}")).await.call(&arguments, "key").await
}

async fn value(toolbox: &Toolbox, name: &str) -> Value {
    match call(toolbox, name, json!({})).await {
        ToolOutcome::Result(text) => serde_json::from_str(&text).unwrap(),
        other => panic!("{other:?}"),
    }
}

async fn lists_and_calls(toolbox: &Toolbox) {
    let tools = toolbox.resolve("manuals").await.unwrap();
    let idempotent: Vec<_> = tools.iter().filter(|tool| tool.is_idempotent).collect();
    assert_eq!((tools.len(), idempotent.len()), (6, 1));
    let search = idempotent[0];
    assert_eq!((&*search.name, &*search.name_for_model), ("manuals.search", "manuals__search"));
    assert_eq!(search.description, "Finds pages about a topic.");
    assert!(search.check_arguments(&json!({"query": 1})).is_err());

    let found = call(toolbox, "search", json!({"query": "lamps"})).await;
    assert_eq!(found, result(r#"{"pages":["All about lamps"]}"#));
    assert!(error(call(toolbox, "search", json!({"query": ""})).await).contains("query is empty"));
    let repeat = |times| call(toolbox, "text.repeat", json!({"text": "é", "times": times}));
    assert!(error(repeat(600_000).await).contains("max_reply_bytes"));
    let answers = futures::future::join_all((0..20).map(repeat)).await;
    assert_eq!(answers, (0..20).map(|times| result(&"é".repeat(times))).collect::<Vec<_>>());

    let failure = toolbox.resolve("manuals.serch").await.unwrap_err();
    assert!(failure.code == "unknown_tool" && failure.message.contains("manuals.search"));
}

#[tokio::test]
async fn a_child_is_called_and_is_started_again_after_a_crash() {
    let toolbox = over_pipes("");
    lists_and_calls(&toolbox).await;
    let first = value(&toolbox, "process_id").await;
    let failure = unknown(call(&toolbox, "crash", json!({})).await);
    assert!(failure.message.contains("out of toner"), "{failure}");
    assert_ne!(value(&toolbox, "process_id").await, first);
}

#[tokio::test]
async fn a_child_gets_only_the_variables_that_it_is_given() {
    let toolbox = over_pipes("env = { ROOT = 'docs' }\npass_env = ['SHOP_KEY']");
    let names: Vec<String> = serde_json::from_value(value(&toolbox, "variables").await).unwrap();
    assert!(["PATH", "ROOT", "SHOP_KEY"].iter().all(|name| names.iter().any(|it| it == name)));
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    assert!(!names.iter().any(|name| name.starts_with("CARGO")), "{names:?}");
}

#[tokio::test]
async fn a_child_outlasts_a_timeout_but_not_its_toolbox() {
    let toolbox = over_pipes("timeout = '3s'\nidempotent = true");
    assert!(tool(&toolbox, "manuals.hang").await.is_idempotent);
    let id = value(&toolbox, "process_id").await;
    assert_eq!(unknown(call(&toolbox, "hang", json!({})).await).code, "timeout");
    assert_eq!(value(&toolbox, "process_id").await, id);

    drop(toolbox);
    until_gone(&id.to_string()).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_that_ignores_its_input_dies_when_we_are_killed() {
    let folder = tempfile::tempdir().unwrap();
    let (settings, id) = (folder.path().join("promptmill.toml"), folder.path().join("id"));
    let server = "[mcp.deaf]\ncommand = ['sh', '-c', 'echo $$ > new; mv new id; exec sleep 100']";
    std::fs::write(settings, server).unwrap();
    let mut doctor = Command::new(env!("CARGO_BIN_EXE_promptmill"));
    doctor.arg("doctor").current_dir(&folder).env_clear().env("HOME", folder.path());
    let mut doctor = doctor.env("PATH", env!("PATH")).kill_on_drop(true).spawn().unwrap();
    while !id.exists() {
        assert!(doctor.try_wait().unwrap().is_none());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    doctor.kill().await.unwrap();
    until_gone(std::fs::read_to_string(id).unwrap().trim()).await;
}

/// A process that has exited but has not been waited for counts as gone.
async fn until_gone(id: &str) {
    let is_alive = async || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", id]).output().await;
        !matches!(state.unwrap().stdout.trim_ascii(), [] | [b'Z', ..])
    };
    let exits = async {
        while is_alive().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), exits).await.unwrap();
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let (_socket, port) = closed_port();
    for (settings, cause) in [
        ("command = ['no-such-program']".to_owned(), "cannot start `no-such-program`"),
        ("command = ['sh', '-c', 'echo no such root >&2']".to_owned(), "ends with: no such root"),
        (format!("url = 'http://127.0.0.1:{port}/mcp'"), "refused"),
    ] {
        let toolbox = toolbox(&format!("[mcp.manuals]\n{settings}"));
        let failure = toolbox.resolve("manuals").await.unwrap_err();
        assert!(failure.code == "tool_unavailable" && failure.message.contains(cause), "{failure}");
    }
}

#[tokio::test]
async fn a_server_is_called_over_http_with_its_key() {
    let (mut server, settings) = http_server().await;
    let failure = toolbox(&settings).resolve("manuals").await.unwrap_err();
    assert!(failure.message.contains("api_key_env"), "{failure}");

    let toolbox = toolbox(&format!("{settings}api_key_env = 'SHOP_KEY'"));
    lists_and_calls(&toolbox).await;
    unknown(call(&toolbox, "crash", json!({})).await);
    server.wait().await.unwrap();
    // Until the client has noticed that its idle connections are closed, it cannot be sure.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    not_sent(call(&toolbox, "process_id", json!({})).await);
}
