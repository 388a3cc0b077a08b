//! Anthropic's Messages and Message Batches routes, for plain text.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{Batch, LineResult, Phase, Shared};

const REQUESTS_MAX: usize = 100_000;
const BODY_BYTES_MAX: usize = 256_000_000;

type Service = State<Arc<Shared>>;

pub fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/v1/messages/batches", post(create).get(list))
        .route("/v1/messages/batches/{id}", get(retrieve).delete(delete))
        .route("/v1/messages/batches/{id}/cancel", post(cancel))
        .route("/v1/messages/batches/{id}/results", get(results))
}

pub fn live_route() -> Router<Arc<Shared>> {
    let live = async |State(shared): Service, Json(mut request): Json<Value>| {
        request["stream"] = false.into();
        match super::call(&shared, request, None).await {
            (200, completion) => Json(message(&completion)).into_response(),
            (status, _) => error(status, "simulated"),
        }
    };
    Router::new().route("/v1/messages", post(live))
}

fn message(completion: &Value) -> Value {
    let (choice, usage) = (&completion["choices"][0], &completion["usage"]);
    json!({
        "id": "msg_1", "type": "message", "role": "assistant", "model": completion["model"],
        "content": [{"type": "text", "text": choice["message"]["content"]}],
        "stop_reason": if choice["finish_reason"] == "length" { "max_tokens" } else { "end_turn" },
        "stop_sequence": null,
        "usage": {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]},
    })
}

fn error_body(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": message}, "request_id": null})
}

fn error(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(error_body(status, message))).into_response()
}

/// Until its end, a batch shows no progress.
fn view(batch: &Batch) -> Value {
    let ([succeeded, errored, not_run], has_ended) = (batch.counts, batch.phase == Phase::Ended);
    let (canceled, expired) = if batch.was_canceled { (not_run, 0) } else { (0, not_run) };
    let status = match (has_ended, batch.was_canceled) {
        (true, _) => "ended",
        (false, true) => "canceling",
        (false, false) => "in_progress",
    };
    json!({
        "id": batch.id, "type": "message_batch", "processing_status": status,
        "created_at": batch.created_at, "expires_at": batch.created_at + jiff::SignedDuration::from_hours(24),
        "results_url": has_ended.then_some(&batch.details),
        "request_counts": {
            "processing": if has_ended { 0 } else { batch.requests },
            "succeeded": succeeded, "errored": errored, "canceled": canceled, "expired": expired,
        },
    })
}

fn line_of(request: &mut Value) -> Option<(String, Value)> {
    let (id, params) = (request["custom_id"].as_str()?.to_owned(), request["params"].take());
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '-');
    let is_valid = (1..=64).contains(&id.len()) && id.chars().all(is_allowed);
    (is_valid && params["stream"] != true && params["max_tokens"].as_u64()? > 0)
        .then_some((id, params))
}

async fn create(State(shared): Service, headers: HeaderMap, body: Bytes) -> Response {
    let has_key = headers.contains_key("x-api-key") || headers.contains_key("authorization");
    if !has_key || !headers.contains_key("anthropic-version") {
        return error(401, "a key and anthropic-version are required");
    }
    if body.len() > BODY_BYTES_MAX {
        return error(413, "Request exceeds the maximum size");
    }
    let mut body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let lines =
        body["requests"].as_array_mut().and_then(|all| all.iter_mut().map(line_of).collect());
    let is_valid =
        |lines: &Vec<_>| (1..=REQUESTS_MAX).contains(&lines.len()) && super::has_unique_ids(lines);
    let Some(lines) = lines.filter(is_valid) else { return error(400, "requests: invalid") };

    let mut service = shared.batches.lock();
    if !service.has_room_for(lines.len()) {
        return error(429, "This batch would exceed the limit on requests in the processing queue");
    }
    let (place, host) = (service.batches.len(), headers["host"].to_str().unwrap());
    service.batches.push(Batch {
        id: format!("msgbatch_{place}"),
        requests: lines.len(),
        weight: lines.len(),
        phase: Phase::Running,
        created_at: jiff::Timestamp::now(),
        details: format!("http://{host}/v1/messages/batches/msgbatch_{place}/results").into(),
        ..Batch::default()
    });
    tokio::spawn(work(shared.clone(), place, lines));
    Json(view(&service.batches[place])).into_response()
}

async fn work(shared: Arc<Shared>, place: usize, lines: Vec<(String, Value)>) {
    let results = super::run(&shared, place, lines).await;
    let batch = &mut shared.batches.lock().batches[place];
    let line = |(id, reply): &LineResult| {
        let result = match reply {
            Some((200, completion)) => json!({"type": "succeeded", "message": message(completion)}),
            Some((status, _)) => {
                json!({"type": "errored", "error": error_body(*status, "simulated")})
            }
            None => json!({"type": if batch.was_canceled { "canceled" } else { "expired" }}),
        };
        json!({"custom_id": id, "result": result})
    };
    batch.results = super::json_lines(results.iter().map(line));
    (batch.phase, batch.counts) = (Phase::Ended, super::counts(&results));
}

async fn list(State(shared): Service, Query(query): Query<HashMap<String, String>>) -> Response {
    let limit = query.get("limit").map_or(20, |limit| limit.parse().unwrap());
    if !(1..=1000).contains(&limit) {
        return error(400, "limit: invalid");
    }
    let service = shared.batches.lock();
    let (page, has_more) = service.page("msgbatch_", query.get("after_id"), limit);
    let [first, last] = [page.first(), page.last()].map(|batch| batch.map(|batch| &batch.id));
    let data = Vec::from_iter(page.iter().copied().map(view));
    Json(json!({"data": data, "has_more": has_more, "first_id": first, "last_id": last}))
        .into_response()
}

fn with_batch(shared: &Shared, id: &str, act: impl FnOnce(&mut Batch) -> Response) -> Response {
    shared.batches.lock().find(id).map_or_else(|| error(404, "Not found"), act)
}

async fn retrieve(State(shared): Service, Path(id): Path<String>) -> Response {
    with_batch(&shared, &id, |batch| Json(view(batch)).into_response())
}

async fn cancel(State(shared): Service, Path(id): Path<String>) -> Response {
    with_batch(&shared, &id, |batch| {
        batch.was_canceled |= batch.phase != Phase::Ended;
        Json(view(batch)).into_response()
    })
}

async fn results(State(shared): Service, Path(id): Path<String>) -> Response {
    with_batch(&shared, &id, |batch| match batch.phase {
        Phase::Ended => {
            ([("content-type", "application/x-jsonl")], batch.results.clone()).into_response()
        }
        _ => error(400, "The batch has not ended"),
    })
}

async fn delete(State(shared): Service, Path(id): Path<String>) -> Response {
    with_batch(&shared, &id, |batch| {
        if batch.phase != Phase::Ended {
            return error(400, "A batch can be deleted only once it has ended");
        }
        (batch.is_deleted, batch.results) = (true, Bytes::new());
        Json(json!({"id": batch.id, "message_batch_id": batch.id, "type": "message_batch_deleted"}))
            .into_response()
    })
}
