//! OpenAI's Files and Batches routes.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Multipart, Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{Batch, BatchService, File, LineResult, Phase, Shared, TICK};

const REQUESTS_MAX: usize = 50_000;
const FILE_BYTES_MAX: usize = 200_000_000;

type Service = State<Arc<Shared>>;

pub fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/v1/files", post(upload).get(list_files))
        .route("/v1/files/{id}", delete(delete_file))
        .route("/v1/files/{id}/content", get(content))
        .route("/v1/batches", post(create).get(list))
        .route("/v1/batches/{id}", get(retrieve))
        .route("/v1/batches/{id}/cancel", post(cancel))
}

fn error(status: u16, message: &str) -> Response {
    let error =
        json!({"message": message, "type": "invalid_request_error", "param": null, "code": null});
    (StatusCode::from_u16(status).unwrap(), Json(json!({"error": error}))).into_response()
}

fn add_file(service: &mut BatchService, file: File) -> String {
    service.files_made += 1;
    let id = format!("file-{}", service.files_made);
    service.files.insert(id.clone(), file);
    id
}

fn file_view(id: &str, file: &File) -> Value {
    json!({
        "id": id, "object": "file", "bytes": file.content.len(), "filename": file.name,
        "purpose": file.purpose, "status": "processed", "created_at": jiff::Timestamp::now().as_second(),
    })
}

async fn upload(State(shared): Service, mut form: Multipart) -> Response {
    let (mut purpose, mut file) = (String::new(), None);
    while let Ok(Some(field)) = form.next_field().await {
        let name = field.file_name().map(String::from);
        let Ok(content) = field.bytes().await else { return error(400, "The upload broke off") };
        match name {
            Some(name) => file = Some(File { name, purpose: "batch", content }),
            None => purpose = String::from_utf8_lossy(&content).into(),
        }
    }
    match file {
        Some(file) if file.content.len() > FILE_BYTES_MAX => error(413, "File is too large"),
        Some(file) if purpose == "batch" && file.name.ends_with(".jsonl") => {
            let mut service = shared.batches.lock();
            let id = add_file(&mut service, file);
            Json(file_view(&id, &service.files[&id])).into_response()
        }
        _ => error(400, "Invalid file format for Batch API. Must be .jsonl"),
    }
}

async fn list_files(State(shared): Service) -> Json<Value> {
    let files =
        Vec::from_iter(shared.batches.lock().files.iter().map(|(id, it)| file_view(id, it)));
    Json(json!({"object": "list", "data": files, "has_more": false}))
}

async fn delete_file(State(shared): Service, Path(id): Path<String>) -> Response {
    match shared.batches.lock().files.remove(&id) {
        Some(_) => Json(json!({"id": id, "object": "file", "deleted": true})).into_response(),
        None => error(404, "No such File object"),
    }
}

async fn content(State(shared): Service, Path(id): Path<String>) -> Response {
    let content = shared.batches.lock().files.get(&id).map(|file| file.content.clone());
    content.map_or_else(|| error(404, "No such File object"), IntoResponse::into_response)
}

fn view(batch: &Batch) -> Value {
    let [completed, failed, not_run] = batch.counts;
    let mut view = batch.details.clone();
    view["status"] = match (batch.phase, batch.was_canceled) {
        (Phase::Refused, _) => "failed",
        (Phase::Ended, true) => "cancelled",
        (_, true) => "cancelling",
        (Phase::Validating, _) => "validating",
        (Phase::Running, _) => "in_progress",
        (Phase::Ended, _) if not_run > 0 => "expired",
        (Phase::Ended, _) => "completed",
    }
    .into();
    (view["id"], view["object"]) = (json!(batch.id), json!("batch"));
    view["created_at"] = batch.created_at.as_second().into();
    view["request_counts"] =
        json!({"total": batch.requests, "completed": completed, "failed": failed + not_run});
    view
}

async fn create(State(shared): Service, Json(details): Json<Value>) -> Response {
    let mut service = shared.batches.lock();
    let Some(file) = details["input_file_id"].as_str().and_then(|id| service.files.get(id)) else {
        return error(400, "Invalid 'input_file_id'");
    };
    if details["completion_window"] != "24h" {
        return error(400, "Invalid 'completion_window'");
    }
    let (content, place) = (file.content.clone(), service.batches.len());
    let (id, created_at) = (format!("batch_{place}"), jiff::Timestamp::now());
    service.batches.push(Batch { id, created_at, details, ..Batch::default() });
    tokio::spawn(work(shared.clone(), place, content));
    Json(view(&service.batches[place])).into_response()
}

/// The lines, or the code of what is wrong with them.
fn validate(content: &[u8], endpoint: &Value) -> Result<Vec<(String, Value)>, &'static str> {
    let mut lines: Vec<(String, Value)> = Vec::new();
    for line in content.trim_ascii_end().split(|byte| *byte == b'\n') {
        let mut line: Value = serde_json::from_slice(line).map_err(|_| "invalid_json_line")?;
        let (id, body) = (line["custom_id"].take(), line["body"].take());
        if line["method"] != "POST" || line["url"] != *endpoint || body["stream"] == true {
            return Err("invalid_request");
        }
        if lines.first().is_some_and(|(_, first)| first["model"] != body["model"]) {
            return Err("mismatched_model");
        }
        lines.push((id.as_str().ok_or("missing_required_parameter")?.into(), body));
    }
    match lines.len() {
        count if count > REQUESTS_MAX => Err("too_many_tasks"),
        _ if !super::has_unique_ids(&lines) => Err("duplicate_custom_id"),
        _ => Ok(lines),
    }
}

/// As at OpenAI, a batch is created first, and only then found to be invalid or not to fit.
async fn work(shared: Arc<Shared>, place: usize, content: Bytes) {
    tokio::time::sleep(TICK).await;
    let lines = {
        let mut service = shared.batches.lock();
        let lines = validate(&content, &service.batches[place].details["endpoint"]);
        let tokens = |(_, body): &(String, Value)| body["messages"].to_string().len() / 4;
        let weight = lines.iter().flatten().map(tokens).sum();
        let (has_room, limit) = (service.has_room_for(weight), service.queue_limit.unwrap_or(0));
        let batch = &mut service.batches[place];
        let mut refuse = |code: &str, message: String| {
            let error = json!({"code": code, "message": message, "param": null, "line": null});
            (batch.phase, batch.details["errors"]) =
                (Phase::Refused, json!({"object": "list", "data": [error]}));
        };
        match lines {
            Err(code) => return refuse(code, format!("The input file is invalid: {code}")),
            Ok(_) if !has_room => {
                let limit = indicatif::HumanCount(limit as u64);
                let message = format!(
                    "Enqueued token limit reached for mock in organization org-1. Limit: {limit} enqueued tokens."
                );
                return refuse("token_limit_exceeded", message);
            }
            Ok(lines) => {
                (batch.phase, batch.requests, batch.weight) = (Phase::Running, lines.len(), weight);
                lines
            }
        }
    };
    let results = super::run(&shared, place, lines).await;
    finish(&mut shared.batches.lock(), place, &results);
}

fn finish(service: &mut BatchService, place: usize, results: &[LineResult]) {
    let code =
        if service.batches[place].was_canceled { "batch_cancelled" } else { "batch_expired" };
    let line = |(id, reply): &LineResult| match reply {
        Some((status, body)) => json!({
            "id": "batch_req_1", "custom_id": id, "error": null,
            "response": {"status_code": status, "request_id": "req_1", "body": body},
        }),
        None => json!({
            "id": "batch_req_1", "custom_id": id, "response": null,
            "error": {"code": code, "message": "This request could not be executed."},
        }),
    };
    for (field, has_answers) in [("output_file_id", true), ("error_file_id", false)] {
        let wanted =
            results.iter().filter(|(_, reply)| matches!(reply, Some((200, _))) == has_answers);
        let content = super::json_lines(wanted.map(line));
        if !content.is_empty() {
            let id = add_file(
                service,
                File { name: format!("{field}.jsonl"), purpose: "batch_output", content },
            );
            service.batches[place].details[field] = id.into();
        }
    }
    let batch = &mut service.batches[place];
    (batch.phase, batch.counts) = (Phase::Ended, super::counts(results));
}

async fn list(State(shared): Service, Query(query): Query<HashMap<String, String>>) -> Response {
    let limit = query.get("limit").map_or(20, |limit| limit.parse().unwrap());
    if !(1..=100).contains(&limit) {
        return error(400, "Invalid 'limit'");
    }
    let service = shared.batches.lock();
    let (page, has_more) = service.page("batch_", query.get("after"), limit);
    let data = Vec::from_iter(page.into_iter().map(view));
    Json(json!({"object": "list", "data": data, "has_more": has_more})).into_response()
}

async fn retrieve(State(shared): Service, Path(id): Path<String>) -> Response {
    let found = shared.batches.lock().find(&id).map(|batch| Json(view(batch)).into_response());
    found.unwrap_or_else(|| error(404, "No batch found"))
}

async fn cancel(State(shared): Service, Path(id): Path<String>) -> Response {
    match shared.batches.lock().find(&id) {
        Some(batch) if matches!(batch.phase, Phase::Validating | Phase::Running) => {
            batch.was_canceled = true;
            Json(view(batch)).into_response()
        }
        Some(_) => error(409, "Cannot cancel a batch that has ended"),
        None => error(404, "No batch found"),
    }
}
