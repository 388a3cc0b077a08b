//! HTTP tools that log their calls, and a model that calls tools as its prompt tells it to.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::client::{host, text};
use crate::support::Rig;

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub tool: String,
    pub number: String,
    pub idempotency_key: String,
}

/// `find_order` is idempotent, and `refund` is not. On its first call, the order `flaky` gets a 500
/// and `hang` no answer. `missing` always gets a 404.
#[derive(Clone, Default)]
pub struct Shop {
    calls: Arc<Mutex<Vec<ToolCall>>>,
    pub model_requests: Arc<Mutex<Vec<Value>>>,
}

impl Shop {
    /// Also defines the provider `agent`.
    pub fn open(rig: &Rig) -> Self {
        let shop = Self::default();
        let (for_tools, for_model) = (shop.clone(), shop.clone());
        let tool = async move |Path(tool): Path<String>,
                               headers: HeaderMap,
                               Json(arguments): Json<Value>| {
            for_tools.answer(tool, &headers, &arguments).await
        };
        let model = async move |Json(request): Json<Value>| {
            for_model.model_requests.lock().push(request.clone());
            reply_of_agent(&request)
        };
        let url = host(
            Router::new()
                .route("/tools/{tool}", post(tool))
                .route("/v1/chat/completions", post(model)),
        );
        let definition = |name: &str, is_idempotent: bool| {
            format!(
                r#"[tools.{name}]
url = "{url}/tools/{name}"
description = "Acts on an order"
parameters = {{ type = "object", properties = {{ number = {{ type = "string" }} }}, required = ["number"] }}
idempotent = {is_idempotent}
"#
            )
        };
        let provider = format!("[providers.agent]\nbase_url = \"{url}/v1\"\n");
        rig.write(
            "promptmill.toml",
            definition("find_order", true) + &definition("refund", false) + &provider,
        );
        shop
    }

    pub fn calls(&self, tool: &str) -> Vec<ToolCall> {
        self.calls.lock().iter().filter(|call| call.tool == tool).cloned().collect()
    }

    /// Sorted.
    pub fn numbers(&self, tool: &str) -> Vec<String> {
        let mut numbers: Vec<_> = self.calls(tool).into_iter().map(|call| call.number).collect();
        numbers.sort();
        numbers
    }

    async fn answer(&self, tool: String, headers: &HeaderMap, arguments: &Value) -> Response {
        let number = text(&arguments["number"]).to_owned();
        let is_first = !self.numbers(&tool).contains(&number);
        let idempotency_key = headers["idempotency-key"].to_str().unwrap().to_owned();
        self.calls.lock().push(ToolCall { tool, number: number.clone(), idempotency_key });
        match number.as_str() {
            "missing" => (StatusCode::NOT_FOUND, "no such order").into_response(),
            "flaky" if is_first => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            "hang" if is_first => std::future::pending().await,
            _ => Json(json!({"order": number})).into_response(),
        }
    }
}

/// Each line `CALL tool arguments` of the prompt is a call in the first turn, or in every turn if the
/// prompt says `FOREVER`. The answer is the tools' results. With `STUBBORN`, it calls tools only
/// when it is corrected, and its answer is JSON only after two turns. Like the real service, it refuses a
/// history in which a call has no result.
fn reply_of_agent(request: &Value) -> Response {
    let messages = request["messages"].as_array().unwrap();
    let asked = messages.iter().filter_map(|message| message["tool_calls"].as_array()).flatten();
    let results: Vec<_> = messages.iter().filter(|message| message["role"] == "tool").collect();
    if !asked.map(|call| &call["id"]).eq(results.iter().map(|result| &result["tool_call_id"])) {
        let error = json!({"error": {"message": "each tool call must be followed by its result"}});
        return (StatusCode::BAD_REQUEST, Json(error)).into_response();
    }
    let prompt =
        text(&messages.iter().find(|message| message["role"] == "user").unwrap()["content"]);
    let calls = prompt.lines().filter_map(|line| line.strip_prefix("CALL ")?.split_once(' '));
    let call = |(number, (name, arguments))| {
        let id = format!("call_{}_{number}", messages.len());
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
    };
    let calls: Vec<_> = calls.enumerate().map(call).collect();
    let is_stubborn = prompt.contains("STUBBORN");
    let calls_tools = if is_stubborn {
        text(&messages.last().unwrap()["content"]).contains("rejected")
    } else {
        !calls.is_empty() && (results.is_empty() || prompt.contains("FOREVER"))
    };
    let choice = if calls_tools {
        json!({"message": {"content": null, "tool_calls": calls}, "finish_reason": "tool_calls"})
    } else if is_stubborn && results.len() == 2 {
        json!({"message": {"content": "{}"}, "finish_reason": "stop"})
    } else {
        let found: Vec<_> = results.iter().map(|result| text(&result["content"])).collect();
        json!({"message": {"content": format!("Found: {}", found.join(" | "))}, "finish_reason": "stop"})
    };
    Json(json!({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}))
        .into_response()
}
