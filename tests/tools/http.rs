//! Tools that take a POST.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use futures::{FutureExt, stream};
use promptmill::domain::ToolOutcome;
use promptmill::tools::Tool;
use serde_json::json;

use crate::{KEY, closed_port, error, not_sent, result, tool, toolbox, unknown};

/// A tool at `route` of a new server, and how many requests that server has had.
async fn shop(route: &str, settings: &str) -> (Arc<Tool>, Arc<AtomicUsize>) {
    let echo = async |headers: HeaderMap, body: String| {
        let header = |name| headers[name].to_str().unwrap();
        let is_authorised = header("authorization") == format!("Bearer {KEY}");
        format!("{is_authorised} {} {} {body}", header("authorization"), header("idempotency-key"))
    };
    let status = async |Path(status): Path<u16>| {
        (StatusCode::from_u16(status).unwrap(), [("location", "/echo")], "the body")
    };
    let piece = || Ok::<_, std::io::Error>(Bytes::from_static(&[b'x'; 1000]));
    let broken = move || stream::iter([piece(), Err(std::io::ErrorKind::Other.into())]);
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let routes = Router::new()
        .route("/echo", post(echo))
        .route("/escaped-key", post(async || KEY.replace('/', r"\/")))
        .route("/status/{status}", post(status))
        .route("/silent", post(std::future::pending::<()>))
        .route("/endless", post(async move || Body::from_stream(stream::repeat_with(piece))))
        .route("/long-error", post(async || (StatusCode::BAD_REQUEST, "x".repeat(100_000))))
        .route("/broken", post(async move || Body::from_stream(broken())))
        .layer(axum::middleware::map_request(move |request: axum::extract::Request| {
            counter.fetch_add(1, Ordering::SeqCst);
            async { request }
        }));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/{route}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    let toolbox = toolbox(&format!("[tools.shop]\nurl = '{url}'\n{settings}"));
    (tool(&toolbox, "shop").await, requests)
}

/// Whatever happens, the server hears of a call exactly once.
async fn call_once(route: &str, settings: &str) -> ToolOutcome {
    let (tool, requests) = shop(route, settings).await;
    let outcome = tool.call(&json!({"number": "A7"}), "key-1").await;
    assert_eq!(requests.load(Ordering::SeqCst), 1);
    outcome
}

#[tokio::test]
async fn a_call_carries_its_arguments_and_both_keys_and_an_echoed_key_is_hidden() {
    let outcome = call_once("echo", "api_key_env = 'SHOP_KEY'").await;
    assert_eq!(outcome, result(r#"true Bearer [key] key-1 {"number":"A7"}"#));
}

#[tokio::test]
async fn a_key_is_hidden_even_if_json_has_escaped_its_slashes() {
    assert_eq!(call_once("escaped-key", "api_key_env = 'SHOP_KEY'").await, result("[key]"));
}

#[tokio::test]
async fn the_status_says_whether_the_tool_may_have_acted() {
    assert_eq!(call_once("status/201", "").await, result("the body"));
    assert_eq!(error(call_once("status/404", "").await), "the body");
    assert_eq!(error(call_once("no-such-route", "").await), "HTTP 404 Not Found");
    let failure = unknown(call_once("status/503", "idempotent = true").await);
    assert_eq!(failure.message, "tool `shop`: HTTP 503 Service Unavailable: the body");
    assert!(not_sent(call_once("status/307", "").await).message.contains("final address"));
    assert!(unknown(call_once("status/303", "").await).message.contains("final address"));
}

#[tokio::test]
async fn a_timeout_or_a_broken_reply_leaves_the_outcome_unknown() {
    assert_eq!(unknown(call_once("silent", "timeout = '2s'").await).code, "timeout");
    assert_eq!(unknown(call_once("broken", "").await).code, "connection_error");
}

#[tokio::test]
async fn a_refused_connection_is_not_a_call_and_its_message_keeps_the_path_secret() {
    let (_socket, port) = closed_port();
    let toolbox = toolbox(&format!("[tools.shop]\nurl = 'http://127.0.0.1:{port}/hook/s3cret'"));
    let message = not_sent(tool(&toolbox, "shop").await.call(&json!({}), "key").await).message;
    assert!(message.contains("cannot reach") && !message.contains("s3cret"), "{message}");
}

#[tokio::test]
async fn a_reply_is_read_no_further_than_its_bound() {
    assert!(error(call_once("endless", "").await).contains("over 1048576 bytes"));
    assert_eq!(call_once("status/200", "max_reply_bytes = 8").await, result("the body"));
    assert!(error(call_once("status/200", "max_reply_bytes = 7").await).contains("the tool ran"));
    assert_eq!(error(call_once("long-error", "").await).len(), 64 * 1024);
}

#[tokio::test]
async fn permits_run_out_at_max_concurrency() {
    let (tool, _) = shop("echo", "max_concurrency = 2").await;
    let (first, _second) = (tool.acquire().await, tool.acquire().await);
    assert!(tool.acquire().now_or_never().is_none());
    drop(first);
    assert!(tool.acquire().now_or_never().is_some());
}

#[tokio::test]
async fn arguments_are_checked_against_the_schema() {
    let parameters = "parameters = { type = 'object', required = ['number'], \
        properties = { number = { type = 'string' } } }";
    let (tool, _) = shop("echo", parameters).await;
    assert_eq!(tool.check_arguments(&json!({"number": "A7"})), Ok(()));
    assert!(tool.check_arguments(&json!({"number": 7})).unwrap_err().contains("`#/number`"));
    assert!(tool.check_arguments(&json!({})).unwrap_err().contains(r#""number" is a required"#));
    assert!(tool.check_arguments(&json!("A7")).unwrap_err().contains("object"));
}
